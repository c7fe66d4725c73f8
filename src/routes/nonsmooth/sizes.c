#include "routes/nonsmooth/sizes.h"

#include "routes/nonsmooth/records.h"

int nonsmooth_axes(const tikho_outline *o)
{
  if (!o->penalty) return 0;
  return o->shape[0] ? 1 + (o->shape[1] > 1) + (o->shape[2] > 1) : 3; /* a mask hides them */
}

double nonsmooth_solves(const tikho_outline *o, const demand *d)
{
  const int64_t searched = 16;
  return (double)(o->targets * (d->choosing ? min64(d->points, searched) : d->points));
}

int64_t nonsmooth_probes(const tikho_outline *o, const demand *d, bool iterates)
{
  if (!(d->quantities & TRACES)) return 0;
  return !iterates || o->m < 500 ? SPARSE_LANES - 1 : o->m < 2000 ? 3 : 1;
}

static double vector_bytes(const tikho_outline *o)
{
  return sizeof(double) * ceil((double)o->n / o->processes);
}

double nonsmooth_solution_bytes(const tikho_outline *o, const demand *d, bool iterates)
{
  const int64_t vectors = iterates ? (1 + nonsmooth_axes(o)) * (1 + nonsmooth_probes(o, d, true)) : 1;
  return (double)vectors * vector_bytes(o);
}

int64_t nonsmooth_capacity(const tikho_outline *o, const demand *d, bool iterates)
{
  const double each = (double)o->targets * nonsmooth_solution_bytes(o, d, iterates);
  const int64_t most = min64(d->points + 1, iterates ? 32 : 256);
  return (int64_t)clamp(ledger_allowance(d->memory, FOR_BASIS) / each, 1, (double)most);
}

double nonsmooth_common_bytes(const tikho_outline *o, const demand *d, bool iterates)
{
  const double kept = (double)nonsmooth_capacity(o, d, iterates) * nonsmooth_solution_bytes(o, d, iterates);
  const double refit = d->quantities & SET(DISTANCE) ? vector_bytes(o) : 0;
  return (double)o->targets * (kept + refit + (double)d->points * sizeof(record)) +
         (4 * nonsmooth_axes(o) + 2) * vector_bytes(o);
}
