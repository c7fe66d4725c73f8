/* A sparse matrix from a caller's compressed rows. */
#include "matrix/sparse.h"
#include "matrix/strided.h"

static int64_t index_at(const tikho_csr *csr, const void *indices, int64_t k)
{
  const bool wide = csr->index_type == TIKHO_INT64;
  return (wide ? ((const int64_t *)indices)[k] : ((const int32_t *)indices)[k]) - csr->base;
}

static PetscErrorCode check_offsets(const tikho_csr *csr, const layout *rows)
{
  for (int64_t i = 0; i < rows->count; i++) {
    const int64_t begin = index_at(csr, csr->offsets, i), end = index_at(csr, csr->offsets, i + 1);
    if (begin < 0 || end < begin)
      return refuse("the offsets of a sparse matrix must not fall, nor be below %d, but do in row %" PRId64,
                    csr->base, rows->first + i + 1);
  }
  return OK;
}

static PetscErrorCode copy_rows(const tikho_csr *csr, const layout *rows, int64_t n, sparse_rows *out)
{
  if (!rows->count) return sparse_rows_create(0, 0, out);
  if (!csr || !csr->offsets || !is_known_type(csr->value_type) || (csr->base != 0 && csr->base != 1) ||
      (csr->index_type != TIKHO_INT32 && csr->index_type != TIKHO_INT64))
    return refuse(
        "a sparse matrix needs offsets, signed indices of 32 or 64 bits, a type, and a base of 0 or 1");
  TRY(check_offsets(csr, rows));
  const int64_t start = index_at(csr, csr->offsets, 0),
                entries = index_at(csr, csr->offsets, rows->count) - start;
  if (entries && (!csr->indices || !csr->values)) return refuse("a sparse matrix needs indices and values");

  TRY(sparse_rows_create(rows->count, entries, out));
  vector_read(csr->values, csr->value_type, start, entries, out->values);
  for (int64_t i = 0; i < rows->count; i++) {
    out->offsets[i + 1] = index_at(csr, csr->offsets, i + 1) - start;
    for (int64_t k = out->offsets[i]; k < out->offsets[i + 1]; k++) {
      const int64_t column = index_at(csr, csr->indices, start + k);
      if (column < 0 || column >= n)
        return refuse("row %" PRId64 " of a sparse matrix has the index %" PRId64 ", but there are %" PRId64
                      " columns, counted from %d",
                      rows->first + i + 1, column + csr->base, n, csr->base);
      out->columns[k] = (int32_t)column;
    }
  }
  return OK;
}

static PetscErrorCode create(MPI_Comm comm, int64_t local_rows, int64_t n, const tikho_csr *csr, matrix **out)
{
  TRY(matrix_check_sizes(comm, local_rows, n));
  if (n > SPARSE_MAX_COLUMNS)
    return refuse("a sparse matrix can have at most %d columns", SPARSE_MAX_COLUMNS);
  COUNTED_LAYOUT(rows, comm, local_rows);
  SCOPED(sparse_rows_destroy) sparse_rows copy = {0};
  TRY(agree(comm, copy_rows(csr, rows, n, &copy)));
  return matrix_from_sparse_rows(comm, &copy, NULL, n, true, out);
}

PetscErrorCode tikho_matrix_from_csr(tikho_comm comm, int64_t local_rows, int64_t columns,
                                     const tikho_csr *csr, matrix **out)
{
  communicator own;
  TRY(communicator_of_handle(comm, &own));
  return matrix_keep_communicator(create(own.comm, local_rows, columns, csr, out), own, out);
}
