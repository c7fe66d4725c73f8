/* The misfit in the user's own terms, for a result. */
#pragma once

#include "sweep/sweep.h"

/* Sets the result's residual to b - A x - c where the sweep's is whitened, any AR(1) correlation, and the
 * figures of each group. */
PetscErrorCode publish_misfit(sweep *w);
