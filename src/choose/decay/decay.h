/* An estimate of the true solution from the decay of its coefficients. Not collective. */
#pragma once

#include "fit/fit.h"

/* What is known beside the spectrum. */
typedef struct {
  double dimension;      /* the penalised directions of the data space */
  double noise_variance; /* the user's, which counts as evidence; or 0 */
  double column_span;    /* the largest norm of a column of A over the smallest; or 0 */

  /* For decay_filters, with an entry for each of the table's targets. Without colours, the noise is white. */
  const colouring *colours;
  const double *lags;  /* the fit's outside_lags */
  double *correlation; /* takes what was found, for the targets that this process scores */

  const double
      *colour; /* for decay_fit: the noise's variance at each singular value, then outside; NULL is 1 */
} decay_context;

/* Whether to model correlated noise. In a regression in mixed units, the coefficients follow no power law,
 * and a colour would explain away those of the small columns. */
bool decay_allows_colours(const spectrum *s, int64_t columns, double column_span);

/* Whether the targets' lags alone show that their noise is white, so that the spectrum needs
 * no colours. */
bool decay_noise_is_white(const spectrum *s, double dimension, int64_t targets, const double *lags);

/* The filter factors that make the estimate from least squares, for `targets` of the model's targets from
 * `first`, under noise of the context's `colour`. */
PetscErrorCode decay_fit(const spectrum *s, decay_context context, int64_t first, int64_t targets,
                         double *kept);
/* The same for the patch's targets, each under the noise that its data show. */
PetscErrorCode decay_filters(const decay_context *known, const spectrum *s, patch part, double *kept);

/* Fills RISK, the squared distance from each solution to that estimate, given a decay_context. */
PetscErrorCode decay_risk(const void *context, const spectrum *s, patch part, table *t);
