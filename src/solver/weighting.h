/* Choosing and sweeping the weights of the penalty. */
#pragma once

#include "solver/solver.h"

/* Forgets what an earlier sweep found. Not collective. */
void solver_unsettle_weights(solver *s);
/* Lets them follow a new round of a loss or a noise model. Not collective. */
void solver_review_weights(solver *s);
/* Chooses the weights, or takes the map's next, unless they are settled. The core and the sweep are then new.
 */
PetscErrorCode solver_settle_weights(solver *s);
/* Adds to a finished sweep's result. */
PetscErrorCode solver_publish_weights(solver *s);
