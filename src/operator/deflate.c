#include "operator/operator.h"

enum { COEFFICIENTS, DEFLATED_INPUT }; /* workspaces */

static PetscErrorCode apply(const matrix *self, const fused_step *step, const block *X, block *Y, block *Z)
{
  const block *V = self->data;
  double *coefficients;
  block copy;
  TRY(matrix_workspace(self, COEFFICIENTS, V->width * Y->width, &coefficients));
  if (X) {
    TRY(matrix_work_block(self, DEFLATED_INPUT, X->rows, X->width, &copy));
    TRY(PetscArraycpy(copy.values, X->values, block_local_size(X)));
    TRY(block_deflate_using(V, &copy, coefficients));
  }
  TRY(matrix_step(self->inner, step, X ? &copy : NULL, Y, Z));
  return Z ? block_deflate_using(V, Z, coefficients) : OK;
}

PetscErrorCode operator_deflate(matrix **M, const block *V)
{
  return matrix_wrap(&(matrix_kind){.apply = apply}, (void *)V, M);
}
