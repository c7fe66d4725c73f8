#include "dense/chain.h"

/* X <- X + A^T Y, in batches of columns, so as not to hold a second X. */
static PetscErrorCode add_transposed_product(const chain *c, const block *Y, block *X)
{
  for (int64_t first = 0, batch = lift_batch(Y->width); first < Y->width; first += batch) {
    EMPTY_BLOCK(part);
    EMPTY_BLOCK(image);
    TRY(block_columns(Y, first, min64(batch, Y->width - first), &part));
    TRY(polled_product(c->A, TRANSPOSED, &part, c->svd.monitor, &image));
    for (int64_t i = 0; i < X->rows->count; i++)
      add_multiple(image.width, 1, block_row(&image, i), block_row(X, i) + first);
  }
  return OK;
}

/* Under transposition, V = A^T U Sigma^-1, and U is what the SVD stage has on its right. */
PetscErrorCode chain_lift(chain *c, block *C, block *X)
{
  EMPTY_BLOCK(inner);
  if (chain_transposes(c)) block_divide_rows(C, c->svd.sigma);
  TRY(svd_lift(&c->svd, RIGHT, C, &inner));
  if (c->penalised) return block_add_product(1, &c->form.basis, &inner, c->svd.monitor, X);
  if (chain_transposes(c)) return add_transposed_product(c, &inner, X);
  block_add(1, &inner, X);
  return OK;
}

PetscErrorCode chain_project(chain *c, const block *X, block *C)
{
  EMPTY_BLOCK(inner);
  if (c->penalised) TRY(block_product(&c->form.basis, TRANSPOSED, X, c->svd.monitor, &inner));
  return svd_project(&c->svd, RIGHT, c->penalised ? &inner : X, C);
}
