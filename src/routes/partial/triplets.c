/* The dense route does the Rayleigh-Ritz step: the SVD of A V gives singular values to the accuracy of a
 * product with A, orthogonal left vectors, and an explicit residual outside them. */
#include "routes/partial/deflation.h"

PetscErrorCode triplets_create(const equations *e, int64_t count, bool left, triplets *out)
{
  *out = (triplets){.count = count};
  NEW(out->sigma, (1 + e->B.width) * (count + 1));
  out->beta = out->sigma + count + 1;
  out->outside = out->beta + e->B.width * count;
  TRY(block_create(e->A->columns, count, &out->V));
  return block_create(e->A->rows, left ? count : 0, &out->U);
}

void triplets_destroy(triplets *t)
{
  free_scratch(&t->sigma);
  block_destroy(&t->V);
  block_destroy(&t->U);
}

/* Copies a finished dense fit, whose right vectors are coordinates in `basis`, unless that is NULL. */
static PetscErrorCode copy_dense(fit *dense, const equations *e, const block *basis, bool left, triplets *t)
{
  spectrum s;
  for (int64_t first = 0; first < e->B.width; first += s.targets) {
    TRY(dense->methods->describe(dense, first, e->B.width - first, &s));
    if (!first) TRY(triplets_create(e, s.count, left, t));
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

static PetscErrorCode checkpoint_dense(void *dense, store *file)
{
  return ((fit *)dense)->methods->checkpoint(dense, file);
}

/* The old triplets stay until the new ones are whole, since a checkpoint may be written at any poll. */
static PetscErrorCode replace(deflation *s, const block *basis, fit *dense)
{
  OPEN_SECTION(kept, s->d.monitor, "dense triplets", (uint64_t)s->found.V.width, checkpoint_dense,
               .state = dense);
  if (basis) section_parts(&kept, 1, 0, 1); /* a batch's progress is that of its Lanczos vectors */
  for (bool finished = false; !finished;) {
    TRY(monitor_poll(s->d.monitor, s->state.products, dense->progress));
    TRY(dense->methods->advance(dense, &(fit_goal){.final = true}, &finished));
  }
  SCOPED(triplets_destroy) triplets fresh = {0};
  TRY(copy_dense(dense, s->e, basis, s->d.vectors, &fresh));
  triplets_destroy(&s->found);
  s->found = fresh;
  fresh = (triplets){0};
  return OK;
}

PetscErrorCode triplets_decompose(deflation *s, const equations *reduced)
{
  const demand exact = {.points = 1,
                        .truncation = true,
                        .vectors = true,
                        .thorough = has_uneven_rows(&reduced->scales) || has_uneven_columns(&reduced->scales),
                        .tol = s->d.tol,
                        .memory = s->d.memory,
                        .seed = s->d.seed,
                        .monitor = s->d.monitor};
  fit *dense = NULL;
  PetscErrorCode outcome = svd_route.create(reduced, &exact, &dense);
  if (!outcome) outcome = replace(s, reduced == s->e ? NULL : &s->found.V, dense);
  if (!is_fault(outcome)) TRY(fit_destroy(&dense));
  return outcome;
}

PetscErrorCode triplets_rayleigh_ritz(deflation *s)
{
  const equations *e = s->e;
  EMPTY_BLOCK(image);
  TRY(matrix_product(e->A, PLAIN, &s->found.V, &image));
  equations reduced = {
      .B = e->B, .data = e->data, .eliminated = e->eliminated, .scales.occupied = e->scales.occupied};
  TRY(matrix_from_block(&image, &reduced.A));
  SCRATCH_BLOCK(norms, reduced.A->columns, 1);
  block_fill(&norms, s->state.largest);
  reduced.column_norms = norms;
  const PetscErrorCode outcome = triplets_decompose(s, &reduced);
  TRY(tikho_matrix_destroy(&reduced.A));
  return outcome;
}

PetscErrorCode triplets_restore_left(triplets *t, const equations *e)
{
  if (t->U.width == t->count) return OK;
  EMPTY_BLOCK(V);
  SCRATCH(double, inverses, t->count);
  for (int64_t i = 0; i < t->count; i++) inverses[i] = 1 / t->sigma[i];
  TRY(block_columns(&t->V, 0, t->count, &V));
  block_scale_columns(&V, inverses);
  block_destroy(&t->U);
  return matrix_product(e->A, PLAIN, &V, &t->U);
}

PetscErrorCode triplets_checkpoint(triplets *t, const equations *e, store *s)
{
  int64_t sizes[] = {t->count, t->U.width};
  TRY(store_shared(s, "triplets", sizes, sizeof sizes));
  if (store_reading(s)) {
    triplets_destroy(t);
    TRY(triplets_create(e, sizes[0], sizes[1], t));
  }
  TRY(store_shared(s, "sigma", t->sigma, (size_t)t->count * sizeof(double)));
  TRY(store_shared(s, "beta", t->beta, (size_t)(e->B.width * t->count) * sizeof(double)));
  TRY(store_shared(s, "outside", t->outside, (size_t)e->B.width * sizeof(double)));
  TRY(store_block(s, "left", &t->U));
  return store_version(s) == 1 ? store_block(s, "right", &t->V)
                               : store_new_block(s, "right", e->A->columns, &t->V);
}
