#include "plan/footprint.h"

#include "problem/problem.h"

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
  const double predictions = 8 * fmin(BATCH_DOUBLES, (double)(o->m + o->n) / o->processes * pairs);
  if (d->quantities & SET(CV)) return fit_cost->bytes + predictions;
  return d->quantities & SET(HOLDOUT) ? predictions : 0;
}
