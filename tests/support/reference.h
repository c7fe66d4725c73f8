/* Seeded problems, and answers from LAPACK alone. Arrays are row-major, whole on every process, and last
 * until the program ends. */
#pragma once

#include "support/harness.h"

double *gaussian(int64_t count, uint64_t seed);
/* An m x n matrix with random singular vectors and the min(m, n) given singular values. */
double *with_spectrum(int64_t m, int64_t n, const double *sigma, uint64_t seed);
/* The same, with values that fall geometrically from 1 to 1 / condition. */
double *with_condition(int64_t m, int64_t n, double condition, uint64_t seed);
/* (m x k) (k x n) */
double *product(int64_t m, int64_t k, int64_t n, const double *A, const double *B);
double *transposed(int64_t m, int64_t n, const double *A);

typedef struct {
  int64_t m, n, count;    /* count = min(m, n) */
  double *U, *sigma, *Vt; /* m x count and count x n */
} reference_svd;

reference_svd reference_decompose(int64_t m, int64_t n, const double *A);
/* The filtered solution, leaving out singular values below max(m, n) eps sigma_1. */
double *reference_solution(const reference_svd *svd, const double *b, tikho_point point);

static inline tikho_point at_alpha(double alpha)
{
  return (tikho_point){alpha, TIKHO_UNSET, TIKHO_UNSET};
}

static inline tikho_point at_rank(int64_t rank)
{
  return (tikho_point){0, rank, TIKHO_UNSET};
}
