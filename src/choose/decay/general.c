/* With s = sigma / sigma_1 for the generalised singular values, take each beta_i as normal, with the variance
 *
 *   c (s^q / tau + colour_i).
 *
 * The scale c is profiled out, and q and log tau are posterior means on a grid, as for L = I. The rest
 * differs:
 *
 * - The distance from a solution to the estimate weighs each coefficient by the norm of its vector.
 * - Where the data cover x unevenly, the vectors are far from orthogonal. Noise adds up along them in
 *   squares, but a smooth x adds up in phase, and so counts for more in |x| than its coefficients say. The
 *   target's steps along the ladder measure that excess, which is added to the signal.
 * - Every sum is of a smooth function of log s, so any quadrature of the spectrum gives the same choice. */
#include "choose/decay/general.h"

#include "choose/decay/constants.h"
#include "choose/decay/logarithm.h"
#include "linalg/blas.h"

enum {
  POWERS = 9,   /* q = 1, 1.5, ..., 5 */
  FLOORS = 132, /* log tau = 9, 8.4, ..., at most so many */
  HYPOTHESES = POWERS * FLOORS,
  NODES_PER_DECADE = 8,
  MIN_NODES = 13,
  MAX_NODES = 128,
  ACROSS = 3, /* the weakest correlations are also tried along both axes of an image */
  MODELS = CORRELATIONS + ACROSS,
};

/* Set on the tuning problems of bench/trial_penalty.py. */
static const struct {
  /* The power law. */
  double power, power_deviation; /* the normal prior of q */
  double depth_exponent;         /* the prior is s to this power, where signal meets noise, */
  double error_exponent;         /* over the expected squared error to this one, since losses are relative */
  double tempering;              /* the likelihood's exponent: no real signal follows the model closely */
  double far_above_noise;        /* a ratio of variances, beyond which the second fit discounts a node, */
  double enough_signal;          /* if so many directions of signal lie below it */

  /* The filter. */
  double signal_factor;                   /* the usual excess of the signal in |x| */
  double chance_share, chance_deviations; /* a step may exceed its expectation by so much without cause */
  double excess_factor;                   /* the steps below add in phase too, and so multiply the rest */
  double most_excess;                     /* over the fitted signal */
  double least_gain;                      /* in the error, for filtering where no residual shows the noise */

  /* The choice among models of the noise. */
  double node_limit, lag_limit;   /* no model is exact, so more directions add no evidence */
  double handicap, handicap_step; /* for any correlation or a second axis, and for each stronger one */
  double across_power;            /* of the colour of one axis, for two */
  double most_over_white;         /* the variance of plausible correlated noise */
} tuned = {.power = 2.1,
           .power_deviation = 0.6,
           .depth_exponent = 0.3,
           .error_exponent = 0.3,
           .tempering = 0.8,
           .far_above_noise = 200,
           .enough_signal = 20,
           .signal_factor = 1.8,
           .chance_share = 0.2,
           .chance_deviations = 11,
           .excess_factor = 6,
           .most_excess = 3000,
           .least_gain = 1.3,
           .node_limit = 30,
           .lag_limit = 500,
           .handicap = 0.25,
           .handicap_step = 0.3,
           .across_power = 1.6,
           .most_over_white = 48};

/* ---- The spectrum on a few nodes ---- */

/* A place in a row of values: the one before it, and the share of the one after. */
typedef struct {
  int before;
  double share;
} place;

static place place_at(double position, int count)
{
  position = fmin(fmax(0, position), count - 1);
  const int before = (int)fmax(0, fmin(position, count - 2));
  return (place){before, position - before};
}

static double value_at(const double *values, int64_t stride, place at)
{
  const double *v = values + at.before * stride;
  return at.share > 0 ? (1 - at.share) * v[0] + at.share * v[stride] : v[0];
}

static void deposit(double *values, place at, double amount)
{
  values[at.before] += (1 - at.share) * amount;
  values[at.before + 1] += at.share * amount;
}

/* Node j lies at log s = -j spacing. One more, the last, stands for sigma = 0. */
typedef struct {
  const general_context *known;
  int count, floors;
  double sigma_max, spacing;
  double directions[MAX_NODES + 1];
  place step[MAX_NODES];      /* on the ladder */
  double log_norm[MAX_NODES]; /* of a vector */
  double error[MAX_NODES];    /* that noise of variance 1 puts in x, over that of one direction at node 0 */
  double residual_directions; /* at the last rung */
} nodes;

static place node_of(const nodes *n, double sigma)
{
  return place_at(log(n->sigma_max / sigma) / n->spacing, n->count);
}

static double sigma_at(const nodes *n, int j)
{
  return n->sigma_max * exp(-j * n->spacing);
}

