/* Nodes with different CPUs take different kernels from BLAS and libm, and may round one formula differently.
 * What the loop branches on around a collective call, or reports, is therefore the first process's. */
#pragma once

#include "solver/solver.h"

/* After an advance: whether the goal is met, and the fit's estimates. */
PetscErrorCode share_progress(solver *s);
PetscErrorCode share_grid(solver *s);
/* After judging the grid: the choices, findings, picks and columns, and the reach unless it is NULL. */
PetscErrorCode share_choices(solver *s, int64_t *reach);
