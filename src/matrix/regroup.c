/* Whole copies of a matrix, one for each group of processes. */
#include "matrix/sparse.h"

PetscErrorCode matrix_regroup(const matrix *A, MPI_Comm group, matrix **out)
{
  EVEN_LAYOUT(rows, group, A->rows->size);
  if (matrix_has_sparse_rows(A)) {
    SCOPED(sparse_rows_destroy) sparse_rows copy = {0};
    TRY(sparse_rows_copy(A, 1, &copy));
    TRY(sparse_rows_fetch(matrix_comm(A), &copy, rows->first, rows->count));
    return matrix_from_sparse_rows(group, &copy, NULL, A->columns->size, true, out);
  }
  EMPTY_BLOCK(copy);
  TRY(matrix_to_block(A, rows, &copy));
  return matrix_from_block(&copy, out);
}
