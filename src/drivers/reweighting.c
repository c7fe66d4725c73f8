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

PetscErrorCode residual_deviation(const block *weights, const block *residual, double *deviation)
{
  SCRATCH_BLOCK(sizes, weights->rows, 1);
  for (int64_t i = 0; i < weights->rows->count; i++)
    sizes.values[i] = sqrt(weights->values[i]) * fabs(residual->values[i]);
  return robust_deviation(&sizes, weights, 0, deviation);
}

/* Under Huber's weights, an outlier's weighted square still grows with its size, and a rule would take that
 * for noise. So while it chooses, the square stops growing at three deviations. */
PetscErrorCode reweight(const tikho_options *o, bool choosing, const block *residual, inputs *in)
{
  const double gross = 3, factor = loss_size_factor(o->loss);
  const loss *l = loss_named(o->loss);
  const block *given = in->user_weights;
  double deviation = o->noise_std;
  if (deviation == 0) TRY(residual_deviation(given, residual, &deviation));
  for (int64_t i = 0; deviation > 0 && i < given->rows->count; i++) {
    const double size = sqrt(given->values[i]) * fabs(residual->values[i]) / deviation;
    const double capped = choosing ? fmin(size, gross) : size, cut = capped < size ? capped / size : 1;
    in->weights.values[i] = given->values[i] * l->weight(factor * capped) * cut * cut;
  }
  /* Under normal noise, the slope of |r| grows with a shift of r as that of r^2 / (S sqrt(2 pi)) does, and
   * has 2 / pi of its efficiency. */
  if (l->absolute && deviation > 0) in->alpha_unit = sqrt(8 / PETSC_PI) * deviation;
  return OK;
}
