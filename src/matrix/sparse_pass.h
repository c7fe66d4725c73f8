/* The sparse kernel. For each row it forms y = a . x and at once adds y a to z, while the row is in cache. */
#pragma once

#include "matrix/sparse.h"

enum { SPARSE_LANES = 8 };

typedef struct {
  const sparse_rows *rows;
  double *x, *z; /* `lanes` doubles for each column. Without x, Y is the input; without z, the only output */
  int lanes;     /* 1, 2, 4 or 8 */
  bool prefetch; /* x and z, when the columns are too scattered for the processor to foresee */

  block *Y;
  const fused_step *step; /* or NULL */
  int64_t first;          /* the columns of Y, and the vectors of the step, that the first lanes stand for */
  int width;
} sparse_pass;

/* Not collective. */
void sparse_pass_rows(const sparse_pass *p, int64_t begin, int64_t end);
