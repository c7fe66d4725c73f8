#include "routes/lsqr/measures.h"

#include "matrix/probes.h"

enum { BATCH = 1024 };

/* The noise in b disturbs a rule as much as one probe does, so a few suffice, and each makes a pass dearer.
 * They scatter most where the degrees of freedom are few. With one target, these counts fill the kernels. */
int64_t probes_needed(int64_t m, int64_t n)
{
  if (m < 1 << 7 || (m < 1 << 9 && n < 1 << 12)) return min64(m, 127);
  if (m >= 1 << 20) return n < 1 << 20 ? 3 : 1;
  if (m < 1 << 11 || n < 1 << 7) return 31;
  return min64(m, n) < 1 << 15 ? 7 : 3;
}

PetscErrorCode append_probes(const equations *e, uint64_t seed, block *start)
{
  const int64_t count = start->width - e->B.width;
  const uint64_t stream = random_stream(seed, "probes");
  SCRATCH_BLOCK(probes, start->rows, count);
  probes_fill((probe_set){stream, random_sign, count, .interleaved = true}, 0, 0, &probes);
  TRY(equations_project(e, &probes));
  block_copy_columns(&probes, 0, count, start, e->B.width);
  return OK;
}

/* A record holds count, outside, sigma and beta. */
static int64_t record_length(const measure_batch *b)
{
  return 2 + 2 * ritz_capacity(b->steps);
}

static double *record_of(const measure_batch *b, int64_t index)
{
  return b->records + (index - b->first) * record_length(b);
}

static ritz_values unpack(const measure_batch *b, int64_t index)
{
  double *record = record_of(b, index);
  return (ritz_values){(int64_t)record[0], record + 2, record + 2 + ritz_capacity(b->steps), record[1]};
}

static bool holds(const measure_batch *b, const golub_kahan *g, int64_t index)
{
  return b->steps == g->steps && index >= b->first && index < b->first + b->count;
}

static PetscErrorCode measure(measure_batch *b, const golub_kahan *g, double floor, int64_t first,
                              int64_t count)
{
  const layout *l = g->V.rows;
  FREE(b->records);
  *b = (measure_batch){.steps = g->steps, .first = first, .count = count};
  NEW(b->records, count * record_length(b));
  for (int64_t index = first; index < first + count; index++) {
    if (index % l->processes != l->process) continue;
    ritz_values r = unpack(b, index);
    TRY(ritz_compute(golub_kahan_lane(g, index), floor, &r));
    record_of(b, index)[0] = (double)r.count;
    record_of(b, index)[1] = r.outside;
  }
  return sum_all(l->comm, count * record_length(b), b->records);
}

/* Joins the probes' measures into one, whose weights sum to the dimension of the data space. */
static PetscErrorCode pool(measures *cache, int64_t freedom)
{
  const measure_batch *b = &cache->probes;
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

PetscErrorCode measures_describe(measures *cache, const equations *e, const golub_kahan *g, double floor,
                                 int64_t first, int64_t count, spectrum *out)
{
  const int64_t targets = e->B.width;
  if (g->lanes > targets && !holds(&cache->probes, g, targets)) {
    TRY(measure(&cache->probes, g, floor, targets, g->lanes - targets));
    TRY(pool(cache, equations_freedom(e)));
  }
  if (!holds(&cache->targets, g, first)) TRY(measure(&cache->targets, g, floor, first, min64(count, BATCH)));
  const ritz_values r = unpack(&cache->targets, first);
  *out = (spectrum){.count = r.count,
                    .targets = 1,
                    .sigma = r.sigma,
                    .beta = r.beta,
                    .outside = record_of(&cache->targets, first) + 1,
                    .ritz = true,
                    .nodes = cache->nodes,
                    .node = cache->node,
                    .weight = cache->weight};
  return OK;
}

void measures_destroy(measures *cache)
{
  free_scratch(&cache->targets.records);
  free_scratch(&cache->probes.records);
  free_scratch(&cache->node);
}
