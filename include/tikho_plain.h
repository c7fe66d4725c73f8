/* tikho: regularised least squares across MPI processes.
 *
 *   minimise  sum_i w_i (A x + c - b)_i^2  +  alpha |L (x - x0)|^2,    lower <= x <= upper,
 *
 * for a whole grid of alpha and truncation ranks from one reduction of A. Alpha is never squared.
 *
 * This header needs neither PETSc's nor MPI's, so any language can call it. tikho.h adds calls on their
 * types.
 *
 * Every function is collective unless it says otherwise, and none changes the caller's data, prints or exits.
 * Call them from one thread at a time. Bad input returns TIKHO_ERR_INPUT on every process, with its cause in
 * tikho_message. Any other code is a fault that may have reached one process only: abort the job.
 *
 * The library starts MPI and SLEPc if the caller has not, and ends MPI at exit if it started it. It sends its
 * messages on a duplicate of the communicator, and its solvers do not read PETSc's options database. */
#ifndef TIKHO_PLAIN_H
#define TIKHO_PLAIN_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TIKHO_API __attribute__((visibility("default")))

#ifndef TIKHO_H
typedef int tikho_status; /* 0 for success */
#endif

#define TIKHO_ERR_INPUT ((tikho_status)120)
#define TIKHO_STOPPED ((tikho_status)121) /* the monitor stopped the sweep */
#define TIKHO_UNSET (-1)

/* The cause of this thread's last TIKHO_ERR_INPUT. Not collective. */
TIKHO_API const char *tikho_message(void);

/* ---- Processes ---- */

/* A communicator, as Fortran knows it: MPI_Comm_c2f gives one in C, and Comm.py2f in mpi4py. */
typedef int tikho_comm;

/* All processes, and this one alone. These start MPI if need be, and are otherwise not collective. */
TIKHO_API tikho_comm tikho_comm_world(void);
TIKHO_API tikho_comm tikho_comm_self(void);

/* ---- Matrices. Each process gives consecutive rows, perhaps none. A vector is one column ---- */

typedef struct tikho_matrix tikho_matrix;

typedef enum {
  TIKHO_FLOAT64,
  TIKHO_FLOAT32,
  TIKHO_INT64,
  TIKHO_INT32,
  TIKHO_INT16,
  TIKHO_INT8,
  TIKHO_UINT64,
  TIKHO_UINT32,
  TIKHO_UINT16,
  TIKHO_UINT8
} tikho_type;

/* Entry (i, j) is values[i * row_stride + j * column_stride]: the strides are (columns, 1) in C's order, and
 * (1, local_rows) in Fortran's. Borrowed, not copied: the values must outlive the matrix. */
TIKHO_API tikho_status tikho_matrix_from_dense(tikho_comm comm, int64_t local_rows, int64_t columns,
                                               tikho_type type, const void *values, int64_t row_stride,
                                               int64_t column_stride, tikho_matrix **out);

/* Compressed sparse rows. Row i has the entries from offsets[i] up to offsets[i + 1], in any order; repeats
 * are summed. Offsets and indices count from `base`, which is 0 or 1. */
typedef struct {
  tikho_type index_type, value_type;
  int base;
  const void *offsets, *indices, *values;
} tikho_csr;

/* A copy, since the entries are renumbered and dealt out anew for the products. */
TIKHO_API tikho_status tikho_matrix_from_csr(tikho_comm comm, int64_t local_rows, int64_t columns,
                                             const tikho_csr *csr, tikho_matrix **out);

/* Sets `out` to A or its transpose times `in`, and returns 0. Called on every process at once. Anything else,
 * on any process, ends the library's call on all of them with TIKHO_ERR_INPUT. */
typedef int (*tikho_product)(void *context, const double *in, double *out);

/* A matrix that is known by its products. Each process holds `local_columns` consecutive unknowns, and the
 * callbacks exchange what they need. If that is TIKHO_UNSET they exchange nothing: `multiply` gets all of x,
 * and tikho sums what `multiply_transposed` gives on each process. */
TIKHO_API tikho_status tikho_matrix_from_products(tikho_comm comm, int64_t local_rows, int64_t columns,
                                                  int64_t local_columns, tikho_product multiply,
                                                  tikho_product multiply_transposed, void *context,
                                                  tikho_matrix **out);

