#include "plan/footprint.h"

/* The vectors of one solution while it is formed and checked. */
static double solution_bytes(const tikho_outline *o)
{
  return sizeof(double) * (2 * (double)o->m + 4 * (double)o->n) / o->processes;
}

int64_t footprint_batch(const tikho_outline *o, ledger memory)
{
  const int64_t ample = max64(4, min64(4096, (1 << 22) / ((o->m + o->n) / o->processes + 1)));
  return (int64_t)fmax(1, fmin((double)ample, ledger_allowance(memory, FOR_WIDE_BLOCKS) / solution_bytes(o)));
}

double footprint_of_data(const specification *s, const demand *d)
{
  const tikho_outline *o = &s->outline;
  const double m = (double)o->m, n = (double)o->n, targets = (double)o->targets,
               members = (double)s->options.ensemble;
  const double vectors =
      m * (4 * targets + members + 2) + n * ((d->uncertainty ? 5 : 1) * targets + 2 * members + 2);
  const double swept = s->options.all_targets ? targets : fmin(targets, 100);
  return (matrix_stored_bytes(o) + 8 * vectors) / o->processes + 8 * (double)d->points * (12 * swept + 20) +
         (o->storage == TIKHO_MATRIX_FREE ? 0 : 16 * n);
}

double footprint_of_drivers(const specification *s, const demand *d, const route_cost *fit_cost)
{
  const tikho_outline *o = &s->outline;
  const double pairs = (double)o->targets * (double)d->points;
  const double predictions = fmin(pairs, (double)footprint_batch(o, d->memory)) * solution_bytes(o) / 2;
  if (d->quantities & SET(CV)) return fit_cost->bytes + predictions;
  return d->quantities & SET(HOLDOUT) ? predictions : 0;
}
