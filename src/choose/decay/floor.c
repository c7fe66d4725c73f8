#include "choose/decay/floor.h"

#include "choose/decay/cluster.h"

/* With noise, the size of a coefficient has a density of at most sqrt(2 / pi) / noise, whatever is known of
 * the others. So a bet that it lies on the polynomial through those before it cannot gain on average, and a
 * run of such bets multiplies its stake by t with a chance below 1 / t. A Ritz value sums many coefficients:
 * its size scatters about as much, on a steeper trend that takes the higher degrees. */
static bool sizes_are_predictable(const spectrum *s, const double *beta, double noise)
{
  enum { DEGREES = 4 };
  const double aim = 0.1, long_odds = 150 * (double)s->count, copy = 1 - 1e-7;
  double before[DEGREES] = {0}, stake[DEGREES] = {0};
  for (cluster c = {0}; cluster_next(s, beta, noise, copy, &c);) {
    double miss = c.size;
    for (int degree = 0; degree < DEGREES; degree++) {
      const double difference = miss;
      miss -= before[degree];
      before[degree] = difference;
      const double cauchy = aim / (PETSC_PI * (aim * aim + miss * miss));
      stake[degree] = fmax(1, stake[degree] * cauchy * sqrt(PETSC_PI / 2));
      if (stake[degree] > long_odds) return true;
    }
  }
  return false;
}

/* An error in A can make a predictable floor too, which shows in the size of the least-squares solution. */
bool floor_is_signal(const spectrum *s, const double *beta, double noise, const double *kept)
{
  double plain = 0, filtered = 0;
  for (int64_t i = 0; i < s->count; i++) {
    const double x = beta[i] / s->sigma[i];
    plain += x * x, filtered += kept[i] * kept[i] * x * x;
  }
  return plain < 4 * filtered && sizes_are_predictable(s, beta, noise);
}
