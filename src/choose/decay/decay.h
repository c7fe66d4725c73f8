/* An estimate of the true solution from the decay of its coefficients. Not collective. */
#pragma once

#include "fit/fit.h"

enum {
  USUAL_POWER = 3,         /* the prior of q is normal about this, with unit variance */
  GIVEN_NOISE_WEIGHT = 50, /* a user's noise level counts as this many residuals */
};

/* What is known beside the spectrum. */
typedef struct {
  double dimension;      /* the penalised directions of the data space */
  double noise_variance; /* the user's, which counts as evidence; or 0 */
  double column_span;    /* the largest norm of a column of A over the smallest; or 0 */

  /* For decay_risk, with an entry for each of the table's targets. Without colours, the noise is white. */
  const colouring *colours;
  const double *lags;  /* the fit's outside_lags */
  double *correlation; /* takes what was found, for the targets that this process scores */

  const double
      *colour; /* for decay_posterior: the noise's variance at each singular value, then outside; NULL is 1 */
} decay_context;

/* Whether to model correlated noise. In a regression in mixed units, the coefficients follow no power law,
 * and a colour would explain away those of the small columns. */
bool decay_allows_colours(const spectrum *s, int64_t columns, double column_span);

/* Whether the targets' lags alone show that their noise is white, so that a spectrum of `count` values needs
 * no colours. */
bool decay_noise_is_white(int64_t count, double dimension, int64_t targets, const double *lags);

/* The posterior mean, as coordinates in V, for `targets` of the model's targets from `first`. */
PetscErrorCode decay_posterior(const spectrum *s, decay_context context, int64_t first, int64_t targets,
                               double *coordinates);

/* Fills RISK, the squared distance from each solution to that mean, given a decay_context. */
PetscErrorCode decay_risk(const void *context, const spectrum *s, patch part, table *t);
