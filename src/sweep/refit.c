#include "sweep/refit.h"

static const double clear_rise = 4; /* of the squared distance, over the least */

static PetscErrorCode measure(fit *f, int64_t target, const tikho_point *point, const block *refit,
                              double *square)
{
  SCRATCH_BLOCK(x, refit->rows, 1);
  TRY(f->methods->expand(f, &(selection){1, &target, point}, &x, &(bool){false}));
  block_add(-1, refit, &x);
  TRY(block_dots(&x, &x, square));
  return broadcast_bytes(f->comm, square, sizeof *square);
}

PetscErrorCode refit_distances(fit *f, int64_t pilot, table *t, int64_t row)
{
  const int64_t target = t->first_target + row;
  const double *converged = table_row(t, CONVERGED, row);
  double *distance = table_row(t, DISTANCE, row), least = INFINITY;
  const block *refit;
  TRY(f->methods->refit(f, target, t->points[pilot], &refit));
  for (int step = 1; step >= -1; step -= 2)
    for (int64_t i = step > 0 ? pilot : pilot - 1; i >= 0 && i < t->point_count && converged[i] == 1;
         i += step) {
      TRY(measure(f, target, &t->points[i], refit, &distance[i]));
      least = fmin(least, distance[i]);
      if (distance[i] > clear_rise * least) break;
    }
  return OK;
}
