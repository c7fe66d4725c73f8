/* One bounded problem, as a group of processes sees it:  minimise |A x - b|^2 + alpha |L x|^2. */
#pragma once

#include "routes/route.h"

typedef struct {
  double alpha;
  const double *b, *lower, *upper;
  const double *neighbour; /* the solution for the same b at the alpha before, or NULL */
  double *x;               /* a guess on entry, which may be anything */

  bool converged; /* out */
  double dof;
} bounded_task;

static inline double task_clamp(const bounded_task *t, int64_t j, double value)
{
  return !(value > t->lower[j]) ? t->lower[j] : value < t->upper[j] ? value : t->upper[j];
}

/* The norm of each column of A where no row counts for more than the median row. */
static inline const block *typical_column_norms(const equations *e)
{
  return e->scales.columns.values ? &e->scales.columns : &e->column_norms;
}

/* The alpha at which the penalty weighs as much as A in a typical column. Collective. */
PetscErrorCode balanced_alpha(const equations *e, double *alpha);
/* The alpha from which the rows of L count as heavy beside those of A. Collective. */
PetscErrorCode heavy_penalty_alpha(const equations *e, double *alpha);
