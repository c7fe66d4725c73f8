/* An ordinary SVD resolves the values near its largest, and splits off the subspace of the rest. T is then
 * multiplied into that subspace afresh, where its large columns meet tiny entries and leave tiny errors, and
 * the same is done again: a level for every three decades. */
#include "dense/graded.h"

#include "dense/projection.h"

static const double level_span = 1e-3;
enum { MOST_POLISHES = 6 }; /* each gains about twelve digits */

/* The triplets that are settled, in blocks as wide as all will be, and the bases of the rest. */
typedef struct {
  const block *T;
  bool stiff;
  monitor *monitor;
  int64_t count;
  double *sigma;
  block settled[2], rest[2];
} splitting;

static void splitting_destroy(splitting *l)
{
  free_scratch(&l->sigma);
  for (side s = LEFT; s <= RIGHT; s++) block_destroy(&l->settled[s]);
  for (side s = LEFT; s <= RIGHT; s++) block_destroy(&l->rest[s]);
}

/* Rounding has left some of the settled vectors in one side's basis of the rest, and their images would drown
 * it. From the right, U^T T is accurate entry by entry, so its product with the basis tells how much to take
 * out. That shrinks until it is itself a rounding error. */
static PetscErrorCode polish(side s, splitting *l)
{
  EMPTY_BLOCK(own);
  EMPTY_BLOCK(other);
  EMPTY_BLOCK(images);
  TRY(block_columns(&l->settled[s], 0, l->count, &own));
  TRY(block_columns(&l->settled[opposite(s)], 0, l->count, &other));
  TRY(block_product(l->T, s == RIGHT ? TRANSPOSED : PLAIN, &other, l->monitor, &images));
  double before = INFINITY;
  for (int round = 0; round < MOST_POLISHES; round++) {
    EMPTY_BLOCK(leaks);
    double square = 0;
    TRY(block_product(&images, TRANSPOSED, &l->rest[s], l->monitor, &leaks));
    for (int64_t i = 0; i < block_local_size(&leaks); i++) square += leaks.values[i] * leaks.values[i];
    TRY(sum_all(l->T->rows->comm, 1, &square));
    block_divide_rows(&leaks, l->sigma);
    TRY(block_add_product(-1, &own, &leaks, l->monitor, &l->rest[s]));
    if (square >= 1e-6 * before) break;
    before = square;
  }
  return OK;
}

/* Makes U^T T V for the bases of the rest. At the first level, U is the identity. */
static PetscErrorCode project_rest(splitting *l, block *out)
{
  if (!l->count) return block_product(l->T, PLAIN, &l->rest[RIGHT], l->monitor, out);
  EMPTY_BLOCK(images);
  TRY(polish(RIGHT, l));
  if (l->stiff) TRY(polish(LEFT, l));
  TRY(block_product(l->T, PLAIN, &l->rest[RIGHT], l->monitor, &images));
  return block_product(&l->rest[LEFT], TRANSPOSED, &images, l->monitor, out);
}

/* Settles the values near the largest of the rest, unless that is nothing at all. A rest that is larger than
 * a settled value consists of rounding errors. */
static PetscErrorCode settle_level(splitting *l, int64_t *found)
{
  SCOPED(svd_destroy) svd s = {0};
  EMPTY_BLOCK(projected);
  TRY(project_rest(l, &projected));
  TRY(svd_compute(&projected, NULL, l->monitor, &s));
  *found = svd_count_above(&s, fmax(level_span * svd_largest(&s), TINIEST * l->sigma[0]));
  if (l->count && !(svd_largest(&s) < 2 * l->sigma[l->count - 1])) *found = 0;
  for (side each = LEFT; each <= RIGHT; each++) {
    EMPTY_BLOCK(rotated);
    TRY(svd_form(&s, each));
    TRY(block_product(&l->rest[each], PLAIN, &s.vectors[each], l->monitor, &rotated));
    block_destroy(&s.vectors[each]);
    block_copy_columns(&rotated, 0, *found, &l->settled[each], l->count);
    block_destroy(&l->rest[each]);
    TRY(block_columns(&rotated, *found, rotated.width - *found, &l->rest[each]));
  }
  for (int64_t i = 0; i < *found; i++, l->count++)
    l->sigma[l->count] = l->count ? fmin(s.sigma[i], l->sigma[l->count - 1]) : s.sigma[i];
  return OK;
}

/* Polishing has moved the vectors of each level, and those of the levels above must now follow. */
PetscErrorCode graded_svd(const block *T, const block *levels, bool stiff, const layout *columns, monitor *m,
                          svd *out)
{
  const int64_t rank = T->rows->size;
  SCOPED(splitting_destroy) splitting l = {.T = T, .stiff = stiff, .monitor = m};
  OPEN_SECTION(settled, m, .name = "graded svd");
  settled.share = 0; /* progress is counted in settled triplets */
  NEW(l.sigma, rank + 1);
  TRY(block_identity(T->rows, 0, rank, &l.rest[LEFT]));
  TRY(row_space(T, levels, m, &l.rest[RIGHT]));
  for (side s = LEFT; s <= RIGHT; s++) TRY(block_create(l.rest[s].rows, rank, &l.settled[s]));
  for (int64_t found = 1; found && l.count < rank;) {
    section_parts(&settled, l.count, 0, rank);
    TRY(settle_level(&l, &found));
  }
  EMPTY_BLOCK(V);
  TRY(block_move(&l.settled[RIGHT], columns ? columns : l.settled[RIGHT].rows, &V));
  block_destroy(&l.settled[RIGHT]);
  TRY(svd_from_triplets(&l.settled[LEFT], l.sigma, &V, out));
  TRY(svd_truncate(out, l.count));
  if (stiff) TRY(orthonormalise_backwards(&out->vectors[LEFT], m));
  return orthonormalise_backwards(&out->vectors[RIGHT], m);
}
