/* From the user's problem to equations, and again whenever something changes. */
#pragma once

#include "solver/solver.h"

PetscErrorCode solver_set_up(solver *s);
/* Undoes that, however far it came, and everything since. */
PetscErrorCode solver_tear_down(solver *s);
/* Makes the equations again, for the inputs' weights and the place of their prior. The fit ends. */
PetscErrorCode solver_remake_equations(solver *s);
/* The same for the solver's weights of the penalty. */
PetscErrorCode solver_set_weights(solver *s);
/* Lets equations that differ from the solver's only in their penalty use the kept compression, until the next
 * do. */
PetscErrorCode solver_lend_compression(solver *s, problem *p);
/* Whitens the inputs again. The equations and the fit go first, to free the old whitened A, and must be
 * remade. */
PetscErrorCode solver_set_ar1(solver *s, double rho);
/* Gives the columns of unit noise this correlation. The fit ends, unless it can take new targets. */
PetscErrorCode solver_draw_noise(solver *s, double correlation);

/* Sets up again if a borrowed matrix has changed. If its new values are refused, the next call tries again.
 */
PetscErrorCode solver_follow_changes(solver *s);
/* Refuses if one has. */
PetscErrorCode solver_require_unchanged(const solver *s);

/* For the problem as it is now. The route may be NULL. */
PetscErrorCode solver_plan(const solver *s, const tikho_grid *wanted, const route *settled, plan *out);
/* Replaces the core and the sweep by new ones. */
PetscErrorCode solver_restart(solver *s, const plan *p);
