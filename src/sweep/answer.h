/* The chosen solutions, their residuals, and the figures that describe them. */
#pragma once

#include "sweep/sweep.h"

PetscErrorCode answer_choices(sweep *w);
/* The same from solutions that have their own alphas, with the one point of the sweep. */
PetscErrorCode answer_banded(sweep *w, banded_fit *f);
/* Replaces that answer by the minimiser of the loss l1, at the same alpha. */
PetscErrorCode answer_least_deviations(sweep *w);
/* Instead of both, when nothing is chosen. */
PetscErrorCode answer_nothing(sweep *w);
/* The first target's spectrum and filter, if the fit has a model. */
PetscErrorCode answer_spectrum(sweep *w);
