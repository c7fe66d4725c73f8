#include "dense/blocks.h"

PetscErrorCode polled_product(const matrix *A, orientation op, const block *X, monitor *m, block *Y)
{
  const double flops = 2 * (double)A->rows->size * (double)A->columns->size / A->rows->processes;
  const int64_t batch = max64(128, min64(X->width / 8, (int64_t)(POLL_FLOPS / (flops + 1))));
  if (!m || X->width <= batch || flops * (double)X->width <= 4 * POLL_FLOPS)
    return matrix_product(A, op, X, Y);
  SCRATCH_BLOCK(all, op == PLAIN ? A->rows : A->columns, X->width);
  for (int64_t first = 0; first < X->width; first += batch) {
    EMPTY_BLOCK(part);
    EMPTY_BLOCK(image);
    TRY(poll_fraction(m, (double)first / (double)X->width));
    TRY(block_columns(X, first, min64(batch, X->width - first), &part));
    TRY(matrix_product(A, op, &part, &image));
    block_copy_columns(&image, 0, image.width, &all, first);
  }
  block_replace(Y, &all);
  return OK;
}

PetscErrorCode block_product(const block *F, orientation op, const block *X, monitor *m, block *Y)
{
  matrix *A;
  TRY(matrix_borrow_rows(F->rows->comm, F->rows->count, F->width, F->values, &A));
  const PetscErrorCode outcome = polled_product(A, op, X, m, Y);
  TRY(tikho_matrix_destroy(&A));
  return outcome;
}

PetscErrorCode block_add_product(double scale, const block *F, const block *X, monitor *m, block *Y)
{
  if (F->width == 0) return OK;
  EMPTY_BLOCK(product);
  TRY(block_product(F, PLAIN, X, m, &product));
  block_add(scale, &product, Y);
  return OK;
}

static PetscErrorCode magnitudes(const block *b, block *out)
{
  TRY(block_duplicate(b, out));
  for (int64_t k = 0; k < block_local_size(out); k++) out->values[k] = fabs(out->values[k]);
  return OK;
}

PetscErrorCode block_product_levels(const block *F, orientation op, const block *X, monitor *m, block *Y)
{
  EMPTY_BLOCK(left);
  EMPTY_BLOCK(right);
  TRY(magnitudes(F, &left));
  TRY(magnitudes(X, &right));
  return block_product(&left, op, &right, m, Y);
}
