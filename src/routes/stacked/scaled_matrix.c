#include "routes/stacked/scaled_matrix.h"

static PetscErrorCode scaled_copy(const block *factors, const block *from, block *out)
{
  TRY(block_duplicate(from, out));
  block_scale_rows(out, factors->values);
  return OK;
}

static PetscErrorCode multiply(const matrix *self, const block *X, block *Y)
{
  const scaled_matrix *s = self->data;
  EMPTY_BLOCK(scaled);
  TRY(scaled_copy(&s->columns, X, &scaled));
  TRY(matrix_multiply(s->M, &scaled, Y));
  block_scale_rows(Y, s->rows.values);
  return OK;
}

static PetscErrorCode multiply_transposed(const matrix *self, const block *Y, block *X)
{
  const scaled_matrix *s = self->data;
  EMPTY_BLOCK(scaled);
  if (s->rows.values) TRY(scaled_copy(&s->rows, Y, &scaled));
  TRY(matrix_multiply_transposed(s->M, s->rows.values ? &scaled : Y, X));
  block_scale_rows(X, s->columns.values);
  return OK;
}

/* M's own single pass, which knows nothing of factors for the rows. */
static PetscErrorCode fused(const matrix *self, const fused_step *step, const block *V, block *U, block *Z)
{
  const scaled_matrix *s = self->data;
  EMPTY_BLOCK(scaled);
  TRY(scaled_copy(&s->columns, V, &scaled));
  TRY(matrix_step(s->M, step, &scaled, U, Z));
  block_scale_rows(Z, s->columns.values);
  return OK;
}

PetscErrorCode scaled_matrix_create(scaled_matrix *parts, matrix **out)
{
  static const matrix_kind with_rows = {.multiply = multiply, .multiply_transposed = multiply_transposed};
  static const matrix_kind without_rows = {
      .multiply = multiply, .multiply_transposed = multiply_transposed, .step = fused};
  const matrix *M = parts->M;
  return matrix_create(parts->rows.values ? &with_rows : &without_rows, TIKHO_MATRIX_FREE, M->rows,
                       M->columns, 0, M->nonzeros, parts, out);
}
