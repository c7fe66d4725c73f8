/* The transformation of Prais and Winsten (1954). With u the weighted residual, and c the correlation of a
 * row with its predecessor p, the white residual is (u_i - c u_p) / sqrt(1 - c^2). */
#include "problem/autoregression.h"

#include "matrix/sparse.h"

/* Reduces over the processes before this one. The first gets zeros. */
static PetscErrorCode reduce_before(const layout *l, MPI_Op operation, int64_t count, int64_t *values)
{
  TRY_MPI(MPI_Exscan(MPI_IN_PLACE, values, (int)count, MPI_INT64_T, operation, l->comm));
  return l->process ? OK : PetscArrayzero(values, count);
}

/* Row i has `own` on the diagonal and `before` in its predecessor's column. NULL values are zeros. */
static PetscErrorCode make_matrix(const series *s, const double *before, const double *own, matrix **out)
{
  const layout *l = s->row.rows;
  row_writer w = {.weight = 1};
  for (int round = 0; round < 2; round++) {
    if (round) TRY(row_writer_rewind(&w));
    for (int64_t i = 0; i < l->count; i++)
      row_writer_add(&w, i, 2, (int64_t[]){(int64_t)s->row.values[i], l->first + i},
                     (double[]){s->distance.values[i] > 0 ? before[i] : 0, own ? own[i] : 0});
  }
  return matrix_from_sparse_rows(l->comm, &w.rows, l, l->size, false, out);
}

PetscErrorCode series_create(const block *root_weights, const labels *groups, series *out)
{
  const layout *l = root_weights->rows;
  const int64_t count = max64(1, groups->count);
  if (l->size > SPARSE_MAX_COLUMNS) return refuse("AR(1) noise takes at most %d rows", SPARSE_MAX_COLUMNS);
  /* For each group, counting from 1: the places so far, and the row and the place of its last datum. */
  SCRATCH(int64_t, places, 4 * count);
  int64_t *last_row = places + count, *last_place = places + 2 * count, *own_places = places + 3 * count;
  for (int64_t i = 0; i < l->count; i++) places[label_index(groups, i)]++;
  TRY(reduce_before(l, MPI_SUM, count, places));
  for (int64_t i = 0; i < l->count; i++) {
    const int64_t g = label_index(groups, i), place = places[g] + ++own_places[g];
    if (root_weights->values[i] == 0) continue;
    last_row[g] = l->first + i + 1;
    last_place[g] = place;
  }
  TRY(reduce_before(l, MPI_MAX, 2 * count, last_row));

  TRY(block_create(l, 1, &out->row));
  TRY(block_create(l, 1, &out->distance));
  for (int64_t i = 0; i < l->count; i++) {
    const int64_t g = label_index(groups, i), place = ++places[g];
    if (root_weights->values[i] == 0) continue;
    out->row.values[i] = (double)max64(0, last_row[g] - 1);
    out->distance.values[i] = last_row[g] ? (double)(place - last_place[g]) : 0;
    last_row[g] = l->first + i + 1;
    last_place[g] = place;
  }
  SCRATCH_BLOCK(ones, l, 1);
  block_fill(&ones, 1);
  return make_matrix(out, ones.values, NULL, &out->lag);
}

PetscErrorCode series_destroy(series *s)
{
  block_destroy(&s->row);
  block_destroy(&s->distance);
  return tikho_matrix_destroy(&s->lag);
}

PetscErrorCode series_whitener(const series *s, const block *root_weights, double rho, matrix **W)
{
  COPIED_BLOCK(own, root_weights);
  EMPTY_BLOCK(before);
  TRY(matrix_product(s->lag, PLAIN, root_weights, &before));
  for (int64_t i = 0; i < own.rows->count; i++) {
    const double distance = s->distance.values[i], c = distance > 0 ? pow(rho, distance) : 0;
    const double scale = 1 / sqrt((1 - c) * (1 + c));
    own.values[i] *= scale;
    before.values[i] *= -c * scale;
  }
  return make_matrix(s, before.values, own.values, W);
}
