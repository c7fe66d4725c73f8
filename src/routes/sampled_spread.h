/* Uncertainty from random probes, for fits that cannot give it exactly. */
#pragma once

#include "routes/route.h"

typedef struct {
  block variance, resolution;             /* as fit_methods.uncertainty defines them */
  block variance_error, resolution_error; /* their standard errors */
} spread_estimate;

/* Fills a column of each block, on A's columns, for each point. Tikhonov points only. */
PetscErrorCode sampled_spread(const equations *e, const demand *d, int64_t count, const tikho_point *points,
                              spread_estimate *out, bool *converged);
