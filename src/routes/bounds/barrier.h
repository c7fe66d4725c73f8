/* Bounds on a sparse problem with little fill and a heavy penalty, where an iteration would crawl. An
 * interior-point method (Mehrotra, 1992) takes some tens of sparse factorisations, at any condition. Its
 * limit shows which unknowns reach a bound, and a solve on that face puts them exactly there. Each process
 * solves pairs of its own. */
#pragma once

#include "routes/bounds/pair.h"
#include "routes/factor/normal.h"

typedef struct {
  normal_equations *N; /* NULL if the iteration should be quicker, or the factor would not fit */
  double tol, balance;
  uint64_t stream; /* of the probes of a face */
} barrier_method;

/* `alpha` is the greatest of the pairs'. */
PetscErrorCode barrier_create(const equations *e, const demand *d, const bounded_sizes *sizes, double alpha,
                              barrier_method *out);

/* The context is the method. Not collective. */
PetscErrorCode barrier_solve(void *context, const bounded_pair *pair);
