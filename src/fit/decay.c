/* With s = sigma / sigma_1, take each beta_i as normal, with one of the variances
 *
 *   c (s^q + tau)        a signal that decays, on a floor of white noise; or
 *   c (s^q + tau s^2)    no noise: that signal, and a rough part of x.
 *
 * The scale c is profiled out. Where the data favour a floor, the Wiener factors s^q / (s^q + tau) are
 * averaged over a grid of q and tau, weighted by likelihood. Where they do not, noise cannot be told from
 * signal, and the estimate is plain least squares.
 *
 * Every sum is an integral over the spectrum, so the spectrum is first spread onto a few nodes in log s. The
 * same code then serves Ritz values with quadrature weights. */
#include "fit/decay.h"

#include "linalg/blas.h"

enum {
  POWERS = 9,   /* q = 2, 2.5, ..., 6 */
  FLOORS = 160, /* tau = 1e4 ... 1e-36 */
  FAMILY = POWERS * FLOORS,
  NODES_PER_DECADE = 12,
  MIN_NODES = 24,
  MAX_NODES = 256,
  BATCH = 64,
};
static const double evidence_needed = 4; /* in log likelihood */
static const double belief_weight = 50;  /* a user's noise level counts as this many residuals */

static double power_of(int hypothesis)
{
  const int step = hypothesis % FAMILY / FLOORS;
  return 2 + 0.5 * step;
}

/* Node j lies at log s = -j spacing. One more, the last, stands for sigma = 0. */
typedef struct {
  int nodes, hypotheses;
  double sigma_max, spacing, data;
  double weight[MAX_NODES + 1];
  double signal[POWERS][MAX_NODES + 1];
  double log_det[2 * FAMILY];
  double precision[]; /* hypotheses x (nodes + 1) */
} decay;

/* The node before sigma, and the share that goes to the one after. */
static int locate(const decay *d, double sigma, double *share)
{
  const double position = fmin(fmax(0, log(d->sigma_max / sigma) / d->spacing), d->nodes - 1);
  const int node = (int)fmin(position, d->nodes - 2);
  *share = position - node;
  return node;
}

static void deposit(double *nodes, int node, double share, double amount)
{
  nodes[node] += (1 - share) * amount;
  nodes[node + 1] += share * amount;
}

static void count_directions(const spectrum *s, int64_t dimension, decay *d)
{
  double null = (double)dimension;
  for (int64_t i = 0; i < (s->ritz ? s->nodes : s->count); i++) {
    const double sigma = s->ritz ? s->node[i] : s->sigma[i], weight = s->ritz ? s->weight[i] : 1;
    if (sigma == 0) continue;
    double share;
    const int node = locate(d, sigma, &share);
    deposit(d->weight, node, share, weight);
    null -= weight;
  }
  d->weight[d->nodes] = null >= 0.5 ? null : 0; /* less than one direction is an iteration's remainder */
}

static void tabulate(decay *d)
{
  const int n = d->nodes;
  for (int p = 0; p < POWERS; p++)
    for (int j = 0; j < n; j++) d->signal[p][j] = exp(-j * d->spacing * power_of(p * FLOORS));
  for (int h = 0; h < d->hypotheses; h++) {
    const double tau = pow(10, 4 - 0.25 * (h % FLOORS)), *signal = d->signal[h % FAMILY / FLOORS];
    for (int j = 0; j <= n; j++) {
      if (d->weight[j] == 0 && j == n) continue;
      const double variance = signal[j] + tau * (h < FAMILY ? 1 : d->signal[0][j]);
      d->precision[h * (n + 1) + j] = 1 / variance;
      if (d->weight[j] > 0) d->log_det[h] += d->weight[j] * log(variance);
    }
  }
}

/* From each hypothesis's sum of beta^2 / variance, the Wiener factor at each node. */
static void average(const decay *d, double *misfit, double *wiener)
{
  double best[] = {-INFINITY, -INFINITY}, total = 0, *likelihood = misfit;
  for (int h = 0; h < d->hypotheses; h++) {
    likelihood[h] = -0.5 * (d->log_det[h] + d->data * log(misfit[h]));
    if (likelihood[h] > best[h / FAMILY]) best[h / FAMILY] = likelihood[h];
  }
  const bool noisy = isfinite(best[0]) && best[0] > best[1] + evidence_needed;
  for (int j = 0; j < d->nodes; j++) wiener[j] = !noisy;
  for (int h = 0; noisy && h < FAMILY; h++) {
    if (likelihood[h] < best[0] - 20) continue;
    const double weight = exp(likelihood[h] - best[0]);
    for (int j = 0; j < d->nodes; j++)
      wiener[j] += weight * d->signal[h / FLOORS][j] * d->precision[h * (d->nodes + 1) + j];
    total += weight;
  }
  for (int j = 0; noisy && j < d->nodes; j++) wiener[j] /= total;
}

static PetscErrorCode estimate(const decay *d, const spectrum *s, double believed, int64_t first,
                               int64_t targets, double *coordinates)
{
  const int64_t width = d->nodes + 1, n = s->count;
  SCRATCH(int, node, n);
  SCRATCH(double, share, n);
  SCRATCH(double, misfit, min64(BATCH, targets) * d->hypotheses + 1);
  for (int64_t i = 0; i < n; i++) node[i] = locate(d, s->sigma[i], &share[i]);

  for (int64_t done = 0; done < targets; done += BATCH) {
    const int64_t count = min64(BATCH, targets - done);
    const double *beta = s->beta + (first + done) * n;
    SCRATCH(double, energy, count *width);
    for (int64_t t = 0; t < count; t++) {
      for (int64_t i = 0; i < n; i++)
        deposit(energy + t * width, node[i], share[i], beta[t * n + i] * beta[t * n + i]);
      energy[t * width + d->nodes] = s->outside[first + done + t] + believed;
    }
    TRY(gemm(PLAIN, TRANSPOSED, count, d->hypotheses, width, 1, energy, width, d->precision, width, 0, misfit,
             d->hypotheses));
    for (int64_t t = 0; t < count; t++) {
      double wiener[MAX_NODES] = {0};
      average(d, misfit + t * d->hypotheses, wiener);
      for (int64_t i = 0; i < n; i++)
        coordinates[(done + t) * n + i] =
            (wiener[node[i]] + share[i] * (wiener[node[i] + 1] - wiener[node[i]])) * beta[t * n + i] /
            s->sigma[i];
    }
  }
  return OK;
}

PetscErrorCode decay_posterior(const spectrum *s, int64_t dimension, double noise_variance, int64_t first,
                               int64_t targets, double *coordinates)
{
  if (!s->count || !targets) return OK;
  const double span = fmin(fmax(log(s->sigma[0] / s->sigma[s->count - 1]), 0.01), 50);
  const int nodes = (int)fmin(fmax(NODES_PER_DECADE * span / log(10), MIN_NODES), MAX_NODES);
  SCOPED(free_scratch) decay *d = NULL;
  TRY(PetscCalloc(sizeof *d + sizeof(double) * 2 * FAMILY * ((size_t)nodes + 1), &d));
  d->nodes = nodes;
  d->sigma_max = s->sigma[0];
  d->spacing = span / (nodes - 1);
  count_directions(s, dimension, d);
  if (noise_variance > 0) d->weight[nodes] += belief_weight;
  for (int j = 0; j <= nodes; j++) d->data += d->weight[j];
  d->hypotheses = d->weight[nodes] > 0 ? FAMILY : 2 * FAMILY; /* only noise can lie outside the range of A */
  tabulate(d);
  return estimate(d, s, belief_weight * noise_variance, first, targets, coordinates);
}
