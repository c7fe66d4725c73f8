#include "check/gradient.h"

/* Makes alpha L^T L (X - prior). */
static PetscErrorCode penalty_gradient(const candidates *c, block *out)
{
  const matrix *L = c->e->L;
  SCRATCH(double, alphas, c->pairs.count);
  TRY(equations_departures(c->e, c->B == &c->e->B ? c->pairs.targets : NULL, c->X, out));
  if (L) {
    SCRATCH_BLOCK(image, L->rows, c->pairs.count);
    SCRATCH_BLOCK(back, L->columns, c->pairs.count);
    TRY(normal_product(L, out, &image, &back, alphas));
    block_replace(out, &back);
  }
  for (int64_t t = 0; t < c->pairs.count; t++) alphas[t] = c->pairs.points[t].alpha;
  block_scale_columns(out, alphas);
  return OK;
}

/* The norms of the data, less those on empty rows, which leave no rounding error in a gradient. */
static PetscErrorCode measure_data(const equations *e, const block *B, double *norms)
{
  for (int64_t i = 0; i < B->rows->count; i++)
    for (int64_t t = 0; !is_empty_row(&e->scales, i) && t < B->width; t++)
      norms[t] += block_row(B, i)[t] * block_row(B, i)[t];
  TRY(sum_all(B->rows->comm, B->width, norms));
  for (int64_t t = 0; t < B->width; t++) norms[t] = sqrt(norms[t]);
  return OK;
}

/* One pass over A gives the residuals and the gradients. */
static PetscErrorCode check_batch(const candidates *c, const problem_norms *columns, double *errors, block *R)
{
  const matrix *A = c->e->A;
  const int64_t count = c->pairs.count;
  SCRATCH(double, ones, count);
  SCRATCH(double, squares, count);
  SCRATCH(double, data, count);
  SCRATCH_BLOCK(G, A->columns, count);
  EMPTY_BLOCK(penalty_part);
  for (int64_t t = 0; t < count; t++) ones[t] = 1;
  TRY(block_pick_columns(c->B, count, c->pairs.targets, R));
  TRY(measure_data(c->e, R, data));
  TRY(matrix_step(A, &(fused_step){.keep = ones, .squares = squares}, c->X, R, &G));
  TRY(penalty_gradient(c, &penalty_part));
  block_add(1, &penalty_part, &G);

  problem_norms g = *columns;
  g.data = data;
  TRY(gradient_errors(c, &g, &G, NULL, errors));
  if (!has_uneven_rows(&c->e->scales)) return OK;
  return check_light_rows(c, &(first_pass){R, &G, &penalty_part, g.penalty}, errors);
}

PetscErrorCode check_optimality(const candidates *c, double *errors, block *residuals)
{
  const equations *e = c->e;
  EMPTY_BLOCK(penalty);
  EMPTY_BLOCK(weighted);
  if (e->L) TRY(probe_norms(e->L, TRANSPOSED, NULL, NORM_PROBES, &penalty));
  if (has_heavy_rows(&e->scales)) TRY(probe_norms(e->A, TRANSPOSED, NULL, NORM_PROBES, &weighted));
  const block *norms = weighted.values ? &weighted : &e->scales.columns;
  const problem_norms columns = {norms, &e->column_norms, .penalty = &penalty};
  for (int64_t first = 0; first < c->pairs.count; first += c->batch) {
    candidates part = *c;
    EMPTY_BLOCK(X);
    EMPTY_BLOCK(R);
    const int64_t count = min64(c->batch, c->pairs.count - first);
    part.pairs = (selection){count, c->pairs.targets + first, c->pairs.points + first};
    if (count < c->pairs.count) {
      TRY(block_columns(c->X, first, count, &X));
      part.X = &X;
    }
    TRY(check_batch(&part, &columns, errors + first, &R));
    if (residuals) block_copy_columns(&R, 0, R.width, residuals, first);
  }
  return OK;
}
