#include "routes/stacked/scaled_matrix.h"

static void multiply_rows(const block *factors, block *b)
{
  for (int64_t i = 0; factors->values && i < b->rows->count; i++)
    for (int64_t j = 0; j < b->width; j++) block_row(b, i)[j] *= factors->values[i];
}

static PetscErrorCode scaled_copy(const block *factors, const block *from, block *out)
{
  TRY(block_duplicate(from, out));
  multiply_rows(factors, out);
  return OK;
}

static PetscErrorCode multiply(const matrix *self, const block *X, block *Y)
{
  const scaled_matrix *s = self->data;
  EMPTY_BLOCK(scaled);
  TRY(scaled_copy(&s->columns, X, &scaled));
  TRY(matrix_multiply(s->M, &scaled, Y));
  multiply_rows(&s->rows, Y);
  return OK;
}

static PetscErrorCode multiply_transposed(const matrix *self, const block *Y, block *X)
{
  const scaled_matrix *s = self->data;
  EMPTY_BLOCK(scaled);
  if (s->rows.values) TRY(scaled_copy(&s->rows, Y, &scaled));
  TRY(matrix_multiply_transposed(s->M, s->rows.values ? &scaled : Y, X));
  multiply_rows(&s->columns, X);
  return OK;
}

/* M's own single pass, which knows nothing of factors for the rows. */
static PetscErrorCode fused(const matrix *self, const fused_step *step, const block *V, block *U, block *Z)
{
  const scaled_matrix *s = self->data;
  EMPTY_BLOCK(scaled);
  TRY(scaled_copy(&s->columns, V, &scaled));
  TRY(matrix_step(s->M, step, &scaled, U, Z));
  multiply_rows(&s->columns, Z);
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
