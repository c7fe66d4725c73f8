#include "routes/size_range.h"

enum { FEW_COLUMNS = 10 };

/* The value of this rank from the largest, to within a factor of 2; or the least that is positive. */
static PetscErrorCode ranked_value(const block *sizes, int64_t rank, double *value)
{
  double passed = 0, limit = INFINITY;
  while (passed < (double)rank) {
    double next = 0;
    for (int64_t j = 0; j < sizes->rows->count; j++)
      if (sizes->values[j] < limit) next = fmax(next, sizes->values[j]);
    TRY(reduce_all(sizes->rows->comm, MPI_MAX, 1, &next));
    if (next == 0) break;
    *value = next, limit = next / 2;
    passed = 0;
    for (int64_t j = 0; j < sizes->rows->count; j++) passed += sizes->values[j] >= limit;
    TRY(sum_all(sizes->rows->comm, 1, &passed));
  }
  return OK;
}

PetscErrorCode size_range_of(const equations *e, size_range *out)
{
  const block *sizes = e->scales.columns.values ? &e->scales.columns : &e->column_norms;
  TRY(equations_largest_column(e, &out->largest));
  TRY(positive_range(sizes->rows, sizes->values, &out->smallest, &out->bulk));
  out->uneven_columns = has_uneven_columns(&e->scales);
  if (has_uneven_rows(&e->scales)) out->smallest *= e->scales.lightest;
  if (!size_range_exceeds(out, UNEVEN)) return OK;
  return ranked_value(sizes, min64(FEW_COLUMNS, sizes->rows->size / 2 + 1), &out->bulk);
}
