/* The solver's checkpoint: the form of the equations, the route, the search with its fit, and then the
 * sections that are open. */
#pragma once

#include "solver/solver.h"

/* For a monitor, whose context is the solver. */
PetscErrorCode solver_save(void *context, bool stopping);
/* Brings a sweep that has not begun to the state in the options' checkpoint, if there is one. */
PetscErrorCode solver_resume(solver *s);