TIKHO_API tikho_status tikho_matrix_destroy(tikho_matrix **matrix);

/* A result, dealt out by rows: this process holds rows [first, first + count), row-major.
 * One that was not computed has no columns. */
typedef struct {
  int64_t rows, columns, first, count;
  const double *values;
} tikho_array;

/* Copies rows [first, first + count) of a result, row-major. Each process may ask for any. */
TIKHO_API tikho_status tikho_array_fetch(tikho_comm comm, const tikho_array *array, int64_t first,
                                         int64_t count, double *values);

/* ---- The problem ---- */

/* The values that a parameter takes. */
typedef struct {
  int64_t count;
  const double *values;
  bool automatic; /* leave them to tikho instead */
} tikho_axis;

/* One term of a penalty: the rows weight * L, so that it adds weight^2 |L x|^2. The terms "tv" and "l1" are
 * no squares: they add weight times the total variation, or weight |x|_1. */
typedef struct {
  const char *name;      /* one of tikho_penalty_kind, such as "diff1" on the problem's shape; or NULL, and */
  const tikho_matrix *L; /* any matrix with n columns; or n x 1, for a diagonal */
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
  const tikho_matrix *start;                 /* a first guess: n x 1, n x targets or a constant */

  /* The noise. With a covariance C, or an AR(1) correlation, the misfit is r^T C^-1 r, where r is the
   * residual times the roots of the weights. */
  const tikho_matrix *row_groups; /* m labels */
  int covariance_blocks;
  const tikho_matrix *const *covariance; /* square, dense or sparse blocks along the diagonal of C */
  double ar1;                            /* the correlation of neighbouring rows of a group */

  /* The grid of the unknowns. The mask has a value for each cell of the shape, in the shape's order. Its
   * nonzero cells are the unknowns, and no difference crosses its edge. */
  const tikho_matrix *mask;
  double spacing[3]; /* the size of a cell along each axis of the shape; zeros mean 1 */

  /* Several parameters. A term whose axis is automatic has its weight chosen, and one whose axis has values
   * has it swept. A zeroed axis keeps the term's own weight. */
  const tikho_axis *weight_axes;     /* one for each term of the penalty; or NULL */
  const tikho_matrix *column_groups; /* n labels: each group gets an alpha, in place of a penalty */

  /* Covariates Z, whose coefficients are free as the intercept is: unpenalised, unbounded and outside the
   * shape. The listed columns of A are treated so too, and their coefficients stay in x. */
  const tikho_matrix *covariates, *holdout_covariates; /* m x k; and the same for the held-out rows */
  int64_t unpenalized_count;
  const int64_t *unpenalized; /* ascending, from 0, and the same on every process */
} tikho_problem;

/* ---- Grids ---- */

typedef struct {
  double alpha;
  int64_t rank, steps; /* truncation rank and gradient steps, or TIKHO_UNSET */
} tikho_point;

/* Every alpha is paired with every rank, or with the rank that keeps sigma > cutoff. Steps stand alone.
 * A zeroed grid means automatic alpha. */
typedef struct {
  tikho_axis alpha, rank, cutoff, steps;
} tikho_grid;

/* ---- Options ---- */

typedef enum { TIKHO_CONTINUE, TIKHO_SAVE, TIKHO_STOP /* saves first */ } tikho_action;

typedef struct {
  /* "weights", "reduce", "validate", "sweep", "expand", "bounds", "uncertainty", "recover", "ensemble" or
   * "solutions" */
  const char *phase;
  int64_t iterations;
  double fraction; /* of the phase, estimated; NaN when unknown */
} tikho_progress;

/* Called on every process between steps. The strongest action that any process returns is taken. */
typedef tikho_action (*tikho_monitor)(const tikho_progress *progress, void *context);

