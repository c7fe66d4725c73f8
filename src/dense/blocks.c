#include "dense/blocks.h"

PetscErrorCode matrix_product(const matrix *A, orientation op, const block *X, block *Y)
{
  TRY(block_create(op == PLAIN ? A->rows : A->columns, X->width, Y));
  if (X->width == 0 || A->columns->size == 0) return OK;
  return op == PLAIN ? matrix_multiply(A, X, Y) : matrix_multiply_transposed(A, X, Y);
}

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

PetscErrorCode block_column_norms(const block *b, double *norms)
{
  TRY(block_dots(b, b, norms));
  for (int64_t j = 0; j < b->width; j++) norms[j] = sqrt(norms[j]);
  return OK;
}

PetscErrorCode block_deflate(const block *Q, block *Y, block *coefficients)
{
  TRY(block_product(Q, TRANSPOSED, Y, coefficients));
  return block_add_product(-1, Q, coefficients, Y);
}

void block_scale_columns(block *b, const double *factors)
{
  for (int64_t i = 0; i < b->rows->count; i++)
    for (int64_t j = 0; j < b->width; j++) block_row(b, i)[j] *= factors[j];
}

void block_divide_rows(block *b, const double *divisors)
{
  for (int64_t i = 0; i < b->rows->count; i++)
    for (int64_t j = 0; j < b->width; j++) block_row(b, i)[j] /= divisors[b->rows->first + i];
}
