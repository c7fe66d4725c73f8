/* Tells a floor of noise in U^T b from one that x itself makes, by being large on the weakest singular
 * vectors. Not collective. */
#pragma once

#include "fit/spectrum.h"

/* Whether one target's beta rules out noise of the fitted deviation, which the filter `kept` would remove. */
bool floor_is_signal(const spectrum *s, const double *beta, double noise, const double *kept);
