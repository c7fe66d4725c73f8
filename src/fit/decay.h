/* An estimate of the true solution from the decay of its coefficients. Not collective. */
#pragma once

#include "fit/spectrum.h"

/* The posterior mean, as coordinates in V, for `targets` of the model's targets from `first`. The data space
 * has `dimension` penalised directions. A positive noise_variance counts as evidence. */
PetscErrorCode decay_posterior(const spectrum *s, int64_t dimension, double noise_variance, int64_t first,
                               int64_t targets, double *coordinates);
