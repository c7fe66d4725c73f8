/* The outer loops: how the first sweep begins, and how each leads to the next. */
#pragma once

#include "solver/solver.h"

/* Makes the core and the sweep for a plan, from an earlier fit or a checkpoint if one serves. */
PetscErrorCode solver_begin_sweep(solver *s, plan *next);
/* Sweeps until the last sweep gives no reason for another. */
PetscErrorCode solver_sweep_until_done(solver *s);
