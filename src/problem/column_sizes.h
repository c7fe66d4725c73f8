/* The sizes of the equations' columns. */
#pragma once

#include "problem/problem.h"

/* Given A's moments, and once the intercept is eliminated, sets the problem's matrix scale and all that the
 * equations say of their columns. */
PetscErrorCode measure_columns(problem *p, const moments *m);
