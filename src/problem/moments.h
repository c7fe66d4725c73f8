/* Weighted sums down the columns of A. The first pass over A, which also checks its values. */
#pragma once

#include "matrix/matrix.h"

/* Single columns, on A's columns. */
typedef struct {
  block norm;   /* sqrt(sum w a^2); from probes when A is matrix-free */
  block mean;   /* if central moments were asked for: sum w a / sum w, and, unless A is matrix-free, */
  block spread; /* sqrt(sum w (a - mean)^2), which is exactly 0 for a column constant to rounding */

  double weight;  /* sum w. If it is 0, there are no central moments */
  block row_size; /* on A's rows: the sum of |a| along each, unweighted; from probes when A is matrix-free */
} moments;

/* weights has one for each local row, or is NULL. */
PetscErrorCode moments_create(const matrix *A, const double *weights, bool central, moments *out);
/* The same for whitened rows, in which a constant column has become z, unless that is NULL. The weight is
 * then sum w z^2, the mean is sum w z a over that, and the spread is about z times the mean. */
PetscErrorCode moments_along(const matrix *A, const double *weights, const double *z, bool central,
                             moments *out);
void moments_destroy(moments *m);

/* The least and the greatest of the positive values, of which there is one for each local index; both 1 if
 * there is none, or if `values` is NULL. */
PetscErrorCode positive_range(const layout *l, const double *values, double *least, double *greatest);
