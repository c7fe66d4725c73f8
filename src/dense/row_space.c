/* The columns of T are the rows of its transpose, so this is the QR of a stiff matrix. Our own pivoted QR
 * takes the large ones out, since it sees those that depend on others, as a repeated column does. ScaLAPACK's
 * is quicker, and with the rows sorted it is as accurate for the rest. */
#include "dense/graded.h"
#include "linalg/lapack.h"
#include "linalg/scalapack.h"

/* Makes a copy of T in which column order[j] has moved to j, or back. */
static PetscErrorCode permute_columns(const block *T, const int *order, orientation op, block *out)
{
  TRY(block_create(T->rows, T->width, out));
  for (int64_t i = 0; i < T->rows->count; i++)
    for (int64_t j = 0; j < T->width; j++)
      block_row(out, i)[op == PLAIN ? j : order[j]] = block_row(T, i)[op == PLAIN ? order[j] : j];
  return OK;
}

/* Makes the Q of a pivoted QR of Y with its rows sorted by size. */
static PetscErrorCode sorted_qr(const block *Y, block *Q)
{
  MPI_Comm comm = Y->rows->comm;
  const int64_t n = Y->rows->size;
  SCOPED(process_grid_destroy) process_grid on = {0};
  SCOPED(cyclic_destroy) cyclic basis = {0};
  EVEN_LAYOUT(vectors, comm, Y->width);
  SCRATCH(int, order, n);
  SCRATCH(double, sizes, n);
  EMPTY_BLOCK(T);
  EMPTY_BLOCK(sorted);
  TRY(block_transpose(Y, vectors, &T));
  TRY(block_column_norms(&T, sizes));
  order_descending((int)n, sizes, order);
  TRY(permute_columns(&T, order, PLAIN, &sorted));
  block_destroy(&T);
  TRY(process_grid_create(comm, n, Y->width, &on));
  TRY(cyclic_create(&on, n, Y->width, &basis));
  TRY(redistribute(comm, view_transposed(view_of_block(&sorted)), cyclic_view(&basis)));
  TRY(cyclic_orthonormalise(&basis));
  TRY(redistribute(comm, cyclic_view(&basis), view_transposed(view_of_block(&sorted))));
  TRY(permute_columns(&sorted, order, TRANSPOSED, &T));
  return block_transpose(&T, Y->rows, Q);
}

PetscErrorCode row_space(const block *T, const block *levels, monitor *m, block *V)
{
  const int64_t n = T->width, rank = T->rows->size;
  EVEN_LAYOUT(columns, T->rows->comm, n);
  if (rank == n || rank == 0) return block_identity(columns, 0, rank, V);
  SCOPED(pivoted_qr_destroy) pivoted_qr q = {0};
  EMPTY_BLOCK(transposed);
  EMPTY_BLOCK(transposed_levels);
  EMPTY_BLOCK(rest);
  TRY(block_transpose(T, columns, &transposed));
  TRY(block_transpose(levels, columns, &transposed_levels));
  SCRATCH(double, sizes, n);
  TRY(block_column_norms(levels, sizes));
  const row_grading columns_of_t = {transposed_levels, sizes + columns->first, pivoting_is_cheap(n, rank)};
  TRY(pivoted_qr_create(&transposed, &columns_of_t, rank, m, &q));
  block_destroy(&transposed_levels);
  block_destroy(&q.levels);

  block_copy_columns(&q.M, 0, rank, &transposed, 0);
  pivoted_qr_keep_rest(&q, &transposed);
  TRY(sorted_qr(&transposed, &rest));
  TRY(pivoted_qr_basis(&q, &rest, rank - q.steps, V));
  return pivoted_qr_apply(&q, m, V);
}
