#include "choose/rule.h"

/* m |r|^2 / (m - dof)^2: leave-one-out with every leverage replaced by the mean. */
double gcv_score(const curve *c, int64_t i)
{
  const double freedom = c->values[FREEDOM][i];
  return freedom > 0 ? c->data * (c->values[RESIDUAL][i] / freedom) / freedom : NAN;
}

/* Lukas's factor charges for the mean influence of a datum, which lifts GCV's flat tail at small alpha. */
static double robust(const curve *c, int64_t i, double gamma)
{
  return gcv_score(c, i) * (gamma + (1 - gamma) * (c->values[DOF_SQUARE][i] + c->intercept) / c->data);
}

double robust_gcv_score(const curve *c, int64_t i)
{
  return robust(c, i, 0.1);
}

double mild_gcv_score(const curve *c, int64_t i)
{
  return robust(c, i, 0.3);
}
