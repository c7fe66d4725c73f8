#include "support/reference.h"

#include "parallel/random.h"

#include <float.h>

void dgesvd_(const char *, const char *, const int *, const int *, double *, const int *, double *, double *,
             const int *, double *, const int *, double *, const int *, int *, size_t, size_t);

double *gaussian(int64_t count, uint64_t seed)
{
  const uint64_t stream = random_stream(seed, "test");
  double *values = doubles(count);
  for (int64_t i = 0; i < count; i++) values[i] = random_normal(stream, i);
  return values;
}

double *product(int64_t m, int64_t k, int64_t n, const double *A, const double *B)
{
  double *C = doubles(m * n);
  for (int64_t i = 0; i < m; i++)
    for (int64_t l = 0; l < k; l++)
      for (int64_t j = 0; j < n; j++) C[i * n + j] += A[i * k + l] * B[l * n + j];
  return C;
}

double *transposed(int64_t m, int64_t n, const double *A)
{
  double *T = doubles(m * n);
  for (int64_t i = 0; i < m; i++)
    for (int64_t j = 0; j < n; j++) T[j * m + i] = A[i * n + j];
  return T;
}

/* LAPACK reads a row-major A as its transpose, so its U and V^T are our V^T and U. */
reference_svd reference_decompose(int64_t m, int64_t n, const double *A)
{
  const int rows = (int)n, columns = (int)m, count = (int)min64(m, n),
            size = 200 * (rows + columns) + 3 * count * count;
  const reference_svd svd = {m, n, count, doubles(m * count), doubles(count), doubles(count * n)};
  double *copy = memcpy(doubles(m * n), A, (size_t)(m * n) * sizeof *A);
  int info;
  dgesvd_("S", "S", &rows, &columns, copy, &rows, svd.sigma, svd.Vt, &rows, svd.U, &count, doubles(size),
          &size, &info, 1, 1);
  CHECK(info == 0, "dgesvd returned %d", info);
  return svd;
}

double *with_spectrum(int64_t m, int64_t n, const double *sigma, uint64_t seed)
{
  const reference_svd svd = reference_decompose(m, n, gaussian(m * n, seed));
  for (int64_t i = 0; i < svd.count; i++)
    for (int64_t j = 0; j < n; j++) svd.Vt[i * n + j] *= sigma[i];
  return product(m, svd.count, n, svd.U, svd.Vt);
}

double *with_condition(int64_t m, int64_t n, double condition, uint64_t seed)
{
  const int64_t count = min64(m, n);
  double *sigma = doubles(count);
  for (int64_t i = 0; i < count; i++) sigma[i] = pow(condition, -(double)i / (double)max64(1, count - 1));
  return with_spectrum(m, n, sigma, seed);
}

double *reference_solution(const reference_svd *svd, const double *b, tikho_point point)
{
  double *y = product(1, svd->m, svd->count, b, svd->U);
  const double largest = svd->sigma[0], null = (double)max64(svd->m, svd->n) * DBL_EPSILON * largest;
  for (int64_t i = 0; i < svd->count; i++) {
    const double s = svd->sigma[i];
    if (s <= null || (point.rank != TIKHO_UNSET && i >= point.rank))
      y[i] = 0;
    else if (point.steps != TIKHO_UNSET)
      y[i] *= (double)(1 - powl(1 - powl(s / largest, 2), point.steps)) / s;
    else
      y[i] *= s / (s * s + point.alpha);
  }
  return product(1, svd->count, svd->n, y, svd->Vt);
}
