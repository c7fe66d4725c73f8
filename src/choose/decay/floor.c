#include "choose/decay/corrections.h"

/* A martingale test (Ville, 1939). If the coefficients are noise, the size of each has a density of at most
 * sqrt(2 / pi), in units of the noise, whatever the others are. The alternative is a narrow Cauchy density
 * about the polynomial through the sizes before it. Under noise, the product of the ratios of these densities
 * reaches t with a chance below 1 / t. It restarts whenever it falls below 1 (Page, 1954), so the threshold
 * grows with the count. Ritz values sum many coefficients, and their steeper trend needs higher degrees. */
static bool sizes_are_predictable(const spectrum *s, const double *beta, double noise)
{
  enum { DEGREES = 4 };
  const double width = 0.1, threshold = 150 * (double)s->count, close = 1 - 1e-7;
  double differences[DEGREES] = {0}, ratio[DEGREES] = {0};
  for (cluster c = {0}; cluster_next(s, beta, noise, close, &c);) {
    double error = c.size; /* of the prediction by each degree in turn */
    for (int degree = 0; degree < DEGREES; degree++) {
      const double difference = error;
      error -= differences[degree];
      differences[degree] = difference;
      const double cauchy = width / (PETSC_PI * (width * width + error * error));
      ratio[degree] = fmax(1, ratio[degree] * cauchy * sqrt(PETSC_PI / 2));
      if (ratio[degree] > threshold) return true;
    }
  }
  return false;
}

/* An error in A can make a predictable floor too, but the least-squares solution is then far too large. */
bool floor_is_signal(const spectrum *s, const double *beta, double noise, const double *kept)
{
  double plain = 0, filtered = 0;
  for (int64_t i = 0; i < s->count; i++) {
    const double x = beta[i] / s->sigma[i];
    plain += x * x;
    filtered += kept[i] * kept[i] * x * x;
  }
  return plain < 4 * filtered && sizes_are_predictable(s, beta, noise);
}