/* A zeroed field takes its default. Strings are borrowed. */
typedef struct {
  const char *method, *rule; /* see tikho_method and tikho_rule; "auto" */
  double tol; /* relative error in x, for iterations and the final check; 1e-6. With tv or l1, that in the
                 conditions of optimality; 1e-3 */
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

  const char *loss;    /* see tikho_loss; "squares" */
  bool noise_may_rise; /* error bars and ensembles follow the residual, if that shows noise_std to be too
                          small */
  bool balance;        /* weight each group of rows by its estimated variance */
  bool estimate_ar1;   /* the problem's ar1 is then the first guess */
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
  int64_t shape[3];                       /* as in the problem; zeros under a mask */
  double whitening_bytes; /* for each process, beside the whitened A that the rest describes */
  int chosen_weights;     /* how many terms, or groups of columns, have their weights chosen */
  int64_t weight_nodes;   /* the combinations of swept weights; 0 if none is swept */
  bool column_groups;
  bool nonsmooth;     /* the penalty has tv or l1. Of the two, only tv counts for `penalty` */
  int64_t covariates; /* columns of Z and unpenalised columns of A, without the intercept */
} tikho_outline;

typedef struct {
  const char *method, *rule;
  char reason[200];
  int grid_rows, grid_columns; /* of processes */
  double bytes;                /* peak for each process, A included, above an idle program */
  double budget;               /* what each process may use */
  int suggested_processes;
} tikho_plan;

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
  double chi_squared;       /* for each degree of freedom, against the noise_std of the options */
  double noise_correlation; /* between neighbouring rows; NaN unless it was given or estimated */
} tikho_choice;

typedef struct {
  const char *name;
  const double *values; /* [target * point_count + point] */
} tikho_column;

typedef struct {
  const char *code;
  char text[400];
} tikho_warning;

/* One target's misfit in one group of rows. */
typedef struct {
  int64_t target;
  double label;
  int64_t rows;       /* of positive weight */
  double error;       /* the root mean square of b - A x - c */
  double chi_squared; /* the group's part of the misfit, over the square of any noise level that was given */
  double weight;      /* the factor that balancing gave to its weights; else 1 */
} tikho_group;

/* Named columns of numbers, row-major. NaN stands where a value does not apply. */
typedef struct {
  int64_t rows, columns;
  const char *const *names;
  const double *values;
} tikho_table;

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

  int64_t group_count; /* with groups of rows and a choice: each group, for each swept target in turn */
  const tikho_group *groups;

  int penalty_terms; /* if a weight was chosen or swept: the weights of all terms, for every target */
  const double *penalty_weights;
  tikho_array alphas;    /* for each group of columns, by ascending label, and each target */
  tikho_table variances; /* under the rule "reml": of the noise and of each term, for the swept targets */
  tikho_table score_map; /* the first target's sweep at each combination of swept weights */

  tikho_array covariates; /* their coefficients: a row for each column of Z, and a column for each target */
} tikho_result;

/* ---- The solver ---- */

typedef struct tikho_solver tikho_solver;

/* Checks the problem. options may be NULL. */
TIKHO_API tikho_status tikho_create(const tikho_problem *problem, const tikho_options *options,
                                    tikho_solver **out);
/* Reduces A, unless an earlier sweep has; evaluates the grid, which may be NULL; chooses, and expands.
 * If a referenced Mat or borrowed rows have changed, it starts again from their new values. */
TIKHO_API tikho_status tikho_sweep(tikho_solver *solver, const tikho_grid *grid, const tikho_result **result);
/* Replaces A, or B, or both; NULL keeps one. With the same A, a finished reduction serves the new targets,
 * of which there may be any number. A new A has the shape of the old, and the last x becomes the start.
 * The last result ends here. After a refusal the solver still borrows the old matrices. */
TIKHO_API tikho_status tikho_update(tikho_solver *solver, const tikho_matrix *A, const tikho_matrix *B);
/* After a sweep: a column of x for each pair of target and point, owned by the solver until the next call.
 * Each is checked: a point of the sweep that falls short is marked so in the result, and any other is
 * refused. This and tikho_svd are refused if a matrix has changed since that sweep. */
TIKHO_API tikho_status tikho_solutions(tikho_solver *solver, int64_t count, const int64_t *targets,
                                       const tikho_point *points, tikho_array *x);
/* After a sweep on a dense or partial route: the triplets of the weighted, centred and scaled A.
 * sigma is one column. Owned by the solver. */
TIKHO_API tikho_status tikho_svd(tikho_solver *solver, tikho_array *U, tikho_array *sigma, tikho_array *V);
TIKHO_API tikho_status tikho_destroy(tikho_solver **solver);

#ifdef __cplusplus
}
#endif
#endif
