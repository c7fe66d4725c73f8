#include "routes/lsqr/iterates.h"

PetscErrorCode iterates_create(const layout *columns, int64_t count, iterates *out)
{
  NEW(out->items, count + 1);
  out->count = count;
  for (int64_t i = 0; i < count; i++) TRY(block_create(columns, 2, &out->items[i].xw));
  return OK;
}

void iterate_start(iterate *it, const golub_kahan *g, int64_t index, double alpha)
{
  it->lane = index;
  it->state = damped_start(golub_kahan_lane(g, index), alpha);
}

void iterates_destroy(iterates *set)
{
  for (int64_t i = 0; i < set->count; i++) block_destroy(&set->items[i].xw);
  free_scratch(&set->items);
  *set = (iterates){0};
}

/* x += stride w, then w <- scale v - carry w. */
typedef struct {
  double stride, carry, scale;
  const double *v;
  double *xw;
} update;

VECTORISED static void apply(update u, int64_t v_stride, int64_t begin, int64_t end)
{
#pragma omp simd
  for (int64_t i = begin; i < end; i++) {
    const double w = u.xw[2 * i + 1];
    u.xw[2 * i] += u.stride * w;
    u.xw[2 * i + 1] = u.scale * u.v[i * v_stride] - u.carry * w;
  }
}

PetscErrorCode iterates_absorb(iterates *set, const golub_kahan *g, const block *V, int64_t step,
                               const stopping *stop)
{
  SCRATCH(update, updates, set->count + 1);
  int64_t count = 0;
  for (iterate *it = set->items; it < set->items + set->count; it++) {
    const lane l = golub_kahan_lane(g, it->lane);
    if (damped_exhausted(&it->state, stop)) continue;
    if (step) damped_step(&it->state, l);
    const double norm = lane_at(l, step).norm_v;
    updates[count++] = (update){it->state.stride, it->state.carry, norm > 0 ? 1 / norm : 0,
                                V->values + it->lane, it->xw.values};
  }
  const int64_t tile = max64(64, (1 << 14) / V->width); /* rows of V that stay in cache */
  for (int64_t begin = 0; count && begin < V->rows->count; begin += tile)
    for (int64_t i = 0; i < count; i++)
      apply(updates[i], V->width, begin, min64(begin + tile, V->rows->count));
  return OK;
}

PetscErrorCode iterates_checkpoint(iterates *set, const layout *columns, store *s)
{
  int64_t count = set->count;
  TRY(store_shared(s, "iterates", &count, sizeof count));
  if (store_reading(s)) TRY(iterates_create(columns, count, set));
  for (int64_t i = 0; i < count; i++) {
    iterate *it = &set->items[i];
    TRY(store_shared(s, "lane", &it->lane, sizeof it->lane));
    TRY(store_shared(s, "state", &it->state, sizeof it->state));
    TRY(store_block(s, "iterate", &it->xw));
  }
  return OK;
}
