/* One bounded problem, as a group of processes sees it:  minimise |A x - b|^2 + alpha |L x|^2. */
#pragma once

#include "routes/bounds.h"

typedef struct {
  double alpha;
  const double *b, *lower, *upper;
  const double *guesses[2]; /* the solution at the alpha before, or NULL; then x, which may hold anything */
  double *x;                /* whenever the monitor is polled, the point to resume from */
  bool resumed;             /* x is such a point, and the only guess */
  bool wants_variance;
  bounded_outcome *outcome;
  monitor *monitor;
} bounded_pair;

static inline double pair_clamp(const bounded_pair *p, int64_t j, double value)
{
  return !(value > p->lower[j]) ? p->lower[j] : value < p->upper[j] ? value : p->upper[j];
}

static inline bool pair_is_inside(const bounded_pair *p, int64_t j, double value)
{
  return p->lower[j] < value && value < p->upper[j];
}

static inline PetscErrorCode pair_poll(const bounded_pair *p, double fraction)
{
  return monitor_poll(p->monitor, p->outcome->iterations, fraction);
}

/* The norm of each column of A where no row counts for more than the median row. */
static inline const block *typical_column_norms(const equations *e)
{
  return e->scales.columns.values ? &e->scales.columns : &e->column_norms;
}
