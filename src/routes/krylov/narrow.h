/* Arithmetic on blocks of at most MAX_NARROW columns. Small matrices are row-major and contiguous. */
#pragma once

#include "parallel/block.h"

enum { MAX_NARROW = 8 };

/* Y <- Y T, for a square T. Not collective. */
PetscErrorCode narrow_transform(block *Y, const double *T);

/* X <- X + scale left (right^T Y). X and Y may have any width, and may be the same. */
PetscErrorCode narrow_add_outer(double scale, const block *left, const block *right, const block *Y,
                                block *X);

/* Factors Y = Q R in place, and applies the same column operations to the companion, which may be NULL. A
 * column becomes zero, with its row of R, if what it adds to those before it is lost in rounding or is below
 * `least`. *independence is the least share of its norm that any other column added. */
PetscErrorCode narrow_orthonormalise(block *Y, block *companion, double least, double *R,
                                     double *independence);
