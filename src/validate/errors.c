#include "validate/errors.h"

PetscErrorCode errors_create(int64_t targets, int64_t count, prediction_errors *out)
{
  *out = (prediction_errors){.targets = targets, .count = count};
  NEW(out->sums, max64(1, targets * count));
  return OK;
}

void errors_destroy(prediction_errors *e)
{
  free_scratch(&e->sums);
  *e = (prediction_errors){0};
}

void errors_report(const prediction_errors *e, int64_t first_target, quantity mean, quantity standard_error,
                   table *t)
{
  for (int64_t row = 0; row < t->targets; row++)
    for (int64_t i = 0; i < min64(e->count, t->point_count); i++) {
      const error_sums s = e->sums[(t->first_target - first_target + row) * e->count + i];
      const double average = s.sum / e->weight;
      table_row(t, mean, row)[i] = average;
      table_row(t, standard_error, row)[i] =
          sqrt(fmax(0, s.square / e->weight - average * average) / fmax(1, e->parts - 1));
    }
}

static PetscErrorCode add_pairs(const problem *p, fit *f, const selection *pairs, held_rows held,
                                error_sums *sums)
{
  SCRATCH_BLOCK(X, p->e.A->columns, pairs->count);
  SCRATCH_BLOCK(R, held.A->rows, pairs->count);
  SCRATCH(bool, converged, pairs->count);
  TRY(f->methods->expand(f, pairs, &X, converged));
  TRY(problem_leave(p, pairs->targets, false, &X));
  TRY(problem_residuals(p, held.A, held.B, pairs->targets, &X, &R));
  for (int64_t i = 0; i < R.rows->count; i++) {
    const double weight = held.weights ? held.weights[i] : 1;
    for (int64_t j = 0; weight > 0 && j < R.width; j++) {
      const double error = block_row(&R, i)[j] / held.unit, square = error * error;
      sums[j].sum += weight * square;
      sums[j].square += weight * square * square;
    }
  }
  return sum_all(f->comm, 2 * pairs->count, (double *)sums);
}

PetscErrorCode errors_of_rows(const problem *p, fit *f, const tikho_point *points, held_rows held, monitor *m,
                              int64_t *done, prediction_errors *e)
{
  const int64_t total = e->targets * e->count, batch = min64(total, held.batch);
  SCRATCH(int64_t, targets, batch);
  SCRATCH(tikho_point, batch_points, batch);
  OPEN_SECTION(batches, m, .name = "predictions");
  while (*done < total) {
    const int64_t first = *done;
    const selection pairs = {min64(batch, total - first), targets, batch_points};
    for (int64_t j = 0; j < pairs.count; j++) {
      targets[j] = (first + j) / e->count;
      batch_points[j] = points[(first + j) % e->count];
    }
    section_parts(&batches, first, pairs.count, total);
    TRY(add_pairs(p, f, &pairs, held, e->sums + first));
    *done += pairs.count;
    if (*done < total) TRY(monitor_poll(m, f->iterations, 1));
  }
  double totals[2] = {0};
  for (int64_t i = 0; i < held.A->rows->count; i++) {
    const double weight = held.weights ? held.weights[i] : 1;
    totals[0] += weight;
    totals[1] += weight > 0;
  }
  TRY(sum_all(f->comm, 2, totals));
  e->weight = totals[0];
  e->parts = totals[1];
  return OK;
}
