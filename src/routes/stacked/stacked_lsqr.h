/* Preconditioned LSQR (Paige and Saunders, 1982) for a queue of subproblems
 *
 *   minimise |A x - b|^2 + alpha |L x - d|^2,
 *
 * each with its own alpha, right-hand side and start. Several are the columns of one block, and share each
 * pass over A and L. As one finishes, the next takes its column. */
#pragma once

#include "routes/lsqr/damped.h"
#include "routes/stacked/stacked_matrix.h"

/* What tol bounds. */
typedef enum {
  ERROR_IN_X,        /* the relative error of x */
  ERROR_IN_SCALED_X, /* the same; but under equilibration, only that of the scaled unknowns */
  ERROR_IN_RESIDUAL, /* |S (x - solution)| / |residual| */
} error_measure;

typedef struct {
  int64_t number;
  double alpha, tol;
  error_measure measure;
  bool near_prior; /* under equilibration: d is L times the equations' own prior */
  /* These three may be left as they come. */
  double negligible; /* a norm of x that counts as zero */
  double rounding;   /* the backward error that counts as exact */
  int64_t max_iterations;

  /* The outcome. Under equilibration, only the first is set. */
  bool converged;
  double error, x_norm;
  double residual, gradient; /* the norms of r and, in the metric of the preconditioner, of S^T r */
  double least_quotient;     /* the least |r|^2 / |x|^2 on the way */
} subproblem;

/* Single columns. LSQR gives only x back. The equilibrated solver gives all, since a product with x would
 * lose the residual b - A x of a heavy row. */
typedef struct {
  block b, d, x, residual;
} subproblem_vectors;

typedef struct {
  int64_t first, end; /* the numbers of the subproblems */
  /* Sets alpha, tol, the right-hand side and the start. The vectors come as zeros. It may be called again. */
  PetscErrorCode (*prepare)(void *context, subproblem *p, subproblem_vectors *v);
  PetscErrorCode (*finish)(void *context, const subproblem *p, subproblem_vectors *solved);
  void *context;
  /* Of the monitor's section. An outer section saves what `finish` changes. Without a name, LSQR saves
   * nothing. */
  const char *name;
  uint64_t key;
} subproblem_queue;

/* Takes a subproblem from the queue, and makes its vectors. */
PetscErrorCode subproblem_create(const stacked_matrix *S, const subproblem_queue *queue, int64_t number,
                                 subproblem *p, subproblem_vectors *v);

/* A zeroed column is idle. */
typedef struct {
  subproblem p;
  bool active;
  damped recurrence; /* with no damping, which is in S */
  double norm;       /* of the preconditioned S, from below */
} lsqr_column;

/* Only S needs to be set. */
typedef struct {
  stacked_matrix *S;
  int64_t started, finished; /* subproblems */
  lsqr_column columns[MAX_STACKED_WIDTH];
  golub_kahan g;
  block X, W; /* the iterates, and the directions of their latest steps */
} stacked_lsqr;

/* Makes at most `passes` passes. The queue's end may move on once all its subproblems have finished. */
PetscErrorCode stacked_lsqr_advance(stacked_lsqr *l, const subproblem_queue *queue, int64_t passes);
PetscErrorCode stacked_lsqr_checkpoint(void *lsqr, store *file);
void stacked_lsqr_destroy(stacked_lsqr *l);
/* Of the subproblems under way: the sum of the fractions done, and the largest error or NaN. Not collective.
 */
double stacked_lsqr_progress(const stacked_lsqr *l, double *error);

/* Solves a whole queue, under the monitor. */
PetscErrorCode stacked_lsqr_solve(stacked_matrix *S, const subproblem_queue *queue);
