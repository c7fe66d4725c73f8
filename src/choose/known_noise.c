/* The rules that are told the deviation S of a datum. */
#include "choose/rule.h"

/* (|r|^2 + 2 S^2 dof) / m - S^2, whose mean is the mean squared error of the fitted values. */
double upre_score(const curve *c, int64_t i)
{
  return (c->values[RESIDUAL][i] + 2 * c->noise_variance * (c->values[DOF][i] + c->intercept)) / c->data -
         c->noise_variance;
}

/* |r|^2 over its target, three deviations of chi-squared above the mean. Aiming at m S^2 itself overfits
 * badly whenever the noise drawn was larger than its expectation. */
double discrepancy_score(const curve *c, int64_t i)
{
  return c->values[RESIDUAL][i] / (c->noise_variance * (c->data + 3 * sqrt(2 * c->data)));
}
