/* What a finished run says and writes. */
#pragma once

#include "report/folder.h"
#include "report/run.h"

extern const folder_kind RUN_FOLDER;

/* x, the residual and the other arrays; with a format, x in that one too. Collective. */
PetscErrorCode report_arrays(const run *r, const char *format, folder *f);
/* targets.csv, sweep.csv, spectrum.csv and coefficients.csv. Collective. */
PetscErrorCode report_tables(const run *r, folder *f);

enum { PATH_POINTS = 40 }; /* solutions on the page's paths of named coefficients */
/* Writes report.html: one self-contained page, under 2 MB for a run of any size. Collective. */
PetscErrorCode report_page(const char *path, const run *r);

/* The contents of summary.json. These are not collective. */
json_t *report_summary(const run *r);
/* The same without the table, and with the solutions of so many targets at most. */
json_t *report_result(const run *r, int64_t targets);
/* The names of a run's columns and targets, and its levels, from its summary. Destroy *out after a refusal
 * too. */
PetscErrorCode summary_read_dataset(const json_t *summary, const char *directory, dataset *out);
/* The memory that the names of a dataset's columns take while a run is written. */
double report_bytes(const dataset *d);
void report_terminal(const run *r, const folder *f);
/* Prints lines of notes, which may be NULL, as that summary does. */
void report_notes(const char *notes);
const char *report_storage(tikho_storage storage);
