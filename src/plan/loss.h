/* What a residual costs. A loss rho other than the square is minimised by weights rho'(r) / 2r. Not
 * collective. */
#pragma once

#include "parallel/status.h"

typedef struct {
  tikho_entry entry;
  double (*weight)(double size); /* from |r| in deviations of the noise; NULL for the square */
  double threshold;              /* that is built into the weight, if "name:K" may replace it; or 0 */
  bool absolute; /* it is |r|, and the weights are of a smooth loss that only serves to choose alpha */
} loss;

/* Both take "name" or "name:K". The first gives NULL if there is no such loss. */
const loss *loss_named(const char *text);
/* The factor on sizes that moves the threshold to K; NaN if K is no positive number, or the loss takes none.
 */
double loss_size_factor(const char *text);
