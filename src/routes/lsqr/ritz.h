/* The spectral measure of a bidiagonal: where the squared norm of its starting vector lies in the spectrum of
 * A. */
#pragma once

#include "routes/lsqr/golub_kahan.h"

enum { RITZ_LIMIT = 320 };

/* A Gauss-Radau rule: sum_i beta_i^2 g(sigma_i) + outside g(0) is about b^T g(sqrt(A A^T)) b. */
typedef struct {
  int64_t count;
  double *sigma, *beta; /* descending and above the noise; not negative */
  double outside;
} ritz_values;

/* The most values that a bidiagonal of so many steps can give. */
static inline int64_t ritz_capacity(int64_t steps)
{
  return min64(steps, RITZ_LIMIT) + 1;
}

/* Fills out, whose arrays have that capacity. Values up to `noise` count as zero. Not collective. */
PetscErrorCode ritz_compute(bidiagonal l, double noise, ritz_values *out);
