/* The L-curve is log |L x| against log |r|. Its score is negative where it bends like the corner of an L. */
#include "choose/rule.h"

/* The tangent is b (t, -1) for each unit of log alpha, with b = BEND / |L x|^2 and t = alpha |L x|^2 / |r|^2,
 * which gives the curvature in closed form. */
static double curvature(const curve *c, int64_t i)
{
  const double penalty = c->values[PENALTY][i], b = c->values[BEND][i] / penalty;
  const double t = c->grid->points[i].alpha * penalty / c->values[RESIDUAL][i];
  return t * (1 - 2 * b * (1 + t)) / (b * pow(1 + t * t, 1.5));
}

/* A discrete curve has no curvature. Its corner is the point lowest along the diagonal, where |r| |L x| is
 * least: this is the logarithm of that product, relative to the first point with a solution. */
static double depth(const curve *c, int64_t i)
{
  const double *residual = c->values[RESIDUAL], *penalty = c->values[PENALTY];
  const int64_t origin = penalty[0] == 0 && c->grid->count > 1;
  return 0.5 * log(residual[i] / residual[origin] * (penalty[i] / penalty[origin]));
}

double lcurve_score(const curve *c, int64_t i)
{
  const tikho_point point = c->grid->points[i];
  return point.rank == TIKHO_UNSET && point.steps == TIKHO_UNSET ? -curvature(c, i) : depth(c, i);
}
