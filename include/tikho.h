/* tikho: regularised least squares across MPI processes.
 *
 *   minimise  sum_i w_i (A x + c - b)_i^2  +  alpha |L (x - x0)|^2,    lower <= x <= upper,
 *
 * for a whole grid of alpha and truncation ranks from one reduction of A. Alpha is never squared.
 *
 * Call SlepcInitialize first. Every function is collective unless it says otherwise, and none changes the
 * caller's data, prints or exits. Bad input returns TIKHO_ERR_INPUT on every process, with its cause in
 * tikho_message. Any other code is a fault that may have reached one process only: abort the job.
 *
 * The library sends its messages on a duplicate of the communicator, and its solvers do not read PETSc's
 * options database. */
#ifndef TIKHO_H
#define TIKHO_H

#include <petscmat.h>
#include <stdbool.h>
#include <stdint.h>

#if defined(PETSC_USE_COMPLEX) || !defined(PETSC_USE_REAL_DOUBLE)
#error \
    "tikho needs a PETSc with real, double-precision scalars (--with-scalar-type=real --with-precision=double)"
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define TIKHO_API __attribute__((visibility("default")))

#define TIKHO_ERR_INPUT ((PetscErrorCode)120)
#define TIKHO_STOPPED ((PetscErrorCode)121) /* the monitor stopped the sweep */

/* The cause of this thread's last TIKHO_ERR_INPUT. Not collective. */
TIKHO_API const char *tikho_message(void);

/* ---- Matrices and vectors ---- */

typedef struct tikho_matrix tikho_matrix;

/* AIJ and dense matrices are copied. Any other type is referenced, and needs both of its products.
 * tikho_create tests that they are transposes of each other. */
TIKHO_API PetscErrorCode tikho_matrix_from_petsc(Mat A, tikho_matrix **out);
/* A copy of v, as one column. */
TIKHO_API PetscErrorCode tikho_matrix_from_vec(Vec v, tikho_matrix **out);
/* A copy of a block-cyclic matrix. Processes of comm outside its grid pass a context of -1. */
TIKHO_API PetscErrorCode tikho_matrix_from_scalapack(MPI_Comm comm, const int descriptor[9],
                                                     const double *local, tikho_matrix **out);
/* Consecutive rows from each process, row-major. Borrowed, not copied: values must outlive the matrix. */
TIKHO_API PetscErrorCode tikho_matrix_from_rows(MPI_Comm comm, int64_t local_rows, int64_t columns,
                                                const double *values, tikho_matrix **out);
/* A 1 x 1 matrix, which as a prior or a bound stands for every unknown. */
TIKHO_API PetscErrorCode tikho_matrix_from_constant(MPI_Comm comm, double value, tikho_matrix **out);
TIKHO_API PetscErrorCode tikho_matrix_destroy(tikho_matrix **matrix);

/* A result, dealt out by rows: this process holds rows [first, first + count), row-major.
 * One that was not computed has no columns. */
typedef struct {
  int64_t rows, columns, first, count;
  const double *values;
} tikho_array;

/* ---- The problem ---- */

/* One term of a penalty: the rows weight * L, so that it adds weight^2 |L x|^2. */
typedef struct {
  const char *name;      /* one of tikho_penalty_kind, such as "diff1" on the problem's shape; or NULL, and */
  const tikho_matrix *L; /* any matrix with n columns */
  double weight;
} tikho_penalty;

/* Only A and B are required. The solver borrows the matrices, which share one communicator but need not
 * share a distribution. A vector may be a row or a column. */
typedef struct {
  const tikho_matrix *A, *B;   /* m x n, and m x targets */
  const tikho_matrix *weights; /* m values, none negative */
  bool intercept, standardize;

  int penalty_terms;
  const tikho_penalty *penalty;
  int64_t shape[3]; /* of the unknowns, last axis fastest; unused axes are 0 */
  const tikho_matrix *prior, *lower, *upper;

  const tikho_matrix *folds;                 /* m labels, for the rule "cv" */
  const tikho_matrix *holdout_A, *holdout_B; /* for the rule "holdout" */
  const tikho_matrix *truth;                 /* n x 1 or n x targets: errors are reported against it */
  const tikho_matrix *model;                 /* n values: the result shows how they would be recovered */
  const tikho_matrix *U, *sigma, *V;         /* what tikho_svd gave for this A, to skip the reduction */
  const tikho_matrix
      *start; /* n x 1, n x targets or a constant: a first guess, which changes only the work */
} tikho_problem;