/* A step stands at the geometric mean of its alphas. */
static place step_of(const ladder *l, double sigma)
{
  const double *a = l->alpha, fourth = pow(sigma, 4);
  int k = 0;
  while (k + 3 < l->rungs && a[k + 1] * a[k + 2] > fourth) k++;
  return place_at(k + log(a[k] * a[k + 1] / fourth) / log(a[k] / a[k + 2]), l->rungs - 1);
}

static void read_ladder(nodes *n)
{
  const ladder *l = n->known->ladder;
  double log_norms[MAX_RUNGS];
  for (int k = 0; k + 1 < l->rungs; k++) log_norms[k] = 0.5 * log(l->norm[k]);
  n->residual_directions = n->directions[n->count];
  for (int j = 0; j < n->count; j++) {
    const double sigma = sigma_at(n, j), last = l->alpha[l->rungs - 1];
    n->step[j] = step_of(l, sigma);
    n->log_norm[j] = value_at(log_norms, 1, n->step[j]);
    n->residual_directions += n->directions[j] * pow(last / (sigma * sigma + last), 2);
  }
}

static void nodes_create(const spectrum *s, const general_context *known, nodes *n)
{
  const double span = fmin(fmax(log(s->sigma[0] / s->sigma[s->count - 1]), 0.01), 50);
  const int count = (int)fmin(fmax(1 + NODES_PER_DECADE * span / log(10), MIN_NODES), MAX_NODES);
  *n = (nodes){known, count, (int)fmin((17 + 5 * span) / 0.6, FLOORS), s->sigma[0],
               .spacing = span / (count - 1)};
  double rest = known->dimension;
  for (int64_t i = 0; i < trace_term_count(s); i++) {
    const trace_term term = trace_term_at(s, i);
    if (term.sigma == 0) continue;
    deposit(n->directions, node_of(n, term.sigma), term.weight);
    rest -= term.weight;
  }
  n->directions[count] = rest >= 0.5 ? rest : 0; /* less than one direction is a quadrature's remainder */
  if (known->ladder->rungs) read_ladder(n);
  for (int j = 0; j < count; j++)
    n->error[j] = n->directions[j] * exp(2 * (n->log_norm[j] - n->log_norm[0] + j * n->spacing));
}

/* ---- The hypotheses under one model of the noise ---- */

typedef struct {
  const nodes *n;
  int count;
  double colour[MAX_NODES + 1];
  double prior[HYPOTHESES];
  double precision[MAX_NODES][HYPOTHESES], log_variance[MAX_NODES][HYPOTHESES];
} hypotheses;

static int correlation_of(int model)
{
  return model < CORRELATIONS ? model : model - CORRELATIONS + 1;
}

static double power_of(int h)
{
  return 1 + 0.5 * (h % POWERS);
}

static double log_floor_of(int h)
{
  const int step = h / POWERS;
  return 9 - 0.6 * step;
}

/* The mean colour is 1. Below the ladder, it is that of the last residual. */
static void find_colours(const nodes *n, int model, double *colour)
{
  const ladder *l = n->known->ladder;
  const int k = correlation_of(model);
  double mean = 0;
  for (int j = 0; j <= n->count; j++) {
    const bool below = !model || j == n->count || pow(sigma_at(n, j), 2) < l->alpha[l->rungs - 1];
    colour[j] = !model  ? 1
                : below ? l->colour[l->rungs - 1][k]
                        : value_at(&l->colour[0][k], CORRELATIONS, n->step[j]);
    if (model >= CORRELATIONS) colour[j] = pow(colour[j], tuned.across_power);
    mean += colour[j] * n->directions[j] / n->known->dimension;
  }
  for (int j = 0; model && j <= n->count; j++) colour[j] /= mean;
}

static void tabulate(const nodes *n, int model, hypotheses *H)
{
  H->n = n;
  H->count = POWERS * n->floors;
  find_colours(n, model, H->colour);
  for (int h = 0; h < H->count; h++) {
    const double q = power_of(h), ratio = exp(-q * n->spacing);
    double signal = exp(-log_floor_of(h)), error = 1;
    for (int j = 0; j < n->count; j++, signal *= ratio) {
      H->precision[j][h] = 1 / (signal + H->colour[j]);
      H->log_variance[j][h] = quick_log(signal + H->colour[j]);
      error += n->error[j] * H->colour[j] * signal * H->precision[j][h];
    }
    H->prior[h] = -0.5 * pow((q - tuned.power) / tuned.power_deviation, 2) +
                  tuned.depth_exponent * fmin(0, log_floor_of(h)) / q - tuned.error_exponent * log(error);
  }
}

/* ---- One target ---- */

typedef struct {
  double square[MAX_NODES + 1]; /* the sum of beta^2 at each node */
  int model;
  double score, white_peak, white_noise; /* while the models are compared */
} target;

typedef struct {
  double peak;              /* of the log posterior */
  double noise;             /* its variance, c */
  double signal[MAX_NODES]; /* its variance, over c */
} estimate;

