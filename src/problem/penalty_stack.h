/* A penalty with matrix-free terms. */
#pragma once

#include "matrix/matrix.h"

/* Replaces *L by a matrix-free operator that takes it over, and has the terms' weighted rows below its own.
 * The terms' matrices are borrowed, and may be distributed in any way. */
PetscErrorCode penalty_stack(matrix **L, int count, const tikho_penalty *terms);
