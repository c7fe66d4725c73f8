#include "linalg/blas.h"

#include "linalg/fortran.h"

#include <limits.h>

/* BLAS reads a row-major array as its transpose, so it computes C^T = op(B)^T op(A)^T. */
PetscErrorCode gemm(orientation a, orientation b, int64_t m, int64_t n, int64_t k, double scale,
                    const double *A, int64_t a_stride, const double *B, int64_t b_stride, double keep,
                    double *C, int64_t c_stride)
{
  ENSURE(max64(max64(n, k), max64(a_stride, max64(b_stride, c_stride))) <= INT_MAX,
         "a product is too large for BLAS");
  const int columns = (int)n, inner = (int)k;
  const int lda = (int)max64(1, a_stride), ldb = (int)max64(1, b_stride), ldc = (int)c_stride;
  for (int64_t first = 0; n > 0 && first < m; first += INT_MAX) {
    const int rows = (int)min64(INT_MAX, m - first), x_step = b == PLAIN ? ldb : 1;
    const double *panel = A + first * (a == PLAIN ? a_stride : 1);
    double *target = C + first * c_stride;
    if (n == 1 && k > 0) /* dgemm would first copy all of A */
      dgemv_(a == PLAIN ? "T" : "N", a == PLAIN ? &inner : &rows, a == PLAIN ? &rows : &inner, &scale, panel,
             &lda, B, &x_step, &keep, target, &ldc, 1);
    else
      dgemm_(b == PLAIN ? "N" : "T", a == PLAIN ? "N" : "T", &columns, &rows, &inner, &scale, B, &ldb, panel,
             &lda, &keep, target, &ldc, 1, 1);
  }
  return OK;
}

void divide_by_triangle(int m, int n, const double *R, int r_stride, double *X)
{
  const double one = 1;
  if (m > 0 && n > 0) dtrsm_("L", "L", "N", "N", &n, &m, &one, R, &r_stride, X, &n, 1, 1, 1, 1);
}

void divide_by_transposed_triangle(int m, int n, const double *R, int r_stride, double *X)
{
  const double one = 1;
  if (m > 0 && n > 0) dtrsm_("L", "L", "T", "N", &n, &m, &one, R, &r_stride, X, &n, 1, 1, 1, 1);
}

void solve_lower(orientation op, int n, int width, const double *L, double *X)
{
  const double one = 1;
  dtrsm_("R", "U", op == PLAIN ? "N" : "T", "N", &width, &n, &one, L, &n, X, &width, 1, 1, 1, 1);
}
