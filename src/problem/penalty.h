/* The user's penalty terms, one below the other in a matrix L. */
#pragma once

#include "matrix/matrix.h"

/* Checks the terms and the shape. The user's L is *scale times the result, whose columns have norms near 1
 * and follow the given layout. *L is NULL for a multiple of the identity. It may borrow the user's
 * matrices. */
PetscErrorCode penalty_create(const tikho_problem *p, const layout *columns, matrix **L, double *scale);
