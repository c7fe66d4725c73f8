#include "linalg/reflection.h"

#include "linalg/blas.h"

PetscErrorCode block_reflect(const block *v, block *Y)
{
  const int64_t count = Y->rows->count, width = Y->width;
  SCRATCH(double, dots, width + 1);
  TRY(gemm(PLAIN, PLAIN, 1, width, count, 1, v->values, count, Y->values, width, 0, dots, width));
  TRY(sum_all(Y->rows->comm, width, dots));
  return gemm(PLAIN, PLAIN, count, width, 1, -2, v->values, 1, dots, width, 1, Y->values, width);
}
