/* Weighted sums down the columns of A. The first pass over A, which also checks its values. */
#pragma once

#include "matrix/matrix.h"

/* Single columns, on A's columns. */
typedef struct {
  block norm;   /* sqrt(sum w a^2); from probes when A is matrix-free */
  block mean;   /* if central moments were asked for: sum w a / sum w, and, unless A is matrix-free, */
  block spread; /* sqrt(sum w (a - mean)^2), which is exactly 0 for a column constant to rounding */
} moments;

/* weights has one for each local row, or is NULL; total is their sum over all rows. */
PetscErrorCode moments_create(const matrix *A, const double *weights, double total, bool central,
                              moments *out);
void moments_destroy(moments *m);
