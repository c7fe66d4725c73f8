#include "routes/stacked/kept_columns.h"

PetscErrorCode kept_columns_record(kept_columns *k, int64_t number, const block *column)
{
  const int64_t index = number / k->found->sides, side = number % k->found->sides;
  k->lost |= index >= max64(k->budget, k->blocks.count);
  if (k->lost) basis_drop(&k->blocks);
  if (k->lost || side >= k->sides) return OK;
  while (k->blocks.count <= index) TRY(basis_extend(&k->blocks, k->rows, k->sides));
  block_copy_columns(column, 0, 1, &k->blocks.vectors[index], side);
  return OK;
}

const block *kept_columns_at(const kept_columns *k, double alpha)
{
  const measurement *first = measurements_find(k->found, alpha, 0);
  const int64_t index = first ? (first - k->found->items) / k->found->sides : k->blocks.count;
  return index < k->blocks.count ? &k->blocks.vectors[index] : NULL;
}

const block *kept_columns_near(const kept_columns *k, double alpha)
{
  const double *alphas = k->found->alphas;
  int64_t nearest = 0;
  for (int64_t i = 1; i < k->blocks.count; i++)
    if (fabs(log(alphas[i] / alpha)) < fabs(log(alphas[nearest] / alpha))) nearest = i;
  return k->blocks.count ? &k->blocks.vectors[nearest] : NULL;
}

/* Release 0.1.0 kept none. */
PetscErrorCode kept_columns_checkpoint(kept_columns *k, store *file)
{
  k->lost |= store_version(file) == 1;
  if (store_version(file) == 1) return OK;
  TRY(store_shared(file, "lost", &k->lost, sizeof k->lost));
  return basis_checkpoint(&k->blocks, k->rows, k->sides, file);
}
