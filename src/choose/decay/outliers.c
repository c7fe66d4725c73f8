/* If beta_k and the v directions after it are noise, beta_k^2 exceeds r times their sum of squares with a
 * chance below (1 + r)^(-v/2), by Student's t. The evidence is minus the logarithm of that bound.
 *
 * One false outlier ruins the x of an ill-posed problem, and real noise is not quite white. So the evidence
 * must be decisive, and the coefficient far above the rest. In a regression in mixed units the rest may be
 * signal too, so the evidence alone decides, at an ordinary level if the filter discards few directions. */
#include "choose/decay/corrections.h"

static bool is_outlier(double square, const outlier_test *later)
{
  const double ratio = square / later->square, variances = ratio * later->directions;
  const double ordinary = significant * fmax(2, later->discarded);
  const bool lenient = later->mixed_units && ordinary < decisive;
  if (!(variances > (later->mixed_units ? 1 : outlier_ratio))) return false;
  return 0.5 * later->directions * log1p(ratio) > (lenient ? ordinary : decisive);
}

/* The last outlier from `first` on, or -1. A Ritz value may sum the noise of all the discarded directions. */
static int64_t last_outlier(const spectrum *s, const double *beta, outlier_test later, const double *kept,
                            int64_t first)
{
  const double summed = s->ritz ? fmax(1, later.discarded) : 1;
  for (int64_t k = s->count - 1; k >= first; k--) {
    if (kept[k] < passed && is_outlier(beta[k] * beta[k] / summed, &later)) return k;
    later.square += beta[k] * beta[k];
    later.directions++;
  }
  return -1;
}

/* Columns that are powers of one variable share its signal, so no single coefficient is an outlier. Instead
 * the discarded directions up to some k have one variance, and the rest a smaller one. Gives the k with the
 * greatest log likelihood ratio for that change, if it is decisive; or -1. */
static int64_t end_of_group(const spectrum *s, const double *beta, outlier_test later, const double *kept)
{
  int64_t first = 0, end = -1;
  double all = later.square, best = decisive;
  while (first < s->count && kept[first] > 0.5) first++;
  for (int64_t k = first; k < s->count; k++) all += beta[k] * beta[k];
  const double pooled = all / (later.directions + (double)(s->count - first));
  for (int64_t k = s->count - 1; k >= first; k--) {
    const double members = (double)(k + 1 - first), group = (all - later.square) / members,
                 rest = later.square / later.directions;
    const double evidence = 0.5 * (members * log(pooled / group) + later.directions * log(pooled / rest));
    if (group > group_ratio * rest && evidence > best) {
      best = evidence;
      end = k;
    }
    later.square += beta[k] * beta[k];
    later.directions++;
  }
  return end;
}

/* Each outlier leaves fewer directions discarded, which may lower the evidence needed for a later one. */
void outliers_keep(const spectrum *s, const double *beta, outlier_test test, double *kept)
{
  int64_t first = 0;
  for (int64_t end = test.mixed_units && !s->ritz ? end_of_group(s, beta, test, kept) : -1; first <= end;)
    kept[first++] = 1;
  for (int64_t last; (last = last_outlier(s, beta, test, kept, first)) >= 0;) {
    while (first <= last) kept[first++] = 1;
    if (!s->ritz) test.discarded = fmin(test.discarded, (double)(s->count - first));
  }
}
