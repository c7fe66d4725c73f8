/* One solve, from a request to its results: claim the folders, plan, read, sweep, write. It prints only its
 * progress, so that it serves the program and a host such as Python alike. Collective. */
#pragma once

#include "cli/loaded_problem.h"
#include "cli/stall.h"
#include "cli/watch.h"
#include "report/report.h"

typedef enum {
  PLANNED,   /* a dry run */
  REVISITED, /* --resume found finished results of the same inputs */
  SOLVED     /* and written, unless a host has named no folder */
} job_end;

/* Holds pointers into itself: do not copy it. */
typedef struct {
  MPI_Comm comm;
  const request *request;
  watch watch;
  folder results, svd;
  preflight preflight;
  loaded_problem loaded;
  tikho_solver *solver;
  const tikho_result *swept;
  double read_seconds;
  checkpoint_mark resumed_from;

  job_end end;
  double idle_bytes;       /* before anything was loaded */
  bool converged;          /* of the results, whichever job made them */
  const char *unchecked;   /* REVISITED: as old_run_compare gives it */
  tikho_result result;     /* SOLVED: a shallow copy, whose times take in the work done for the path */
  tikho_warning *warnings; /* those of that copy, once it has more than the solver's */
  run finished;            /* SOLVED */
  tikho_array path;        /* SOLVED without a folder: a column for each row of the sweep, if asked for */
} job;

/* Destroy *out after a refusal or a stop too, but not after a fault. */
PetscErrorCode job_run(MPI_Comm comm, const request *r, job *out);
PetscErrorCode job_destroy(job *j);

/* What summary.json holds, for a job that has solved. Not collective. */
json_t *job_summary(const job *j);
