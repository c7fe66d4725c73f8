/* The estimate of x where only a few coefficients stand above the noise. Nothing here is collective. */
#pragma once

#include "fit/spectrum.h"

enum { LEADING_LIMIT = 16, LEADING_DRAWS = 128 };

/* The same for every target and process, so that a choice depends on its data alone. */
typedef struct {
  double uniform[LEADING_LIMIT][LEADING_DRAWS], normal[LEADING_LIMIT][LEADING_DRAWS];
} leading_draws;

void leading_draws_fill(leading_draws *draws);

/* `kept` is a filter for one target's beta, whose noise has the given deviation. If it passes only a few
 * distinct singular values, their factors are replaced by better ones. */
void leading_refine(const leading_draws *draws, const spectrum *s, const double *beta, double noise,
                    double *kept);
