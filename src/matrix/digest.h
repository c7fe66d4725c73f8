/* A 64-bit hash of a matrix, which tells whether an input has changed. It depends on the sizes and on the
 * bits and places of the nonzeros, and not on the storage or the distribution. It is not cryptographic. */
#pragma once

#include "matrix/matrix.h"

/* A matrix with a recipe is known by that, and a matrix-free one by a few digits of a product. NULL gives 0.
 * Collective. */
PetscErrorCode matrix_digest(const matrix *A, uint64_t *digest);

/* One row's term in the sum over all rows. `row` is global, and the rest is as for a row_visitor. */
uint64_t row_digest(int64_t row, int64_t count, const int64_t *columns, const double *values);

/* A streamed matrix hashes its rows as they first pass, which saves reading them once more. Gives the sum
 * over the local rows, if A is one and they have all passed. Not collective. */
bool streamed_digest(const matrix *A, uint64_t *sum);