/* ---- Grids ---- */

#define TIKHO_UNSET (-1)

typedef struct {
  double alpha;
  int64_t rank, steps; /* truncation rank and gradient steps, or TIKHO_UNSET */
} tikho_point;

typedef struct {
  int64_t count;
  const double *values;
  bool automatic; /* span the spectrum instead */
} tikho_axis;

/* Every alpha is paired with every rank, or with the rank that keeps sigma > cutoff. Steps stand alone.
 * A zeroed grid means automatic alpha. */
typedef struct {
  tikho_axis alpha, rank, cutoff, steps;
} tikho_grid;

/* ---- Options ---- */

typedef enum { TIKHO_CONTINUE, TIKHO_SAVE, TIKHO_STOP /* saves first */ } tikho_action;

typedef struct {
  /* "reduce", "validate", "sweep", "expand", "bounds", "uncertainty", "recover", "ensemble" or "solutions" */
  const char *phase;
  int64_t iterations;
  double fraction; /* of the phase, estimated; NaN when unknown */
} tikho_progress;

/* Called on every process between steps. The strongest action that any process returns is taken. */
typedef tikho_action (*tikho_monitor)(const tikho_progress *progress, void *context);

/* A zeroed field takes its default. Strings are borrowed. */
typedef struct {
  const char *method, *rule; /* see tikho_method and tikho_rule; "auto" */
  double tol;                /* relative error in x, for iterations and the final check; 1e-6 */
  int64_t max_iterations;
  double memory;    /* bytes for each process; its share of what the job may use */
  double noise_std; /* of one datum of weight 1; estimated */
  int folds;        /* 5 */
  bool shuffle;     /* deal rows to folds at random, not in runs */
  bool shared;      /* one choice for all targets */
  bool one_se;      /* the most regularised point within one standard error of the best */
  bool all_targets; /* keep the sweep of every target, not of the first 100 */
  bool uncertainty;
  bool keep_svd; /* take a route that can serve tikho_svd */
  int64_t ensemble;
  uint64_t seed;

  tikho_monitor monitor;
  void *monitor_context;
  const char *checkpoint; /* the file that TIKHO_SAVE and TIKHO_STOP write */
  bool resume;            /* continue from that file, if it exists */

  const char *loss; /* see tikho_loss; "squares" */
} tikho_options;

typedef struct {
  const char *name, *summary;
} tikho_entry;

/* The methods, rules and named penalties, by index from 0; the name is NULL past the last. Not collective. */
TIKHO_API tikho_entry tikho_method(int index);
TIKHO_API tikho_entry tikho_rule(int index);
TIKHO_API tikho_entry tikho_loss(int index);
TIKHO_API tikho_entry tikho_penalty_kind(int index);

/* ---- Planning ---- */

typedef enum {
  TIKHO_DENSE,
  TIKHO_SPARSE,
  TIKHO_STREAMED,   /* dense rows, made or read again on each pass */
  TIKHO_MATRIX_FREE /* products only */
} tikho_storage;

/* What headers tell of a problem. */
typedef struct {
  int64_t m, n, targets, nonzeros;
  tikho_storage storage;
  int processes;
  bool intercept, standardize, penalty /* other than the identity */, bounds, holdout, svd;
  bool folds, start;                      /* the problem has labels of folds; a first guess */
  int64_t penalty_rows, penalty_nonzeros; /* of all its terms; 0 if not known */
  int64_t shape[3];                       /* as in the problem */
} tikho_outline;

typedef struct {
  const char *method, *rule;
  char reason[200];
  int grid_rows, grid_columns; /* of processes */
  double bytes;                /* peak for each process, A included, above an idle program */
  double budget;               /* what each process may use */
  int suggested_processes;
} tikho_plan;

/* The plan that tikho_sweep would follow, or its refusal. comm only tells the default memory budget. */
TIKHO_API PetscErrorCode tikho_make_plan(MPI_Comm comm, const tikho_outline *outline,
                                         const tikho_options *options, const tikho_grid *grid,
                                         tikho_plan *plan);

