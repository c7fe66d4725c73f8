/* An estimate of the true solution from the decay of its coefficients. Not collective. */
#pragma once

#include "fit/fit.h"

/* What is known beside the spectrum. */
typedef struct {
  double dimension;      /* the penalised directions of the data space */
  double noise_variance; /* the user's, which counts as evidence; or 0 */
  double column_span;    /* the largest norm of a column of A over the smallest; or 0 */
} decay_context;

/* The posterior mean, as coordinates in V, for `targets` of the model's targets from `first`. */
PetscErrorCode decay_posterior(const spectrum *s, decay_context context, int64_t first, int64_t targets,
                               double *coordinates);

/* Fills RISK, the squared distance from each solution to that mean, given a decay_context. */
PetscErrorCode decay_risk(const void *context, const spectrum *s, patch part, table *t);
