/* Eliminates the intercept from a problem, by subtracting a centre from every row of A and of b. */
#pragma once

#include "problem/problem.h"

/* Given the weighted mean of A's rows and their sizes, sets the problem's mean and centres, and any
 * reflectors. */
PetscErrorCode intercept_eliminate(problem *p, const block *mean);

/* Centres the targets in the equations' B, and sets their means. */
PetscErrorCode intercept_centre_targets(problem *p);

/* The intercept that goes with each column of the user's X, for its target; zeros when there is none. */
PetscErrorCode intercept_values(const problem *p, const int64_t *targets, const block *X, double *intercepts);

static inline double root_weight(const problem *p, int64_t i)
{
  return p->root_weights.values ? p->root_weights.values[i] : 1;
}

static inline double whitened_one(const problem *p, int64_t i)
{
  return p->e.ones ? p->e.ones[i] : 1;
}

/* The intercept's part in the leverage of a local row. Not collective. */
static inline double intercept_leverage(const problem *p, int64_t i)
{
  return p->in->intercept ? pow(root_weight(p, i) * whitened_one(p, i), 2) / p->intercept_weight : 0;
}
