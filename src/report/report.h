/* What a finished run says and writes. */
#pragma once

#include "io/input.h"
#include "problem/penalty.h"
#include "report/folder.h"

/* Everything is borrowed, and is the same on every process but for the arrays. */
typedef struct {
  MPI_Comm comm;
  const char *command; /* as typed, quoted for a shell */
  const char *title;   /* the input's name, or the built-in problem's */
  const char *notes;   /* lines about the input, each ending in a newline; or NULL */
  const char *missing; /* the codes of --missing, or NULL */
  const tikho_problem *problem;
  const tikho_result *result;
  const geometry *geometry;
  const double *squares; /* the sides of those of a checkerboard that was recovered; or NULL */
  tikho_solver *solver;  /* for the page's paths of named coefficients; or NULL */
  int64_t batch;         /* the most solutions that there is memory to ask it for at once */

  const dataset *table; /* feature and target names; NULL unless the input was a table or svmlight */
  char **group_names;   /* if the labels of the groups of rows stand for texts, from 0; or NULL */
  tikho_array truth;    /* one column, or one for each target; no columns when unknown */

  struct { /* the solver's own phases are in the result */
    double read, write, total;
  } seconds;
  double peak_bytes; /* of the largest process */
} run;

/* NULL when the columns have no names. */
static inline const char *run_column_name(const run *r, int64_t column)
{
  return r->table && r->table->column_names ? r->table->column_names[column] : NULL;
}

static inline const char *run_target_name(const run *r, int64_t target)
{
  return r->table && r->table->target_names ? r->table->target_names[target] : NULL;
}

/* Whether each target has alphas of its own for the groups of columns, so that its one point says nothing. */
static inline bool result_has_own_alphas(const tikho_result *result)
{
  return result->alphas.columns && result->point_count == 1;
}

extern const folder_kind RUN_FOLDER;

/* x, the residual and the other arrays. Collective. */
PetscErrorCode report_arrays(const run *r, folder *f);
/* x in another format, unless that is NULL. It comes after the other files, so that it takes no room from
 * them. A refusal leaves nothing of it, and the folder may still be committed. Collective. */
PetscErrorCode report_extra_format(const run *r, const char *format, folder *f);
/* targets.csv, sweep.csv, spectrum.csv, groups.csv and coefficients.csv. Collective. */
PetscErrorCode report_tables(const run *r, folder *f);

/* On the page: solutions on a path, bytes of a name, and targets whose choices are listed. */
enum { PATH_POINTS = 40, LONGEST_NAME = 200, PAGE_TARGETS = 20 };
/* Writes report.html: one self-contained page, under 2 MB for a run of any size. Collective. */
PetscErrorCode report_page(const char *path, const run *r, json_t *summary);
/* Adds the first target's x as "coefficients", "images" or "lines", and its "residual". Collective. */
PetscErrorCode page_add_solution(const run *r, json_t *page);
/* Pages are one template. This one calls the named function of its scripts on the data. Not collective. */
PetscErrorCode page_write(const char *path, const char *function, const json_t *data);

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

/* What --save-svd writes and --use-svd reads. Its files are U, sigma and V, in that order. */
extern const folder_kind SVD_FOLDER;

/* Collective. */
PetscErrorCode saved_svd_write(tikho_solver *solver, const run *r, folder *f);
/* Refuses a folder that is unfinished, or was saved for another size of A or with other options. Not
 * collective. */
PetscErrorCode saved_svd_check(const char *directory, const tikho_problem *p, const input_outline *A,
                               bool weighted);
