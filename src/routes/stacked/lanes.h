/* LSQR on  [A; sqrt(alpha) L] x = [b; sqrt(alpha) d]  for a queue of jobs, each with its own alpha,
 * right-hand side and start. Several run side by side, and share each pass over A and L; as one finishes, the
 * next takes its lane. With the preconditioner D, the vectors v are orthonormal in the product v^T D v. */
#pragma once

#include "routes/stacked/stack.h"

enum { MAX_LANES = 8 };

/* When a job stops. */
typedef struct {
  double alpha;
  double tol;        /* the bound on the relative error of x */
  bool by_objective; /* tol bounds |stack (x - solution)| / |residual| instead */
  bool by_columns;   /* on an equilibrated stack, tol bounds only the error of the scaled unknowns */
  bool near_prior;   /* on an equilibrated stack, d is L times the equations' own prior */
  double vanish;     /* a norm of x that counts as zero */
  double rounding;   /* the backward error that counts as exact */
  int64_t limit;     /* of iterations */
} job;

/* Stops at the tolerance, or at the level of rounding where the floor under K is too low to show that. */
job job_at(const stack *s, double alpha, double tol);

typedef struct {
  job job;
  scaling scaling;
  int64_t number, steps;
  bool live, converged;
  double x_norm, error;
  double lowest; /* the least |residual|^2 / |x|^2 so far */

  /* The vectors are kept unnormalised: V = a v, and U = u_scale u. */
  double a, u_scale, rho_bar, phi_bar, w_keep, norm;
} lane;

typedef struct {
  int64_t count;
  /* Describes a job. Its vectors come as single columns of zeros. */
  PetscErrorCode (*prepare)(void *context, int64_t number, job *out, block *b, block *d, block *x);
  PetscErrorCode (*finish)(void *context, const lane *done, const block *x);
  void *context;
} job_queue;

typedef struct {
  const stack *stack;
  int64_t max_width;
  struct {
    int64_t width, started, finished, passes;
    lane lanes[MAX_LANES];
  } state;
  block X, V, W, Ua, Ul; /* the solution, and the vectors of the bidiagonalisation */
  block T;               /* D V, which is parallel to the gradient */
  block Za, Zl;          /* A^T Ua and L^T Ul */
} lanes;

/* The memory of one lane on each process, and how many lanes fit in `bytes`. Not collective. */
double lane_bytes(double m, double n, double penalty_rows, int processes);
int64_t lanes_within(double bytes, double each);
/* The rough time of one pass; and the same from an outline, with first differences on an image as L. */
double pass_seconds(double entries, double vector_entries, int64_t width, int processes);
double stacked_pass_seconds(const tikho_outline *o, int64_t width);
/* Idle lanes, as many as a quarter of the demand's memory holds. Not collective. */
lanes lanes_for(const stack *s, const demand *d);
void lanes_destroy(lanes *l);

/* Makes at most `passes` passes. The queue is done when state.finished reaches its count, which may then
 * grow. */
PetscErrorCode lanes_run(lanes *l, const job_queue *queue, int64_t passes);
/* Does a whole queue, in lanes of its own. */
PetscErrorCode lanes_solve(const stack *s, const demand *d, const job_queue *queue);

PetscErrorCode lanes_checkpoint(lanes *l, store *s);
