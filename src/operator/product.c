/* W M, formed where that keeps M's kind of storage, and otherwise applied as two products. */
#include "matrix/sparse.h"
#include "operator/operator.h"

enum { BETWEEN }; /* the workspace: a block on M's rows */

static PetscErrorCode apply(const matrix *self, const fused_step *step, const block *X, block *Y, block *Z)
{
  if (step) return matrix_step_unfused(self, step, X, Y, Z);
  const matrix *W = self->data;
  block between;
  TRY(matrix_work_block(self, BETWEEN, self->rows, Y->width, &between));
  TRY(X ? matrix_multiply(self->inner, X, &between) : matrix_multiply_transposed(W, Y, &between));
  return X ? matrix_multiply(W, &between, Y) : matrix_multiply_transposed(self->inner, &between, Z);
}

static PetscErrorCode destroy(void *data)
{
  return tikho_matrix_destroy(&(matrix *){data});
}

static PetscErrorCode form_dense(const matrix *W, const matrix *M, matrix **out)
{
  EMPTY_BLOCK(entries);
  EMPTY_BLOCK(product);
  TRY(matrix_to_block(M, NULL, &entries));
  TRY(matrix_product(W, PLAIN, &entries, &product));
  TRY(matrix_from_block(&product, out));
  layout_destroy(&(*out)->columns);
  (*out)->columns = layout_share(M->columns);
  return OK;
}

/* Each row of the product is its terms one after another, and the new matrix sums the repeats. */
static PetscErrorCode form_sparse(const matrix *W, const matrix *M, matrix **out)
{
  SCOPED(sparse_rows_destroy) sparse_rows w = {0};
  SCOPED(sparse_rows_destroy) sparse_rows terms = {0};
  SCOPED(sparse_rows_destroy) sparse_rows product = {0};
  TRY(sparse_rows_copy(W, 1, &w));
  TRY(sparse_rows_copy(M, 1, &terms));
  int64_t first = M->rows->first, end = first + M->rows->count, entries = 0;
  for (int64_t k = 0; k < w.offsets[w.count]; k++) {
    first = min64(first, w.columns[k]);
    end = max64(end, w.columns[k] + 1);
  }
  TRY(sparse_rows_fetch(matrix_comm(M), &terms, first, end - first));
  for (int64_t k = 0; k < w.offsets[w.count]; k++)
    entries += terms.offsets[w.columns[k] - first + 1] - terms.offsets[w.columns[k] - first];
  TRY(sparse_rows_create(w.count, entries, &product));
  for (int64_t i = 0, at = 0; i < w.count; product.offsets[++i] = at)
    for (int64_t k = w.offsets[i]; k < w.offsets[i + 1]; k++) {
      const int64_t *range = terms.offsets + (w.columns[k] - first);
      for (int64_t e = range[0]; e < range[1]; e++, at++) {
        product.columns[at] = terms.columns[e];
        product.values[at] = w.values[k] * terms.values[e];
      }
    }
  sparse_rows_destroy(&terms);
  return matrix_from_sparse_rows(matrix_comm(M), &product, M->columns, M->columns->size, false, out);
}

tikho_storage product_storage(tikho_storage of_M, bool sparse_W)
{
  return of_M == TIKHO_DENSE || (of_M == TIKHO_SPARSE && sparse_W) ? of_M : TIKHO_MATRIX_FREE;
}

PetscErrorCode operator_premultiply(matrix **M, const matrix *W)
{
  const tikho_storage storage = product_storage((*M)->storage, matrix_has_sparse_rows(W));
  if (storage == TIKHO_MATRIX_FREE) {
    const bool dense = storage_is_dense((*M)->storage);
    const int64_t work = dense ? (*M)->rows->size * (*M)->columns->size : (*M)->nonzeros;
    TRY(matrix_wrap(&(matrix_kind){.apply = apply, .destroy = destroy}, matrix_share(W), M));
    (*M)->nonzeros = work ? work + W->nonzeros : 0;
    return OK;
  }
  matrix *factor = *M;
  TRY(storage == TIKHO_DENSE ? form_dense(W, factor, M) : form_sparse(W, factor, M));
  return tikho_matrix_destroy(&factor);
}
