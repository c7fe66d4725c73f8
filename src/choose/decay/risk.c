/* The rule's score. Targets that share a model of the noise are fitted together, since they share its tables.
 */
#include "choose/decay/correlation.h"

/* The posterior means of those of the patch's targets that have the given model. */
static PetscErrorCode fit_model(const spectrum *s, decay_context context, patch part,
                                const noise_models *noise, const int *models, int model, double *mean)
{
  const int64_t n = s->count, targets = part.end_target - part.first_target;
  int64_t count = 0;
  for (int64_t t = 0; t < targets; t++) count += models[t] == model;
  if (!count) return OK;
  SCRATCH(double, colour, n + 1);
  for (int64_t i = 0, band = 0; model && i <= n; i++) {
    if (i == noise->measured->first[band + 1]) band++;
    colour[i] = noise->colour[model][band];
  }
  context.colour = model ? colour : NULL;
  if (count == targets) return decay_posterior(s, context, part.first_target, targets, mean);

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
  TRY(decay_posterior(&some, context, 0, count, found));
  for (int64_t t = 0, k = 0; t < targets; t++) {
    if (models[t] != model) continue;
    TRY(PetscArraycpy(mean + t * n, found + k * n, n));
    k++;
  }
  return OK;
}

PetscErrorCode decay_risk(const void *context, const spectrum *s, patch part, table *t)
{
  const decay_context *known = context;
  const int64_t targets = part.end_target - part.first_target;
  SCRATCH(double, mean, targets * s->count + 1);
  SCRATCH(int, models, targets + 1);
  noise_models noise;
  if (known->colours) noise_models_create(s, known, &noise);
  for (int64_t k = part.first_target; known->colours && k < part.end_target; k++) {
    const double *lag = &known->lags[part.row + k];
    if (decay_noise_is_white(s->count, known->dimension, 1, lag)) continue;
    const int model = noise_models_choose(&noise, s->beta + k * s->count, s->outside[k], *lag);
    models[k - part.first_target] = model;
    known->correlation[part.row + k] = correlations[correlation_of_model(model)];
  }
  for (int model = 0; model < NOISE_MODELS; model++)
    TRY(fit_model(s, *known, part, &noise, models, model, mean));
  return model_squares(s, part, mean, RISK, t);
}
