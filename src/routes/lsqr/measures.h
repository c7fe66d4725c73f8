/* The spectral model of a bidiagonalisation: Ritz values for its targets, and a quadrature from its
 * probes. */
#pragma once

#include "fit/spectrum.h"
#include "problem/equations.h"
#include "routes/lsqr/ritz.h"

/* Not collective. */
int64_t probes_needed(int64_t m, int64_t n);
/* Fills the columns of `start` after the targets' with probes of the data space. */
PetscErrorCode append_probes(const equations *e, uint64_t seed, block *start);

/* The measures of consecutive lanes, the same on every process. */
typedef struct {
  int64_t steps, first, count;
  double *records;
} measure_batch;

/* A cache. A zeroed struct is empty. */
typedef struct {
  measure_batch targets, probes;
  int64_t nodes;
  double *node, *weight;
} measures;

/* The model of target `first`. It prepares up to `count` targets, which are dealt out over the processes. */
PetscErrorCode measures_describe(measures *cache, const equations *e, const golub_kahan *g, double floor,
                                 int64_t first, int64_t count, spectrum *out);
void measures_destroy(measures *cache);
