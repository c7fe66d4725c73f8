/* Explicit singular vectors. */
#include "dense/projection.h"
#include "routes/dense/svd_fit.h"

/* Makes [first, second]. */
static PetscErrorCode join(const block *first, const block *second, block *out)
{
  TRY(block_create(first->rows, first->width + second->width, out));
  block_copy_columns(first, 0, first->width, out, 0);
  block_copy_columns(second, 0, second->width, out, first->width);
  return OK;
}

/* The vectors of a side that the chain has kept. */
static PetscErrorCode kept_vectors(svd_fit *f, side s, const block **out)
{
  chain *c = &f->chain;
  const side inner = chain_inner_side(c, s);
  const block *own = &c->svd.vectors[inner];
  TRY(svd_form(&c->svd, inner));
  *out = c->penalised ? &f->vectors[s] : own;
  if ((*out)->values) return OK;
  if (s == LEFT) return join(own, &c->form.free_image, &f->vectors[s]);
  return block_product(&c->form.basis, PLAIN, own, f->d.monitor, &f->vectors[s]);
}

/* The product A v / sigma is out by eps sigma_1 / sigma, as any computed singular vector is, but unlike those
 * it is no more orthogonal than that. What it does to a leverage h matters as soon as it is not far below
 * 1 - h. So Cholesky QR corrects each vector by the more accurate ones: A F, and those before it. */
static PetscErrorCode orthonormalise(const svd_fit *f, side s, block *U)
{
  const int64_t count = svd_count(&f->chain.svd), rows = U->rows->count, k = U->width;
  double leverage = 0;
  for (int64_t i = 0; i < rows; i++)
    leverage = fmax(leverage, dot_product(k, block_row(U, i), block_row(U, i)));
  TRY(reduce_all(f->head.comm, MPI_MAX, 1, &leverage));
  const double loss = count ? rounding_loss(f, 1 / f->chain.svd.sigma[count - 1]) : 0;
  if (!f->d.vectors && !f->e->L && leverage <= 0.5 && loss <= 1e-9) return OK;
  if (s == LEFT) TRY(equations_project(f->e, U));
  if (k > count) {
    EMPTY_BLOCK(free_image);
    TRY(block_columns(U, count, k - count, &free_image));
    TRY(block_deflate(&free_image, U, NULL));
    block_copy_columns(&free_image, 0, k - count, U, count);
  }
  return cholesky_qr(U, f->d.monitor);
}

/* Those of the side that compression has forgotten, from products with the others. */
static PetscErrorCode forgotten_vectors(svd_fit *f, side s, block *out)
{
  const block *others;
  EMPTY_BLOCK(sources);
  EMPTY_BLOCK(U);
  TRY(kept_vectors(f, opposite(s), &others));
  TRY(f->e->L ? join(others, &f->chain.form.free_basis, &sources) : block_duplicate(others, &sources));
  SCRATCH(double, inverse, sources.width + 1);
  for (int64_t i = 0; i < sources.width; i++) inverse[i] = i < others->width ? 1 / f->chain.svd.sigma[i] : 1;
  block_scale_columns(&sources, inverse);
  TRY(polled_product(f->e->A, s == LEFT ? PLAIN : TRANSPOSED, &sources, f->d.monitor, &U));
  block_destroy(&sources);
  TRY(orthonormalise(f, s, &U));
  block_replace(out, &U);
  return OK;
}

PetscErrorCode svd_fit_vectors(svd_fit *f, side s, const block **out)
{
  if (!chain_forgets(&f->chain, s)) return kept_vectors(f, s, out);
  *out = &f->vectors[s];
  return f->vectors[s].values ? OK : forgotten_vectors(f, s, &f->vectors[s]);
}
