/* The spectral model of a bidiagonalisation, by Gauss-Radau quadrature (Golub and Meurant, 2010): Ritz values
 * for its targets, and the density of singular values from its probes (Hutchinson, 1989). */
#pragma once

#include "fit/spectrum.h"
#include "problem/equations.h"
#include "routes/lsqr/golub_kahan.h"

/* The rules of consecutive columns, one after the other, and the same on every process. */
typedef struct {
  int64_t steps, first, count;
  double *sigma, *beta; /* one allocation */
} quadrature_rules;

/* A cache, which starts zeroed. The probes' betas become weights that sum to the dimension of the data. */
typedef struct {
  quadrature_rules targets, probes;
  double outside;
} quadrature;

/* Sets at most steps + 1 nodes, descending, such that sum_i beta_i^2 g(sigma_i) is about b^T g(sqrt(A A^T))
 * b. Those up to `noise` become zero. Not collective. */
PetscErrorCode quadrature_rule(bidiagonal l, double noise, double *sigma, double *beta);
/* The model of target `first`. It prepares up to `count` targets. */
PetscErrorCode quadrature_describe(quadrature *q, const equations *e, const golub_kahan *g, double noise,
                                   int64_t first, int64_t count, spectrum *out);
