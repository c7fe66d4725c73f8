/* Tikhonov solutions under bounds. */
#pragma once

#include "routes/route.h"

typedef struct {
  double residual, penalty; /* squared norms */
  double dof;               /* of the free variables; NaN when it would cost more than the solve */
  bool converged;           /* the optimality conditions hold to the tolerance */
} bounded_outcome;

/* For each pair, minimises |A x - b|^2 + alpha |L x|^2 over lower <= x <= upper, where b is that target's
 * column of B. The bounds are single columns and may be infinite. X holds the unbounded solutions on entry.
 * Consecutive pairs of one target start from each other. Outcomes are the same on every process. */
PetscErrorCode bounded_solve(const equations *e, const block *B, const block *lower, const block *upper,
                             const demand *d, const selection *wanted, block *X, bounded_outcome *outcomes);
