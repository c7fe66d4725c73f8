#include "problem/labels.h"

static int ascending(const void *a, const void *b)
{
  const double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

/* Sorts the values, moves the different ones to the front, and counts them. */
static int64_t keep_different(int64_t count, double *values)
{
  int64_t kept = 0;
  qsort(values, (size_t)count, sizeof *values, ascending);
  for (int64_t i = 0; i < count; i++)
    if (!kept || values[i] != values[kept - 1]) values[kept++] = values[i];
  return kept;
}

PetscErrorCode labels_create(const block *given, labels *out)
{
  const layout *rows = given->rows;
  COPIED_BLOCK(own, given);
  COUNTED_LAYOUT(shares, rows->comm, keep_different(rows->count, own.values));
  NEW(out->values, shares->size);
  TRY(block_gather(&(block){shares, 1, own.values}, 0, shares->size, out->values));
  out->count = keep_different(shares->size, out->values);
  TRY(block_create(rows, 1, &out->index));
  for (int64_t i = 0; i < rows->count; i++) {
    const double *found =
        bsearch(given->values + i, out->values, (size_t)out->count, sizeof *found, ascending);
    out->index.values[i] = (double)(found - out->values);
  }
  return OK;
}

void labels_destroy(labels *l)
{
  free_scratch(&l->values);
  block_destroy(&l->index);
  l->count = 0;
}
