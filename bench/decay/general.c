/* The rule `decay` for a general L on plain arrays, for fit_penalty.py. */
#include "choose/decay/general.h"

const int most_rungs = MAX_RUNGS, noise_models = NOISE_MODELS;

/* `sizes` holds the numbers of singular values, targets and alphas, the dimension of the data space, and
 * whether A is wide. */
int general_risks(const int64_t *sizes, const ladder *l, const double *sigma, const double *beta,
                  const double *outside, const double *alphas, double *risks)
{
  const int64_t targets = sizes[1], count = sizes[2];
  SCRATCH(double, found, targets);
  SCRATCH(tikho_point, points, count);
  for (int64_t i = 0; i < count; i++) points[i] = (tikho_point){alphas[i], TIKHO_UNSET, TIKHO_UNSET};
  table t = {SET(RISK), 0, targets, count, points, .values[RISK] = risks};
  const spectrum s = {sizes[0], targets, sigma, beta, .outside = outside};
  const general_context known = {(double)sizes[3], 0, l, found, sizes[4]};
  return general_risk(&known, &s, (patch){.end_target = targets, .end_point = count}, &t);
}
