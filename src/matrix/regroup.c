/* Whole copies of a matrix or a block, one for each group of processes. */
#include "matrix/ranges.h"

PetscErrorCode block_regroup(const block *b, const layout *rows, block *out)
{
  TRY(block_create(rows, b->width, out));
  return fetch_range(b->rows, b->values, (size_t)b->width * sizeof(double), rows->first, rows->count,
                     out->values);
}

static void count_row(void *context, int64_t row, int64_t count, const int64_t *columns, const double *values)
{
  (void)row, (void)columns, (void)values;
  *(int64_t *)context += count;
}

static void append_row(void *context, int64_t row, int64_t count, const int64_t *columns,
                       const double *values)
{
  sparse_rows *rows = context;
  const int64_t at = rows->offsets[row];
  for (int64_t k = 0; k < count; k++) {
    rows->columns[at + k] = (int32_t)(columns ? columns[k] : k);
    rows->values[at + k] = values[k];
  }
  rows->offsets[row + 1] = at + count;
}

static PetscErrorCode regroup_sparse(const matrix *A, const layout *wanted, matrix **out)
{
  int64_t entries = 0;
  SCOPED(sparse_rows_destroy) sparse_rows rows = {0};
  TRY(matrix_visit_rows(A, count_row, &entries));
  TRY(sparse_rows_create(A->rows->count, entries, &rows));
  TRY(matrix_visit_rows(A, append_row, &rows));
  TRY(sparse_rows_fetch(matrix_comm(A), &rows, wanted->first, wanted->count));
  return matrix_from_sparse_rows(wanted->comm, &rows, NULL, A->columns->size, true, out);
}

PetscErrorCode matrix_regroup(const matrix *A, MPI_Comm group, matrix **out)
{
  EVEN_LAYOUT(rows, group, A->rows->size);
  if (A->storage == TIKHO_SPARSE) return regroup_sparse(A, rows, out);
  EMPTY_BLOCK(own);
  EMPTY_BLOCK(copy);
  TRY(matrix_to_block(A, NULL, &own));
  TRY(block_regroup(&own, rows, &copy));
  return matrix_from_block(&copy, out);
}
