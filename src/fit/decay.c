/* With s = sigma / sigma_1, take each beta_i as normal, with one of the variances
 *
 *   c (s^q + tau)                   a signal that decays, on a floor of white noise; or
 *   c (s^q + tau s^2 + rounding)    no noise: that signal, and a rough part of x.
 *
 * The scale c is profiled out, and the filter is Wiener's, s^q / (s^q + tau), at the posterior means of q and
 * log tau on a grid. The estimate is plain least squares instead where the data do not favour a floor, so
 * that noise cannot be told from signal, where filtering promises no reliable gain, or where the floor is
 * itself signal. Where many coefficients pass the filter, it is fitted again near the noise; where few do,
 * leading.c refines it.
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
static const double far_above_noise = 300; /* in variance */
static const double enough_signal = 40;    /* directions, to fit a slope */
static const double enough_noise = 15;     /* directions as far below the noise, to hold the floor */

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
  double sigma_max, spacing;
  double weight[MAX_NODES + 1], data_from[MAX_NODES + 2]; /* directions at a node, and from it to the last */
  double signal[POWERS][MAX_NODES + 1];
  leading_draws draws;
  double (*precision)[HYPOTHESES], (*log_det_from)[HYPOTHESES]; /* a row for each node, in `tables` */
  double tables[];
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
  for (int64_t i = 0; i < trace_term_count(s); i++) {
    const trace_term term = trace_term_at(s, i);
    if (term.sigma == 0) continue;
    deposit(d->weight, locate(d, term.sigma), term.weight);
    null -= term.weight;
  }
  d->weight[d->nodes] = null >= 0.5 ? null : 0; /* less than one direction is an iteration's remainder */
}

static void tabulate(decay *d)
{
  double tau[FLOORS];
  for (int f = 0; f < FLOORS; f++) tau[f] = exp(log_floor(f));
  for (int j = d->nodes; j >= 0; j--) {
    d->data_from[j] = d->data_from[j + 1] + d->weight[j];
    if (j == d->nodes && d->weight[j] == 0) continue;
    for (int p = 0; j < d->nodes && p < POWERS; p++)
      d->signal[p][j] = exp(-j * d->spacing * power_of(p * FLOORS));
    for (int h = 0; h < HYPOTHESES; h++) {
      const double floor = h < FAMILY ? tau[h % FLOORS] : tau[h % FLOORS] * d->signal[0][j] + rounding,
                   variance = d->signal[h % FAMILY / FLOORS][j] + floor;
      d->precision[j][h] = 1 / variance;
      d->log_det_from[j][h] = (j < d->nodes ? d->log_det_from[j + 1][h] : 0) +
                              (d->weight[j] > 0 ? d->weight[j] * log(variance) : 0);
    }
  }
}

/* A target's fit to the nodes from `first` on. */
typedef struct {
  int first;
  double *misfit; /* for each hypothesis, the sum of beta^2 / variance */
  double likelihood[HYPOTHESES];
  double wiener[MAX_NODES], noise;
} fitted;

static void find_likelihoods(const decay *d, int hypotheses, fitted *f)
{
  for (int h = 0; h < hypotheses; h++)
    f->likelihood[h] = -0.5 * (d->log_det_from[f->first][h] + d->data_from[f->first] * log(f->misfit[h]));
}

static bool favours_a_floor(const fitted *f)
{
  double best[] = {-INFINITY, -INFINITY};
  for (int h = 0; h < HYPOTHESES; h++)
    if (f->likelihood[h] > best[h / FAMILY]) best[h / FAMILY] = f->likelihood[h];
  const double needed = fmax(best[1] + evidence_needed, f->likelihood[FAMILY] + evidence_over_white);
  return isfinite(best[0]) && best[0] > needed;
}

static void find_filter(const decay *d, fitted *f)
{
  double posterior[FAMILY], peak = -INFINITY, total = 0, power = 0, floor = 0, scale = 0;
  for (int h = 0; h < FAMILY; h++) {
    const double q = power_of(h);
    posterior[h] = trust * (f->likelihood[h] - caution * fabs(log_floor(h)) / q) -
                   0.5 * (q - usual_power) * (q - usual_power);
    if (posterior[h] > peak) peak = posterior[h];
  }
  for (int h = 0; h < FAMILY; h++) {
    if (posterior[h] < peak - 20) continue;
    const double weight = exp(posterior[h] - peak);
    total += weight, power += weight * power_of(h), floor += weight * log_floor(h);
    scale += weight * log(f->misfit[h] / d->data_from[f->first]);
  }
  for (int j = 0; j < d->nodes; j++) f->wiener[j] = 1 / (1 + exp((floor + j * d->spacing * power) / total));
  f->noise = exp(0.5 * (scale + floor) / total);
}

