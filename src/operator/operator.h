/* Matrices that are composed from others, and never formed.
 *
 * Each function replaces *M by an operator that takes it over, so a composition starts from matrix_share.
 * Unless it says otherwise, the operator keeps M's single pass and its entries, and borrows its other
 * arguments. All are collective. */
#pragma once

#include "matrix/matrix.h"

/* scale diag(rows) M diag(columns), with factors for the local rows and columns. NULL factors are ones. */
PetscErrorCode operator_scale(matrix **M, double scale, const double *rows, const double *columns);
/* The same for factors that may change between products. It has no entries. */
PetscErrorCode operator_scale_varying(matrix **M, const double *rows, const double *columns);

/* M - G C^T: each row loses its multiples G of the centres C. NULL multiples are a column of ones. Its rows
 * are dense. If it `clears`, an entry that cancels to a rounding error is given as zero. */
PetscErrorCode operator_centre(matrix **M, const block *centres, const block *multiples, bool clears);

/* W M, for a square W whose rows and columns both follow M's rows. The product is formed, and so costs a
 * copy, where product_storage says that it has entries. A sparse M never becomes dense. */
PetscErrorCode operator_premultiply(matrix **M, const matrix *W);
tikho_storage product_storage(tikho_storage of_M, bool sparse_W);

/* M (I - V V^T), for orthonormal V. It has no entries. */
PetscErrorCode operator_deflate(matrix **M, const block *V);

/* The rows of M, then those of *below, which it takes over too and which may be distributed in any way. The
 * rows are dealt out evenly. It has no entries, and needs two passes. */
PetscErrorCode operator_append(matrix **M, matrix **below);

PetscErrorCode operator_identity(const layout *l, matrix **out);
