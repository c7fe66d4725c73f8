/* Iteratively reweighted least squares (Holland and Welsch, 1977). */
#include "drivers/drivers.h"
#include "plan/loss.h"

/* By bisection, over the rows of positive weight. */
static PetscErrorCode median_size(const block *sizes, const block *weights, double *median)
{
  double low = 0;
  TRY(block_largest(sizes, median));
  for (int step = 0; step < 80; step++) {
    const double middle = (low + *median) / 2;
    double excess = 0; /* of the rows above the middle over the rest */
    for (int64_t i = 0; i < sizes->rows->count; i++)
      if (weights->values[i] > 0) excess += sizes->values[i] > middle ? 1 : -1;
    TRY(sum_all(sizes->rows->comm, 1, &excess));
    *(excess > 0 ? &low : median) = middle;
  }
  return OK;
}

PetscErrorCode reweight(const tikho_options *o, const block *given, const block *residual, block *weights)
{
  const double normal_median = 0.6744897501960817; /* of |r|, in deviations */
  SCRATCH_BLOCK(sizes, given->rows, 1);
  for (int64_t i = 0; i < given->rows->count; i++)
    sizes.values[i] = sqrt(given->values[i]) * fabs(residual->values[i]);
  double median = normal_median * o->noise_std;
  if (median == 0) TRY(median_size(&sizes, given, &median));
  const loss *l = loss_named(o->loss);
  for (int64_t i = 0; median > 0 && i < given->rows->count; i++)
    weights->values[i] = given->values[i] * l->weight(normal_median * sizes.values[i] / median);
  return OK;
}
