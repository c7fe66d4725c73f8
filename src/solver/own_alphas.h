/* Targets that have alphas of their own for the groups of columns. */
#pragma once

#include "solver/solver.h"

/* Stands in for the search for shared weights, and for the sweep. */
PetscErrorCode solver_fit_each_target(solver *s);
