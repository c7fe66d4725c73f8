/* The residual of any data z is F z, with F = alpha (A A^T + alpha)^-1, and the slack 1 - h_i is F_ii. Row i
 * has the sign z_i in one probe, so z_i (F z)_i estimates F_ii (Bekas, Kokiopoulou and Saad, 2007). Its error
 * is a sum of F_ij with random signs, over the other rows j of that probe. Entry i of each other probe's
 * residual is such a sum too, which gives the variance. Nothing is subtracted from 1, so a small slack keeps
 * its digits. */
#include "routes/lsqr/left_rows.h"

#include "routes/lsqr/damped.h"

PetscErrorCode left_rows_record(left_rows *s)
{
  const golub_kahan *g = s->g;
  if (!s->sample.layout || g->steps != s->basis.count || s->basis.count >= s->budget) {
    basis_drop(&s->basis);
    return OK;
  }
  EMPTY_BLOCK(rows);
  SCRATCH(double, inverses, g->width);
  for (int64_t j = 0; j < g->width; j++) inverses[j] = quotient(1, g->columns[j].u_scale);
  TRY(row_sample_take(&s->sample, s->e, &g->U, &rows));
  block_scale_columns(&rows, inverses);
  TRY(basis_extend(&s->basis, s->sample.layout, g->width));
  block_replace(basis_last(&s->basis), &rows);
  return OK;
}

PetscErrorCode left_rows_residuals(const left_rows *s, int64_t column, const tikho_point *points, block *R)
{
  block_fill(R, 0);
  if (!R->rows->count) return OK;
  const bidiagonal l = golub_kahan_bidiagonal(s->g, column);
  const int64_t length = l.steps + 1;
  SCRATCH(double, coefficients, R->width *length);
  SCRATCH(double, work, length);
  for (int64_t a = 0; a < R->width; a++) {
    coefficients[a * length] = entry_at(l, 0).norm_u;
    damped_filter(l, points[a].alpha, coefficients + a * length, work);
  }
  return basis_add_combinations(&s->basis, column, coefficients, length, R);
}

/* Takes in the residuals of one probe. */
static void add_probe(const left_rows *s, int64_t probe, const block *R, sampled_slacks *out)
{
  const layout *all = s->e->A->rows;
  const int64_t probes = s->probes.count;
  for (int64_t k = 0; k < R->rows->count; k++) {
    const int64_t row = all->first + s->sample.rows[k], own = row % probes;
    const int64_t mates = (all->size - 1 - own) / probes, others = all->size - 1 - mates;
    const double *r = block_row(R, k);
    double *variance = block_row(&out->variance, k);
    if (own == probe)
      add_multiple(R->width, s->probes.draw(s->probes.stream, row), r, block_row(&out->slack, k));
    for (int64_t a = 0; own != probe && a < R->width; a++)
      variance[a] += r[a] * r[a] * ((double)mates / (double)others);
  }
}

PetscErrorCode left_rows_slacks(const left_rows *s, int64_t count, const tikho_point *points,
                                sampled_slacks *out)
{
  const layout *rows = s->basis.count ? s->sample.layout : s->sample.nothing;
  out->rows = s->sample.rows;
  TRY(block_create(rows, count, &out->slack));
  TRY(block_create(rows, count, &out->variance));
  if (s->probes.count == 1) block_fill(&out->variance, INFINITY);
  SCRATCH_BLOCK(R, rows, count);
  for (int64_t probe = 0; probe < s->probes.count; probe++) {
    TRY(left_rows_residuals(s, s->e->B.width + probe, points, &R));
    add_probe(s, probe, &R, out);
  }
  return OK;
}

/* Release 0.1.0 kept no rows. */
PetscErrorCode left_rows_checkpoint(left_rows *s, store *file)
{
  if (store_reading(file)) basis_drop(&s->basis);
  return s->sample.layout && store_version(file) > 1
             ? basis_checkpoint(&s->basis, s->sample.layout, s->g->width, file)
             : OK;
}

void left_rows_destroy(left_rows *s)
{
  basis_drop(&s->basis);
  row_sample_destroy(&s->sample);
}