/* ---- Results ---- */

#define TIKHO_MAX_PICKS 16

typedef struct {
  const char *rule;
  tikho_point point;
} tikho_pick;

/* One target's answer. A quantity that does not apply is NaN. */
typedef struct {
  tikho_point point;
  double residual_norm; /* weighted */
  double solution_norm; /* |L (x - x0)| */
  double dof, intercept, noise_std;
  double error;   /* |x - truth| / |truth| */
  bool converged; /* x, and all else that was asked for this target, passed the final check */
  bool at_edge;
  int pick_count; /* what the other cheap rules would choose, for the swept targets */
  const tikho_pick *picks;
} tikho_choice;

typedef struct {
  const char *name;
  const double *values; /* [target * point_count + point] */
} tikho_column;

typedef struct {
  const char *code;
  char text[400];
} tikho_warning;

/* The same on every process, but for the arrays. Owned by the solver, until its next sweep; one whose
 * grid is refused does not count. */
typedef struct {
  int64_t m, n, targets, iterations;
  tikho_plan plan;

  /* residual_norm, solution_norm, dof, converged, then a column for each rule computed, then error */
  int64_t point_count, swept_targets;
  const tikho_point *points;
  int column_count;
  const tikho_column *columns;
  const char *score; /* the column that decided, or NULL */

  const tikho_choice *choices; /* for each target; NULL when the rule "none" meets several points */
  tikho_array x, residual;     /* a column for each target; the residual is b - A x - c, unweighted */
  tikho_array x_std, resolution;
  tikho_array x_std_error, resolution_error; /* their standard errors, when they come from probes */
  tikho_array recovered;                     /* problem.model under each target's choice */
  tikho_array ensemble, ensemble_std;        /* the first target's refits, and their spread */

  struct { /* of the first target */
    int64_t count;
    const double *sigma, *beta, *filter; /* no filter without a choice */
    bool ritz;                           /* Ritz values, not singular values */
  } spectrum;

  struct { /* on the iterative routes: the estimated error of the slowest solution wanted */
    int64_t count;
    const double *iteration, *error;
  } history;

  int warning_count;
  const tikho_warning *warnings;

  struct {
    double reduce, sweep, expand;
  } seconds;
} tikho_result;

/* ---- The solver ---- */

typedef struct tikho_solver tikho_solver;

/* Checks the problem. options may be NULL. */
TIKHO_API PetscErrorCode tikho_create(const tikho_problem *problem, const tikho_options *options,
                                      tikho_solver **out);
/* Reduces A, unless an earlier sweep has; evaluates the grid, which may be NULL; chooses, and expands.
 * If a referenced Mat or borrowed rows have changed, it starts again from their new values. */
TIKHO_API PetscErrorCode tikho_sweep(tikho_solver *solver, const tikho_grid *grid,
                                     const tikho_result **result);
/* Replaces A, or B, or both; NULL keeps one. With the same A, a finished reduction serves the new targets,
 * of which there may be any number. A new A has the shape of the old, and the last x becomes the start.
 * The last result ends here. After a refusal the solver still borrows the old matrices. */
TIKHO_API PetscErrorCode tikho_update(tikho_solver *solver, const tikho_matrix *A, const tikho_matrix *B);
/* After a sweep: a column of x for each pair of target and point, owned by the solver until the next call.
 * Each is checked: a point of the sweep that falls short is marked so in the result, and any other is
 * refused. This and tikho_svd are refused if a matrix has changed since that sweep. */
TIKHO_API PetscErrorCode tikho_solutions(tikho_solver *solver, int64_t count, const int64_t *targets,
                                         const tikho_point *points, tikho_array *x);
/* After a sweep on a dense or partial route: the triplets of the weighted, centred and scaled A.
 * sigma is one column. Owned by the solver. */
TIKHO_API PetscErrorCode tikho_svd(tikho_solver *solver, tikho_array *U, tikho_array *sigma, tikho_array *V);
/* Copies one column of a result into a vector of the same length and any distribution. */
TIKHO_API PetscErrorCode tikho_array_to_vec(const tikho_array *array, int64_t column, Vec v);
TIKHO_API PetscErrorCode tikho_destroy(tikho_solver **solver);

#ifdef __cplusplus
}
#endif
#endif
