/* The rules' scores, and the table of rules. S is the deviation of a datum, where the user gives it. */
#include "choose/rule.h"

/* m |r|^2 / (m - dof)^2: leave-one-out with the mean leverage for every row (Golub, Heath and Wahba, 1979).
 */
static double gcv_score(const curve *c, int64_t i)
{
  const double freedom = c->values[FREEDOM][i];
  return freedom > 0 ? c->data * (c->values[RESIDUAL][i] / freedom) / freedom : NAN;
}

/* Robust GCV (Lukas, 2006) penalises the mean influence of a datum, which raises the score at small alpha. */
static double robust(const curve *c, int64_t i, double gamma)
{
  return gcv_score(c, i) * (gamma + (1 - gamma) * (c->values[DOF_SQUARE][i] + c->eliminated) / c->data);
}

static double robust_gcv_score(const curve *c, int64_t i)
{
  return robust(c, i, 0.1);
}

static double mild_gcv_score(const curve *c, int64_t i)
{
  return robust(c, i, 0.3);
}

/* GCV in which each degree of freedom costs more (Kim and Gu, 2004). Robust GCV smooths far too much under tv
 * and l1, whose filters are all near 0 or 1. The unevenness allows for rows of unlike leverage. */
static double inflated_gcv_score(const curve *c, int64_t i)
{
  const double inflation = 1.1, freedom = c->values[FREEDOM][i] - (inflation - 1) * c->values[DOF][i];
  const double uneven = isnan(c->values[UNEVENNESS][i]) ? 1 : c->values[UNEVENNESS][i];
  return freedom > 0 ? uneven * c->data * (c->values[RESIDUAL][i] / freedom) / freedom : NAN;
}

/* (|r|^2 + 2 S^2 dof) / m - S^2, an unbiased estimate of the fit's mean squared error (Mallows, 1973). */
static double upre_score(const curve *c, int64_t i)
{
  return (c->values[RESIDUAL][i] + 2 * c->noise_variance * (c->values[DOF][i] + c->eliminated)) / c->data -
         c->noise_variance;
}

/* Morozov's principle (1966): |r|^2 over a target three deviations of chi-squared above the mean. Aiming at m
 * S^2 itself overfits badly whenever the noise drawn was larger than its expectation. */
static double discrepancy_score(const curve *c, int64_t i)
{
  return c->values[RESIDUAL][i] / (c->noise_variance * (c->data + 3 * sqrt(2 * c->data)));
}

/* b^T (I - H) b / det(I - H)^(1/k), over k, on the k penalised directions of the data space: the likelihood
 * of a Gaussian prior on L x, with the noise variance profiled out (Wahba, 1985). */
static double reml_score(const curve *c, int64_t i)
{
  const double k = c->data - c->eliminated - c->unpenalised;
  const double objective = c->values[RESIDUAL][i] + c->grid->points[i].alpha * c->values[PENALTY][i];
  return objective / k * exp(c->values[LOG_DET][i] / k);
}

/* The L-curve is log |L x| against log |r| (Hansen and O'Leary, 1993). Its tangent is b (t, -1) for each unit
 * of log alpha, with b = BEND / |L x|^2 and t = alpha |L x|^2 / |r|^2, which gives the curvature in closed
 * form. */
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

/* Negative where the curve bends like the corner of an L. */
static double lcurve_score(const curve *c, int64_t i)
{
  const tikho_point point = c->grid->points[i];
  return point.rank == TIKHO_UNSET && point.steps == TIKHO_UNSET ? -curvature(c, i) : depth(c, i);
}

const rule rules[] = {
    {"decay", "nearest to the solution expected from the fitted decay of U^T b", .source = RISK,
     .needs = SET(RISK), .unit = SOLUTION_SQUARED},
    {"gcv", "generalised cross-validation", gcv_score, .needs = SET(FREEDOM), .unit = DATA_SQUARED},
    {"rgcv", "robust GCV, which shuns small alpha", robust_gcv_score, .needs = SET(FREEDOM) | SET(DOF_SQUARE),
     .unit = DATA_SQUARED},
    {"mgcv", "mildly robust GCV, between those two", mild_gcv_score, .needs = SET(FREEDOM) | SET(DOF_SQUARE),
     .unit = DATA_SQUARED},
    {"loo", "leave-one-out", .source = LOO, .standard_error = LOO_SE, .needs = SET(LOO) | SET(LOO_SE),
     .unit = DATA_SQUARED},
    {"cv", "K-fold cross-validation", .source = CV, .standard_error = CV_SE, .needs = SET(CV) | SET(CV_SE),
     .unit = DATA_SQUARED},
    {"holdout", "the error on a held-out set", .source = HOLDOUT, .standard_error = HOLDOUT_SE,
     .needs = SET(HOLDOUT) | SET(HOLDOUT_SE), .unit = DATA_SQUARED},
    {"discrepancy", "the smallest solution that fits to within the noise", discrepancy_score,
     .needs_noise = true, .prefers = WITHIN_ONE},
    {"upre", "unbiased predictive risk, from the noise level", upre_score, .needs = SET(DOF),
     .needs_noise = true, .unit = DATA_SQUARED},
    {"reml", "restricted maximum likelihood", reml_score, .needs = SET(LOG_DET),
     .undefined_on = RANK_AXIS | STEPS_AXIS, .unit = DATA_SQUARED},
    {"lcurve", "the corner of the L-curve", lcurve_score, .needs = SET(BEND), .single_axis = true,
     .prefers = CORNER},
    {"quasi", "quasi-optimality: where the solution changes least", .source = CHANGE, .needs = SET(CHANGE),
     .single_axis = true, .prefers = LOWEST_DIP, .unit = SOLUTION_SQUARED},
    {"igcv", "GCV with inflated degrees of freedom, for tv and l1", inflated_gcv_score,
     .needs = SET(FREEDOM) | SET(DOF) | SET(UNEVENNESS), .unit = DATA_SQUARED, .averaged = true,
     .on_request = true},
    {"refit", "for tv and l1: nearest to a refit of igcv's solution that shrinks less", .source = DISTANCE,
     .needs = SET(FREEDOM) | SET(DOF) | SET(UNEVENNESS) | SET(DISTANCE), .unit = SOLUTION_SQUARED,
     .pilot = "igcv", .on_request = true},
};
const int rule_count = LENGTH(rules);
_Static_assert(LENGTH(rules) <= TIKHO_MAX_PICKS, "every rule may have a pick");

const rule *rule_named(const char *name)
{
  for (int i = 0; i < rule_count; i++)
    if (!strcmp(rules[i].name, name)) return &rules[i];
  return NULL;
}

bool rule_defined(const rule *r, unsigned axes)
{
  return !(r->undefined_on & axes) && !(r->single_axis && axes == (ALPHA_AXIS | RANK_AXIS));
}

tikho_entry tikho_rule(int index)
{
  if (index == 0) return (tikho_entry){"auto", "leave-one-out for a regression, else the fitted decay"};
  if (index > 0 && index <= rule_count) return (tikho_entry){rules[index - 1].name, rules[index - 1].summary};
  return index == rule_count + 1 ? (tikho_entry){"none", "sweep, and choose nothing"} : (tikho_entry){0};
}
