#include "dense/chain.h"

/* Under transposition, V = A^T U Sigma^-1, and U is what the SVD stage has on its right. */
PetscErrorCode chain_lift(chain *c, const block *C, block *X)
{
  if (!chain_transposes(c) && !c->penalised) return svd_lift(&c->svd, RIGHT, C, X);
  EMPTY_BLOCK(scaled);
  EMPTY_BLOCK(inner);
  TRY(block_duplicate(C, &scaled));
  if (!c->penalised) block_divide_rows(&scaled, c->svd.sigma);
  TRY(svd_lift(&c->svd, RIGHT, &scaled, &inner));
  if (c->penalised) return block_product(&c->form.basis, PLAIN, &inner, c->svd.monitor, X);
  return polled_product(c->A, TRANSPOSED, &inner, c->svd.monitor, X);
}

PetscErrorCode chain_project(chain *c, const block *X, block *C)
{
  EMPTY_BLOCK(inner);
  if (c->penalised) TRY(block_product(&c->form.basis, TRANSPOSED, X, c->svd.monitor, &inner));
  return svd_project(&c->svd, RIGHT, c->penalised ? &inner : X, C);
}
