/* Whitening by a covariance that the user gives. */
#pragma once

#include "matrix/matrix.h"
#include "problem/labels.h"

/* Makes W = C^(-1/2) diag(root_weights), on their layout, for the problem's blocks of C. `used` has 0 for a
 * row of W that is zero, else 1. The factors may take `room` bytes on each process. If there are `apart`
 * labels, C must link no two of them. Destroy *W after a refusal too. */
PetscErrorCode covariance_whitener(const tikho_problem *p, const block *root_weights, const labels *apart,
                                   double room, matrix **W, block *used);
