#include "routes/lsqr/expansion.h"

typedef struct iterate {
  int64_t column; /* of the bidiagonalisation */
  damped state;
  block xw;    /* two columns: x, and the direction w */
  bool moving; /* in the present step */
} iterate;

/* Appends one, in room that the caller has made. */
static PetscErrorCode iterates_add(iterates *set, const golub_kahan *g, int64_t column, double alpha)
{
  iterate *it = &set->items[set->count++];
  *it = (iterate){.column = column, .state = damped_start(g->entries[column], alpha)};
  return block_create(g->V.rows, 2, &it->xw);
}

static void iterates_destroy(iterates *set)
{
  for (int64_t i = 0; i < set->count; i++) block_destroy(&set->items[i].xw);
  free_scratch(&set->items);
  golub_kahan_destroy(&set->own);
}

static PetscErrorCode iterates_checkpoint(void *state, store *s)
{
  iterates *set = state;
  if (set->own.width) TRY(golub_kahan_checkpoint(&set->own, s));
  for (iterate *it = set->items; it < set->items + set->count; it++) {
    TRY(store_shared(s, "lane", &it->column, sizeof it->column));
    TRY(store_shared(s, "state", &it->state, sizeof it->state));
    TRY(store_block(s, "iterate", &it->xw));
  }
  return OK;
}

/* x += stride w, then w <- scale v - carry w, on some local rows. */
VECTORISED static void move(const iterate *it, double scale, const block *V, int64_t begin, int64_t end)
{
  const double stride = it->state.stride, carry = it->state.carry, *v = V->values + it->column;
  const int64_t width = V->width;
  double *xw = it->xw.values;
#pragma omp simd
  for (int64_t i = begin; i < end; i++) {
    const double w = xw[2 * i + 1];
    xw[2 * i] += stride * w;
    xw[2 * i + 1] = scale * v[i * width] - carry * w;
  }
}

/* Brings every iterate that has not frozen to the given step. V is the block that g held after that step, or
 * its leading columns. Call it for steps 0, 1, 2, ... in turn. */
static void absorb(iterates *set, const golub_kahan *g, const block *V, int64_t step, const stopping *stop)
{
  for (iterate *it = set->items; it < set->items + set->count; it++) {
    it->moving = !damped_exhausted(&it->state, stop);
    if (it->moving && step) damped_follow(&it->state, golub_kahan_bidiagonal(g, it->column));
  }
  const int64_t tile = max64(64, (1 << 14) / V->width); /* rows of V that stay in cache */
  for (int64_t begin = 0; begin < V->rows->count; begin += tile)
    for (const iterate *it = set->items; it < set->items + set->count; it++) {
      const double norm = entry_at(golub_kahan_bidiagonal(g, it->column), step).norm_v;
      if (it->moving) move(it, quotient(1, norm), V, begin, min64(begin + tile, V->rows->count));
    }
}

PetscErrorCode expansion_record(expansion *s)
{
  const golub_kahan *g = s->g;
  if (g->steps == s->basis.count && s->basis.count < s->budget) {
    TRY(basis_extend(&s->basis, g->V.rows, s->B->width));
    block_copy_columns(&g->V, 0, s->B->width, basis_last(&s->basis), 0);
  } else
    basis_drop(&s->basis);
  absorb(&s->carried, g, &g->V, g->steps, s->stop);
  return OK;
}

PetscErrorCode expansion_carry(expansion *s, int64_t count, const tikho_point *points)
{
  if (!s->basis.count) return OK;
  NEW(s->carried.items, s->B->width * count);
  for (int64_t i = 0; i < s->B->width * count; i++)
    TRY(iterates_add(&s->carried, s->g, i / count, points[i % count].alpha));
  for (int64_t j = 0; j < s->basis.count; j++) absorb(&s->carried, s->g, &s->basis.vectors[j], j, s->stop);
  basis_drop(&s->basis);
  return OK;
}

static bool has_converged(const expansion *s, const damped *d)
{
  return damped_error(d, s->stop) <= s->stop->tol;
}

