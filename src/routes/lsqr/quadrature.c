/* The SVD of a bidiagonal of k steps costs k^2. A long one is therefore projected first, at a cost linear in
 * k, onto a rational Krylov space (Ruhe, 1984) with poles all along its spectrum. That space holds the
 * solution at each pole, and so, to many digits, at every alpha. */
#include "routes/lsqr/quadrature.h"

#include "linalg/lapack.h"
#include "routes/lsqr/damped.h"

enum { LONG_BIDIAGONAL = 320, POLES = 64, MOST_TARGETS = 1024 };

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
  return golub_kahan_dense(k + 1, POLES + 2, columns, norms_u, norms_v);
}

static int64_t node_count(int64_t steps)
{
  return 1 + (steps > LONG_BIDIAGONAL ? POLES + 1 : steps);
}

PetscErrorCode quadrature_rule(bidiagonal l, double noise, double *sigma, double *beta)
{
  const int64_t nodes = node_count(l.steps);
  int64_t k = 0;
  while (k < l.steps && entry_at(l, k).norm_v > 0) k++;
  l.steps = k;

  double norms_u[LONG_BIDIAGONAL + 1];
  k = min64(k, nodes - 1);
  for (int64_t j = 0; j <= k; j++) {
    norms_u[j] = entry_at(l, j).norm_u;
    sigma[j] = entry_at(l, j).norm_v;
  }
  if (k < l.steps) TRY(shorten(l, noise, norms_u, sigma));
  sigma[k] = 0; /* a zero column makes B square, and gives the node at zero */
  for (int64_t j = 0; j <= k; j++) beta[j] = j ? 0 : norms_u[0];
  TRY(lower_bidiagonal_svd(k + 1, sigma, norms_u + 1, beta));
  for (int64_t j = 0; j <= k; j++) {
    if (sigma[j] <= noise) sigma[j] = 0;
    beta[j] = fabs(beta[j]);
  }
  return OK;
}

static bool holds(const quadrature_rules *r, const golub_kahan *g, int64_t column)
{
  return r->steps == g->steps && column >= r->first && column < r->first + r->count;
}

/* The columns are dealt out over the processes. */
static PetscErrorCode compute(quadrature_rules *r, const golub_kahan *g, double noise, int64_t first,
                              int64_t count)
{
  const layout *l = g->V.rows;
  const int64_t nodes = node_count(g->steps);
  FREE(r->sigma);
  *r = (quadrature_rules){.steps = g->steps, .first = first, .count = count};
  NEW(r->sigma, 2 * count * nodes);
  r->beta = r->sigma + count * nodes;
  for (int64_t j = l->process; j < count; j += l->processes)
    TRY(quadrature_rule(golub_kahan_bidiagonal(g, first + j), noise, r->sigma + j * nodes,
                        r->beta + j * nodes));
  return sum_all(l->comm, 2 * count * nodes, r->sigma);
}

PetscErrorCode quadrature_describe(quadrature *q, const equations *e, const golub_kahan *g, double noise,
                                   int64_t first, int64_t count, spectrum *out)
{
  const int64_t nodes = node_count(g->steps), pooled = (g->width - e->B.width) * nodes;
  if (pooled && !holds(&q->probes, g, e->B.width)) {
    TRY(compute(&q->probes, g, noise, e->B.width, g->width - e->B.width));
    double *beta = q->probes.beta;
    const double scale = quotient((double)equations_freedom(e), dot_product(pooled, beta, beta));
    for (int64_t i = 0; i < pooled; i++) beta[i] *= scale * beta[i];
  }
  if (!holds(&q->targets, g, first)) TRY(compute(&q->targets, g, noise, first, min64(count, MOST_TARGETS)));
  const int64_t at = (first - q->targets.first) * nodes;
  *out = (spectrum){.targets = 1,
                    .sigma = q->targets.sigma + at,
                    .beta = q->targets.beta + at,
                    .outside = &q->outside,
                    .ritz = true,
                    .nodes = pooled,
                    .node = q->probes.sigma,
                    .weight = q->probes.beta};
  while (out->count < nodes && out->sigma[out->count] > 0) out->count++;
  q->outside = dot_product(nodes - out->count, out->beta + out->count, out->beta + out->count);
  return OK;
}
