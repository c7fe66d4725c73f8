#include "choose/decay/general_posterior.h"

#include "choose/decay/constants.h"
#include "choose/decay/logarithm.h"
#include "linalg/blas.h"

enum {
  POWERS = 9,   /* q = 1, 1.5, ..., 5 */
  FLOORS = 124, /* at most: one for an x in the null space of L, and then log tau = 3, 2.4, ... */
  HYPOTHESES = POWERS * FLOORS,
};
static const double floor_step = 0.6;
static const double least_share = 0.01; /* of a model of the noise that takes part */
static const double ignored = 20;       /* a log posterior this far below the peak */

static double power_of(int hypothesis)
{
  return 1 + 0.5 * (hypothesis % POWERS);
}

static double log_floor_of(int hypothesis)
{
  const int step = hypothesis / POWERS;
  return step ? 3 - floor_step * (step - 1) : 30;
}

/* i^rise at each node. */
static void find_envelope(const nodes *n, double *envelope)
{
  double before = 0;
  for (int j = 0; j < n->count; j++) {
    envelope[j] = pow(fmax(1, before + (n->directions[j] + 1) / 2), general_rise);
    before += n->directions[j];
  }
}

void law_signal(const nodes *n, power_law law, double *signal)
{
  const double ratio = exp(-law.power * n->spacing);
  double level = exp(-law.log_floor);
  find_envelope(n, signal);
  for (int j = 0; j < n->count; j++) {
    signal[j] *= level;
    level *= ratio;
  }
}

/* ---- The hypotheses under one model of the noise ---- */

typedef struct {
  const nodes *n;
  int model, count;
  double colour[MAX_NODES + 1];
  double prior[HYPOTHESES];
  double precision[MAX_NODES][HYPOTHESES], log_variance[MAX_NODES][HYPOTHESES];
} hypotheses;

/* The logarithm of the signal's variance at the last node. */
static double last_signal(const nodes *n, const double *envelope, int hypothesis)
{
  const int last = n->count - 1;
  return log(envelope[last]) - power_of(hypothesis) * last * n->spacing - log_floor_of(hypothesis);
}

/* A wide A can fit any data, and measured data hold noise. So the prior expects the last coefficients to be
 * noise, and it takes evidence to interpolate. */
VECTORISED static void tabulate(const nodes *n, int model, hypotheses *H)
{
  double envelope[MAX_NODES], level[HYPOTHESES], ratio[HYPOTHESES];
  const int count = POWERS * (int)fmin(2 + (11 + 5 * n->spacing * (n->count - 1)) / floor_step, FLOORS);
  H->n = n;
  H->model = model;
  H->count = count;
  node_colours(n, model, H->colour);
  find_envelope(n, envelope);
  for (int h = 0; h < count; h++) {
    level[h] = exp(-log_floor_of(h));
    ratio[h] = exp(-power_of(h) * n->spacing);
    H->prior[h] = -0.5 * pow((power_of(h) - general_power) / general_power_deviation, 2) +
                  (h < POWERS ? general_null_odds : 0);
  }
  for (int h = 0; n->known->wide && n->directions[n->count] == 0 && h < count; h++)
    H->prior[h] -= general_wide_caution * fmax(0, last_signal(n, envelope, h) - general_wide_signal);
  for (int j = 0; j < n->count; j++) {
    const double colour = H->colour[j];
    for (int h = 0; h < count; h++) {
      const double variance = level[h] * envelope[j] + colour;
      H->precision[j][h] = 1 / variance;
      H->log_variance[j][h] = quick_log(variance);
      level[h] *= ratio[h];
    }
  }
}

/* The posterior under one model. */
typedef struct {
  double evidence;          /* the logarithm of its sum */
  double share[HYPOTHESES]; /* of that sum */
  double noise[HYPOTHESES]; /* c */
} weighing;

/* Its moments over the hypotheses from `first` to `end`. */
typedef struct {
  double share, noise;
  power_law mean;
  double floor_variance, covariance, power_variance;
} moments;

