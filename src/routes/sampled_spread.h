/* Uncertainty from random probes, for fits that cannot give it exactly. */
#pragma once

#include "routes/route.h"

typedef enum { VARIANCE, RESOLUTION, SPREAD_KINDS } spread_kind; /* as fit_methods.uncertainty defines them */

/* Sets the estimates of each kind and their standard errors, in blocks of zeros with a column for each point.
 * Tikhonov points only. */
PetscErrorCode sampled_spread(const equations *e, const demand *d, const tikho_point *points,
                              const error_model *models, block means[SPREAD_KINDS],
                              block errors[SPREAD_KINDS], bool *converged);
