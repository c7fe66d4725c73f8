#include "routes/partial/deflated.h"

#include "linalg/blas.h"

typedef struct {
  const matrix *A;
  const block *V;
} deflated;

static PetscErrorCode deflated_copy(const deflated *d, const block *X, block *out)
{
  TRY(block_duplicate(X, out));
  return block_deflate(d->V, out, NULL);
}

static PetscErrorCode multiply(const matrix *self, const block *X, block *Y)
{
  const deflated *d = self->data;
  EMPTY_BLOCK(inside);
  TRY(deflated_copy(d, X, &inside));
  return matrix_multiply(d->A, &inside, Y);
}

static PetscErrorCode multiply_transposed(const matrix *self, const block *Y, block *X)
{
  const deflated *d = self->data;
  TRY(matrix_multiply_transposed(d->A, Y, X));
  return block_deflate(d->V, X, NULL);
}

static PetscErrorCode fused(const matrix *self, const fused_step *step, const block *X, block *U, block *Z)
{
  const deflated *d = self->data;
  EMPTY_BLOCK(inside);
  TRY(deflated_copy(d, X, &inside));
  TRY(matrix_step(d->A, step, &inside, U, Z));
  return block_deflate(d->V, Z, NULL);
}

static PetscErrorCode destroy(void *data)
{
  return PetscFree(data);
}

PetscErrorCode deflated_create(const matrix *A, const block *V, matrix **out)
{
  static const matrix_kind kind = {
      .multiply = multiply, .multiply_transposed = multiply_transposed, .step = fused, .destroy = destroy};
  deflated *d;
  NEW(d, 1);
  *d = (deflated){A, V};
  return matrix_create(&kind, TIKHO_MATRIX_FREE, A->rows, A->columns, 0, A->nonzeros, d, out);
}
