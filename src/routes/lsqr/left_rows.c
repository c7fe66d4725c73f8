/* The residual of any data z is F z, with F = alpha (A A^T + alpha)^-1, and the slack 1 - h_i is F_ii. Row i
 * has the sign z_i in one probe, so z_i (F z)_i estimates F_ii (Bekas, Kokiopoulou and Saad, 2007). Its error
 * is a sum of F_ij with random signs, over the other rows j of that probe. Entry i of each other probe's
 * residual is such a sum too, which gives the variance. Nothing is subtracted from 1, so a small slack keeps
 * its digits. */
#include "routes/lsqr/left_rows.h"

#include "routes/lsqr/damped.h"

/* One row from each run of `stride`, at a random place, so that the sample follows no period of the data. */
static bool is_sampled(int64_t row, int64_t stride)
{
  return (uint64_t)(row % stride) == random_bits(random_stream(0, "sample"), row / stride) % (uint64_t)stride;
}

PetscErrorCode left_rows_start(left_rows *s)
{
  const layout *all = s->e->A->rows;
  const int64_t stride = (all->size + MOST_SAMPLED_ROWS - 1) / MOST_SAMPLED_ROWS;
  int64_t count = 0;
  NEW(s->rows, all->count / stride + 2);
  for (int64_t i = 0; i < all->count; i++)
    if (is_sampled(all->first + i, stride)) s->rows[count++] = i;
  TRY(layout_even(all->comm, 0, &s->nothing));
  return layout_from_count(all->comm, count, &s->sample);
}

PetscErrorCode left_rows_record(left_rows *s)
{
  const golub_kahan *g = s->g;
  if (!s->sample || g->steps != s->basis.count || s->basis.count >= s->budget) {
    basis_drop(&s->basis);
    return OK;
  }
  EMPTY_BLOCK(unreflected);
  if (s->e->reflectors.values) {
    TRY(block_duplicate(&g->U, &unreflected));
    TRY(equations_leave_rows(s->e, &unreflected));
  }
  const block *U = unreflected.values ? &unreflected : &g->U;
  TRY(basis_extend(&s->basis, s->sample, g->width));
  for (int64_t k = 0; k < s->sample->count; k++)
    for (int64_t j = 0; j < g->width; j++)
      block_row(basis_last(&s->basis), k)[j] = quotient(block_row(U, s->rows[k])[j], g->columns[j].u_scale);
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
    const int64_t row = all->first + s->rows[k], own = row % probes;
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
  const layout *rows = s->basis.count ? s->sample : s->nothing;
  out->rows = s->rows;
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
  return s->sample && store_version(file) > 1 ? basis_checkpoint(&s->basis, s->sample, s->g->width, file)
                                              : OK;
}

void left_rows_destroy(left_rows *s)
{
  basis_drop(&s->basis);
  layout_destroy(&s->sample);
  layout_destroy(&s->nothing);
  free_scratch(&s->rows);
}
