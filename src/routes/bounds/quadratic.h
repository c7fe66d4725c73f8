/* One bounded correction, by TAO:  minimise g.d + d.K d / 2  over  lower <= x + d <= upper.
 *
 * A line search on the whole objective stalls at the root of the rounding level. On the correction it stalls
 * at that fraction of the correction, so a few corrections in a row reach any tolerance. Collective on the
 * hessian's group. */
#pragma once

#include "routes/bounds/hessian.h"

#include <petsctao.h>

typedef struct {
  const hessian *hessian;
  const double *lower, *upper;
  Tao tao;
  PetscOptions options;
  Vec step, slope, low, high; /* d, g and the bounds on d, all divided by one scale */
} quadratic;

typedef struct {
  const double *gradient;
  const double *start; /* a better guess than x, or NULL */
  double violation;    /* the norm of the projected gradient, */
  double allowed;      /* and how low it should be */
} correction;

/* Borrows its arguments. *out must not move. */
PetscErrorCode quadratic_create(const hessian *h, const double *lower, const double *upper,
                                int64_t max_iterations, quadratic *out);
PetscErrorCode quadratic_destroy(quadratic *q);

PetscErrorCode quadratic_correct(quadratic *q, const correction *c, double *x);