static moments moments_of(const weighing *w, int first, int end)
{
  moments m = {0};
  for (int h = first; h < end; h++) m.share += w->share[h];
  for (int h = first; h < end; h++) {
    if (w->share[h] == 0) continue;
    m.noise += w->share[h] / m.share * w->noise[h];
    m.mean.power += w->share[h] / m.share * power_of(h);
    m.mean.log_floor += w->share[h] / m.share * log_floor_of(h);
  }
  for (int h = first; h < end; h++) {
    if (w->share[h] == 0) continue;
    const double power = power_of(h) - m.mean.power, floor = log_floor_of(h) - m.mean.log_floor;
    m.floor_variance += w->share[h] / m.share * floor * floor;
    m.covariance += w->share[h] / m.share * floor * power;
    m.power_variance += w->share[h] / m.share * power * power;
  }
  return m;
}

/* Each node counts by its weight. */
VECTORISED static void weigh(const hypotheses *H, const double *square, const double *weights, weighing *out)
{
  const nodes *n = H->n;
  const int last = n->count, count = H->count;
  const double given = n->known->noise_variance > 0 ? given_noise_weight : 0;
  double misfit[HYPOTHESES], log_det[HYPOTHESES], directions = weights[last] * n->directions[last] + given;
  const double outside = weights[last] * square[last] / H->colour[last] + given * n->known->noise_variance;
  const double outside_log_det = weights[last] * n->directions[last] * log(H->colour[last]);
  for (int h = 0; h < count; h++) {
    misfit[h] = fmax(outside, 1e-300);
    log_det[h] = outside_log_det;
  }
  for (int j = 0; j < last; j++) {
    if (n->directions[j] == 0 && square[j] == 0) continue;
    add_multiple(count, weights[j] * square[j], H->precision[j], misfit);
    add_multiple(count, weights[j] * n->directions[j], H->log_variance[j], log_det);
    directions += weights[j] * n->directions[j];
  }
  directions = fmax(directions, 1e-3);
  const double exponent = 0.5 * general_tempering;
  double log_posterior[HYPOTHESES], peak = -INFINITY, total = 0;
  for (int h = 0; h < count; h++) {
    out->noise[h] = misfit[h] / directions;
    log_posterior[h] = H->prior[h] - exponent * (log_det[h] + directions * quick_log(out->noise[h]));
  }
  for (int h = 0; h < count; h++) peak = fmax(peak, log_posterior[h]);
  for (int h = 0; h < count; h++) {
    const double below = peak - log_posterior[h];
    total += out->share[h] = below > ignored ? 0 : exp(-below);
  }
  for (int h = 0; h < count; h++) out->share[h] /= total;
  out->evidence = peak + log(total);
}

/* ---- The models of the noise ---- */

/* One target's comparison of them. */
typedef struct {
  double score[NOISE_MODELS]; /* the log posterior */
  double share[NOISE_MODELS]; /* the posterior */
  power_law law[NOISE_MODELS];
  double white_evidence, white_noise;
} comparison;

/* The lag of d directions of an AR(1) process has a variance of (1 - lag^2) / d (Bartlett, 1946). */
static double lag_likelihood(const nodes *n, int model, double lag)
{
  if (isnan(lag)) return 0;
  const double expected = n->known->ladder->lag[model_correlation(model)];
  const double distance = asin(fmax(-1, fmin(1, lag))) - asin(fmax(-1, fmin(1, expected)));
  return -0.5 * distance * distance / (1 / n->residual_directions + 1 / general_lag_limit);
}

/* White noise comes first. A smooth x also looks like strongly correlated noise, so the coefficients are no
 * evidence for far more noise than white noise would be. */
