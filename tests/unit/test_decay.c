/* The rule that `auto` takes when the aim is x: where it must filter, and where it must not. */
#include "support/solving.h"

enum { DRAWS = 100 };

/* A target for each draw of white noise, whose deviation is `level` times the root mean square of A x. */
static tikho_problem with_noise(int64_t m, int64_t n, const double *A, const double *x, double level)
{
  const double *b = product(m, n, 1, A, x), deviation = level * sqrt(*product(1, m, 1, b, b) / (double)m);
  double *B = gaussian(m * DRAWS, 1);
  for (int64_t i = 0; i < m * DRAWS; i++) B[i] = b[i / DRAWS] + deviation * B[i];
  return (tikho_problem){dense_of(m, n, A), dense_of(m, DRAWS, B), .truth = dense_of(n, 1, x)};
}

/* Baart's equation, of which three or four coefficients stand above the noise. */
static tikho_problem few_coefficients(int64_t m, int64_t n, double level)
{
  double *A = doubles(m * n), *x = doubles(n);
  for (int64_t j = 0; j < n; j++) {
    const double t = PETSC_PI * ((double)j + 0.5) / (double)n;
    x[j] = sin(t);
    for (int64_t i = 0; i < m; i++) A[i * n + j] = exp(PETSC_PI / 2 * ((double)i + 0.5) / (double)m * cos(t));
  }
  return with_noise(m, n, A, x, level);
}

TEST(a_coefficient_at_the_edge_of_the_noise_is_weighed_well)
{
  const tikho_result *r = solve(few_coefficients(32, 32, 1e-4), DEFAULTS, DEFAULT_GRID);
  int doubled = 0;
  for (int64_t t = 0; t < DRAWS; t++)
    doubled += r->choices[t].error > 2 * least(r->point_count, column_named(r, "error") + t * r->point_count);
  AT_MOST(doubled, 5);
  release_matrices();
}

TEST(lsqr_sees_the_same_few_coefficients)
{
  const tikho_problem p = few_coefficients(600, 40, 1e-3);
  double dense[DRAWS];
  const tikho_result *r = solve(p, (tikho_options){.method = "svd"}, DEFAULT_GRID);
  for (int64_t t = 0; t < DRAWS; t++) dense[t] = r->choices[t].error;
  r = solve(p, (tikho_options){.method = "lsqr"}, DEFAULT_GRID);
  for (int64_t t = 0; t < DRAWS; t++) AT_MOST(r->choices[t].error, 1.05 * dense[t]);
  release_matrices();
}

TEST(many_equal_singular_values_do_not_pass_for_one_strong_coefficient)
{
  const int64_t m = 200, n = 60;
  double *sigma = doubles(n);
  for (int64_t j = 0; j < n; j++) sigma[j] = j < 3 ? pow(0.3, (double)j) : 1e-4;
  const double *A = with_spectrum(m, n, sigma, 2), *x = product(n, m, 1, transposed(m, n, A), gaussian(m, 3));
  const tikho_problem p = with_noise(m, n, A, x, 1e-2);
  AT_MOST(typical_excess(solve(p, (tikho_options){.method = "svd"}, DEFAULT_GRID)), 1.5);
  AT_MOST(typical_excess(solve(p, (tikho_options){.method = "lsqr"}, DEFAULT_GRID)), 1.5);
  release_matrices();
}

/* A Ricker wavelet damps the lowest frequencies, where this x lies, so no one power describes U^T b. */
TEST(the_decay_is_fitted_near_the_noise)
{
  const int64_t n = 300;
  double *A = doubles(n * n), *x = doubles(n);
  for (int64_t i = 0; i < n; i++) {
    x[i] = exp(2 * (double)i / (double)n);
    for (int64_t j = 0; j < n; j++) {
      const double square = pow((double)(i - j) / 3, 2);
      A[i * n + j] = (1 - square) * exp(-square / 2);
    }
  }
  AT_MOST(typical_excess(solve(with_noise(n, n, A, x, 1e-4), DEFAULTS, DEFAULT_GRID)), 2);
  release_matrices();
}

