/* Each model of the noise is scored by the likelihood of the bands of coefficients, and by how well it
 * predicts the correlation of neighbouring rows outside the spectrum. White noise has a head start.
 *
 * Too little filtering costs far more than too much. So the model that is used is not the likeliest, but one
 * at an upper quantile of the posterior of the noise's size.
 *
 * A smooth x under a mild blur also looks like strongly correlated noise. So the coefficients are no evidence
 * for noise that would be much of the data, or far more than white noise would be.
 *
 * An error in A, as from a coarse grid, is not stationary: it is large only in the rows that x affects. The
 * residual is then smoother than the coefficients allow, and the floor drops at a knee, below which the
 * singular vectors lie in the quiet rows. The sharp edges of an image make a plateau too, so a knee must
 * explain the coefficients better than a rough x does. */
#include "choose/decay/correlation.h"

#include "choose/decay/constants.h"

static int correlation_of(int model)
{
  return model < CORRELATIONS ? model : model - CORRELATIONS + 1;
}

/* Where the rows show no lines, a power of the colour along one axis stands in for that along two. It also
 * suits noise that is smoother than AR(1). */
static double colour_at(const colouring *c, int model, int band)
{
  if (model < CORRELATIONS) return c->colour[band][model];
  if (model < STATIONARY_MODELS)
    return c->line ? c->across[band][correlation_of(model)]
                   : pow(c->colour[band][correlation_of(model)], across_power);
  if (band == c->bands) return 1;
  return 1 + knee_height / (1 + exp(2 * (c->log_sigma[model - STATIONARY_MODELS] - c->log_sigma[band])));
}

/* The mean colour is 1, so that tau is the variance of a datum. */
void noise_model_create(const decay_context *known, int model, noise_model *out)
{
  const colouring *c = known->colours;
  double sum = 0;
  for (int j = 0; j <= c->bands; j++) {
    out->colour[j] = colour_at(c, model, j);
    sum += out->colour[j] * (j < c->bands ? c->directions[j] : directions_outside(c, known->dimension));
  }
  for (int j = 0; j <= c->bands; j++) {
    if (model >= CORRELATIONS) out->colour[j] *= known->dimension / sum;
    out->log_colour[j] = log(out->colour[j]);
  }
}

/* By how many deviations the lag exceeds that of a correlation. The lag of n directions of an AR(1) process
 * has a variance of (1 - lag^2) / n (Bartlett, 1946). */
static double lag_excess(const decay_context *known, int correlation, double lag)
{
  if (isnan(lag)) return 0;
  const double expected = known->colours->outside_lag[correlation],
               directions = directions_outside(known->colours, known->dimension);
  return (asin(fmax(-1, fmin(1, lag))) - asin(fmax(-1, fmin(1, expected)))) /
         sqrt(1 / directions + 1 / lag_limit);
}

/* A stationary model, as it fits one target. */
typedef struct {
  double likelihood; /* of the bands */
  double score;      /* the log posterior */
  double level;      /* the log variance of the noise in the first band */
} candidate;

/* What the fit under white noise gives the quietest direction of the data. */
static double least_variance(const sample *d, const estimate *white)
{
  const double signal = exp(white->at[SCALE] + white->at[POWER] * d->log_sigma[d->bands - 1]);
  return exp(white->at[FLOOR]) + (d->weight[d->bands] > 0 ? 0 : signal);
}

/* Returns the likeliest. */
static int score_models(const decay_context *known, const noise_model *models, const sample *d, double lag,
                        candidate *out)
{
  const estimate white = sample_fit(d, models);
  const double most_noise =
      log(fmin(most_over_white * least_variance(d, &white), most_of_data * d->mean_square));
  int best = 0;
  for (int k = 0; k < STATIONARY_MODELS; k++) {
    const estimate e = k ? sample_fit(d, models + k) : white;
    const double credited = e.at[FLOOR] < most_noise
                                ? e.likelihood
                                : fmin(e.likelihood, white.likelihood) - (k ? implausible : 0),
                 excess = lag_excess(known, correlation_of(k), lag), axes = (k > 0) + (k >= CORRELATIONS);
    out[k] = (candidate){e.likelihood, credited - 0.5 * excess * excess - handicap * axes,
                         e.at[FLOOR] + models[k].log_colour[0]};
    if (out[k].score > out[best].score) best = k;
  }
  return best;
}

