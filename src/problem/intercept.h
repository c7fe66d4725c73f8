/* Eliminates the intercept from a problem, by subtracting a centre from every row of A and of b. */
#pragma once

#include "problem/problem.h"

/* Given the weighted mean of A's rows, sets the problem's mean and centre, and any reflector. */
PetscErrorCode intercept_eliminate(problem *p, const block *mean);

/* Subtracts their centre from the targets in the equations' B, which are not yet weighted, and sets their
 * means. */
PetscErrorCode intercept_centre_targets(problem *p);
