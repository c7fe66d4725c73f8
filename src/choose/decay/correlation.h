/* Which model of the noise to filter a target for. Nothing here is collective. */
#pragma once

#include "choose/decay/bands.h"
#include "choose/decay/decay.h"

/* Each correlation along the rows, from 0; the weaker ones along both axes of an image; and an error in A
 * with its knee at each band. */
enum {
  STATIONARY_MODELS = CORRELATIONS + IMAGE_CORRELATIONS - 1,
  NOISE_MODELS = STATIONARY_MODELS + COLOUR_BANDS
};

typedef struct {
  int model;
  double correlation; /* 0 if white noise is the likeliest, or else the median; it may not be the model's */
} noise_choice;

void noise_model_create(const decay_context *known, int model, noise_model *out);
/* `stationary` holds those models. `lag` is the correlation of neighbours in the target's part outside the
 * spectrum, or NaN. */
noise_choice noise_choose(const decay_context *known, const noise_model *stationary, const sample *d,
                          double lag);
