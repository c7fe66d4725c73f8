/* The model of the noise: a correlation between rows, and groups of rows with variances of their own.
 *
 * With a correlation, the inputs hold W A, W B and W Z in place of the user's own, where W^T W is the inverse
 * of the covariance and includes the user's weights. The inputs' weights then act on the whitened rows, which
 * are independent. So folds, losses and routes treat them as any others. */
#pragma once

#include "problem/autoregression.h"

typedef struct {
  matrix *W; /* NULL without a correlation, and the next six are then empty too */
  const matrix *given_A;
  matrix *whitened_A;
  block given_B, given_covariates, root_weights;
  block ones; /* W times a column of ones, which is the intercept's column */

  series series; /* of AR(1) noise */
  double ar1;

  double drawn_correlation; /* of the equations' columns of unit noise, once the rule has found one */

  labels groups;
  double *group_weights;      /* the factor that balancing has given to each group's weights */
  int64_t covariance_entries; /* of its factors */
} noise_model;

PetscErrorCode noise_model_destroy(noise_model *n);

/* Makes the outline that of the whitened problem, whose covariance has so many entries in its factors, or
 * none if the noise is AR(1). Not collective. */
void whiten_outline(tikho_outline *o, int64_t covariance_entries);
