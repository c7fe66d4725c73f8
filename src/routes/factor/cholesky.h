/* A supernodal Cholesky factorisation K = F F^T, its solves, and the entries of K^-1 on its pattern. Arrays
 * of values have the analysis's `entries`, and analysis_place says where each lies. Not collective.
 *
 * PETSc's own factorisations, and its interfaces to CHOLMOD and MUMPS, do not give the factor's entries,
 * which the selected inverse needs. */
#pragma once

#include "routes/factor/analysis.h"

/* Replaces the lower triangle of K by F, unless a pivot is not positive. */
PetscErrorCode cholesky_factor(const analysis *a, double *values, bool *positive);
/* X <- K^-1 X, for a row-major X in the unknowns' own order. */
PetscErrorCode cholesky_solve(const analysis *a, const double *F, int64_t width, double *X);
double cholesky_log_det(const analysis *a, const double *F);
/* Sets the entries of K^-1 wherever F has one. It takes twice the arithmetic of the factorisation. */
PetscErrorCode cholesky_invert(const analysis *a, const double *F, double *Z);
