/* Blocks as the factors of a product. */
#pragma once

#include "linalg/blas.h"
#include "matrix/matrix.h"
#include "store/store.h"

/* A matrix that borrows the block's values. */
PetscErrorCode block_as_matrix(const block *F, matrix **out);
/* Makes Y = op(F) X. Whichever of X and Y meets F's columns is dealt out evenly. */
PetscErrorCode block_product(const block *F, orientation op, const block *X, block *Y);
/* Y <- Y + scale F X */
PetscErrorCode block_add_product(double scale, const block *F, const block *X, block *Y);
/* Makes Y = |op(F)| |X|: the size of the terms in each entry of the product. */
PetscErrorCode block_product_levels(const block *F, orientation op, const block *X, block *Y);
