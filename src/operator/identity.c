#include "operator/operator.h"

static PetscErrorCode copy_vectors(const matrix *identity, const block *from, block *to)
{
  (void)identity;
  return PetscArraycpy(to->values, from->values, block_local_size(from));
}

PetscErrorCode operator_identity(const layout *l, matrix **out)
{
  static const matrix_kind kind = {.multiply = copy_vectors, .multiply_transposed = copy_vectors};
  return matrix_create(&kind, TIKHO_MATRIX_FREE, l, l, 0, l->size, NULL, out);
}