TEST(a_good_answer_is_not_shrunk)
{
  const int64_t shapes[][2] = {{1, 1}, {3, 3}, {40, 40}, {40, 10}};
  for (int k = 0; k < 2 * LENGTH(shapes); k++) {
    const int64_t m = shapes[k / 2][0], n = shapes[k / 2][1];
    double *A = with_condition(m, n, 6, 1), *x = gaussian(n, 2);
    const tikho_result *r = solve(problem_of((ill_posed){m, n, A, product(m, n, 1, A, x), x}),
                                  (tikho_options){k % 2 ? "lsqr" : "svd", .tol = 1e-8}, DEFAULT_GRID);
    AT_MOST(r->choices->error, 1e-6);
  }
  release_matrices();
}

TEST(a_few_noisy_data_are_not_all_taken_for_noise)
{
  const int64_t shapes[][2] = {{3, 1}, {4, 2}, {5, 2}, {6, 3}}, draws = 200;
  for (int k = 0; k < LENGTH(shapes); k++) {
    const int64_t m = shapes[k][0], n = shapes[k][1];
    const double *A = with_condition(m, n, 4, 1), *X = gaussian(n * draws, 2),
                 *noise = gaussian(m * draws, 3);
    double *B = product(m, n, draws, A, X);
    for (int64_t i = 0; i < m * draws; i++) B[i] += 0.02 * noise[i];
    const tikho_problem p = {dense_of(m, n, A), dense_of(m, draws, B), .truth = dense_of(n, draws, X)};
    double *plain = doubles(draws);
    const tikho_result *r = solve(p, DEFAULTS, (tikho_grid){.alpha = AXIS(0)});
    for (int64_t t = 0; t < draws; t++) plain[t] = r->choices[t].error;
    r = solve(p, DEFAULTS, DEFAULT_GRID);
    for (int64_t t = 0; t < draws; t++) AT_MOST(r->choices[t].error, 2 * plain[t]);
  }
  release_matrices();
}

/* Chords through rings: the weakest singular vectors sit at the centre, where x is largest. */
TEST(a_smooth_floor_is_not_taken_for_noise)
{
  const int64_t n = 120;
  double *A = doubles(n * n), *x = doubles(n);
  for (int64_t i = 0; i < n; i++) {
    const double offset = (double)i + 0.5;
    x[i] = exp(-pow(offset / 40, 2));
    for (int64_t j = i; j < n; j++)
      A[i * n + j] =
          sqrt(pow((double)j + 1, 2) - offset * offset) - sqrt(fmax(0, (double)(j * j) - offset * offset));
  }
  const tikho_problem p = problem_of((ill_posed){n, n, A, product(n, n, 1, A, x), x});
  AT_MOST(solve(p, DEFAULTS, DEFAULT_GRID)->choices->error, 1e-6);
  AT_MOST(solve(p, (tikho_options){"lsqr", .tol = 1e-8}, DEFAULT_GRID)->choices->error, 1e-6);
  release_matrices();
}

TEST(data_without_noise_are_seldom_taken_for_noisy)
{
  const int64_t n = 30, draws = 400;
  const double *X = gaussian(n * draws, 1), conditions[] = {6, 1e4};
  for (int k = 0; k < LENGTH(conditions); k++) {
    const double *A = with_condition(n, n, conditions[k], 2);
    const tikho_problem p = {dense_of(n, n, A), dense_of(n, draws, product(n, n, draws, A, X)),
                             .truth = dense_of(n, draws, X)};
    const tikho_result *r = solve(p, DEFAULTS, DEFAULT_GRID);
    int shrunk = 0;
    for (int64_t t = 0; t < draws; t++) shrunk += r->choices[t].error > 1e-6;
    AT_MOST(shrunk, 1);
  }
  release_matrices();
}

TESTS(CASE(a_coefficient_at_the_edge_of_the_noise_is_weighed_well), CASE(lsqr_sees_the_same_few_coefficients),
      CASE(many_equal_singular_values_do_not_pass_for_one_strong_coefficient),
      CASE(the_decay_is_fitted_near_the_noise), CASE(a_good_answer_is_not_shrunk),
      CASE(a_few_noisy_data_are_not_all_taken_for_noise), CASE(a_smooth_floor_is_not_taken_for_noise),
      CASE(data_without_noise_are_seldom_taken_for_noisy))
