/* Fills a table from a fit. Each process takes some of the targets, or, when they are few, some of the
 * points. */
#include "fit/fit.h"

#include "parallel/random.h"

uint64_t selection_key(const selection *pairs)
{
  uint64_t key = 0;
  for (int64_t j = 0; j < pairs->count; j++) {
    const tikho_point p = pairs->points[j];
    key =
        hash_numbers(key, 4, (double[]){(double)pairs->targets[j], p.alpha, (double)p.rank, (double)p.steps});
  }
  return key;
}

static PetscErrorCode fill_traces(const fit *f, const spectrum *s, patch part, table *t)
{
  const int64_t count = part.end_point - part.first_point;
  SCRATCH(traces, sums, count + 1);
  model_traces(s, f->freedom - f->unpenalised, count, t->points + part.first_point, sums);
  for (int64_t target = part.first_target; target < part.end_target; target++)
    for (int64_t i = 0; i < count; i++) {
      const int64_t at = (part.row + target) * t->point_count + part.first_point + i;
      if (t->values[DOF]) t->values[DOF][at] = sums[i].dof + (double)f->unpenalised;
      if (t->values[DOF_SQUARE]) t->values[DOF_SQUARE][at] = sums[i].dof_square + (double)f->unpenalised;
      if (t->values[FREEDOM]) t->values[FREEDOM][at] = sums[i].freedom;
      if (t->values[LOG_DET]) t->values[LOG_DET][at] = sums[i].log_det;
    }
  return OK;
}

static PetscErrorCode fill_from_model(fit *f, const spectral_quantity *further, table *t)
{
  const quantity_set norms = SET(RESIDUAL) | SET(PENALTY) | SET(CHANGE) | SET(BEND);
  const quantity_set modelled = norms | TRACES | (further ? SET(further->which) : 0);
  if (!(t->wanted & modelled)) return OK;
  const int64_t size = t->targets * t->point_count;
  for (int q = 0; q < QUANTITIES; q++)
    for (int64_t i = 0; t->values[q] && modelled & SET(q) && i < size; i++) t->values[q][i] = 0;

  spectrum s;
  EVEN_LAYOUT(points, f->comm, t->point_count);
  for (int64_t row = 0; row < t->targets; row += s.targets) {
    TRY(f->methods->describe(f, t->first_target + row, t->targets - row, &s));
    EVEN_LAYOUT(targets, f->comm, s.targets);
    const patch part = s.targets >= targets->processes
                           ? (patch){row, targets->first, targets->first + targets->count, 0, points->size}
                           : (patch){row, 0, s.targets, points->first, points->first + points->count};
    for (quantity q = 0; q < QUANTITIES; q++)
      if (t->values[q] && norms & SET(q)) TRY(model_squares(&s, part, NULL, q, t));
    if (t->wanted & TRACES) TRY(fill_traces(f, &s, part, t));
    if (further && t->values[further->which]) TRY(further->fill(further->context, &s, part, t));
  }
  for (int q = 0; q < QUANTITIES; q++)
    if (t->values[q] && modelled & SET(q)) TRY(sum_all(f->comm, size, t->values[q]));
  return OK;
}

PetscErrorCode fit_evaluate(fit *f, const spectral_quantity *further, table *t)
{
  for (int64_t i = 0; t->values[CONVERGED] && i < t->targets * t->point_count; i++)
    t->values[CONVERGED][i] = 1;
  if (fit_offers(f, SPECTRUM)) TRY(fill_from_model(f, further, t));
  return f->methods->evaluate(f, t);
}
