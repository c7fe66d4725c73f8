/* With s = sigma / sigma_1 for the generalised singular values, take beta_i as normal, with the variance
 *
 *   c (s^q i^rise / tau + colour_i).
 *
 * The scale c is profiled out. The posterior over q, tau and the model of the noise lies on a grid. */
#pragma once

#include "choose/decay/general_nodes.h"

enum { CASES_PER_MODEL = 6, MAX_CASES = CASES_PER_MODEL * NOISE_MODELS };

typedef struct {
  double power, log_floor; /* q and log tau */
} power_law;

typedef struct {
  int model;
  power_law law;
  double noise, weight; /* c, and the probability */
} posterior_case;

typedef struct {
  double square[MAX_NODES + 1]; /* given: the sum of beta^2 at each node, */
  double lag;                   /* and the ladder's, or NaN */

  int likeliest; /* of the models */
  int count;
  posterior_case cases[MAX_CASES]; /* a quadrature of the posterior, which is continuous in the data */
} posterior;

/* The targets share the tables of each model. */
PetscErrorCode posteriors_find(const nodes *n, int64_t count, posterior *targets);

/* The signal's variance at each node, over c. */
void law_signal(const nodes *n, power_law law, double *signal);
