#include "operator/operator.h"

static PetscErrorCode apply(const matrix *self, const fused_step *step, const block *X, block *Y, block *Z)
{
  if (step) return matrix_step_unfused(self, step, X, Y, Z);
  return PetscArraycpy((X ? Y : Z)->values, (X ? X : Y)->values, block_local_size(Y));
}

PetscErrorCode operator_identity(const layout *l, matrix **out)
{
  return matrix_create(&(matrix_kind){.apply = apply}, TIKHO_MATRIX_FREE, l, l, 0, l->size, NULL, out);
}
