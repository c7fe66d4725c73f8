/* The SVD of a bidiagonal of k steps costs k^2. A long one is therefore projected first, at a cost linear in
 * k, onto a rational Krylov space with poles all along its spectrum. That space holds the solution at each
 * pole, and so, to many digits, at every alpha. */
#include "routes/lsqr/ritz.h"

#include "linalg/blas.h"
#include "linalg/core.h"
#include "routes/lsqr/damped.h"

enum { POLES = 64 };

/* y <- (B^T B + alpha)^-1 y */
static void solve_shifted(bidiagonal l, double alpha, double *y, double *carry)
{
  damped d = damped_start(entry_at(l, 0), alpha);
  for (int64_t j = 0; j < l.steps; j++) {
    damped_follow(&d, l);
    carry[j] = d.carry;
    if (j + 1 < l.steps) y[j + 1] -= d.carry * y[j];
    y[j] /= d.pivot;
  }
  for (int64_t j = l.steps - 2; j >= 0; j--) y[j] -= carry[j] * y[j + 1];
}

/* Bounds on the eigenvalues of B^T B, the lower from the trace of its inverse. */
static void eigenvalue_range(bidiagonal l, double noise, double *low, double *high)
{
  double trace = 0;
  *high = 0;
  for (damped d = damped_start(entry_at(l, 0), 0); d.steps < l.steps && trace * noise * noise < 1;) {
    const double ww = d.x.ww;
    damped_follow(&d, l);
    trace += ww / d.pivot;
    *high = fmax(*high, 4 * d.pivot);
  }
  *low = fmax(1 / trace, noise * noise);
}

/* Makes row `row` of Q a unit vector orthogonal to the rows before it. */
static PetscErrorCode orthonormalise(int64_t length, int64_t row, double *Q)
{
  double overlaps[POLES + 1], *q = Q + row * length;
  for (int pass = 0; pass < 2; pass++) {
    TRY(gemm(PLAIN, PLAIN, row, 1, length, 1, Q, length, q, 1, 0, overlaps, 1));
    TRY(gemm(TRANSPOSED, PLAIN, length, 1, row, -1, Q, length, overlaps, 1, 1, q, 1));
    const double square = dot_product(length, q, q);
    for (int64_t j = 0; square > 0 && j < length; j++) q[j] /= sqrt(square);
  }
  return OK;
}

/* The bidiagonal of [b, B Q], where Q has POLES + 1 orthonormal columns. */
static PetscErrorCode shorten(bidiagonal l, double noise, double *norms_u, double *norms_v)
{
  const int64_t k = l.steps;
  SCRATCH(double, Q, (POLES + 1) * k);
  SCRATCH(double, carry, k);
  double low, high;
  eigenvalue_range(l, noise, &low, &high);
  Q[0] = 1;
  for (int64_t i = 1; i <= POLES; i++) {
    memcpy(Q + i * k, Q + (i - 1) * k, (size_t)k * sizeof *Q);
    solve_shifted(l, high * pow(low / high, (double)i / POLES), Q + i * k, carry);
    TRY(orthonormalise(k, i, Q));
  }

  SCRATCH(double, columns, (POLES + 2) * (k + 1));
  columns[0] = entry_at(l, 0).norm_u;
  for (int64_t i = 0; i <= POLES; i++)
    for (int64_t j = 0; j < k; j++) {
      columns[(i + 1) * (k + 1) + j] += entry_at(l, j).norm_v * Q[i * k + j];
      columns[(i + 1) * (k + 1) + j + 1] = entry_at(l, j + 1).norm_u * Q[i * k + j];
    }
  return core_reduce(k + 1, POLES + 2, columns, norms_u, norms_v);
}

PetscErrorCode ritz_compute(bidiagonal l, double noise, ritz_values *out)
{
  int64_t k = 0;
  while (k < l.steps && entry_at(l, k).norm_v > 0) k++;
  l.steps = k;

  double norms_u[RITZ_LIMIT + 1], *norms_v = out->sigma;
  if (k > RITZ_LIMIT) {
    TRY(shorten(l, noise, norms_u, norms_v));
    k = POLES + 1;
  } else
    for (int64_t j = 0; j <= k; j++) {
      norms_u[j] = entry_at(l, j).norm_u;
      norms_v[j] = entry_at(l, j).norm_v;
    }

  norms_v[k] = 0; /* a zero column makes B square, and gives the node at zero */
  for (int64_t j = 0; j <= k; j++) out->beta[j] = j ? 0 : norms_u[0];
  TRY(core_spectrum(k + 1, norms_v, norms_u + 1, out->beta));
  out->count = 0;
  out->outside = 0;
  for (int64_t j = 0; j <= k; j++)
    if (out->sigma[j] > noise)
      out->beta[out->count++] = fabs(out->beta[j]);
    else
      out->outside += out->beta[j] * out->beta[j];
  return OK;
}
