#include "dense/svd.h"

#include "dense/factors.h"

enum { BATCH = 256 }; /* vectors for each process that are formed at a time */

/* A wide matrix is factored as its transpose. */
static bool is_wide(const svd *s)
{
  return s->space[LEFT]->size < s->space[RIGHT]->size;
}

static PetscErrorCode create(const layout *rows, const layout *columns, int64_t count, svd *out)
{
  *out = (svd){.space = {layout_share(rows), layout_share(columns)}};
  NEW(out->sigma, count + 1);
  return layout_even(rows->comm, count, &out->modes);
}

static PetscErrorCode create_factors(svd *s)
{
  const int64_t m = s->space[LEFT]->size, n = s->space[RIGHT]->size;
  NEW(s->factors, 1);
  return factors_create(s->modes->comm, max64(m, n), min64(m, n), s->factors);
}

PetscErrorCode svd_begin(const block *A, const layout *columns, svd *out)
{
  EVEN_LAYOUT(even, A->rows->comm, A->width);
  TRY(create(A->rows, columns ? columns : even, min64(A->rows->size, A->width), out));
  if (svd_count(out) == 0) return OK;
  TRY(create_factors(out));
  const view entries = view_of_block(A);
  return redistribute(even->comm, is_wide(out) ? view_transposed(entries) : entries,
                      band_input(&out->factors->band));
}

PetscErrorCode svd_advance(svd *s, double *progress)
{
  *progress = 1;
  return s->factors ? factors_advance(s->factors, s->sigma, progress) : OK;
}

PetscErrorCode svd_compute(const block *A, const layout *columns, svd *out)
{
  TRY(svd_begin(A, columns, out));
  for (double progress = 0; progress < 1;) TRY(svd_advance(out, &progress));
  return OK;
}

PetscErrorCode svd_from_triplets(block *U, const double *sigma, block *V, svd *out)
{
  TRY(create(U->rows, V->rows, U->width, out));
  memcpy(out->sigma, sigma, (size_t)U->width * sizeof *sigma);
  block_replace(&out->vectors[LEFT], U);
  block_replace(&out->vectors[RIGHT], V);
  return OK;
}

void svd_destroy(svd *s)
{
  if (s->factors) factors_destroy(s->factors);
  free_scratch(&s->factors);
  free_scratch(&s->sigma);
  layout_destroy(&s->modes);
  for (side which = LEFT; which <= RIGHT; which++) {
    layout_destroy(&s->space[which]);
    block_destroy(&s->vectors[which]);
  }
}

int64_t svd_count_above(const svd *s, double level)
{
  int64_t count = 0;
  while (count < svd_count(s) && s->sigma[count] > level) count++;
  return count;
}

PetscErrorCode svd_truncate(svd *s, int64_t count)
{
  if (count >= svd_count(s)) return OK;
  layout_destroy(&s->modes);
  for (side which = LEFT; which <= RIGHT; which++) {
    if (!s->vectors[which].values) continue;
    EMPTY_BLOCK(leading);
    TRY(block_columns(&s->vectors[which], 0, count, &leading));
    block_replace(&s->vectors[which], &leading);
  }
  return layout_even(s->space[LEFT]->comm, count, &s->modes);
}

static PetscErrorCode apply_factors(const svd *s, side which, orientation op, const block *from, block *to)
{
  TRY(block_create(op == PLAIN ? s->space[which] : s->modes, from->width, to));
  if (from->width == 0) return OK;
  return factors_apply(s->factors, is_wide(s) ? opposite(which) : which, op, view_of_block(from),
                       view_of_block(to));
}

PetscErrorCode svd_form(svd *s, side which)
{
  if (s->vectors[which].values) return OK;
  const int64_t count = svd_count(s), batch = (int64_t)BATCH * s->modes->processes;
  TRY(block_create(s->space[which], count, &s->vectors[which]));
  for (int64_t first = 0; first < count; first += batch) {
    EMPTY_BLOCK(units);
    EMPTY_BLOCK(vectors);
    TRY(block_identity(s->modes, first, min64(batch, count - first), &units));
    TRY(apply_factors(s, which, PLAIN, &units, &vectors));
    block_copy_columns(&vectors, 0, vectors.width, &s->vectors[which], first);
  }
  return OK;
}

/* Past as many vectors as triplets, it pays to form the basis. */
static PetscErrorCode apply(svd *s, side which, orientation op, const block *from, block *to)
{
  if (s->factors && from->width <= svd_count(s)) return apply_factors(s, which, op, from, to);
  TRY(svd_form(s, which));
  return block_product(&s->vectors[which], op, from, to);
}

PetscErrorCode svd_combine(svd *s, side which, const block *C, block *Y)
{
  return apply(s, which, PLAIN, C, Y);
}

PetscErrorCode svd_project(svd *s, side which, const block *Y, block *C)
{
  return apply(s, which, TRANSPOSED, Y, C);
}

PetscErrorCode svd_store(svd *s, const layout *rows, const layout *columns, store *file)
{
  const bool reading = store_reading(file);
  int64_t head[] = {reading ? 0 : svd_count(s), s->factors != NULL};
  TRY(store_shared(file, "svd.head", head, sizeof head));
  if (reading) TRY(create(rows, columns, head[0], s));
  TRY(store_shared(file, "svd.sigma", s->sigma, (size_t)svd_count(s) * sizeof *s->sigma));
  if (head[1]) {
    if (reading) TRY(create_factors(s));
    return factors_store(s->factors, file);
  }
  for (side which = LEFT; which <= RIGHT; which++) {
    if (!reading) TRY(svd_form(s, which));
    TRY(store_new_block(file, "svd.vectors", s->space[which], &s->vectors[which]));
  }
  return OK;
}