static void score_model(const hypotheses *H, const posterior *t, comparison *c)
{
  const int model = H->model;
  double weights[MAX_NODES + 1];
  weighing w;
  for (int j = 0; j <= H->n->count; j++) weights[j] = 1 / (1 + H->n->directions[j] / general_node_limit);
  weigh(H, t->square, weights, &w);
  const moments all = moments_of(&w, 0, H->count);
  if (!model) {
    c->white_evidence = w.evidence;
    c->white_noise = all.noise;
  }
  double gain = w.evidence - c->white_evidence;
  if (all.noise > general_most_over_white * c->white_noise) gain = fmin(0, gain);
  c->law[model] = all.mean;
  c->score[model] = gain + lag_likelihood(H->n, model, t->lag) -
                    general_handicap_step * model_correlation(model) -
                    general_handicap * ((model > 0) + (model >= CORRELATIONS));
}

static void share_out(int models, comparison *c, posterior *t)
{
  double total = 0;
  for (int model = 0; model < models; model++)
    if (c->score[model] > c->score[t->likeliest]) t->likeliest = model;
  for (int model = 0; model < models; model++)
    total += c->share[model] = fmax(0, exp(c->score[model] - c->score[t->likeliest]) - least_share);
  for (int model = 0; model < models; model++) c->share[model] /= total;
}

/* Five points with these moments (Julier and Uhlmann, 1997). */
static void add_sigma_points(int model, double share, moments m, posterior *t)
{
  const double floor = sqrt(m.floor_variance), along = floor > 0 ? m.covariance / floor : 0;
  const double across = sqrt(fmax(0, m.power_variance - along * along));
  const power_law offsets[] = {{0, 0}, {along, floor}, {-along, -floor}, {across, 0}, {-across, 0}};
  for (int k = 0; k < LENGTH(offsets); k++) {
    const power_law law = {m.mean.power + sqrt(3) * offsets[k].power,
                           m.mean.log_floor + sqrt(3) * offsets[k].log_floor};
    t->cases[t->count++] = (posterior_case){model, law, m.noise, share * m.share / (k ? 6 : 3)};
  }
}

/* No signal follows one power over its whole range, and only the slope near the noise sets the filter. So
 * this second fit discounts the nodes that the first found far above the noise. */
static void add_cases(const hypotheses *H, const comparison *c, posterior *t)
{
  const nodes *n = H->n;
  double signal[MAX_NODES], weights[MAX_NODES + 1], below = 0;
  weighing w;
  law_signal(n, c->law[H->model], signal);
  weights[n->count] = 1;
  for (int j = n->count - 1; j >= 0; j--) {
    const double ratio = signal[j] / H->colour[j];
    below += n->directions[j] * ratio / (1 + ratio);
    weights[j] = 1 / (1 + fmin(ratio / general_far_above_noise, pow(below / general_enough_signal, 2)));
  }
  weigh(H, t->square, weights, &w);
  const moments none = moments_of(&w, 0, POWERS), some = moments_of(&w, POWERS, H->count);
  const double share = c->share[H->model];
  if (none.share > 0)
    t->cases[t->count++] = (posterior_case){H->model, none.mean, none.noise, share * none.share};
  if (some.share > 0) add_sigma_points(H->model, share, some, t);
}

PetscErrorCode posteriors_find(const nodes *n, int64_t count, posterior *targets)
{
  const int models = n->known->ladder->rungs ? NOISE_MODELS : 1;
  SCRATCH(comparison, comparisons, count);
  SCOPED(free_scratch) hypotheses *H = NULL;
  TRY(PetscMalloc1(1, &H));
  for (int model = 0; model < models; model++) {
    tabulate(n, model, H);
    for (int64_t k = 0; k < count; k++) score_model(H, &targets[k], &comparisons[k]);
  }
  for (int64_t k = 0; k < count; k++) share_out(models, &comparisons[k], &targets[k]);
  for (int model = models - 1; model >= 0; model--)
    for (int64_t k = 0; k < count; k++) {
      if (!(comparisons[k].share[model] > 0)) continue;
      if (H->model != model) tabulate(n, model, H);
      add_cases(H, &comparisons[k], &targets[k]);
    }
  return OK;
}
