#include "operator/operator.h"

enum { COEFFICIENTS, DEFLATED_INPUT }; /* workspaces */

typedef struct {
  matrix *M;
  const block *V;
} deflated;

static PetscErrorCode deflate(const matrix *self, block *X)
{
  const deflated *d = self->data;
  double *coefficients;
  TRY(matrix_workspace(self, COEFFICIENTS, d->V->width * X->width, &coefficients));
  return block_deflate_using(d->V, X, coefficients);
}

static PetscErrorCode deflate_input(const matrix *self, const block *X, block *copy)
{
  TRY(matrix_work_block(self, DEFLATED_INPUT, X->rows, X->width, copy));
  TRY(PetscArraycpy(copy->values, X->values, block_local_size(X)));
  return deflate(self, copy);
}

static PetscErrorCode multiply(const matrix *self, const block *X, block *Y)
{
  const deflated *d = self->data;
  block copy;
  TRY(deflate_input(self, X, &copy));
  return matrix_multiply(d->M, &copy, Y);
}

static PetscErrorCode multiply_transposed(const matrix *self, const block *Y, block *X)
{
  const deflated *d = self->data;
  TRY(matrix_multiply_transposed(d->M, Y, X));
  return deflate(self, X);
}

static PetscErrorCode fused(const matrix *self, const fused_step *step, const block *X, block *U, block *Z)
{
  const deflated *d = self->data;
  block copy;
  TRY(deflate_input(self, X, &copy));
  TRY(matrix_step(d->M, step, &copy, U, Z));
  return deflate(self, Z);
}

static PetscErrorCode destroy(void *data)
{
  deflated *d = data;
  TRY(tikho_matrix_destroy(&d->M));
  return PetscFree(d);
}

PetscErrorCode operator_deflate(matrix **M, const block *V)
{
  static const matrix_kind kind = {multiply, multiply_transposed, fused, .destroy = destroy};
  deflated *d;
  NEW(d, 1);
  *d = (deflated){*M, V};
  return matrix_create(&kind, TIKHO_MATRIX_FREE, d->M->rows, d->M->columns, 0, d->M->nonzeros, d, M);
}
