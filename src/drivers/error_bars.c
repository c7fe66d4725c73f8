/* The deviation from the truth and the resolution of each unknown: exact from a factorisation, else sampled.
 */
#include "drivers/drivers.h"
#include "routes/sampled_spread.h"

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

PetscErrorCode error_bars_create(core *c, const tikho_choice *choices, bool by_decay, error_bars *out,
                                 bool *converged)
{
  const problem *p = c->problem;
  const int64_t count = p->targets;
  SCRATCH(tikho_point, points, count);
  for (int64_t t = 0; t < count; t++) points[t] = core_point(c, choices[t].point);
  SCRATCH(error_model, models, count);
  for (int64_t t = 0; t < count; t++) TRY(error_model_of(c, t, &choices[t], by_decay, &models[t]));
  const bool exact = fit_offers(c->fit, DIRECT) && (c->fit->complete || points[0].rank != TIKHO_UNSET);
  block *blocks[] = {&out->deviation, &out->resolution, &out->deviation_error, &out->resolution_error};
  for (int i = 0; i < (exact ? 2 : 4); i++) TRY(block_create(p->e.A->columns, count, blocks[i]));
  const demand d = core_demand(c);
  *converged = true;
  TRY(exact ? c->fit->methods->uncertainty(c->fit, count, points, models, &out->deviation, &out->resolution)
            : sampled_spread(&p->e, &d, points, models, (block[]){out->deviation, out->resolution},
                             (block[]){out->deviation_error, out->resolution_error}, converged));
  if (!*converged && c->plan.fallback && !c->plan.spec.options.max_iterations) c->remedy = FALLBACK;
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
