/* Which model of correlated noise explains a target best. Nothing here is collective. */
#pragma once

#include "choose/decay/decay.h"

/* Each correlation along the rows, from 0, and then the three weakest along both axes of an image. */
enum { NOISE_MODELS = CORRELATIONS + 3 };

/* The bands of a spectrum, and one more for the outside. */
typedef struct {
  const colouring *measured;
  double dimension, noise_variance;
  double directions[COLOUR_BANDS + 1], log_sigma[COLOUR_BANDS];
  double colour[NOISE_MODELS][COLOUR_BANDS + 1], log_colour[NOISE_MODELS][COLOUR_BANDS + 1];
} noise_models;

void noise_models_create(const spectrum *s, const decay_context *context, noise_models *out);
/* `lag` is the correlation of neighbours in the target's part outside the spectrum, or NaN. */
int noise_models_choose(const noise_models *n, const double *beta, double outside, double lag);

static inline int correlation_of_model(int model)
{
  return model < CORRELATIONS ? model : model - CORRELATIONS + 1;
}
