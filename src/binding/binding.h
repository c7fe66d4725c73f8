/* What the Python package calls beside tikho_plain.h, and like it free of the types of PETSc and MPI. A solve
 * is the program's own job, from the program's own arguments, so that every option works in both. */
#pragma once

#include "tikho.h"

/* ---- The process. None of these starts MPI, or is collective ---- */

/* These tell one copy of a library from another: MPI_COMM_WORLD, and the addresses of PMPI_Init and
 * PetscInitialize, as they are bound here. */
TIKHO_API uintptr_t tikho_binding_world(void);
TIKHO_API const void *tikho_binding_mpi(void);
TIKHO_API const void *tikho_binding_petsc(void);

/* An option of `tikho solve`. */
typedef struct {
  const char *name, *value, *help; /* a flag has no value */
  bool repeatable, pair, axes, per_datum, per_unknown;
} tikho_option;

/* By index from 0; the name is NULL past the last. */
TIKHO_API tikho_option tikho_binding_option(int index);

/* ---- Solving ---- */

/* tikho_matrix_from_petsc, for the address of a Mat that must lie on the communicator. */
TIKHO_API tikho_status tikho_binding_from_petsc(tikho_comm comm, void *mat, tikho_matrix **out);

/* A matrix that a name among the arguments stands for. */
typedef struct {
  const char *name;
  tikho_matrix *matrix;
} tikho_input;

/* All that a run's folder is written from. */
typedef struct {
  const char *summary; /* as in summary.json */
  const char *title;
  const tikho_result *result;
  tikho_array truth, path;             /* the latter has a column for each row of the sweep */
  tikho_array mask;                    /* as in the problem; no columns without one */
  char **column_names, **target_names; /* or NULL */
  char **group_names; /* for each label of the groups of rows, if those stand for texts; or NULL */
} tikho_run;

typedef struct tikho_job tikho_job;

/* Runs `tikho solve`, whose arguments start with those two words. Release the job after a refusal or a stop
 * too. The monitor may only stop it. */
TIKHO_API tikho_status tikho_binding_solve(tikho_comm comm, int argc, char **argv, int input_count,
                                           const tikho_input *inputs, tikho_monitor monitor, tikho_job **out);
/* These two belong to the job, and are not collective. A job has a run if it has neither a folder nor
 * --dry-run. */
TIKHO_API const tikho_plan *tikho_binding_plan(const tikho_job *job);
TIKHO_API const tikho_run *tikho_binding_run(const tikho_job *job);
TIKHO_API tikho_status tikho_binding_release(tikho_job *job);

/* Writes a run's folder. The format and the text of the report may be NULL; the report is then drawn. */
TIKHO_API tikho_status tikho_binding_save(tikho_comm comm, const tikho_run *run, const char *report,
                                          const char *folder, const char *format, bool overwrite);
/* Draws the report alone, into a file. */
TIKHO_API tikho_status tikho_binding_report(tikho_comm comm, const tikho_run *run, const char *path);

/* ---- Test problems, on one process ---- */

typedef struct {
  tikho_matrix *A, *b, *x; /* for the caller to destroy */
  tikho_outline outline;
  double noise_std;
} tikho_generated;

/* The problem that `tikho solve --problem` would solve, from the same arguments. */
TIKHO_API tikho_status tikho_binding_generate(int argc, char **argv, tikho_generated *out);
/* A matrix's entries: row-major, or in compressed rows. */
TIKHO_API tikho_status tikho_binding_dense(const tikho_matrix *A, double *values);
TIKHO_API tikho_status tikho_binding_csr(const tikho_matrix *A, int64_t *offsets, int32_t *indices,
                                         double *values);
/* A or its transpose times `count` vectors, which are the columns of row-major arrays. */
TIKHO_API tikho_status tikho_binding_multiply(const tikho_matrix *A, bool transposed, int64_t count,
                                              const double *in, double *out);
