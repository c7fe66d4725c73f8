/* The best solutions within a block Krylov space, for each of its starting vectors. Not collective. */
#pragma once

#include "routes/krylov/block_space.h"

/* Squared norms, for one starting vector b. */
typedef struct {
  double data, residual, penalty; /* of b, r and y */
  double gradient;                /* of Z^T A^T r - alpha y, so that y is within its root over alpha */
} band_norms;

/* For a positive alpha. Sets the coordinates in V, row-major with a column for each starting vector, unless
 * they are NULL. */
PetscErrorCode band_solve(const block_space *s, double alpha, band_norms *norms, double *coordinates);
