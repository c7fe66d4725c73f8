/* BLAS on row-major arrays, as blocks store them. Not collective. */
#pragma once

#include "parallel/status.h"

/* The most rows worth giving to one product: BLAS touches a buffer of 3 kB for each. */
enum { GEMM_TALLEST = 1 << 12 };

typedef enum { PLAIN, TRANSPOSED } orientation;

/* C (m x n) <- scale op(A) op(B) + keep C, with an inner size of k. Strides are between rows. Any size may
 * be 0, and m may pass 2^31. */
PetscErrorCode gemm(orientation a, orientation b, int64_t m, int64_t n, int64_t k, double scale,
                    const double *A, int64_t a_stride, const double *B, int64_t b_stride, double keep,
                    double *C, int64_t c_stride);

/* X (m x n, contiguous) <- X R^-1, for an upper triangular R. */
void divide_by_triangle(int m, int n, const double *R, int r_stride, double *X);

/* The same for X R^-T. */
void divide_by_transposed_triangle(int m, int n, const double *R, int r_stride, double *X);

/* X (n x width) <- op(L)^-1 X, for a lower triangular L. Both are contiguous. */
void solve_lower(orientation op, int n, int width, const double *L, double *X);

/* For short vectors, on which a call of BLAS would cost more than the arithmetic. */
static inline double dot_product(int64_t count, const double *x, const double *y)
{
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; i++) sum += x[i] * y[i];
  return sum;
}

/* y <- y + scale x */
static inline void add_multiple(int64_t count, double scale, const double *x, double *y)
{
#pragma omp simd
  for (int64_t i = 0; i < count; i++) y[i] += scale * x[i];
}
