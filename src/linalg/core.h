/* The core of a least-squares problem: its lower bidiagonal form, in which b is a multiple of the first unit
 * vector. Not collective. */
#pragma once

#include "parallel/status.h"

/* Reduces [b, A], which is column-major, rows x columns with rows >= columns, and is overwritten. Gives the
 * multiple and then the subdiagonal in norms_u (columns values), and the diagonal in norms_v (one fewer). */
PetscErrorCode core_reduce(int64_t rows, int64_t columns, double *values, double *norms_u, double *norms_v);

/* Turns the diagonal of a square lower bidiagonal into its singular values, descending, and b into U^T b.
 * Overwrites the subdiagonal. */
PetscErrorCode core_spectrum(int64_t order, double *diagonal, double *subdiagonal, double *b);
