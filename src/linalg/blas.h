/* Level-3 BLAS on row-major arrays, as blocks store them. Not collective. */
#pragma once

#include "parallel/status.h"

typedef enum { PLAIN, TRANSPOSED } orientation;

/* C (m x n) <- scale op(A) op(B) + keep C, with an inner size of k. Strides are between rows. Any size may
 * be 0, and m may pass 2^31. */
PetscErrorCode gemm(orientation a, orientation b, int64_t m, int64_t n, int64_t k, double scale,
                    const double *A, int64_t a_stride, const double *B, int64_t b_stride, double keep,
                    double *C, int64_t c_stride);
