#include "routes/lsqr/quadrature.h"

enum { BATCH = 1024 };

/* Each column's values are packed as count, outside, sigma and beta. */
static int64_t packed_length(const ritz_batch *b)
{
  return 2 + 2 * ritz_capacity(b->steps);
}

static double *packed_at(const ritz_batch *b, int64_t index)
{
  return b->packed + (index - b->first) * packed_length(b);
}

static ritz_values unpack(const ritz_batch *b, int64_t index)
{
  double *values = packed_at(b, index);
  return (ritz_values){(int64_t)values[0], values + 2, values + 2 + ritz_capacity(b->steps), values[1]};
}

static bool holds(const ritz_batch *b, const golub_kahan *g, int64_t index)
{
  return b->steps == g->steps && index >= b->first && index < b->first + b->count;
}

static PetscErrorCode compute(ritz_batch *b, const golub_kahan *g, double noise, int64_t first, int64_t count)
{
  const layout *l = g->V.rows;
  FREE(b->packed);
  *b = (ritz_batch){.steps = g->steps, .first = first, .count = count};
  NEW(b->packed, count * packed_length(b));
  for (int64_t index = first; index < first + count; index++) {
    if (index % l->processes != l->process) continue;
    ritz_values r = unpack(b, index);
    TRY(ritz_compute(golub_kahan_bidiagonal(g, index), noise, &r));
    packed_at(b, index)[0] = (double)r.count;
    packed_at(b, index)[1] = r.outside;
  }
  return sum_all(l->comm, count * packed_length(b), b->packed);
}

/* Joins the probes' rules into one, whose weights sum to the dimension of the data space. */
static PetscErrorCode pool(quadrature *cache, int64_t freedom)
{
  const ritz_batch *b = &cache->probes;
  FREE(cache->node);
  NEW(cache->node, 2 * b->count * ritz_capacity(b->steps) + 2);
  cache->weight = cache->node + b->count * ritz_capacity(b->steps) + 1;
  int64_t nodes = 0;
  double outside = 0, total = 0;
  for (int64_t index = b->first; index < b->first + b->count; index++) {
    const ritz_values r = unpack(b, index);
    for (int64_t i = 0; i < r.count; i++, nodes++) {
      cache->node[nodes] = r.sigma[i];
      cache->weight[nodes] = r.beta[i] * r.beta[i];
    }
    outside += r.outside;
  }
  cache->weight[nodes] = outside;
  cache->nodes = nodes + 1;
  for (int64_t i = 0; i < cache->nodes; i++) total += cache->weight[i];
  for (int64_t i = 0; total > 0 && i < cache->nodes; i++) cache->weight[i] *= (double)freedom / total;
  return OK;
}

PetscErrorCode quadrature_describe(quadrature *cache, const equations *e, const golub_kahan *g, double noise,
                                   int64_t first, int64_t count, spectrum *out)
{
  const int64_t targets = e->B.width;
  if (g->width > targets && !holds(&cache->probes, g, targets)) {
    TRY(compute(&cache->probes, g, noise, targets, g->width - targets));
    TRY(pool(cache, equations_freedom(e)));
  }
  if (!holds(&cache->targets, g, first)) TRY(compute(&cache->targets, g, noise, first, min64(count, BATCH)));
  const ritz_values r = unpack(&cache->targets, first);
  *out = (spectrum){.count = r.count,
                    .targets = 1,
                    .sigma = r.sigma,
                    .beta = r.beta,
                    .outside = packed_at(&cache->targets, first) + 1,
                    .ritz = true,
                    .nodes = cache->nodes,
                    .node = cache->node,
                    .weight = cache->weight};
  return OK;
}

void quadrature_destroy(quadrature *cache)
{
  free_scratch(&cache->targets.packed);
  free_scratch(&cache->probes.packed);
  free_scratch(&cache->node);
}
