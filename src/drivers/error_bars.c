/* The deviation from the truth and the resolution of each unknown: exact from a factorisation, else sampled.
 */
#include "drivers/drivers.h"
#include "problem/covariates.h"
#include "routes/factor/factor.h"
#include "routes/machine.h"

/* Turns the variance v of y, for unit noise, into the deviation of x; and v's error into that deviation's. */
static void to_deviations(const problem *p, const tikho_choice *choices, block *variance, block *error)
{
  for (int64_t j = 0; j < variance->rows->count; j++)
    for (int64_t t = 0; t < variance->width; t++) {
      const double unit =
          choices[t].noise_std * (p->column_scale.values ? p->column_scale.values[j] : 1) / p->matrix_scale;
      const double root = sqrt(fmax(0, block_row(variance, j)[t]));
      block_row(variance, j)[t] = unit * root;
      if (error->values) block_row(error, j)[t] *= root > 0 ? unit / (2 * root) : 0;
    }
}

/* Exact error bars are worth twice the time of sampled ones. Those take about 50 runs of 8 samples, each
 * with half the iterations of the fit. A method that the user named keeps to its own means. */
static double seconds_for_factor(const core *c)
{
  const double iterations = fmax(20, fmin(1000, (double)c->fit->iterations) / 2);
  return c->plan.demand.automatic ? 2 * 50 * iterations * machine_pass_seconds(&c->plan.spec.outline, 8) : 0;
}

/* Makes the errors only for what is sampled. */
static PetscErrorCode find_spread(const core *c, const tikho_point *points, const error_model *models,
                                  block means[SPREAD_KINDS], block errors[SPREAD_KINDS], bool *converged)
{
  const equations *e = &c->problem->e;
  fit *f = c->fit;
  *converged = true;
  if (fit_offers(f, DIRECT) && (f->complete || points[0].rank != TIKHO_UNSET))
    return f->methods->uncertainty(f, means->width, points, models, &means[VARIANCE], &means[RESOLUTION]);
  demand d = core_demand(c);
  d.most_seconds = seconds_for_factor(c);
  bool found;
  TRY(factored_spread(e, &d, factorisation_of(f), points, models, means, errors, &found));
  if (found) return OK;
  for (int kind = 0; kind < SPREAD_KINDS; kind++) TRY(block_create(means->rows, means->width, &errors[kind]));
  return sampled_spread(e, &d, points, models, means, errors, converged);
}

/* An unpenalised unknown errs with the others, which is in its variance already, and with the noise along the
 * covariates. The two are independent if the noise is white, and are taken to be so otherwise. */
static PetscErrorCode add_noise_along_covariates(const problem *p, const error_model *models, error_bars *out)
{
  const index_list *list = &p->in->unpenalised;
  EMPTY_BLOCK(all);
  bool correlated = false;
  for (int64_t t = 0; t < p->targets; t++) correlated |= models[t].correlation != 0;
  TRY(covariates_sensitivities(p, &all));
  block_scale(&all, p->matrix_scale);
  for (int64_t u = 0; u < list->count; u++) {
    EMPTY_BLOCK(y);
    colouring found = {0};
    double square;
    TRY(block_columns(&all, u, 1, &y));
    TRY(block_dots(&y, &y, &square));
    if (correlated && square > 0) TRY(colouring_measure_bands(&found, 0, &y));
    double *variance = listed_row(list, u, &out->deviation);
    for (int64_t t = 0; variance && t < p->targets; t++) {
      const double correlation = models[t].correlation;
      variance[t] += square * (correlation != 0 ? found.colour[0][correlation_index(correlation)] : 1);
      listed_row(list, u, &out->resolution)[t] = square > 0;
    }
  }
  return OK;
}

PetscErrorCode error_bars_create(core *c, const tikho_choice *choices, bool by_decay, error_bars *out,
                                 bool *converged)
{
  const problem *p = c->problem;
  const int64_t count = p->targets;
  SCRATCH(tikho_point, points, count);
  for (int64_t t = 0; t < count; t++) points[t] = core_point(c, choices[t].point);
  SCRATCH(error_model, models, count);
  for (int64_t t = 0; t < count; t++) TRY(error_model_of(c, t, &choices[t], by_decay, &models[t]));
  TRY(block_create(p->e.A->columns, count, &out->deviation));
  TRY(block_create(p->e.A->columns, count, &out->resolution));
  block errors[SPREAD_KINDS] = {0};
  const PetscErrorCode outcome =
      find_spread(c, points, models, (block[]){out->deviation, out->resolution}, errors, converged);
  out->deviation_error = errors[VARIANCE];
  out->resolution_error = errors[RESOLUTION];
  TRY(outcome);
  if (!*converged && c->plan.fallback && !c->plan.spec.options.max_iterations) c->remedy = FALLBACK;
  if (p->in->unpenalised.count) TRY(add_noise_along_covariates(p, models, out));
  to_deviations(p, choices, &out->deviation, &out->deviation_error);
  return OK;
}

void error_bars_destroy(error_bars *e)
{
  block_destroy(&e->deviation);
  block_destroy(&e->resolution);
  block_destroy(&e->deviation_error);
  block_destroy(&e->resolution_error);
}
