/* The dense route does the Rayleigh-Ritz step: the SVD of A V gives singular values to the accuracy of a
 * product with A, orthogonal left vectors, and an explicit residual outside them. */
#include "routes/partial/triplets.h"

#include "linalg/blas.h"

static PetscErrorCode allocate(const equations *e, int64_t count, bool left, triplets *out)
{
  *out = (triplets){.count = count};
  NEW(out->sigma, count + 1);
  NEW(out->beta, e->B.width * count + 1);
  NEW(out->outside, e->B.width);
  TRY(block_create(e->A->columns, count, &out->V));
  return block_create(e->A->rows, left ? count : 0, &out->U);
}

PetscErrorCode triplets_create(const equations *e, triplets *out)
{
  TRY(allocate(e, 0, false, out));
  return block_dots(&e->B, &e->B, out->outside);
}

void triplets_destroy(triplets *t)
{
  free_scratch(&t->sigma);
  free_scratch(&t->beta);
  free_scratch(&t->outside);
  block_destroy(&t->V);
  block_destroy(&t->U);
  *t = (triplets){0};
}

/* Copies a finished dense fit, whose right vectors are coordinates in `basis`, unless that is NULL. */
static PetscErrorCode adopt(fit *dense, const equations *e, const block *basis, bool left, triplets *t)
{
  spectrum s;
  for (int64_t first = 0; first < e->B.width; first += s.targets) {
    TRY(dense->methods->describe(dense, first, e->B.width - first, &s));
    if (!first) TRY(allocate(e, s.count, left, t));
    TRY(PetscArraycpy(t->sigma, s.sigma, s.count));
    TRY(PetscArraycpy(t->beta + first * s.count, s.beta, s.targets * s.count));
    TRY(PetscArraycpy(t->outside + first, s.outside, s.targets));
  }
  const block *vectors;
  if (left) {
    TRY(dense->methods->left_vectors(dense, &vectors));
    block_copy_columns(vectors, 0, t->count, &t->U, 0);
  }
  TRY(dense->methods->right_vectors(dense, &vectors));
  if (!basis) {
    block_copy_columns(vectors, 0, t->count, &t->V, 0);
    return OK;
  }
  SCRATCH(double, rotation, basis->width * t->count + 1);
  TRY(block_gather(vectors, 0, basis->width, rotation));
  return gemm(PLAIN, PLAIN, basis->rows->count, t->count, basis->width, 1, basis->values, basis->width,
              rotation, t->count, 0, t->V.values, t->count);
}

/* `reduced` is e, or e with A times the basis in place of A. */
static PetscErrorCode decompose(const equations *reduced, const equations *e, const demand *d,
                                const block *basis, triplets *t)
{
  const bool uneven = has_uneven_rows(&reduced->scales) || has_uneven_columns(&reduced->scales);
  const demand exact = {.points = 1,
                        .truncation = true,
                        .vectors = true,
                        .thorough = uneven,
                        .tol = d->tol,
                        .memory = d->memory,
                        .seed = d->seed};
  fit *dense = NULL;
  PetscErrorCode outcome = svd_route.create(reduced, &exact, &dense);
  for (bool finished = false; !outcome && !finished;)
    outcome = dense->methods->advance(dense, &(fit_goal){.final = true}, &finished);
  triplets_destroy(t);
  if (!outcome) outcome = adopt(dense, e, basis, d->vectors, t);
  if (!outcome || outcome == TIKHO_ERR_INPUT) TRY(fit_destroy(&dense));
  return outcome;
}

PetscErrorCode triplets_complete(triplets *t, const equations *e, const demand *d)
{
  return decompose(e, e, d, NULL, t);
}

PetscErrorCode triplets_extend(triplets *t, const equations *e, const demand *d, double largest, block *more)
{
  SCRATCH_BLOCK(basis, e->A->columns, t->count + more->width);
  TRY(block_deflate(&t->V, more, NULL));
  block_copy_columns(&t->V, 0, t->count, &basis, 0);
  block_copy_columns(more, 0, more->width, &basis, t->count);
  block_destroy(more);
  triplets_destroy(t);

  SCRATCH_BLOCK(image, e->A->rows, basis.width);
  TRY(matrix_multiply(e->A, &basis, &image));
  equations reduced = {
      .B = e->B, .data = e->data, .centred = e->centred, .scales.occupied = e->scales.occupied};
  TRY(matrix_from_block(&image, &reduced.A));
  SCRATCH_BLOCK(norms, reduced.A->columns, 1);
  block_fill(&norms, largest);
  reduced.column_norms = norms;
  const PetscErrorCode outcome = decompose(&reduced, e, d, &basis, t);
  TRY(tikho_matrix_destroy(&reduced.A));
  return outcome;
}

PetscErrorCode triplets_checkpoint(triplets *t, const equations *e, store *s)
{
  int64_t sizes[] = {t->count, t->U.width};
  TRY(store_shared(s, "triplets", sizes, sizeof sizes));
  if (store_reading(s)) {
    triplets_destroy(t);
    TRY(allocate(e, sizes[0], sizes[1], t));
  }
  TRY(store_shared(s, "sigma", t->sigma, (size_t)t->count * sizeof(double)));
  TRY(store_shared(s, "beta", t->beta, (size_t)(e->B.width * t->count) * sizeof(double)));
  TRY(store_shared(s, "outside", t->outside, (size_t)e->B.width * sizeof(double)));
  TRY(store_block(s, "left", &t->U));
  return store_block(s, "right", &t->V);
}