/* Each node counts by its weight. */
static void fit_power_law(const hypotheses *H, const target *t, const double *weights, estimate *e)
{
  const nodes *n = H->n;
  const int last = n->count;
  const double given = n->known->noise_variance > 0 ? given_noise_weight : 0;
  double misfit[HYPOTHESES], log_det[HYPOTHESES], directions = weights[last] * n->directions[last] + given;
  const double outside = weights[last] * t->square[last] / H->colour[last] + given * n->known->noise_variance;
  const double outside_log_det = weights[last] * n->directions[last] * log(H->colour[last]);
  for (int h = 0; h < H->count; h++) {
    misfit[h] = fmax(outside, 1e-300);
    log_det[h] = outside_log_det;
  }
  for (int j = 0; j < last; j++) {
    add_multiple(H->count, weights[j] * t->square[j], H->precision[j], misfit);
    add_multiple(H->count, weights[j] * n->directions[j], H->log_variance[j], log_det);
    directions += weights[j] * n->directions[j];
  }
  double log_scale[HYPOTHESES], posterior[HYPOTHESES], total = 0, power = 0, floor = 0, scale = 0;
  directions = fmax(directions, 1e-3);
  e->peak = -INFINITY;
  for (int h = 0; h < H->count; h++) {
    log_scale[h] = quick_log(misfit[h] / directions);
    posterior[h] = H->prior[h] - 0.5 * tuned.tempering * (log_det[h] + directions * log_scale[h]);
    e->peak = fmax(e->peak, posterior[h]);
  }
  for (int h = 0; h < H->count; h++) {
    if (posterior[h] < e->peak - 20) continue;
    const double weight = exp(posterior[h] - e->peak);
    total += weight;
    power += weight * power_of(h);
    floor += weight * log_floor_of(h);
    scale += weight * log_scale[h];
  }
  e->noise = exp(scale / total);
  for (int j = 0; j < n->count; j++) e->signal[j] = exp(-(j * n->spacing * power + floor) / total);
}

/* The lag of d directions of an AR(1) process has a variance of (1 - lag^2) / d (Bartlett, 1946). */
static double lag_likelihood(const nodes *n, int model, double lag)
{
  if (isnan(lag)) return 0;
  const double expected = n->known->ladder->lag[correlation_of(model)];
  const double distance = asin(fmax(-1, fmin(1, lag))) - asin(fmax(-1, fmin(1, expected)));
  return -0.5 * distance * distance / (1 / n->residual_directions + 1 / tuned.lag_limit);
}

/* White noise comes first. A smooth x also looks like strongly correlated noise, so the coefficients are no
 * evidence for far more noise than white noise would be. */
static void consider_model(const hypotheses *H, int model, double lag, target *t)
{
  double weights[MAX_NODES + 1];
  estimate e;
  for (int j = 0; j <= H->n->count; j++) weights[j] = 1 / (1 + H->n->directions[j] / tuned.node_limit);
  fit_power_law(H, t, weights, &e);
  if (!model) {
    t->white_peak = e.peak;
    t->white_noise = e.noise;
  }
  double gain = e.peak - t->white_peak;
  if (e.noise > tuned.most_over_white * t->white_noise) gain = fmin(0, gain);
  const double score = gain + lag_likelihood(H->n, model, lag) - tuned.handicap_step * correlation_of(model) -
                       tuned.handicap * ((model > 0) + (model >= CORRELATIONS));
  if (model && !(score > t->score)) return;
  t->score = score;
  t->model = model;
}

/* No signal follows one power over its whole range, and only the slope near the noise sets the filter. */
static void fit_near_noise(const hypotheses *H, const target *t, estimate *e)
{
  double weights[MAX_NODES + 1], below = 0;
  for (int j = 0; j <= H->n->count; j++) weights[j] = 1;
  fit_power_law(H, t, weights, e);
  for (int j = H->n->count - 1; j >= 0; j--) {
    const double ratio = e->signal[j] / H->colour[j];
    below += H->n->directions[j] * ratio / (1 + ratio);
    weights[j] = 1 / (1 + fmin(ratio / tuned.far_above_noise, pow(below / tuned.enough_signal, 2)));
  }
  fit_power_law(H, t, weights, e);
}

/* How far step k, of squared norm `step`, exceeds what orthogonal vectors would give, over what white noise
 * of variance 1 would. */
