/* An ordinary SVD resolves the values near its largest, and splits off the subspace of the rest. T is then
 * multiplied into that subspace afresh, where its large columns meet tiny entries and leave tiny errors, and
 * the same is done again: a level for every three decades. */
#include "dense/graded.h"

#include "dense/projection.h"
#include "dense/row_space.h"

static const double level_span = 1e-3;
enum { MOST_POLISHES = 6 }; /* each gains about twelve digits */

/* The triplets that are settled, in blocks as wide as all will be, and the bases of the rest. */
typedef struct {
  int64_t count;
  double *sigma;
  block settled[2], rest[2];
} levels;

static void levels_destroy(levels *l)
{
  free_scratch(&l->sigma);
  for (side s = LEFT; s <= RIGHT; s++) block_destroy(&l->settled[s]), block_destroy(&l->rest[s]);
}

/* Rounding has left some of the settled vectors in one side's basis of the rest, and their images would drown
 * it. From the right, U^T T is accurate entry by entry, so its product with the basis tells how much to take
 * out. That shrinks until it is itself a rounding error. */
static PetscErrorCode polish(const block *T, side s, levels *l)
{
  EMPTY_BLOCK(own);
  EMPTY_BLOCK(other);
  EMPTY_BLOCK(images);
  TRY(block_columns(&l->settled[s], 0, l->count, &own));
  TRY(block_columns(&l->settled[opposite(s)], 0, l->count, &other));
  TRY(block_product(T, s == RIGHT ? TRANSPOSED : PLAIN, &other, &images));
  double before = INFINITY;
  for (int round = 0; round < MOST_POLISHES; round++) {
    EMPTY_BLOCK(leaks);
    double square = 0;
    TRY(block_product(&images, TRANSPOSED, &l->rest[s], &leaks));
    for (int64_t i = 0; i < block_local_size(&leaks); i++) square += leaks.values[i] * leaks.values[i];
    TRY(sum_all(T->rows->comm, 1, &square));
    block_divide_rows(&leaks, l->sigma);
    TRY(block_add_product(-1, &own, &leaks, &l->rest[s]));
    if (square >= 1e-6 * before) break;
    before = square;
  }
  return OK;
}

/* Makes the core U^T T V of the rest. */
static PetscErrorCode core_of_rest(const block *T, bool stiff, levels *l, block *core)
{
  if (!l->count) return block_product(T, PLAIN, &l->rest[RIGHT], core); /* U is the identity */
  EMPTY_BLOCK(images);
  TRY(polish(T, RIGHT, l));
  if (stiff) TRY(polish(T, LEFT, l));
  TRY(block_product(T, PLAIN, &l->rest[RIGHT], &images));
  return block_product(&l->rest[LEFT], TRANSPOSED, &images, core);
}

/* Settles the values near the largest of the rest, unless that is nothing at all. */
static PetscErrorCode settle_level(const block *T, bool stiff, levels *l, int64_t *found)
{
  SCOPED(svd_destroy) svd s = {0};
  EMPTY_BLOCK(core);
  TRY(core_of_rest(T, stiff, l, &core));
  TRY(svd_compute(&core, NULL, &s));
  block_destroy(&core);
  *found = svd_count_above(&s, fmax(level_span * svd_largest(&s), TINIEST * l->sigma[0]));
  for (side each = LEFT; each <= RIGHT; each++) {
    EMPTY_BLOCK(rotated);
    TRY(svd_form(&s, each));
    TRY(block_product(&l->rest[each], PLAIN, &s.vectors[each], &rotated));
    block_copy_columns(&rotated, 0, *found, &l->settled[each], l->count);
    block_destroy(&l->rest[each]);
    TRY(block_columns(&rotated, *found, rotated.width - *found, &l->rest[each]));
  }
  for (int64_t i = 0; i < *found; i++, l->count++)
    l->sigma[l->count] = l->count ? fmin(s.sigma[i], l->sigma[l->count - 1]) : s.sigma[i];
  return OK;
}

/* Polishing has moved the vectors of each level, and those of the levels above must now follow. */
PetscErrorCode graded_svd(const block *T, const block *terms, bool stiff, svd *out)
{
  const int64_t rank = T->rows->size;
  SCOPED(levels_destroy) levels l = {0};
  NEW(l.sigma, rank + 1);
  TRY(block_identity(T->rows, 0, rank, &l.rest[LEFT]));
  TRY(row_space(T, terms, &l.rest[RIGHT]));
  for (side s = LEFT; s <= RIGHT; s++) TRY(block_create(l.rest[s].rows, rank, &l.settled[s]));
  for (int64_t found = 1; found && l.count < rank;) TRY(settle_level(T, stiff, &l, &found));
  TRY(svd_from_triplets(&l.settled[LEFT], l.sigma, &l.settled[RIGHT], out));
  TRY(svd_truncate(out, l.count));
  if (stiff) TRY(orthonormalise_backwards(&out->vectors[LEFT]));
  return orthonormalise_backwards(&out->vectors[RIGHT]);
}
