#include "io/local_rows.h"

PetscErrorCode local_rows_create_dense(int64_t count, int64_t n, local_rows *out)
{
  *out = (local_rows){.count = count};
  RESIZE(out->dense, count * n);
  return OK;
}

PetscErrorCode local_rows_append(local_rows *rows, local_rows *tail, int64_t n)
{
  if (!rows->count && !rows->sparse.count) {
    local_rows_destroy(rows);
    *rows = *tail;
    *tail = (local_rows){0};
  } else if (tail->count) {
    RESIZE(rows->dense, (rows->count + tail->count) * n);
    memcpy(rows->dense + rows->count * n, tail->dense, (size_t)(tail->count * n) * sizeof *rows->dense);
    rows->count += tail->count;
  } else if (tail->sparse.count) {
    TRY(sparse_rows_append(&rows->sparse, &tail->sparse));
  }
  local_rows_destroy(tail);
  return OK;
}

double local_rows_bytes(const local_rows *rows, int64_t n)
{
  const sparse_rows *s = &rows->sparse;
  return (double)(s->offsets ? 12 * s->offsets[s->count] + 8 * s->count : 8 * rows->count * n);
}

void local_rows_destroy(local_rows *rows)
{
  free_scratch(&rows->dense);
  sparse_rows_destroy(&rows->sparse);
  *rows = (local_rows){0};
}

static PetscErrorCode join_dense(MPI_Comm comm, local_rows *rows, int64_t n, bool even_out, matrix **out)
{
  RESIZE(rows->dense, rows->count * n);
  SCOPED(block_destroy) block values = {.width = n, .values = rows->dense};
  rows->dense = NULL;
  TRY(layout_from_count(comm, rows->count, &values.rows));
  if (!even_out) return matrix_from_block(&values, out);
  EVEN_LAYOUT(even, comm, values.rows->size);
  EMPTY_BLOCK(moved);
  TRY(block_move(&values, even, &moved));
  return matrix_from_block(&moved, out);
}

PetscErrorCode local_rows_to_matrix(MPI_Comm comm, const char *name, load_budget budget, local_rows *rows,
                                    tikho_storage storage, int64_t n, matrix **out)
{
  SCOPED(layout_destroy) layout *bytes = NULL;
  TRY(layout_from_count(comm, (int64_t)local_rows_bytes(rows, n), &bytes));
  /* While rows move, a process holds both its old share and its new one. So an excess of a tenth and a dense
   * row is let be, but for sparse rows that have the room. */
  const footprint moving = {(double)bytes->size, (double)layout_largest_share(bytes)};
  const double share = moving.split / bytes->processes + (storage == TIKHO_DENSE ? 8 * (double)n : 0);
  const bool uneven = moving.each > 1.1 * share;
  if (uneven) TRY(budget_check(budget, name, moving, bytes->processes));
  if (storage == TIKHO_DENSE) return join_dense(comm, rows, n, uneven, out);
  if (!rows->sparse.offsets) TRY(sparse_rows_create(0, 0, &rows->sparse));
  const bool balance = footprint_on(moving, bytes->processes) <= budget_room(budget);
  return matrix_from_sparse_rows(comm, &rows->sparse, NULL, n, balance, out);
}
