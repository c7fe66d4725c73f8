/* A without the directions already found: A P, where P = I - V V^T. */
#pragma once

#include "matrix/matrix.h"

/* X <- P X. Leaves V^T X, which is V.width x X.width, in `removed` unless that is NULL. */
PetscErrorCode deflate(const block *V, block *X, double *removed);

/* A P, which borrows A and V. */
PetscErrorCode deflated_create(const matrix *A, const block *V, matrix **out);