/* This takes no products, so a stopped run does not keep it. */
static PetscErrorCode form_from_basis(const expansion *s, const selection *wanted, iterates *set)
{
  for (int64_t i = 0; i < wanted->count; i++)
    TRY(iterates_add(set, s->g, wanted->targets[i], wanted->points[i].alpha));
  const int64_t between_polls = 1 + (1 << 26) / (wanted->count * s->g->V.rows->size);
  for (int64_t j = 1; j <= s->basis.count; j++) {
    absorb(set, s->g, &s->basis.vectors[j - 1], j - 1, s->stop);
    if (j % between_polls == 0)
      TRY(monitor_poll(s->monitor, s->g->steps, (double)j / (double)s->basis.count));
  }
  return OK;
}

/* Rounding makes two runs of the recurrence drift apart, so the second has its own bidiagonal and its own
 * test. A solution that converged in the first run may take longer; any other gets as many steps. */
static PetscErrorCode second_pass(const expansion *s, const selection *wanted, iterates *set)
{
  SCRATCH(int64_t, place, s->B->width); /* of each target among the distinct ones, from 1 */
  SCRATCH(int64_t, distinct, s->B->width);
  SCRATCH(int64_t, limits, wanted->count);
  int64_t width = 0, longest = 1;
  for (int64_t i = 0; i < wanted->count; i++) {
    const int64_t target = wanted->targets[i];
    if (!place[target]) place[target] = ++width;
    distinct[place[target] - 1] = target;
    const damped first =
        damped_replay(golub_kahan_bidiagonal(s->g, target), wanted->points[i].alpha, s->stop);
    limits[i] = has_converged(s, &first) ? 2 * first.steps + 20 : first.steps;
    longest = max64(longest, first.steps);
  }
  golub_kahan *g = &set->own;
  EMPTY_BLOCK(start);
  TRY(block_pick_columns(s->B, width, distinct, &start));
  TRY(golub_kahan_start(s->g->A, NULL, &start, g));
  for (int64_t i = 0; i < wanted->count; i++)
    TRY(iterates_add(set, g, place[wanted->targets[i]] - 1, wanted->points[i].alpha));
  absorb(set, g, &g->V, 0, s->stop);

  OPEN_SECTION(kept, s->monitor, "second pass", selection_key(wanted), iterates_checkpoint, .state = set);
  for (int64_t i = 0; i < wanted->count; i++)
    while (g->steps < limits[i] && !has_converged(s, &set->items[i].state)) {
      TRY(golub_kahan_step(g));
      absorb(set, g, &g->V, g->steps, s->stop);
      TRY(monitor_step(s->monitor, g->steps, fmin(1, (double)g->steps / (double)longest)));
    }
  return OK;
}

PetscErrorCode expansion_expand(const expansion *s, const selection *wanted, block *X, bool *converged)
{
  const int64_t each = s->carried.count / s->B->width;
  SCRATCH(const iterate *, carried, wanted->count);
  bool all_carried = true;
  for (int64_t i = 0; i < wanted->count; i++) {
    for (int64_t at = wanted->targets[i] * each; at < (wanted->targets[i] + 1) * each; at++)
      if (s->carried.items[at].state.alpha == wanted->points[i].alpha) carried[i] = &s->carried.items[at];
    all_carried = all_carried && carried[i];
  }
  SCOPED(iterates_destroy) iterates formed = {0};
  NEW(formed.items, wanted->count);
  if (!all_carried) TRY((s->basis.count ? form_from_basis : second_pass)(s, wanted, &formed));
  for (int64_t i = 0; i < wanted->count; i++) {
    const iterate *it = all_carried ? carried[i] : &formed.items[i];
    block_copy_columns(&it->xw, 0, 1, X, i);
    converged[i] = has_converged(s, &it->state);
  }
  return OK;
}

PetscErrorCode expansion_checkpoint(expansion *s, store *file)
{
  int64_t carried = s->carried.count;
  TRY(basis_checkpoint(&s->basis, s->g->V.rows, s->B->width, file));
  TRY(store_shared(file, "iterates", &carried, sizeof carried));
  if (store_reading(file) && carried) NEW(s->carried.items, carried);
  while (s->carried.count < carried) TRY(iterates_add(&s->carried, s->g, 0, 0));
  return iterates_checkpoint(&s->carried, file);
}

void expansion_destroy(expansion *s)
{
  basis_drop(&s->basis);
  iterates_destroy(&s->carried);
}
