/* Non-negative least squares for a small dense matrix on one process. */
#pragma once

#include "parallel/status.h"

/* Minimises |M x - b| over x >= 0. M has `count` columns of `rows` entries, one after the other. Overwrites M
 * and b. */
PetscErrorCode nonnegative_least_squares(int rows, int count, double *M, double *b, double *x);
