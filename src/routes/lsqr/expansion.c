#include "routes/lsqr/expansion.h"

static void drop_basis(expansion *s)
{
  for (int64_t j = 0; j < s->stored; j++) block_destroy(&s->basis[j]);
  free_scratch(&s->basis);
  s->basis = NULL;
  s->stored = 0;
}

static PetscErrorCode extend_basis(expansion *s)
{
  if (!(s->stored & (s->stored - 1))) /* at each power of two */
    TRY(PetscRealloc((size_t)max64(1, 2 * s->stored) * sizeof *s->basis, &s->basis));
  return block_create(s->g->V.rows, s->B->width, &s->basis[s->stored++]);
}

PetscErrorCode expansion_record(expansion *s)
{
  const golub_kahan *g = s->g;
  if (g->steps == s->stored && s->stored < s->budget) {
    TRY(extend_basis(s));
    block_copy_columns(&g->V, 0, s->B->width, &s->basis[g->steps], 0);
  } else
    drop_basis(s);
  return iterates_absorb(&s->carried, g, &g->V, g->steps, s->stop);
}

static PetscErrorCode absorb_basis(const expansion *s, iterates *set)
{
  for (int64_t j = 0; j < s->stored; j++) TRY(iterates_absorb(set, s->g, &s->basis[j], j, s->stop));
  return OK;
}

PetscErrorCode expansion_carry(expansion *s, int64_t count, const tikho_point *points)
{
  if (!s->stored) return OK;
  TRY(iterates_create(s->g->V.rows, s->B->width * count, &s->carried));
  for (int64_t i = 0; i < s->carried.count; i++)
    iterate_start(&s->carried.items[i], s->g, i / count, points[i % count].alpha);
  TRY(absorb_basis(s, &s->carried));
  drop_basis(s);
  return OK;
}

/* Copies an iterate to a column of X, and says whether it has converged. */
static bool deliver(const expansion *s, const iterate *it, block *X, int64_t column)
{
  block_copy_columns(&it->xw, 0, 1, X, column);
  return damped_error(&it->state, s->stop) <= s->stop->tol;
}

/* Whether every wanted solution was carried. */
static bool copy_carried(const expansion *s, const selection *wanted, block *X, bool *converged)
{
  const int64_t each = s->carried.count / s->B->width;
  for (int64_t i = 0; i < wanted->count; i++) {
    int64_t at = wanted->targets[i] * each;
    const int64_t end = at + each;
    while (at < end && s->carried.items[at].state.alpha != wanted->points[i].alpha) at++;
    if (at == end) return false;
    converged[i] = deliver(s, &s->carried.items[at], X, i);
  }
  return true;
}

/* Starts a bidiagonalisation with a lane for each distinct target, and the iterates on it. */
static PetscErrorCode restart(const expansion *s, const selection *wanted, golub_kahan *g, iterates *set)
{
  SCRATCH(int64_t, place, s->B->width); /* from 1 */
  int64_t lanes = 0;
  for (int64_t i = 0; i < wanted->count; i++)
    if (!place[wanted->targets[i]]) place[wanted->targets[i]] = ++lanes;
  SCRATCH_BLOCK(start, s->B->rows, lanes);
  for (int64_t target = 0; target < s->B->width; target++)
    if (place[target]) block_copy_columns(s->B, target, 1, &start, place[target] - 1);
  TRY(golub_kahan_start(s->g->A, NULL, &start, g));
  for (int64_t i = 0; i < wanted->count; i++)
    iterate_start(&set->items[i], g, place[wanted->targets[i]] - 1, wanted->points[i].alpha);
  return OK;
}

/* Rounding makes two runs of the recurrence drift apart, so the second has its own couplings and its own
 * test. A solution that converged in the first run may take longer; any other gets as many steps. */
static PetscErrorCode second_pass(const expansion *s, const selection *wanted, iterates *set)
{
  SCOPED(golub_kahan_destroy) golub_kahan g = {0};
  TRY(restart(s, wanted, &g, set));
  TRY(iterates_absorb(set, &g, &g.V, 0, s->stop));
  for (int64_t i = 0; i < wanted->count; i++) {
    const damped first =
        damped_replay(golub_kahan_lane(s->g, wanted->targets[i]), wanted->points[i].alpha, s->stop);
    const int64_t limit = damped_error(&first, s->stop) <= s->stop->tol ? 2 * first.steps + 20 : first.steps;
    while (g.steps < limit && damped_error(&set->items[i].state, s->stop) > s->stop->tol) {
      TRY(golub_kahan_step(&g));
      TRY(iterates_absorb(set, &g, &g.V, g.steps, s->stop));
    }
  }
  return OK;
}

PetscErrorCode expansion_expand(const expansion *s, const selection *wanted, block *X, bool *converged)
{
  if (copy_carried(s, wanted, X, converged)) return OK;
  SCOPED(iterates_destroy) iterates set = {0};
  TRY(iterates_create(X->rows, wanted->count, &set));
  if (s->stored) {
    for (int64_t i = 0; i < set.count; i++)
      iterate_start(&set.items[i], s->g, wanted->targets[i], wanted->points[i].alpha);
    TRY(absorb_basis(s, &set));
  } else
    TRY(second_pass(s, wanted, &set));
  for (int64_t i = 0; i < set.count; i++) converged[i] = deliver(s, &set.items[i], X, i);
  return OK;
}

PetscErrorCode expansion_checkpoint(expansion *s, store *file)
{
  int64_t stored = s->stored;
  TRY(store_shared(file, "stored", &stored, sizeof stored));
  if (store_reading(file)) drop_basis(s);
  for (int64_t j = 0; j < stored; j++) {
    if (j == s->stored) TRY(extend_basis(s));
    TRY(store_block(file, "basis", &s->basis[j]));
  }
  return iterates_checkpoint(&s->carried, s->g->V.rows, file);
}

void expansion_destroy(expansion *s)
{
  drop_basis(s);
  iterates_destroy(&s->carried);
}
