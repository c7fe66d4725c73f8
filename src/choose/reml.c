#include "choose/rule.h"

/* b^T (I - H) b / det(I - H)^(1/k), over k, on the k penalised directions of the data space: the likelihood
 * of a Gaussian prior on L x, with the noise variance profiled out. */
double reml_score(const curve *c, int64_t i)
{
  const double k = c->data - c->intercept - c->unpenalised;
  const double objective = c->values[RESIDUAL][i] + c->grid->points[i].alpha * c->values[PENALTY][i];
  return objective / k * exp(c->values[LOG_DET][i] / k);
}
