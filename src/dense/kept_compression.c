#include "dense/kept_compression.h"

#include <float.h>

static bool is_wide(const matrix *A)
{
  return A->rows->size < A->columns->size;
}

void kept_clear(kept_compression *k)
{
  block_destroy(&k->gram);
  block_destroy(&k->triangle);
  block_destroy(&k->data);
  free_scratch(&k->outside);
  free_scratch(&k->units);
  k->A = NULL;
}

/* A A^T follows only a change that is the same in every column. Those that are scaled to nothing have the
 * ratio 0. */
static PetscErrorCode rescale_wide(kept_compression *k, const layout *columns, const double *ratios)
{
  double least = INFINITY, greatest = 0;
  for (int64_t j = 0; j < columns->size; j++) {
    if (ratios[j] > 0) least = fmin(least, ratios[j]);
    greatest = fmax(greatest, ratios[j]);
  }
  bool alike = greatest <= least * (1 + 32 * DBL_EPSILON);
  TRY(broadcast_bytes(columns->comm, &alike, sizeof alike));
  if (alike)
    block_scale(&k->gram, greatest * greatest);
  else
    block_destroy(&k->gram);
  return OK;
}

static void rescale_tall(kept_compression *k, const double *ratios)
{
  if (k->triangle.values) block_scale_columns(&k->triangle, ratios);
  if (!k->gram.values) return;
  block_scale_columns(&k->gram, ratios);
  block_scale_rows(&k->gram, ratios + k->gram.rows->first);
}

PetscErrorCode kept_follow(kept_compression *k, const matrix *A, const block *factors, double scale)
{
  const int64_t n = A->columns->size;
  SCRATCH(double, ratios, n);
  if (!k->units) NEW(k->units, n);
  if (factors->values) TRY(block_gather(factors, 0, n, ratios));
  for (int64_t j = 0; j < n; j++) {
    const double unit = (factors->values ? ratios[j] : 1) / scale;
    ratios[j] = k->units[j] > 0 ? unit / k->units[j] : 0;
    k->units[j] = unit;
  }
  k->A = A;
  if (!is_wide(A)) rescale_tall(k, ratios);
  return is_wide(A) && k->gram.values ? rescale_wide(k, A->columns, ratios) : OK;
}

PetscErrorCode kept_take_wide_gram(kept_compression *k, const block *factors, block *G)
{
  const int64_t n = factors->rows->size;
  SCRATCH(double, all, n);
  TRY(block_gather(factors, 0, n, all));
  for (int64_t j = 0; j < n; j++) k->units[j] *= all[j];
  block_replace(&k->gram, G);
  k->A = NULL;
  return OK;
}

PetscErrorCode kept_triangle(kept_compression *k, compression *c, monitor *m, block *R, block *data,
                             double *outside)
{
  const block *B = c->reader.B;
  if (!k || k->A != c->reader.A || !B || k->B != B) return compress_to_triangle(c, m, R, data, outside);
  if (!k->outside) NEW(k->outside, B->width);
  if (!k->triangle.values) TRY(compress_to_triangle(c, m, &k->triangle, &k->data, k->outside));
  TRY(block_duplicate(&k->triangle, R));
  TRY(block_duplicate(&k->data, data));
  return PetscArraycpy(outside, k->outside, B->width);
}

PetscErrorCode kept_gram(kept_compression *k, compression *c, int64_t rank, double tolerance, monitor *m,
                         block *G)
{
  if (!k || k->A != c->reader.A) return compress_to_gram(c, rank, tolerance, m, G);
  if (!k->gram.values) TRY(compress_to_gram(c, rank, tolerance, m, &k->gram));
  return k->gram.values ? block_duplicate(&k->gram, G) : OK;
}
