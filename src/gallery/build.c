/* From a family's rows to a distributed matrix. */
#include "gallery/family.h"
#include "matrix/sparse.h"

static PetscErrorCode compute_rows(void *context, int64_t first, int64_t count, double *rows)
{
  const recipe *r = context;
  for (int64_t i = first; i < first + count; i++, rows += r->n) {
    if (r->family->dense_row)
      r->family->dense_row(r, i, rows);
    else
      for (int64_t j = 0; j < r->n; j++) rows[j] = r->family->element(r, i, j);
  }
  return OK;
}

static PetscErrorCode release(void *context)
{
  recipe *r = context;
  FREE(r->table);
  FREE(r);
  return OK;
}

static PetscErrorCode build_dense(const layout *rows, recipe *r, matrix **out)
{
  if (r->storage == TIKHO_STREAMED) {
    recipe *kept;
    NEW(kept, 1);
    *kept = *r;
    return matrix_from_source(rows, r->n, (row_source){compute_rows, release, kept}, out);
  }
  SCRATCH_BLOCK(A, rows, r->n);
  TRY(compute_rows(r, rows->first, rows->count, A.values));
  return matrix_from_block(&A, out);
}

/* Ranges of rows with equal shares of the work, found before any entry is made. */
static PetscErrorCode balance_rows(const layout *even, const recipe *r, layout **out)
{
  SCRATCH(int64_t, offsets, even->count + 1);
  for (int64_t i = 0; i < even->count; i++)
    offsets[i + 1] = offsets[i] + r->family->row_bound(r, even->first + i);
  TRY(layout_balanced(even->comm, even->count, offsets, out));
  if (!*out) *out = layout_share(even);
  return OK;
}

static PetscErrorCode build_sparse(const layout *even, const recipe *r, matrix **out)
{
  SCOPED(layout_destroy) layout *rows = NULL;
  TRY(balance_rows(even, r, &rows));
  int64_t bound = 0;
  for (int64_t i = 0; i < rows->count; i++) bound += r->family->row_bound(r, rows->first + i);
  sparse_rows s;
  TRY(sparse_rows_create(rows->count, bound, &s));
  for (int64_t i = 0; i < rows->count; i++) {
    const int64_t at = s.offsets[i];
    s.offsets[i + 1] = at + r->family->sparse_row(r, rows->first + i, s.columns + at, s.values + at);
  }
  return matrix_from_sparse_rows(rows->comm, &s, NULL, r->n, false, out);
}

PetscErrorCode recipe_build(MPI_Comm comm, recipe *r, matrix **out)
{
  if (r->storage == TIKHO_MATRIX_FREE) return r->family->matrix_free(comm, r, out);
  EVEN_LAYOUT(even, comm, r->m);
  return r->storage == TIKHO_SPARSE ? build_sparse(even, r, out) : build_dense(even, r, out);
}
