/* The chosen solutions, their residuals, and the figures that describe them. */
#pragma once

#include "sweep/sweep.h"

PetscErrorCode answer_choices(sweep *w);
/* Its last part: takes the sweep's x and residual to the user's units, and describes them. `penalty` has |L
 * x|^2 for each. The outcomes are NULL for solutions that have not been moved inside any bounds. */
PetscErrorCode answer_describe(sweep *w, const solutions *x, const bounded_outcome *outcomes,
                               const double *penalty);
/* Replaces that answer by the minimiser of the loss l1, at the same alpha. */
PetscErrorCode answer_least_deviations(sweep *w);
/* Instead of both, when nothing is chosen. */
PetscErrorCode answer_nothing(sweep *w);
/* The first target's spectrum and filter, if the fit has a model. */
PetscErrorCode answer_spectrum(sweep *w);
