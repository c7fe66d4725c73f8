#include "dense/blocks.h"

PetscErrorCode block_as_matrix(const block *F, matrix **out)
{
  return matrix_borrow_rows(F->rows->comm, F->rows->count, F->width, F->values, out);
}

PetscErrorCode block_product(const block *F, orientation op, const block *X, block *Y)
{
  matrix *A;
  TRY(block_as_matrix(F, &A));
  TRY(matrix_product(A, op, X, Y));
  return tikho_matrix_destroy(&A);
}

PetscErrorCode block_add_product(double scale, const block *F, const block *X, block *Y)
{
  if (F->width == 0) return OK;
  EMPTY_BLOCK(product);
  TRY(block_product(F, PLAIN, X, &product));
  block_add(scale, &product, Y);
  return OK;
}

static PetscErrorCode magnitudes(const block *b, block *out)
{
  TRY(block_duplicate(b, out));
  for (int64_t k = 0; k < block_local_size(out); k++) out->values[k] = fabs(out->values[k]);
  return OK;
}

PetscErrorCode block_product_levels(const block *F, orientation op, const block *X, block *Y)
{
  EMPTY_BLOCK(left);
  EMPTY_BLOCK(right);
  TRY(magnitudes(F, &left));
  TRY(magnitudes(X, &right));
  return block_product(&left, op, &right, Y);
}