/* The quietest model that has the quantile's share of the posterior at or below its level. */
static int model_at_quantile(const candidate *all, int best)
{
  double weight[STATIONARY_MODELS], total = 0;
  for (int k = 0; k < STATIONARY_MODELS; k++) total += weight[k] = exp(all[k].score - all[best].score);
  int chosen = -1;
  for (int k = 0; k < STATIONARY_MODELS; k++) {
    double below = 0;
    for (int other = 0; other < STATIONARY_MODELS; other++)
      if (all[other].level <= all[k].level) below += weight[other];
    if (below >= noise_quantile * total && (chosen < 0 || all[k].level < all[chosen].level)) chosen = k;
  }
  return chosen < 0 ? best : chosen;
}

/* The posterior median, unless white noise is the likeliest. Strong correlations score much alike, so the
 * likeliest of them is a poor estimate. */
static int median_correlation(const candidate *all, int best)
{
  double weight[CORRELATIONS] = {0}, total = 0;
  for (int k = 1; best && k < STATIONARY_MODELS; k++) {
    const double posterior = exp(all[k].score - all[best].score);
    weight[correlation_of(k)] += posterior;
    total += posterior;
  }
  int median = 0;
  double below = 0;
  while (below < total / 2) below += weight[++median];
  return median;
}

/* Whether the lag asks for more correlation than the bands do, so that no stationary model suits both. */
static bool residual_is_too_smooth(const decay_context *known, const candidate *all, int best, double lag)
{
  int of_bands = 0;
  for (int k = 1; k < STATIONARY_MODELS; k++)
    if (all[k].likelihood > all[of_bands].likelihood) of_bands = k;
  const double excess = lag_excess(known, correlation_of(best), lag);
  const double conflict = all[of_bands].likelihood - all[best].likelihood + 0.5 * excess * excess;
  return conflict > unexplained && lag_excess(known, correlation_of(of_bands), lag) > 0;
}

/* The greatest likelihood of this noise if x also has a rough part, which adds a multiple of sigma^2 to the
 * variances. That part may meet the noise at any band. */
static double likelihood_if_rough(const sample *d, const noise_model *noise)
{
  double best = -INFINITY;
  for (int meeting = 0; meeting < d->bands; meeting++) {
    noise_model sum = *noise;
    for (int j = 0; j < d->bands; j++) {
      sum.colour[j] += exp(2 * (d->log_sigma[j] - d->log_sigma[meeting]));
      sum.log_colour[j] = log(sum.colour[j]);
    }
    best = fmax(best, sample_fit(d, &sum).likelihood);
  }
  return best;
}

/* Takes the best knee, if any is likelier than `likelihood`, with the correlation that the lag shows. */
static void try_knees(const decay_context *known, const sample *d, double lag, double likelihood,
                      noise_choice *choice)
{
  int nearest = 0;
  for (int k = 1; k < CORRELATIONS; k++)
    if (fabs(lag_excess(known, k, lag)) < fabs(lag_excess(known, nearest, lag))) nearest = k;
  for (int model = STATIONARY_MODELS; model < STATIONARY_MODELS + d->bands; model++) {
    noise_model knee;
    noise_model_create(known, model, &knee);
    const estimate e = sample_fit(d, &knee);
    if (!(e.likelihood > likelihood)) continue;
    likelihood = e.likelihood;
    *choice = (noise_choice){model, correlations[nearest]};
  }
}

noise_choice noise_choose(const decay_context *known, const noise_model *stationary, const sample *d,
                          double lag)
{
  if (!(d->mean_square > 0)) return (noise_choice){0};
  candidate all[STATIONARY_MODELS];
  const int best = score_models(known, stationary, d, lag, all);
  noise_choice choice = {model_at_quantile(all, best), correlations[median_correlation(all, best)]};
  if (residual_is_too_smooth(known, all, best, lag))
    try_knees(known, d, lag, likelihood_if_rough(d, stationary + best) + knee_handicap, &choice);
  return choice;
}

/* Where the spectrum is a small part of the data, the lag outside it is nearly that of the noise itself. */
bool decay_noise_is_white(const spectrum *s, double dimension, int64_t targets, const double *lags)
{
  bool white = ample_rows * spectrum_directions(s) < dimension;
  for (int64_t t = 0; t < targets; t++) white = white && !(lags[t] > white_lag);
  return white;
}
