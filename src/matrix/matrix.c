/* What all kinds of matrix share, and the operations that a kind may leave to us. */
#include "matrix/matrix.h"

enum { PANEL = 1 << 16 }; /* doubles that stay in cache */

PetscErrorCode matrix_create(const matrix_kind *kind, tikho_storage storage, const layout *rows,
                             const layout *columns, int64_t n, int64_t nonzeros, void *data, matrix **out)
{
  NEW(*out, 1);
  **out = (matrix){
      .kind = kind, .storage = storage, .rows = layout_share(rows), .nonzeros = nonzeros, .data = data};
  if (!columns) return layout_even(rows->comm, n, &(*out)->columns);
  (*out)->columns = layout_share(columns);
  return OK;
}

PetscErrorCode tikho_matrix_destroy(matrix **A)
{
  if (!*A) return OK;
  if ((*A)->kind->destroy) TRY((*A)->kind->destroy((*A)->data));
  layout_destroy(&(*A)->rows);
  layout_destroy(&(*A)->columns);
  TRY(PetscContainerDestroy(&(*A)->anchor));
  FREE(*A);
  return OK;
}

PetscErrorCode matrix_multiply(const matrix *A, const block *X, block *Y)
{
  return A->kind->multiply(A, X, Y);
}

PetscErrorCode matrix_multiply_transposed(const matrix *A, const block *Y, block *X)
{
  return A->kind->multiply_transposed(A, Y, X);
}

void fused_step_update(const fused_step *step, int64_t first, int64_t count, block *U, double *products)
{
  for (int64_t i = first; i < first + count; i++, products += U->width) {
    const double scale = step->row_scale ? step->row_scale[i] : 1;
    double *u = block_row(U, i);
    for (int64_t j = 0; j < U->width; j++) {
      u[j] = scale * (products[j] - (step->shift ? step->shift[j] : 0)) - step->keep[j] * u[j];
      step->squares[j] += u[j] * u[j];
      products[j] = scale * u[j];
    }
  }
}

PetscErrorCode matrix_step(const matrix *A, const fused_step *step, const block *V, block *U, block *Z)
{
  for (int64_t j = 0; j < U->width; j++) step->squares[j] = 0;
  if (A->kind->step) return A->kind->step(A, step, V, U, Z);
  SCRATCH_BLOCK(products, A->rows, V->width);
  TRY(matrix_multiply(A, V, &products));
  fused_step_update(step, 0, A->rows->count, U, products.values);
  return matrix_multiply_transposed(A, &products, Z);
}

PetscErrorCode matrix_get_rows(const matrix *A, int64_t first, int64_t count, double *buffer,
                               const double **rows)
{
  ENSURE(A->kind->get_rows, "a matrix-free operator has no rows");
  return A->kind->get_rows(A, first, count, buffer, rows);
}

PetscErrorCode matrix_visit_rows(const matrix *A, row_visitor visit, void *context)
{
  if (A->kind->visit_rows) return A->kind->visit_rows(A, visit, context);
  const int64_t n = A->columns->size, height = max64(1, min64(A->rows->count, PANEL / max64(1, n)));
  SCRATCH(double, buffer, height *n);
  for (int64_t first = 0; first < A->rows->count; first += height) {
    const int64_t count = min64(height, A->rows->count - first);
    const double *rows;
    TRY(matrix_get_rows(A, first, count, buffer, &rows));
    for (int64_t i = 0; i < count; i++) visit(context, first + i, n, NULL, rows + i * n);
  }
  return OK;
}

/* Multiplies by the identity, a few columns at a time. */
static PetscErrorCode probe_entries(const matrix *A, block *out)
{
  const layout *columns = A->columns;
  for (int64_t first = 0, width = 32; first < columns->size; first += width) {
    width = min64(width, columns->size - first);
    SCRATCH_BLOCK(identity, columns, width);
    SCRATCH_BLOCK(image, A->rows, width);
    for (int64_t j = max64(first, columns->first); j < min64(first + width, columns->first + columns->count);
         j++)
      block_row(&identity, j - columns->first)[j - first] = 1;
    TRY(matrix_multiply(A, &identity, &image));
    block_copy_columns(&image, 0, width, out, first);
  }
  return OK;
}

static PetscErrorCode copy_entries(const matrix *A, block *out)
{
  const double *rows;
  TRY(agree(matrix_comm(A), matrix_get_rows(A, 0, A->rows->count, out->values, &rows)));
  if (rows != out->values && A->rows->count)
    memcpy(out->values, rows, (size_t)block_local_size(out) * sizeof *rows);
  return OK;
}

PetscErrorCode matrix_to_block(const matrix *A, const layout *rows, block *out)
{
  SCRATCH_BLOCK(own, A->rows, A->columns->size);
  TRY(A->storage == TIKHO_MATRIX_FREE ? probe_entries(A, &own) : copy_entries(A, &own));
  if (rows && !layout_equal(rows, A->rows)) return block_move(&own, rows, out);
  *out = own;
  own = (block){0};
  return OK;
}

tikho_outline matrix_outline(const matrix *A)
{
  return (tikho_outline){.m = A->rows->size,
                         .n = A->columns->size,
                         .nonzeros = A->nonzeros,
                         .storage = A->storage,
                         .processes = A->rows->processes};
}

double matrix_stored_bytes(const tikho_outline *o)
{
  if (o->storage == TIKHO_SPARSE) return 12 * (double)o->nonzeros + 8 * (double)o->m;
  return o->storage == TIKHO_DENSE ? 8 * (double)o->m * (double)o->n : 0;
}
