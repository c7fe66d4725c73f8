/* An orthogonal basis of the covariates Z, which are the intercept's column, any further columns, and the
 * unpenalised columns of A, in that order. */
#pragma once

#include "matrix/matrix.h"

/* G = Z T, where G^T W G is diagonal for the weights W. A column of Z that depends on those before it has no
 * column in G, and a row of zeros in T. */
typedef struct {
  int64_t count, rank;
  block G;
  double *squares; /* that diagonal */
  double *T;       /* count x rank */
} covariate_basis;

/* By Gram and Schmidt's method, so a first column of ones stays as it is. `roots` are those of the weights,
 * or NULL for ones. It takes over Z. */
PetscErrorCode covariate_basis_create(block *Z, const double *roots, covariate_basis *out);
void covariate_basis_destroy(covariate_basis *b);

/* Whether a column of Z has a part in the basis. Not collective. */
bool covariate_basis_uses(const covariate_basis *b, int64_t column);

/* The loadings of Y are the coefficients of its least-squares fit by G: rank x Y->width. */
PetscErrorCode covariate_loadings(const covariate_basis *b, const double *roots, const block *Y,
                                  double *loadings);
/* The same, and Y loses that fit. */
PetscErrorCode covariate_basis_remove(const covariate_basis *b, const double *roots, block *Y,
                                      double *loadings);
