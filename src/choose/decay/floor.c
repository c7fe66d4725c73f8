#include "choose/decay/corrections.h"

/* A martingale test (Ville, 1939). In units of the noise, the size y of a coefficient of noise has a density
 * of at most sqrt(2 / pi); or sqrt(2 / (pi e)) / y, where its variance is less than the model's. The
 * alternative is a narrow Cauchy density about the polynomial through the sizes before it. Under noise, the
 * product of the ratios of these densities reaches t with a chance below 1 / t. It restarts whenever it falls
 * below 1 (Page, 1954), so the threshold grows with the count. Ritz values sum many coefficients, and their
 * steeper trend needs higher degrees. */
bool floor_is_predictable(const spectrum *s, const double *beta, double noise)
{
  enum { DEGREES = 4 };
  const double threshold = trend_odds * (double)s->count, close = 1 - 1e-7;
  double differences[DEGREES] = {0}, ratio[DEGREES] = {0};
  for (cluster c = {0}; cluster_next(s, beta, noise, close, &c);) {
    const double width = trend_width * fmin(1, differences[0]);
    const double noise_density = sqrt(2 / PETSC_PI) * fmax(1, exp(-0.5) / c.size);
    double error = c.size; /* of the prediction by each degree in turn */
    for (int degree = 0; degree < DEGREES; degree++) {
      const double difference = error;
      error -= differences[degree];
      differences[degree] = difference;
      const double cauchy = width / (PETSC_PI * (width * width + error * error));
      ratio[degree] = fmax(1, ratio[degree] * cauchy / noise_density);
      if (ratio[degree] > threshold) return true;
    }
  }
  return false;
}
