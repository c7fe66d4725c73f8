/* The residual of any data z is F z, where F = I - H, and the slack 1 - h_i is F_ii. The probes' outer
 * products sum to about I, so the sum of z_i (F z)_i over them estimates F_ii (Bekas, Kokiopoulou and Saad,
 * 2007). The scatter of those terms gives its variance. With a probe for each row, it is exact. */
#include "routes/stacked/sampled_residuals.h"

static double bytes_each(const tikho_outline *o, const demand *d)
{
  return row_sample_bytes(o) * (double)(o->targets + trace_probe_count(o->m, d)) + 64;
}

static int64_t budget_of(const tikho_outline *o, const demand *d)
{
  return (int64_t)fmin(ledger_allowance(d->memory, FOR_LEVERAGES) / bytes_each(o, d), 1e9);
}

double sampled_residuals_bytes(const tikho_outline *o, const demand *d)
{
  return kept_columns_bytes(d, bytes_each(o, d), budget_of(o, d));
}

PetscErrorCode sampled_residuals_create(const measurements *found, const tikho_outline *o,
                                        sampled_residuals *out)
{
  TRY(row_sample_create(found->S->e, &out->sample));
  out->kept = (kept_columns){found, out->sample.layout, found->sides, .budget = budget_of(o, found->S->d)};
  return OK;
}

PetscErrorCode sampled_residuals_record(sampled_residuals *s, const subproblem *p,
                                        const subproblem_vectors *solved)
{
  const measurements *found = s->kept.found;
  const equations *e = found->S->e;
  EMPTY_BLOCK(residual);
  EMPTY_BLOCK(rows);
  if (!solved->residual.values) {
    EMPTY_BLOCK(fitted);
    TRY(matrix_product(e->A, PLAIN, &solved->x, &fitted));
    TRY(block_create(e->A->rows, 1, &residual));
    measurements_side(found, p->number % found->sides, &residual);
    block_add(-1, &fitted, &residual);
  }
  TRY(row_sample_take(&s->sample, e, residual.values ? &residual : &solved->residual, &rows));
  return kept_columns_record(&s->kept, p->number, &rows);
}

PetscErrorCode sampled_residuals_slacks(const sampled_residuals *s, int64_t count, const tikho_point *points,
                                        sampled_slacks *out)
{
  const measurements *found = s->kept.found;
  const equations *e = found->S->e;
  const layout *rows = s->kept.lost ? s->sample.nothing : s->sample.layout;
  const double probes = (double)found->probes.width;
  const bool exact = found->probes.width >= e->A->rows->size;
  EMPTY_BLOCK(Z);
  TRY(row_sample_take(&s->sample, e, &found->probes, &Z));
  out->rows = s->sample.rows;
  TRY(block_create(rows, count, &out->slack));
  TRY(block_create(rows, count, &out->variance));
  for (int64_t a = 0; a < count; a++) {
    const block *R = kept_columns_at(&s->kept, points[a].alpha);
    for (int64_t k = 0; R && k < rows->count; k++) {
      const double *z = block_row(&Z, k), *r = block_row(R, k) + e->targets;
      double sum = 0, square = 0;
      for (int64_t j = 0; j < Z.width; j++) {
        sum += z[j] * r[j];
        square += pow(z[j] * r[j], 2);
      }
      block_row(&out->slack, k)[a] = sum;
      block_row(&out->variance, k)[a] = exact ? 0 : fmax(0, probes * square - sum * sum) / (probes - 1);
    }
  }
  return OK;
}

void sampled_residuals_of(const sampled_residuals *s, int64_t target, const tikho_point *points, block *R)
{
  block_fill(R, 0);
  for (int64_t a = 0; a < R->width; a++) {
    const block *all = kept_columns_at(&s->kept, points[a].alpha);
    if (all) block_copy_columns(all, target, 1, R, a);
  }
}

void sampled_residuals_destroy(sampled_residuals *s)
{
  basis_drop(&s->kept.blocks);
  row_sample_destroy(&s->sample);
}
