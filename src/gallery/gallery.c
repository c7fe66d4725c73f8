/* From a family's rows to a distributed problem. */
#include "gallery/family.h"
#include "matrix/sparse.h"
#include "parallel/random.h"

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
  return PetscFree(r);
}

/* A streamed matrix takes over the recipe's table. */
static PetscErrorCode build_dense(const layout *rows, const recipe *r, matrix **out)
{
  if (r->storage == TIKHO_STREAMED) {
    recipe *kept;
    NEW(kept, 1);
    *kept = *r;
    return matrix_from_source(rows, r->n, (row_source){compute_rows, release, kept}, out);
  }
  SCRATCH_BLOCK(A, rows, r->n);
  TRY(compute_rows((void *)r, rows->first, rows->count, A.values));
  return matrix_from_block(&A, out);
}

/* The processes get equal shares of the work, before any entry is made. */
static PetscErrorCode build_sparse(const layout *rows, const recipe *r, matrix **out)
{
  SCOPED(layout_destroy) layout *balanced = NULL;
  SCRATCH(int64_t, offsets, rows->count + 1);
  for (int64_t i = 0; i < rows->count; i++)
    offsets[i + 1] = offsets[i] + r->family->row_bound(r, rows->first + i);
  TRY(layout_balanced(rows->comm, rows->count, offsets, &balanced));
  FREE(offsets);
  if (balanced) rows = balanced;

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

PetscErrorCode gallery_outline(const gallery_request *request, tikho_outline *outline, int64_t shape[3])
{
  recipe r;
  TRY(recipe_read(request, &r));
  outline->m = r.m;
  outline->n = r.n;
  outline->targets = 1;
  outline->storage = r.storage;
  outline->nonzeros = r.nonzeros;
  memcpy(shape, r.shape, sizeof r.shape);
  return OK;
}

PetscErrorCode gallery_create(MPI_Comm comm, const gallery_request *request, gallery_problem *out)
{
  recipe r;
  *out = (gallery_problem){0};
  TRY(recipe_read(request, &r));
  if (r.family->prepare) TRY(r.family->prepare(&r));
  memcpy(out->shape, r.shape, sizeof r.shape);
  EVEN_LAYOUT(even, comm, r.m);
  if (r.storage == TIKHO_MATRIX_FREE)
    TRY(r.family->matrix_free(comm, &r, &out->A));
  else
    TRY((r.storage == TIKHO_SPARSE ? build_sparse : build_dense)(even, &r, &out->A));

  SCRATCH_BLOCK(x, out->A->columns, 1);
  SCRATCH_BLOCK(b, out->A->rows, 1);
  for (int64_t j = 0; j < x.rows->count; j++) x.values[j] = r.family->truth(&r, x.rows->first + j);
  if (r.storage != TIKHO_STREAMED) FREE(r.table);
  TRY(matrix_multiply(out->A, &x, &b));
  TRY(matrix_from_block(&x, &out->x));
  TRY(matrix_from_block(&b, &out->b));

  /* The stream stands for the family and the seed. */
  uint64_t hash = r.stream + row_digest(0, MAX_PARAMETERS, NULL, r.value);
  for (int axis = 0; axis < r.axes; axis++) hash = random_bits(hash, r.size[axis]);
  out->A->recipe = random_stream(hash, "A");
  out->b->recipe = random_stream(hash, "b");
  out->x->recipe = random_stream(hash, "x");
  return OK;
}

PetscErrorCode gallery_destroy(gallery_problem *problem)
{
  TRY(tikho_matrix_destroy(&problem->A));
  TRY(tikho_matrix_destroy(&problem->b));
  return tikho_matrix_destroy(&problem->x);
}
