/* The sizes in the equations, as an iteration meets them. Its rounding errors are relative to the largest, so
 * it loses what is far smaller, unless alpha swamps that anyway. */
#pragma once

#include "problem/equations.h"

#include <float.h>

/* An iteration without equilibration serves a stack whose sizes lie within this factor. */
#define PLAIN_SPAN 1e5

typedef struct {
  double largest;      /* the norm of a column, before centring and with the heavy rows */
  double bulk;         /* the norm of the tenth largest column, or of the middle one if there are few */
  double smallest;     /* that of the smallest column that is not zero, in the lightest row */
  bool uneven_columns; /* not only the rows differ widely */
} size_range;

PetscErrorCode size_range_of(const equations *e, size_range *out);

/* The alpha from which the sizes in [A; sqrt(alpha) L] lie within a factor of `span`. It is 0 if they always
 * do, and for a zeroed struct. */
static inline double size_range_least_alpha(const size_range *r, double span)
{
  return fmax(0, (r->largest / span) * (r->largest / span) - r->smallest * r->smallest);
}

/* The span within which rounding at the level of the largest size stays within tol of the smallest. */
static inline double trusted_span(double tol)
{
  return fmax(PLAIN_SPAN, tol / (64 * DBL_EPSILON));
}

static inline bool size_range_exceeds(const size_range *r, double span)
{
  return size_range_least_alpha(r, span) > 0;
}

/* Whether a few columns or rows tower over the bulk of the columns. */
static inline bool size_range_has_gap(const size_range *r)
{
  return r->largest > UNEVEN * r->bulk;
}
