/* The subproblems of a sweep that solves for one alpha at a time, and what each has given. The right-hand
 * sides are the targets, then probes z for traces of the hat matrix H. Subproblems are numbered by alpha, and
 * within that by right-hand side. Creating, taking and the checkpoint are collective. */
#pragma once

#include "routes/stacked/stacked_lsqr.h"

typedef struct {
  double residual, penalty, fitted, error; /* the squares of |A x - b|, |L x|, |A x| and |x - truth| */
  bool solved, converged;
  bool kept;           /* the fit still has x */
  double change, bend; /* the quantities CHANGE and BEND, or NaN */
} measurement;

typedef struct {
  const stacked_matrix *S;
  block probes; /* scaled so that sums over them are traces */
  int64_t sides, alpha_count;
  double *alphas;
  measurement *items;
} measurements;

int64_t trace_probe_count(int64_t m, const demand *d);
/* The first so many of those serve the paths. */
int64_t path_probe_count(int64_t m, const demand *d);

PetscErrorCode measurements_create(const stacked_matrix *S, measurements *out);
void measurements_destroy(measurements *m);
PetscErrorCode measurements_checkpoint(measurements *m, store *file);

/* Adds subproblems for the alphas of the goal that have none. */
PetscErrorCode measurements_enqueue(measurements *m, const fit_goal *goal);
/* Copies a right-hand side. */
void measurements_side(const measurements *m, int64_t side, block *b);
PetscErrorCode measurements_take(measurements *m, const subproblem *p, subproblem_vectors *solved);

/* The method `path`, for a fit that has kept solutions. `add` adds one to x. Not collective. */
typedef void (*solution_source)(const fit *f, int64_t side, double alpha, block *x);
PetscErrorCode measurements_path(const measurements *m, const fit *f, solution_source add, int64_t side,
                                 int64_t count, const tikho_point *points, block *b, block *X);

/* NULL unless the target has been solved at this alpha. */
measurement *measurements_find(const measurements *m, double alpha, int64_t target);
/* Fills all that the measurements tell. */
void measurements_evaluate(const measurements *m, table *t);

static inline int64_t subproblem_count(const measurements *m)
{
  return m->alpha_count * m->sides;
}
