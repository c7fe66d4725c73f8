/* The spectral model of a bidiagonalisation, by Gauss quadrature (Golub and Meurant, 2010): Ritz values for
 * its targets, and the density of singular values from its probes (Hutchinson, 1989). */
#pragma once

#include "fit/spectrum.h"
#include "problem/equations.h"
#include "routes/lsqr/ritz.h"

/* The Ritz values of consecutive columns, the same on every process. */
typedef struct {
  int64_t steps, first, count;
  double *packed;
} ritz_batch;

/* A cache. A zeroed struct is empty. */
typedef struct {
  ritz_batch targets, probes;
  int64_t nodes;
  double *node, *weight;
} quadrature;

/* The model of target `first`. It prepares up to `count` targets, which are dealt out over the processes. */
PetscErrorCode quadrature_describe(quadrature *cache, const equations *e, const golub_kahan *g, double noise,
                                   int64_t first, int64_t count, spectrum *out);
void quadrature_destroy(quadrature *cache);