static double excess_in_step(const nodes *n, const target *t, int k, double step)
{
  const double *alpha = n->known->ladder->alpha + k;
  double orthogonal = 0, noise = 0, squares = 0;
  for (int j = 0; j < n->count; j++) {
    const double sigma = sigma_at(n, j), square = sigma * sigma;
    const double change = sigma * (alpha[0] - alpha[1]) / (square + alpha[0]) / (square + alpha[1]);
    const double gain = pow(change * exp(n->log_norm[j]), 2);
    orthogonal += gain * t->square[j];
    noise += gain * n->directions[j];
    squares += gain * gain * n->directions[j];
  }
  const double chance = tuned.chance_share + tuned.chance_deviations * sqrt(2 * squares) / noise;
  const double excess = step - (1 + chance) * orthogonal;
  return excess > 0 ? excess / noise : 0;
}

/* Without a residual, a rough part of x looks like noise. So a small gain from filtering is not relied on. */
static bool gain_is_reliable(const hypotheses *H, const double *kept)
{
  const nodes *n = H->n;
  double plain = 0, filtered = 0;
  for (int j = 0; j < n->count; j++) {
    plain += n->error[j] * H->colour[j];
    filtered += n->error[j] * H->colour[j] * kept[j];
  }
  return n->directions[n->count] > 0 || n->known->noise_variance > 0 ||
         plain > pow(tuned.least_gain, 2) * filtered;
}

/* Wiener's filter at each node. `steps` are the target's, if there is a ladder. */
static void find_filter(const hypotheses *H, const target *t, const double *steps, double *kept)
{
  const nodes *n = H->n;
  double excess[MAX_RUNGS] = {0};
  estimate e;
  fit_near_noise(H, t, &e);
  for (int k = 0; steps && k + 1 < n->known->ladder->rungs; k++)
    excess[k] = tuned.excess_factor * excess_in_step(n, t, k, steps[k]) / e.noise;
  for (int j = 0; j < n->count; j++) {
    const double signal = tuned.signal_factor * e.signal[j] +
                          fmin(value_at(excess, 1, n->step[j]), tuned.most_excess * e.signal[j]);
    kept[j] = signal / (signal + H->colour[j]);
  }
  if (gain_is_reliable(H, kept)) return;
  for (int j = 0; j < n->count; j++) kept[j] = 1;
}

/* ---- All targets of a patch. Those with one model of the noise share its tables ---- */

/* Sets each target's filter factors at the nodes. `row` is the table's for the first. */
static PetscErrorCode find_filters(const nodes *n, int64_t row, int64_t count, target *targets,
                                   double (*kept)[MAX_NODES])
{
  const ladder *l = n->known->ladder;
  SCOPED(free_scratch) hypotheses *H = NULL;
  TRY(PetscMalloc1(1, &H));
  for (int model = 0; l->rungs && model < MODELS; model++) {
    tabulate(n, model, H);
    for (int64_t k = 0; k < count; k++) consider_model(H, model, l->lags[row + k], &targets[k]);
  }
  for (int model = 0; model < MODELS; model++) {
    bool tabulated = false;
    for (int64_t k = 0; k < count; k++) {
      if (targets[k].model != model) continue;
      if (!tabulated) tabulate(n, model, H);
      tabulated = true;
      find_filter(H, &targets[k], l->rungs ? l->steps[row + k] : NULL, kept[k]);
      if (l->rungs) n->known->correlation[row + k] = correlations[correlation_of(model)];
    }
  }
  return OK;
}

PetscErrorCode general_risk(const void *context, const spectrum *s, patch part, table *t)
{
  const int64_t size = s->count, first = part.first_target, count = part.end_target - first;
  if (!size || !count) return model_squares(s, part, NULL, RISK, t);
  nodes n;
  nodes_create(s, context, &n);
  SCRATCH(place, places, size);
  SCRATCH(target, targets, count);
  SCRATCH(double, kept, count *MAX_NODES);
  for (int64_t i = 0; i < size; i++) places[i] = node_of(&n, s->sigma[i]);
  for (int64_t k = 0; k < count; k++) {
    const double *beta = s->beta + (first + k) * size;
    for (int64_t i = 0; i < size; i++) deposit(targets[k].square, places[i], beta[i] * beta[i]);
    targets[k].square[n.count] = s->outside[first + k];
  }
  TRY(find_filters(&n, part.row + first, count, targets, (double(*)[MAX_NODES])kept));

  /* The distance in x is the plain one, once each coefficient is multiplied by the norm of its vector. */
  SCRATCH(double, beta, 2 * count * size);
  double *mean = beta + count * size;
  for (int64_t i = 0; i < size; i++) {
    const double norm = exp(value_at(n.log_norm, 1, places[i]));
    for (int64_t k = 0; k < count; k++) {
      beta[k * size + i] = norm * s->beta[(first + k) * size + i];
      mean[k * size + i] = value_at(kept + k * MAX_NODES, 1, places[i]) * beta[k * size + i] / s->sigma[i];
    }
  }
  spectrum weighted = *s;
  weighted.beta = beta;
  return model_squares(&weighted, (patch){part.row + first, 0, count, part.first_point, part.end_point}, mean,
                       RISK, t);
}
