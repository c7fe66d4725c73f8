/* With s = sigma / sigma_1, take each beta_i as normal, with one of the variances
 *
 *   c (s^q + tau)                   a signal that decays, on a floor of white noise; or
 *   c (s^q + tau s^2 + rounding)    no noise: that signal, and a rough part of x.
 *
 * The scale c is profiled out, and the filter is Wiener's, s^q / (s^q + tau), at the posterior means of q and
 * log tau on a grid. The estimate is plain least squares instead where the data do not favour a
 * floor, so that noise cannot be told from signal, where filtering promises no reliable gain, or where the
 * floor is too predictable to be noise. Where few coefficients pass the filter, leading.c refines it.
 *
 * Every sum is an integral over the spectrum, so the spectrum is first spread onto a few nodes in log s. The
 * same code then serves Ritz values with quadrature weights. */
#include "fit/decay.h"

#include "fit/floor.h"
#include "fit/leading.h"
#include "linalg/blas.h"

enum {
  POWERS = 7,   /* q = 2, 2.5, ..., 5 */
  FLOORS = 160, /* tau = 1e4 ... 1e-36 */
  FAMILY = POWERS * FLOORS,
  HYPOTHESES = 2 * FAMILY,
  NODES_PER_DECADE = 12,
  MIN_NODES = 24,
  MAX_NODES = 256,
  BATCH = 64,
};
static const double rounding = 1e-27;
static const double belief_weight = 50; /* a user's noise level counts as this many residuals */

/* The log likelihood by which a floor must beat the best model without noise, and a white x without noise.
 * Data that have no noise pass both about once in a thousand draws. */
static const double evidence_needed = 2.5, evidence_over_white = 7;

/* Set by the trial in bench/, on its tuning problems. */
static const double caution = 0.6;   /* the prior is min(s, 1/s) to this power, where signal meets noise */
static const double usual_power = 3; /* the prior of q is normal about this, with unit variance */
static const double trust = 0.7;     /* tempers the posterior: no real signal follows the model closely */
static const double luck = 85;       /* the gain needed when one direction holds all the error */

static double log_floor(int hypothesis)
{
  return log(10) * (4 - 0.25 * (hypothesis % FLOORS));
}

static double power_of(int hypothesis)
{
  const int step = hypothesis % FAMILY / FLOORS;
  return 2 + 0.5 * step;
}

/* Node j lies at log s = -j spacing. One more, the last, stands for sigma = 0. */
typedef struct {
  int nodes;
  double sigma_max, spacing, data;
  double weight[MAX_NODES + 1];
  double signal[POWERS][MAX_NODES + 1];
  double log_det[HYPOTHESES];
  leading_draws draws;
  double precision[]; /* HYPOTHESES x (nodes + 1) */
} decay;

/* The node before a singular value, and the share that goes to the one after. */
typedef struct {
  int node;
  double share;
} place;

static place locate(const decay *d, double sigma)
{
  const double position = fmin(fmax(0, log(d->sigma_max / sigma) / d->spacing), d->nodes - 1);
  const int node = (int)fmin(position, d->nodes - 2);
  return (place){node, position - node};
}

static void deposit(double *nodes, place at, double amount)
{
  nodes[at.node] += (1 - at.share) * amount;
  nodes[at.node + 1] += at.share * amount;
}

static void count_directions(const spectrum *s, int64_t dimension, decay *d)
{
  double null = (double)dimension;
  for (int64_t i = 0; i < (s->ritz ? s->nodes : s->count); i++) {
    const double sigma = s->ritz ? s->node[i] : s->sigma[i], weight = s->ritz ? s->weight[i] : 1;
    if (sigma == 0) continue;
    deposit(d->weight, locate(d, sigma), weight);
    null -= weight;
  }
  d->weight[d->nodes] = null >= 0.5 ? null : 0; /* less than one direction is an iteration's remainder */
}

static void tabulate(decay *d)
{
  const int n = d->nodes;
  for (int p = 0; p < POWERS; p++)
    for (int j = 0; j < n; j++) d->signal[p][j] = exp(-j * d->spacing * power_of(p * FLOORS));
  for (int h = 0; h < HYPOTHESES; h++) {
    const double tau = exp(log_floor(h)), *signal = d->signal[h % FAMILY / FLOORS];
    for (int j = 0; j <= n; j++) {
      if (d->weight[j] == 0 && j == n) continue;
      const double variance = signal[j] + (h < FAMILY ? tau : tau * d->signal[0][j] + rounding);
      d->precision[h * (n + 1) + j] = 1 / variance;
      if (d->weight[j] > 0) d->log_det[h] += d->weight[j] * log(variance);
    }
  }
}

/* Filtering divides the expected squared error by sum 1/s^2 over sum w/s^2. When few directions hold the
 * error of least squares, it is often far below its expectation, and the gain must be larger to be relied
 * on; the more so if the filter discards even the leading direction. */
static bool gain_is_reliable(const decay *d, const double *wiener)
{
  double plain = 0, square = 0, filtered = 0;
  for (int j = 0; j < d->nodes; j++) {
    const double term = d->weight[j] / d->signal[0][j];
    plain += term, square += term / d->signal[0][j], filtered += term * wiener[j];
  }
  const double directions = plain * plain / square;
  return plain > filtered * (1 + luck / (directions * directions * wiener[0]));
}

