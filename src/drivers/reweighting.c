/* Iteratively reweighted least squares (Holland and Welsch, 1977). */
#include "drivers/drivers.h"
#include "plan/loss.h"

/* The median is found by bisection. */
PetscErrorCode robust_deviation(const block *sizes, const block *weights, double precision, double *deviation)
{
  const double normal_median = 0.6744897501960817; /* of |r|, in deviations */
  double low = 0, high;
  TRY(block_largest(sizes, &high));
  for (int step = 0; step < 80 && high - low > precision * high; step++) {
    const double middle = (low + high) / 2;
    double excess = 0; /* of the rows above the middle over the rest */
    for (int64_t i = 0; i < sizes->rows->count; i++)
      if (weights->values[i] > 0) excess += sizes->values[i] > middle ? 1 : -1;
    TRY(sum_all(sizes->rows->comm, 1, &excess));
    *(excess > 0 ? &low : &high) = middle;
  }
  *deviation = high / normal_median;
  return OK;
}

PetscErrorCode reweight(const tikho_options *o, const block *given, const block *residual, block *weights)
{
  SCRATCH_BLOCK(sizes, given->rows, 1);
  for (int64_t i = 0; i < given->rows->count; i++)
    sizes.values[i] = sqrt(given->values[i]) * fabs(residual->values[i]);
  double deviation = o->noise_std;
  if (deviation == 0) TRY(robust_deviation(&sizes, given, 0, &deviation));
  const loss *l = loss_named(o->loss);
  for (int64_t i = 0; deviation > 0 && i < given->rows->count; i++)
    weights->values[i] = given->values[i] * l->weight(sizes.values[i] / deviation);
  return OK;
}
