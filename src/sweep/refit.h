/* The scores of the rule refit. */
#pragma once

#include "fit/fit.h"

/* Fills a row's DISTANCE from the refit of its solution at the pilot's point. It goes both ways from there,
 * over the points that have converged, until the distance has clearly risen. */
PetscErrorCode refit_distances(fit *f, int64_t pilot, table *t, int64_t row);
