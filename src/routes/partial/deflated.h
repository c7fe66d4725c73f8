/* A without the directions already found: A P, where P = I - V V^T. */
#pragma once

#include "matrix/matrix.h"

/* A P, which borrows A and V. */
PetscErrorCode deflated_create(const matrix *A, const block *V, matrix **out);
