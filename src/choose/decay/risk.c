/* The rule's score. Targets that share a model of the noise are fitted together, since they share its tables.
 */
#include "choose/decay/correlation.h"

/* A model's colour at each singular value, and then outside. */
static void spread_colours(const spectrum *s, const decay_context *known, int model, double *colour)
{
  noise_model noise;
  noise_model_create(known, model, &noise);
  colouring_spread(known->colours, s, noise.colour, colour);
}

/* The filters of those of the patch's targets that have the given model. */
static PetscErrorCode fit_model(const spectrum *s, decay_context context, patch part, const int *models,
                                int model, double *kept)
{
  const int64_t n = s->count, targets = part.end_target - part.first_target;
  int64_t count = 0;
  for (int64_t t = 0; t < targets; t++) count += models[t] == model;
  if (!count) return OK;
  SCRATCH(double, colour, n + 1);
  if (model) spread_colours(s, &context, model, colour);
  context.colour = model ? colour : NULL;
  if (count == targets) return decay_fit(s, context, part.first_target, targets, kept);

  SCRATCH(double, beta, count *(2 * n + 1));
  double *found = beta + count * n, *outside = found + count * n;
  for (int64_t t = 0, k = 0; t < targets; t++) {
    if (models[t] != model) continue;
    TRY(PetscArraycpy(beta + k * n, s->beta + (part.first_target + t) * n, n));
    outside[k++] = s->outside[part.first_target + t];
  }
  spectrum some = *s;
  some.beta = beta;
  some.outside = outside;
  TRY(decay_fit(&some, context, 0, count, found));
  for (int64_t t = 0, k = 0; t < targets; t++) {
    if (models[t] != model) continue;
    TRY(PetscArraycpy(kept + t * n, found + k * n, n));
    k++;
  }
  return OK;
}

static void choose_models(const decay_context *known, const spectrum *s, patch part, int *models)
{
  noise_model stationary[STATIONARY_MODELS];
  for (int model = 0; model < STATIONARY_MODELS; model++)
    noise_model_create(known, model, stationary + model);
  for (int64_t k = part.first_target; k < part.end_target; k++) {
    const double *lag = &known->lags[part.row + k];
    if (decay_noise_is_white(s, known->dimension, 1, lag)) continue;
    sample d;
    sample_create(known->colours, s, k, known->dimension, known->noise_variance, &d);
    const noise_choice choice = noise_choose(known, stationary, &d, *lag);
    models[k - part.first_target] = choice.model;
    known->correlation[part.row + k] = choice.correlation;
  }
}

PetscErrorCode decay_filters(const decay_context *known, const spectrum *s, patch part, double *kept)
{
  SCRATCH(int, models, part.end_target - part.first_target + 1);
  if (known->colours && s->count) choose_models(known, s, part, models);
  for (int model = 0; model < NOISE_MODELS; model++) TRY(fit_model(s, *known, part, models, model, kept));
  return OK;
}

PetscErrorCode decay_risk(const void *context, const spectrum *s, patch part, table *t)
{
  const int64_t n = s->count, targets = part.end_target - part.first_target;
  SCRATCH(double, mean, targets *n + 1);
  TRY(decay_filters(context, s, part, mean));
  for (int64_t k = 0; k < targets; k++)
    for (int64_t i = 0; i < n; i++) mean[k * n + i] *= s->beta[(part.first_target + k) * n + i] / s->sigma[i];
  return model_squares(s, part, mean, RISK, t);
}