/* From each hypothesis's sum of beta^2 / variance, the Wiener factor at each node and the deviation of the
 * noise. False if nothing should be filtered. */
static bool weigh_hypotheses(const decay *d, const double *misfit, double *wiener, double *noise)
{
  double best[] = {-INFINITY, -INFINITY}, white = 0, peak = -INFINITY, posterior[FAMILY];
  for (int h = 0; h < HYPOTHESES; h++) {
    const double likelihood = -0.5 * (d->log_det[h] + d->data * log(misfit[h]));
    if (likelihood > best[h / FAMILY]) best[h / FAMILY] = likelihood;
    if (h == FAMILY) white = likelihood;
    if (h >= FAMILY) continue;
    const double q = power_of(h);
    posterior[h] =
        trust * (likelihood - caution * fabs(log_floor(h)) / q) - 0.5 * (q - usual_power) * (q - usual_power);
    if (posterior[h] > peak) peak = posterior[h];
  }
  if (!isfinite(best[0]) || best[0] <= fmax(best[1] + evidence_needed, white + evidence_over_white))
    return false;

  double total = 0, power = 0, floor = 0, scale = 0;
  for (int h = 0; h < FAMILY; h++) {
    if (posterior[h] < peak - 20) continue;
    const double weight = exp(posterior[h] - peak);
    total += weight, power += weight * power_of(h), floor += weight * log_floor(h);
    scale += weight * log(misfit[h] / d->data);
  }
  for (int j = 0; j < d->nodes; j++) wiener[j] = 1 / (1 + exp((floor + j * d->spacing * power) / total));
  *noise = exp(0.5 * (scale + floor) / total);
  return gain_is_reliable(d, wiener);
}

static void estimate_one(const decay *d, const spectrum *s, const place *places, const double *beta,
                         const double *misfit, double *coordinates)
{
  double wiener[MAX_NODES], noise = 0, *kept = coordinates;
  bool noisy = weigh_hypotheses(d, misfit, wiener, &noise);
  for (int64_t i = 0; noisy && i < s->count; i++)
    kept[i] = (1 - places[i].share) * wiener[places[i].node] + places[i].share * wiener[places[i].node + 1];
  noisy = noisy && !floor_is_signal(s, beta, noise, kept);
  if (noisy) leading_refine(&d->draws, s, beta, noise, kept);
  for (int64_t i = 0; i < s->count; i++) coordinates[i] = (noisy ? kept[i] : 1) * beta[i] / s->sigma[i];
}

static PetscErrorCode estimate(const decay *d, const spectrum *s, double believed, int64_t first,
                               int64_t targets, double *coordinates)
{
  const int64_t width = d->nodes + 1, n = s->count;
  SCRATCH(place, places, n);
  SCRATCH(double, misfit, min64(BATCH, targets) * HYPOTHESES + 1);
  for (int64_t i = 0; i < n; i++) places[i] = locate(d, s->sigma[i]);

  for (int64_t done = 0; done < targets; done += BATCH) {
    const int64_t count = min64(BATCH, targets - done);
    const double *beta = s->beta + (first + done) * n;
    SCRATCH(double, energy, count *width);
    for (int64_t t = 0; t < count; t++) {
      for (int64_t i = 0; i < n; i++)
        deposit(energy + t * width, places[i], beta[t * n + i] * beta[t * n + i]);
      energy[t * width + d->nodes] = s->outside[first + done + t] + believed;
    }
    TRY(gemm(PLAIN, TRANSPOSED, count, HYPOTHESES, width, 1, energy, width, d->precision, width, 0, misfit,
             HYPOTHESES));
    for (int64_t t = 0; t < count; t++)
      estimate_one(d, s, places, beta + t * n, misfit + t * HYPOTHESES, coordinates + (done + t) * n);
  }
  return OK;
}

PetscErrorCode decay_posterior(const spectrum *s, int64_t dimension, double noise_variance, int64_t first,
                               int64_t targets, double *coordinates)
{
  if (!s->count || !targets) return OK;
  const double span = fmin(fmax(log(s->sigma[0] / s->sigma[s->count - 1]), 0.01), 50);
  const int nodes = (int)fmin(fmax(round(NODES_PER_DECADE * span / log(10)), MIN_NODES), MAX_NODES);
  SCOPED(free_scratch) decay *d = NULL;
  TRY(PetscCalloc(sizeof *d + sizeof(double) * HYPOTHESES * ((size_t)nodes + 1), &d));
  d->nodes = nodes;
  d->sigma_max = s->sigma[0];
  d->spacing = span / (nodes - 1);
  count_directions(s, dimension, d);
  if (noise_variance > 0) d->weight[nodes] += belief_weight;
  for (int j = 0; j <= nodes; j++) d->data += d->weight[j];
  tabulate(d);
  leading_draws_fill(&d->draws);
  return estimate(d, s, belief_weight * noise_variance, first, targets, coordinates);
}
