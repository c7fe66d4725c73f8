#include "routes/lsqr/exact_spectrum.h"

#include "routes/machine.h"

static const double usual_steps = 100;
static const double brief = 0.3; /* seconds */

static demand for_spectrum(const demand *d)
{
  return (demand){.quantities = SET(RISK),
                  .points = d->points,
                  .least_alpha = d->least_alpha,
                  .tikhonov = true,
                  .tol = d->tol,
                  .memory = d->memory,
                  .seed = d->seed};
}

/* The times are those of one process, so that the choice is the same on any number. A matrix-free A takes a
 * product for each column. */
double exact_spectrum_bytes(const tikho_outline *o, const demand *d, int64_t probes)
{
  if (!(d->quantities & SET(RISK))) return 0;
  if (o->storage == TIKHO_MATRIX_FREE && (double)o->n > usual_steps * (double)probes) return 0;
  const demand dense = for_spectrum(d);
  tikho_outline alone = *o;
  alone.processes = 1;
  const double probing = usual_steps * machine_pass_seconds(&alone, probes);
  if (svd_route.cost(&alone, &dense).seconds > fmin(brief, probing)) return 0;
  const double bytes = svd_route.cost(o, &dense).bytes;
  return bytes <= ledger_allowance(d->memory, FOR_WIDE_BLOCKS) ? bytes : 0;
}

PetscErrorCode exact_spectrum_create(const equations *e, const demand *d, fit **out)
{
  const demand dense = for_spectrum(d);
  TRY(svd_route.create(e, &dense, out));
  for (bool finished = false; !finished;)
    TRY((*out)->methods->advance(*out, &(fit_goal){.final = true}, &finished));
  return OK;
}
