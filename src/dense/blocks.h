/* Blocks as the factors of a product. */
#pragma once

#include "linalg/blas.h"
#include "matrix/matrix.h"
#include "store/store.h"

/* Makes Y = op(A) X. */
PetscErrorCode matrix_product(const matrix *A, orientation op, const block *X, block *Y);
/* A matrix that borrows the block's values. */
PetscErrorCode block_as_matrix(const block *F, matrix **out);
/* Makes Y = op(F) X. Whichever of X and Y meets F's columns is dealt out evenly. */
PetscErrorCode block_product(const block *F, orientation op, const block *X, block *Y);
/* Y <- Y + scale F X */
PetscErrorCode block_add_product(double scale, const block *F, const block *X, block *Y);
/* Makes Y = |op(F)| |X|: the size of the terms in each entry of the product. */
PetscErrorCode block_product_levels(const block *F, orientation op, const block *X, block *Y);
/* Y <- Y - Q Q^T Y, for orthonormal Q. Makes the coefficients Q^T Y. */
PetscErrorCode block_deflate(const block *Q, block *Y, block *coefficients);
/* The norm of each column, on every process. */
PetscErrorCode block_column_norms(const block *b, double *norms);

/* These are not collective. */
void block_scale_columns(block *b, const double *factors);
/* There is a divisor for each global row. */
void block_divide_rows(block *b, const double *divisors);
