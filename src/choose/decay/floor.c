#include "choose/decay/corrections.h"

/* A martingale test (Ville, 1939). If the coefficients are noise, then whatever their variances, the density
 * of a size y is at most sqrt(2 / (pi e)) / y. The alternative is a narrow Cauchy density about the
 * polynomial through the sizes before it. Under noise, the product of the ratios of these densities reaches t
 * with a chance below 1 / t. It restarts whenever it falls below 1 (Page, 1954), so the threshold grows with
 * the count. Ritz values sum many coefficients, and their steeper trend needs higher degrees. */
bool floor_is_predictable(const spectrum *s, const double *beta, double noise,
                                            const double *kept)
{
  enum { DEGREES = 4 };
  const double threshold = trend_odds * (double)s->count, close = 1 - 1e-7;
  double differences[DEGREES] = {0}, ratio[DEGREES] = {0};
  for (cluster c = {0}; cluster_next(s, beta, noise, close, &c);) {
    const double width = trend_width * differences[0], noise_density = sqrt(2 / (PETSC_PI * M_E)) / c.size;
    double error = c.size; /* of the prediction by each degree in turn */
    for (int degree = 0; degree < DEGREES; degree++) {
      const double difference = error;
      error -= differences[degree];
      differences[degree] = difference;
      if (kept[c.first] > passed) continue;
      const double cauchy = width / (PETSC_PI * (width * width + error * error));
      ratio[degree] = fmax(1, ratio[degree] * cauchy / noise_density);
      if (ratio[degree] > threshold) return true;
    }
  }
  return false;
}
