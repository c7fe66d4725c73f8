#include "routes/factor/cost.h"

#include "routes/machine.h"

static const double most_grams = 6e8; /* an ordering takes thrice as many, and may count in 32 bits */

/* A factor with c_j entries in column j takes sum c_j^2 flops, which is at least (sum c_j)^2 / n. */
static void set_entries(factor_sizes *s, double entries)
{
  s->entries = entries;
  s->flops = entries * entries / s->n;
}

void factor_add_term(factor_sizes *s, int64_t rows, int64_t nonzeros)
{
  const double length = (double)nonzeros / (double)max64(1, rows);
  s->terms++;
  s->nonzeros += (double)nonzeros;
  s->products += (double)nonzeros * length / 2;
  s->grams = fmax(s->grams, fmax(s->n, fmin(s->n, (double)nonzeros) * length / 2));
  set_entries(s, s->grams);
}

factor_sizes factor_least_sizes(const tikho_outline *A, int64_t covariates)
{
  factor_sizes s = {(double)A->m, (double)A->n, .covariates = (double)covariates};
  factor_add_term(&s, A->m, A->nonzeros);
  return s;
}

/* Times are counted in the bytes that would take as long to read. Small panels wait on memory and on calls,
 * and only large ones on arithmetic. */
normal_cost factor_cost(const factor_sizes *s, normal_work work)
{
  const double analysis = 400 * s->nonzeros + 8 * s->products + 1200 * s->grams + 30 * s->entries;
  const double solve = 24 * (s->entries + s->nonzeros) + 400 * s->n;
  const double panels = 100 * s->entries + 2 * s->flops * machine.bandwidth / machine.flops;
  const double traffic = work.analyses * analysis + work.solves * solve + work.leverages * 300 * s->products +
                         work.inversions * 2 * panels +
                         work.factorisations * (panels + (2 + s->covariates) * solve);
  const double vectors = s->m * (4 + 3 * s->covariates) + s->n * (12 + 10 * s->terms + 5 * s->covariates);
  const double overlap = 192 * sqrt(2 * s->entries);
  return (normal_cost){28 * s->nonzeros + (16 + 10 * s->terms) * s->grams + 17 * s->entries +
                           8 * (vectors + overlap),
                       traffic / machine.bandwidth};
}

bool factor_is_within(const factor_sizes *s, normal_work work, normal_cost limit)
{
  const normal_cost cost = factor_cost(s, work);
  return s->grams <= most_grams && cost.bytes <= limit.bytes && cost.seconds <= limit.seconds;
}

double factor_most_grams(factor_sizes s, double fill, normal_work work, normal_cost limit)
{
  const double triangle = s.n * (s.n + 1) / 2;
  while (s.grams < 2 * triangle && factor_is_within(&s, work, limit)) {
    s.grams *= 1.05;
    set_entries(&s, fmin(fill * s.grams, triangle));
  }
  return s.grams;
}

double factor_most_entries(factor_sizes s, normal_work work, normal_cost limit)
{
  while (s.entries < s.n * s.n && factor_is_within(&s, work, limit)) set_entries(&s, 1.05 * s.entries);
  return s.entries;
}
