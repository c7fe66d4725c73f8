/* The result of targets that have their own alphas. Its one point is alpha = 1, with the roots of those as
 * the weights. */
#pragma once

#include "drivers/likelihood/banded.h"
#include "sweep/sweep.h"

/* Takes each target's answer from the fit, whose residuals it uses up. */
PetscErrorCode sweep_take_banded(sweep *w, banded_fit *f);
/* Replaces one target's answer by that of a finished sweep of it alone. Not collective. */
PetscErrorCode sweep_take_target(sweep *w, int64_t target, const sweep *alone);
/* Fills the result. */
PetscErrorCode sweep_finish_banded(sweep *w, const banded_fit *f);
