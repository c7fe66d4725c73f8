/* The scores of the rule decay for a general L, on any route. */
#pragma once

#include "sweep/sweep.h"

/* Whether that rule decides. A fit without a spectral model takes it for L = I too. */
bool uses_general_decay(const sweep *w);

/* Fills the table as fit_evaluate does, with RISK. While the search presumes white noise, the ladder is not
 * measured, which saves products, and the correlation of each target's noise is NaN. */
PetscErrorCode general_decay_evaluate(const sweep *w, double noise_variance, table *t, double *correlation);
