/* Dense triangles of any order, for the panels of a sparse factor. Many are so small that a call of BLAS
 * would cost more than the arithmetic, and those take plain loops. Arrays are row-major and contiguous, and
 * only the lower triangle of L is read. Not collective. */
#pragma once

#include "linalg/blas.h"

/* Replaces S by L, with L L^T = S, or gives false if S is not positive definite. */
bool triangle_factor(int n, double *S);
/* X (m x n) <- X op(L)^-1 */
void triangle_divide(orientation op, int m, int n, const double *L, double *X);
/* X (n x width) <- op(L)^-1 X */
void triangle_solve(orientation op, int n, int width, const double *L, double *X);
