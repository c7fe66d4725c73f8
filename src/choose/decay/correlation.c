/* The coefficients in each band are normal, with the variance c s^q + tau colour. Each model of the noise is
 * scored by the greatest likelihood over c, q and tau, and by how well it predicts the correlation of
 * neighbouring rows outside the spectrum. White noise has a head start.
 *
 * Noise that is correlated along both axes of an image has about the colour of one axis to a higher power,
 * whatever the length of the image's lines.
 *
 * A smooth x under a mild blur also looks like strongly correlated noise. So the coefficients are no evidence
 * for noise that would be much of the data, or far more than white noise would be. */
#include "choose/decay/correlation.h"

#include "linalg/blas.h"

/* Set by the trial in bench/, on its tuning problems. */
static const double handicap = 1;        /* in log likelihood, for any correlation; */
static const double handicap_step = 0.3; /* more for each step in the list of them; */
static const double handicap_across = 1; /* and more for two axes */
static const double across_power = 1.6;
static const double band_limit = 100, lag_limit = 200; /* no model is exact, so more directions add nothing */
static const double most_over_white = 30, most_of_data = 0.1; /* the variance of plausible noise */

void noise_models_create(const spectrum *s, const decay_context *context, noise_models *out)
{
  const colouring *c = context->colours;
  *out = (noise_models){c, context->dimension, .noise_variance = context->noise_variance};
  for (int j = 0; j < c->bands; j++) {
    out->directions[j] = (double)(c->first[j + 1] - c->first[j]);
    for (int64_t i = c->first[j]; i < c->first[j + 1]; i++)
      out->log_sigma[j] += log(s->sigma[i] / s->sigma[0]) / out->directions[j];
  }
  out->directions[c->bands] = fmax(0, context->dimension - (double)s->count);
  for (int model = 0; model < NOISE_MODELS; model++) {
    double *colour = out->colour[model], mean = 0;
    for (int j = 0; j <= c->bands; j++) {
      colour[j] = c->colour[j][correlation_of_model(model)];
      if (model >= CORRELATIONS) colour[j] = pow(colour[j], across_power);
      mean += colour[j] * out->directions[j] / context->dimension;
    }
    for (int j = 0; j <= c->bands; j++) {
      if (model >= CORRELATIONS) colour[j] /= mean;
      out->log_colour[model][j] = log(colour[j]);
    }
  }
}

/* One target under one model. */
typedef struct {
  int bands;
  const double *log_sigma, *colour, *log_colour;
  double weight[COLOUR_BANDS + 1],
      square[COLOUR_BANDS + 1]; /* the directions that count, and their mean square */
  double mean_square;           /* of all the data */
  double given_weight, given;   /* the user's variance of the noise, as one more band */
} sample;

enum { SCALE, POWER, FLOOR, PARAMETERS }; /* log c, q and log tau */

typedef struct {
  double at[PARAMETERS], likelihood, gradient[PARAMETERS], information[PARAMETERS][PARAMETERS];
} estimate;

static void add_term(double weight, double square, double signal, double noise, double log_sigma, estimate *e)
{
  const double variance = signal + noise, share = signal / variance;
  const double slope[PARAMETERS] = {share, share * log_sigma, 1 - share};
  e->likelihood -= 0.5 * weight * (log(variance) + square / variance);
  for (int a = 0; a < PARAMETERS; a++) {
    e->gradient[a] += 0.5 * weight * (square / variance - 1) * slope[a];
    for (int b = 0; b < PARAMETERS; b++) e->information[a][b] += 0.5 * weight * slope[a] * slope[b];
  }
}

static estimate evaluate(const sample *d, double scale, double power, double floor)
{
  estimate e = {.at = {scale, power, floor}};
  const double tau = exp(floor);
  for (int j = 0; j < d->bands; j++)
    add_term(d->weight[j], d->square[j], exp(scale + power * d->log_sigma[j]), tau * d->colour[j],
             d->log_sigma[j], &e);
  add_term(d->weight[d->bands], d->square[d->bands], 0, tau * d->colour[d->bands], 0, &e);
  if (d->given_weight > 0) add_term(d->given_weight, d->given, 0, tau, 0, &e);
  e.likelihood -= 0.5 * (power - USUAL_POWER) * (power - USUAL_POWER);
  e.gradient[POWER] -= power - USUAL_POWER;
  e.information[POWER][POWER] += 1;
  return e;
}

/* Solves (information + damping) step = gradient, with the power kept within its range. */
static void find_step(const estimate *e, double damping, double *step)
{
  double M[PARAMETERS][PARAMETERS];
  memcpy(M, e->information, sizeof M);
  memcpy(step, e->gradient, sizeof e->gradient);
  for (int a = 0; a < PARAMETERS; a++) M[a][a] += damping;
  if ((e->at[POWER] <= 2 && step[POWER] < 0) || (e->at[POWER] >= 5 && step[POWER] > 0))
    M[POWER][POWER] = 1e30;
  for (int a = 0; a < PARAMETERS; a++)
    for (int b = 0; b < PARAMETERS; b++) {
      const double factor = a == b ? 0 : M[b][a] / M[a][a];
      for (int k = 0; k < PARAMETERS; k++) M[b][k] -= factor * M[a][k];
      step[b] -= factor * step[a];
    }
  for (int a = 0; a < PARAMETERS; a++) step[a] /= M[a][a];
}

