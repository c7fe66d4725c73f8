/* The chosen solutions, their residuals, and the figures that describe them. */
#pragma once

#include "sweep/sweep.h"

PetscErrorCode answer_choices(sweep *w);
/* Instead, when nothing is chosen. */
PetscErrorCode answer_nothing(sweep *w);
/* The first target's spectrum and filter, if the fit has a model. */
PetscErrorCode answer_spectrum(sweep *w);
