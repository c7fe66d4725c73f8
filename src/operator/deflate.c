#include "operator/operator.h"

enum { COEFFICIENTS, DEFLATED_INPUT }; /* workspaces */

static PetscErrorCode deflate(const matrix *self, block *X)
{
  const block *V = self->data;
  double *coefficients;
  TRY(matrix_workspace(self, COEFFICIENTS, V->width * X->width, &coefficients));
  return block_deflate_using(V, X, coefficients);
}

static PetscErrorCode deflate_input(const matrix *self, const block *X, block *copy)
{
  TRY(matrix_work_block(self, DEFLATED_INPUT, X->rows, X->width, copy));
  TRY(PetscArraycpy(copy->values, X->values, block_local_size(X)));
  return deflate(self, copy);
}

static PetscErrorCode multiply(const matrix *self, const block *X, block *Y)
{
  block copy;
  TRY(deflate_input(self, X, &copy));
  return matrix_multiply(self->inner, &copy, Y);
}

static PetscErrorCode multiply_transposed(const matrix *self, const block *Y, block *X)
{
  TRY(matrix_multiply_transposed(self->inner, Y, X));
  return deflate(self, X);
}

static PetscErrorCode fused(const matrix *self, const fused_step *step, const block *X, block *U, block *Z)
{
  block copy;
  TRY(deflate_input(self, X, &copy));
  TRY(matrix_step(self->inner, step, &copy, U, Z));
  return deflate(self, Z);
}

PetscErrorCode operator_deflate(matrix **M, const block *V)
{
  static const matrix_kind kind = {multiply, multiply_transposed, .step = fused};
  return matrix_wrap(&kind, (void *)V, M);
}
