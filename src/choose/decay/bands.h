/* The greatest likelihood of a target's bands of coefficients, which are normal with the variance
 * c s^q + tau colour. Nothing here is collective. */
#pragma once

#include "fit/colouring.h"

enum { SCALE, POWER, FLOOR, PARAMETERS }; /* log c, q and log tau */

typedef struct {
  double scale, power, likelihood;
} power_law;

/* The last entry of `weight` and `square` is for the outside. */
typedef struct {
  int bands;
  double log_sigma[COLOUR_BANDS];  /* over the first band's */
  double weight[COLOUR_BANDS + 1]; /* the directions that count */
  double square[COLOUR_BANDS + 1]; /* their mean square */
  double mean_square;              /* of all the data */
  double given_weight, given;      /* the user's variance of the noise, as one more band */
  power_law heads[COLOUR_BANDS];   /* the best without noise through bands 0 to j */
} sample;

/* The variance of the noise over tau, in each band and outside. */
typedef struct {
  double colour[COLOUR_BANDS + 1], log_colour[COLOUR_BANDS + 1];
} noise_model;

typedef struct {
  double at[PARAMETERS], likelihood, gradient[PARAMETERS], information[PARAMETERS][PARAMETERS];
} estimate;

/* The directions of a data space of that dimension that are in no band. */
double directions_outside(const colouring *c, double dimension);
void sample_create(const colouring *c, const spectrum *s, int64_t target, double dimension,
                   double noise_variance, sample *out);
estimate sample_fit(const sample *d, const noise_model *noise);