/* The first node that is near the noise, or that is needed to have enough directions of signal. */
static int first_near_noise(const decay *d, const double *wiener)
{
  int j = d->nodes - 1;
  for (double passed = 0; j > 0; j--) {
    passed += d->weight[j] * wiener[j];
    if (passed >= enough_signal && wiener[j - 1] > 1 - 1 / far_above_noise) break;
  }
  return j;
}

static double directions_of_pure_noise(const decay *d, const double *wiener)
{
  int j = d->nodes;
  while (j > 0 && wiener[j - 1] < 1 / far_above_noise) j--;
  return d->data_from[j];
}

/* No signal follows one power over its whole range, and only the slope near the noise sets the filter. The
 * first filter may be far off, and so may the range that it gives: hence a second round. A refit that has
 * little pure noise to hold the floor counts for less. */
static PetscErrorCode refit_near_noise(const decay *d, const double *energy, fitted *f)
{
  const double share = fmin(1, directions_of_pure_noise(d, f->wiener) / enough_noise);
  double whole[MAX_NODES];
  TRY(PetscArraycpy(whole, f->wiener, d->nodes));
  for (int round = 0; share > 0 && round < 2; round++) {
    const int first = first_near_noise(d, f->wiener), width = d->nodes + 1 - first;
    if (first == f->first) break;
    f->first = first;
    TRY(gemm(PLAIN, PLAIN, 1, FAMILY, width, 1, energy + first, width, d->precision[first], HYPOTHESES, 0,
             f->misfit, FAMILY));
    find_likelihoods(d, FAMILY, f);
    find_filter(d, f);
  }
  for (int j = 0; share < 1 && j < d->nodes; j++)
    f->wiener[j] = pow(f->wiener[j], share) * pow(whole[j], 1 - share);
  return OK;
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

static void spread_filter(const fitted *f, int64_t count, const place *places, double *kept)
{
  for (int64_t i = 0; i < count; i++)
    kept[i] =
        (1 - places[i].share) * f->wiener[places[i].node] + places[i].share * f->wiener[places[i].node + 1];
}

/* One target's filter factors, from its sums of beta^2 at the nodes. */
static PetscErrorCode choose_filter(const decay *d, const spectrum *s, const place *places,
                                    const double *beta, const double *energy, fitted *f, double *kept)
{
  find_likelihoods(d, HYPOTHESES, f);
  const bool noisy = favours_a_floor(f);
  if (noisy) {
    find_filter(d, f);
    spread_filter(f, s->count, places, kept);
  }
  if (!noisy || !gain_is_reliable(d, f->wiener) || floor_is_signal(s, beta, f->noise, kept)) {
    for (int64_t i = 0; i < s->count; i++) kept[i] = 1;
    return OK;
  }
  TRY(refit_near_noise(d, energy, f));
  spread_filter(f, s->count, places, kept);
  leading_refine(&d->draws, s, beta, f->noise, kept);
  return OK;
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
    TRY(gemm(PLAIN, PLAIN, count, HYPOTHESES, width, 1, energy, width, d->precision[0], HYPOTHESES, 0, misfit,
             HYPOTHESES));
    for (int64_t t = 0; t < count; t++) {
      fitted f = {.misfit = misfit + t * HYPOTHESES};
      double *x = coordinates + (done + t) * n;
      TRY(choose_filter(d, s, places, beta + t * n, energy + t * width, &f, x));
      for (int64_t i = 0; i < n; i++) x[i] *= beta[t * n + i] / s->sigma[i];
    }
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
  TRY(PetscCalloc(sizeof *d + 2 * sizeof *d->precision * ((size_t)nodes + 1), &d));
  d->precision = (double(*)[HYPOTHESES])d->tables;
  d->log_det_from = d->precision + nodes + 1;
  d->nodes = nodes;
  d->sigma_max = s->sigma[0];
  d->spacing = span / (nodes - 1);
  count_directions(s, dimension, d);
  if (noise_variance > 0) d->weight[nodes] += belief_weight;
  tabulate(d);
  leading_draws_fill(&d->draws);
  return estimate(d, s, belief_weight * noise_variance, first, targets, coordinates);
}
