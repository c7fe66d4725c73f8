/* One diagonal block C of a covariance, and a W with W^T W = C^-1, on one process. Nothing is collective. */
#pragma once

#include "matrix/sparse.h"

typedef struct {
  int64_t first, size; /* its rows, among the process's */
  enum { ENVELOPE, TRIANGLE, EIGENVECTORS } form;
  /* The first two forms hold a Cholesky factor, whose entry (i, j) is values[at[i] + j], from j = start[i].
   * The last holds W itself. */
  double *values;
  int64_t *start, *at;
} covariance_factor;

/* The process's rows of a covariance, and what the factors need and give for each. */
typedef struct {
  sparse_rows rows;
  block dense;         /* stands in for those, if it has a width */
  int64_t first;       /* the global index of the first */
  const double *start; /* the first global row that each is linked to */
  double *scale;       /* in: the root of the weight. Out: the factor by which a row is scaled before W */
  double *used;        /* out: 0 for a row of W that is zero, else 1 */
  double room;         /* the bytes that are left for factors */
} covariance_rows;

/* Fills a factor that has its first row and its size. Refuses what is no covariance. */
PetscErrorCode covariance_factor_create(covariance_rows *c, covariance_factor *f);
void covariance_factor_destroy(covariance_factor *f);
int64_t covariance_factor_entries(const covariance_factor *f);

/* X <- op(W) X, for the factor's rows of a block of that width. The form EIGENVECTORS needs as much work. */
PetscErrorCode covariance_factor_apply(const covariance_factor *f, orientation op, int64_t width, double *X,
                                       double *work);
