/* Non-negative least squares, and the spectral model that it recovers from a few alphas. */
#include "fit/recovery.h"
#include "linalg/nonnegative.h"
#include "support/solving.h"

TEST(the_gradient_vanishes_or_pushes_against_zero)
{
  const int sizes[][2] = {{12, 5}, {9, 30}, {1, 3}, {20, 20}};
  for (int k = 0; k < LENGTH(sizes); k++) {
    const int rows = sizes[k][0], count = sizes[k][1];
    const double *M = gaussian((int64_t)rows * count, k + 1), *b = gaussian(rows, k + 10);
    double *x = doubles(count);
    MUST(nonnegative_least_squares(rows, count, gaussian((int64_t)rows * count, k + 1),
                                   gaussian(rows, k + 10), x));
    double *residual = product(1, count, rows, x, M);
    for (int i = 0; i < rows; i++) residual[i] -= b[i];
    const double *gradient = product(count, rows, 1, M, residual);
    for (int j = 0; j < count; j++)
      assert_true(x[j] >= 0 && gradient[j] > -1e-8 && x[j] * gradient[j] < 1e-8);
  }
}

/* A smooth window about sigma = 0.03, which is none of the functions that are fitted. */
static double window(double sigma)
{
  return exp(-0.5 * pow(log(sigma / 0.03), 2));
}

TEST(a_recovered_spectrum_has_the_sums_of_the_true_one)
{
  enum { COUNT = 300, NULL_SPACE = 2, OUTSIDE = 100, POINTS = 22 };
  const double *noise = gaussian(COUNT, 1);
  tikho_point points[POINTS];
  for (int p = 0; p < POINTS; p++) points[p] = at_alpha(pow(10, 3 - 0.5 * p));
  SCOPED(table_destroy) table t = {0};
  MUST(table_create(SET(RESIDUAL) | SET(PENALTY) | SET(FREEDOM) | SET(CONVERGED), 0, 1, POINTS, points, &t));
  for (int p = 0; p < POINTS; p++) {
    t.values[RESIDUAL][p] = 1e-6 * OUTSIDE;
    t.values[PENALTY][p] = 0;
    t.values[FREEDOM][p] = OUTSIDE;
    t.values[CONVERGED][p] = p < POINTS - 2;
  }
  double squares = 0, count = 0;
  for (int i = 0; i < COUNT; i++) {
    const double sigma = pow(i + 1, -1.5), beta = pow(sigma, 1.5) + 1e-3 * noise[i];
    squares += window(sigma) * beta * beta;
    count += window(sigma);
    for (int p = 0; p < POINTS - 2; p++) {
      const filter f = filter_at(points[p], i, sigma, 1);
      t.values[RESIDUAL][p] += pow(f.left * beta, 2);
      t.values[PENALTY][p] += pow(f.kept * beta / sigma, 2);
      t.values[FREEDOM][p] += f.left;
    }
  }
  recovered_spectrum s;
  MUST(spectrum_recover(&t, 0, COUNT + NULL_SPACE + OUTSIDE, &s));
  double found_squares = 0, found_count = 0;
  for (int64_t i = 0; i < s.model.count; i++) {
    found_squares += window(s.sigma[i]) * s.beta[i] * s.beta[i];
    found_count += window(s.sigma[i]) * s.weight[i];
  }
  assert_true(fabs(found_squares / squares - 1) < 0.02 && fabs(found_count / count - 1) < 0.02);
  assert_true(fabs(s.dimension - COUNT - OUTSIDE) < 0.1);
}

TESTS(CASE(the_gradient_vanishes_or_pushes_against_zero),
      CASE(a_recovered_spectrum_has_the_sums_of_the_true_one))
