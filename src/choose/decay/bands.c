#include "choose/decay/bands.h"

#include "choose/decay/constants.h"
#include "linalg/blas.h"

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

static estimate evaluate(const sample *d, const noise_model *noise, double scale, double power, double floor)
{
  estimate e = {.at = {scale, power, floor}};
  const double tau = exp(floor);
  for (int j = 0; j < d->bands; j++)
    add_term(d->weight[j], d->square[j], exp(scale + power * d->log_sigma[j]), tau * noise->colour[j],
             d->log_sigma[j], &e);
  add_term(d->weight[d->bands], d->square[d->bands], 0, tau * noise->colour[d->bands], 0, &e);
  if (d->given_weight > 0) add_term(d->given_weight, d->given, 0, tau, 0, &e);
  e.likelihood -= 0.5 * (power - usual_power) * (power - usual_power);
  e.gradient[POWER] -= power - usual_power;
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
static estimate climb(const sample *d, const noise_model *noise, estimate e)
{
  double damping = 0.1, step[PARAMETERS];
  for (int round = 0; round < 20; round++) {
    find_step(&e, damping, step);
    if (!(dot_product(PARAMETERS, step, e.gradient) > 0.1)) break;
    const estimate next = evaluate(d, noise, e.at[SCALE] + step[SCALE],
                                   fmin(5, fmax(2, e.at[POWER] + step[POWER])), e.at[FLOOR] + step[FLOOR]);
    damping *= next.likelihood > e.likelihood ? 0.5 : 10;
    if (next.likelihood > e.likelihood) e = next;
  }
  return e;
}

static void fit_heads(sample *d)
{
  for (int power = 2; power <= 5; power++) {
    double weight = 0, misfit = 0, log_det = 0;
    for (int j = 0; j < d->bands; j++) {
      weight += d->weight[j];
      misfit += d->weight[j] * d->square[j] * exp(-power * d->log_sigma[j]);
      log_det += d->weight[j] * power * d->log_sigma[j];
      const double scale = log(misfit / weight), likelihood = -0.5 * (weight * scale + log_det);
      if (power == 2 || likelihood > d->heads[j].likelihood)
        d->heads[j] = (power_law){scale, power, likelihood};
    }
  }
}

/* The likelihood has several peaks. The climb starts from the best split into pure signal and pure noise. */
static estimate first_estimate(const sample *d, const noise_model *noise)
{
  double weight = d->given_weight, misfit = weight * d->given, log_det = 0, best = -INFINITY, floor = 0;
  int split = 0;
  for (int j = d->bands; j > 0; j--) {
    weight += d->weight[j];
    misfit += d->weight[j] * d->square[j] / noise->colour[j];
    log_det += d->weight[j] * noise->log_colour[j];
    if (!(misfit > 0)) continue;
    const double level = log(misfit / weight),
                 likelihood = d->heads[j - 1].likelihood - 0.5 * (weight * level + log_det);
    if (!(likelihood > best)) continue;
    best = likelihood;
    floor = level;
    split = j - 1;
  }
  return evaluate(d, noise, d->heads[split].scale, d->heads[split].power, floor);
}

estimate sample_fit(const sample *d, const noise_model *noise)
{
  return climb(d, noise, first_estimate(d, noise));
}

double directions_outside(const colouring *c, double dimension)
{
  for (int j = 0; j < c->bands; j++) dimension -= c->directions[j];
  return dimension >= 0.5 ? dimension : 0; /* less is an iteration's remainder */
}

void sample_create(const colouring *c, const spectrum *s, int64_t target, double dimension,
                   double noise_variance, sample *out)
{
  *out = (sample){c->bands, .given_weight = noise_variance > 0 ? given_noise_weight : 0,
                  .given = noise_variance};
  const double *beta = s->beta + target * s->count;
  double sums[COLOUR_BANDS + 1] = {0};
  sums[c->bands] = s->outside[target];
  colouring_add_squares(c, s, beta, sums);
  for (int j = 0; j <= c->bands; j++) {
    const double count = j < c->bands ? c->directions[j] : directions_outside(c, dimension);
    if (j < c->bands) out->log_sigma[j] = c->log_sigma[j] - c->log_sigma[0];
    if (count == 0) continue;
    out->weight[j] = count / (1 + count / band_limit);
    out->square[j] = sums[j] / count;
    out->mean_square += sums[j] / dimension;
  }
  fit_heads(out);
}
