#include "choose/rule.h"

const rule rules[] = {
    {"decay", "nearest to the solution expected from the fitted decay of U^T b", .source = RISK,
     .needs = SET(RISK), .unit = SOLUTION_SQUARED},
    {"gcv", "generalised cross-validation", gcv_score, .needs = SET(FREEDOM), .unit = DATA_SQUARED},
    {"rgcv", "robust GCV, which shuns small alpha", robust_gcv_score, .needs = SET(FREEDOM) | SET(DOF_SQUARE),
     .unit = DATA_SQUARED},
    {"mgcv", "mildly robust GCV, between those two", mild_gcv_score, .needs = SET(FREEDOM) | SET(DOF_SQUARE),
     .unit = DATA_SQUARED},
    {"loo", "exact leave-one-out", .source = LOO, .standard_error = LOO_SE, .needs = SET(LOO) | SET(LOO_SE),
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

void rule_scores(const rule *r, const curve *c, double *scores)
{
  for (int64_t i = 0; i < c->grid->count; i++)
    scores[i] = r->score ? r->score(c, i) : c->values[r->source][i];
}

tikho_entry tikho_rule(int index)
{
  if (index == 0) return (tikho_entry){"auto", "leave-one-out for a regression, else the fitted decay"};
  if (index > 0 && index <= rule_count) return (tikho_entry){rules[index - 1].name, rules[index - 1].summary};
  return index == rule_count + 1 ? (tikho_entry){"none", "sweep, and choose nothing"} : (tikho_entry){0};
}