/* Fisher scoring, damped as by Levenberg and Marquardt. */
static estimate climb(const sample *d, estimate e)
{
  double damping = 0.1, step[PARAMETERS];
  for (int round = 0; round < 20; round++) {
    find_step(&e, damping, step);
    if (!(dot_product(PARAMETERS, step, e.gradient) > 0.1)) break;
    const estimate next = evaluate(d, e.at[SCALE] + step[SCALE], fmin(5, fmax(2, e.at[POWER] + step[POWER])),
                                   e.at[FLOOR] + step[FLOOR]);
    damping *= next.likelihood > e.likelihood ? 0.5 : 10;
    if (next.likelihood > e.likelihood) e = next;
  }
  return e;
}

/* The best power law through bands 0 to j, without noise, for each j. */
typedef struct {
  double scale, power, likelihood;
} power_law;

static void fit_heads(const sample *d, power_law *heads)
{
  for (int power = 2; power <= 5; power++) {
    double weight = 0, misfit = 0, log_det = 0;
    for (int j = 0; j < d->bands; j++) {
      weight += d->weight[j];
      misfit += d->weight[j] * d->square[j] * exp(-power * d->log_sigma[j]);
      log_det += d->weight[j] * power * d->log_sigma[j];
      const double scale = log(misfit / weight), likelihood = -0.5 * (weight * scale + log_det);
      if (power == 2 || likelihood > heads[j].likelihood) heads[j] = (power_law){scale, power, likelihood};
    }
  }
}

/* The likelihood has several peaks. The climb starts from the best split into pure signal and pure noise. */
static estimate first_estimate(const sample *d, const power_law *heads)
{
  double weight = d->given_weight, misfit = weight * d->given, log_det = 0, best = -INFINITY, floor = 0;
  int split = 0;
  for (int j = d->bands; j > 0; j--) {
    weight += d->weight[j];
    misfit += d->weight[j] * d->square[j] / d->colour[j];
    log_det += d->weight[j] * d->log_colour[j];
    if (!(misfit > 0)) continue;
    const double level = log(misfit / weight),
                 likelihood = heads[j - 1].likelihood - 0.5 * (weight * level + log_det);
    if (!(likelihood > best)) continue;
    best = likelihood;
    floor = level;
    split = j - 1;
  }
  return evaluate(d, heads[split].scale, heads[split].power, floor);
}

static estimate fit_under(const noise_models *n, int model, const power_law *heads, sample *d)
{
  d->colour = n->colour[model];
  d->log_colour = n->log_colour[model];
  return climb(d, first_estimate(d, heads));
}

/* The lag of n directions of an AR(1) process has a variance of (1 - lag^2) / n (Bartlett, 1946). */
static double lag_likelihood(const noise_models *n, int model, double lag)
{
  const double directions = n->directions[n->measured->bands];
  if (isnan(lag)) return 0;
  const double expected = n->measured->outside_lag[correlation_of_model(model)];
  const double distance = asin(fmax(-1, fmin(1, lag))) - asin(fmax(-1, fmin(1, expected)));
  return -0.5 * distance * distance / (1 / directions + 1 / lag_limit);
}

static sample sample_of(const noise_models *n, const double *beta, double outside)
{
  const colouring *c = n->measured;
  sample d = {c->bands, n->log_sigma, .given_weight = n->noise_variance > 0 ? GIVEN_NOISE_WEIGHT : 0,
              .given = n->noise_variance};
  for (int j = 0; j <= c->bands; j++) {
    const double count = n->directions[j], *band = beta + c->first[j];
    if (count == 0) continue;
    const double square = j < c->bands ? dot_product((int64_t)count, band, band) : outside;
    d.weight[j] = count / (1 + count / band_limit);
    d.square[j] = square / count;
    d.mean_square += square / n->dimension;
  }
  return d;
}

int noise_models_choose(const noise_models *n, const double *beta, double outside, double lag)
{
  sample d = sample_of(n, beta, outside);
  power_law heads[COLOUR_BANDS] = {{0}};
  if (!(d.mean_square > 0)) return 0;
  fit_heads(&d, heads);
  const estimate white = fit_under(n, 0, heads, &d);
  const double most_noise = fmin(white.at[FLOOR] + log(most_over_white), log(most_of_data * d.mean_square));
  int chosen = 0;
  double best = lag_likelihood(n, 0, lag);
  for (int model = 1; model < NOISE_MODELS; model++) {
    const estimate e = fit_under(n, model, heads, &d);
    const double gain =
        e.at[FLOOR] < most_noise ? e.likelihood - white.likelihood : fmin(0, e.likelihood - white.likelihood);
    const double score = gain + lag_likelihood(n, model, lag) - handicap -
                         handicap_step * correlation_of_model(model) -
                         (model >= CORRELATIONS ? handicap_across : 0);
    if (!(score > best)) continue;
    best = score;
    chosen = model;
  }
  return chosen;
}

/* Where the spectrum is a small part of the data, the lag outside it is nearly that of the noise itself. */
bool decay_noise_is_white(int64_t count, double dimension, int64_t targets, const double *lags)
{
  bool white = 16 * (double)count < dimension;
  for (int64_t t = 0; t < targets; t++) white = white && !(lags[t] > 0.1);
  return white;
}
