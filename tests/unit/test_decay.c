/* The rule that `auto` takes when the aim is x: where it must filter, and where it must not. */
#include "choose/decay/decay.h"
#include "choose/decay/logarithm.h"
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

/* A Gaussian blur of a bump, with AR(1) noise of 1% in each of a few targets. */
static tikho_problem blurred_bump(int64_t m, int64_t n, double correlation)
{
  const int64_t draws = 12;
  double *A = doubles(m * n), *x = doubles(n), *B = gaussian(m * draws, 4);
  for (int64_t j = 0; j < n; j++) {
    const double t = ((double)j + 0.5) / (double)n;
    x[j] = exp(-40 * (t - 0.4) * (t - 0.4));
    for (int64_t i = 0; i < m; i++) A[i * n + j] = exp(-200 * pow(((double)i + 0.5) / (double)m - t, 2));
  }
  const double *b = product(m, n, 1, A, x), deviation = 0.01 * sqrt(*product(1, m, 1, b, b) / (double)m);
  for (int64_t i = draws; i < m * draws; i++)
    B[i] = correlation * B[i - draws] + sqrt(1 - correlation * correlation) * B[i];
  for (int64_t i = 0; i < m * draws; i++) B[i] = b[i / draws] + deviation * B[i];
  return (tikho_problem){dense_of(m, n, A), dense_of(m, draws, B), .truth = dense_of(n, 1, x)};
}

TEST(correlated_noise_is_found_and_allowed_for)
{
  const int64_t shapes[][2] = {{1000, 30}, {300, 300}, {300, 900}};
  const double wanted[] = {0, 0.5, 0.9};
  for (int s = 0; s < LENGTH(shapes); s++)
    for (int c = 0; c < LENGTH(wanted); c++) {
      const tikho_problem p = blurred_bump(shapes[s][0], shapes[s][1], wanted[c]);
      const tikho_result *r = solve(p, (tikho_options){.method = "svd"}, DEFAULT_GRID);
      double mean = 0;
      for (int64_t t = 0; t < r->targets; t++) {
        mean += r->choices[t].noise_correlation / (double)r->targets;
        AT_MOST(r->choices[t].error,
                3 * least(r->point_count, column_named(r, "error") + t * r->point_count));
      }
      AT_MOST(fabs(mean - wanted[c]), 0.1);
      release_matrices();
    }
}

TEST(colours_are_the_quadratic_forms_of_the_covariance)
{
  const int64_t m = 11, width = 2;
  const double *values = gaussian(m * width, 5);
  layout *rows;
  block Y;
  colouring c;
  MUST(layout_even(PETSC_COMM_WORLD, m, &rows));
  MUST(block_create(rows, width, &Y));
  for (int64_t i = 0; i < block_local_size(&Y); i++) Y.values[i] = values[rows->first * width + i];
  colouring_create(width, (double[]){2, 1}, &c);
  MUST(colouring_measure_bands(&c, 0, &Y));
  for (int64_t band = 0; band < width; band++)
    for (int k = 0; k < CORRELATIONS; k++) {
      double form = 0, square = 0;
      for (int64_t i = 0; i < m; i++) {
        square += pow(values[i * width + band], 2);
        for (int64_t j = 0; j < m; j++)
          form += values[i * width + band] * pow(correlations[k], fabs((double)(i - j))) *
                  values[j * width + band];
      }
      NEAR(c.colour[band][k], form / square, 1e-12);
    }
  block_destroy(&Y);
  layout_destroy(&rows);
}

/* Measures the first band of a colouring, from one vector. */
static colouring coloured_by(int64_t m, const double *y)
{
  layout *rows;
  block Y;
  colouring c;
  MUST(layout_even(PETSC_COMM_WORLD, m, &rows));
  MUST(block_create(rows, 1, &Y));
  for (int64_t i = 0; i < rows->count; i++) Y.values[i] = y[rows->first + i];
  colouring_create(1, (double[]){1}, &c);
  MUST(colouring_measure_bands(&c, 0, &Y));
  block_destroy(&Y);
  layout_destroy(&rows);
  return c;
}

static double *smooth_image(int64_t lines, int64_t line)
{
  double *y = doubles(lines * line);
  for (int64_t row = 0; row < lines; row++)
    for (int64_t j = 0; j < line; j++)
      y[row * line + j] = cos(2 * (double)row / (double)lines + 3 * (double)j / (double)line);
  return y;
}

TEST(the_lines_of_an_image_are_found)
{
  const int64_t shapes[][2] = {{12, 12}, {24, 10}, {7, 36}, {300, 200}};
  for (int k = 0; k < LENGTH(shapes); k++) {
    const int64_t m = shapes[k][0] * shapes[k][1];
    assert_int_equal(coloured_by(m, smooth_image(shapes[k][0], shapes[k][1])).line, shapes[k][1]);
    assert_int_equal(coloured_by(m, smooth_image(1, m)).line, 0);
  }
}

TEST(colours_across_an_image_are_the_quadratic_forms_of_the_covariance)
{
  const int64_t line = 9, m = 11 * line;
  const double *y = smooth_image(m / line, line);
  const colouring c = coloured_by(m, y);
  for (int k = 0; k < IMAGE_CORRELATIONS; k++) {
    double form = 0;
    for (int64_t i = 0; i < m; i++)
      for (int64_t j = 0; j < m; j++) {
        const int64_t steps = llabs(i / line - j / line) + llabs(i % line - j % line);
        form += y[i] * pow(correlations[k], (double)steps) * y[j];
      }
    NEAR(c.across[0][k], form / *product(1, m, 1, y, y), 1e-11);
  }
}

TEST(the_quick_logarithm_is_the_logarithm)
{
  for (int k = -7000; k < 7000; k++) NEAR(quick_log(exp(0.1 * k)), 0.1 * k, 3e-13);
}

TEST(a_smooth_x_under_a_mild_blur_is_not_taken_for_correlated_noise)
{
  const int64_t n = 200;
  double *A = doubles(n * n), *x = doubles(n);
  for (int64_t j = 0; j < n; j++) {
    x[j] = exp(-40 * pow((double)j / (double)n - 0.4, 2));
    for (int64_t i = 0; i < n; i++) A[i * n + j] = exp(-pow((double)(i - j), 2));
  }
  const tikho_result *r = solve(with_noise(n, n, A, x, 1e-3), DEFAULTS, DEFAULT_GRID);
  for (int64_t t = 0; t < DRAWS; t++) AT_MOST(r->choices[t].error, 5e-3);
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

/* Column j has the size scales[j], and moves b by about 1. The noise has a deviation of 0.01. */
static tikho_problem in_mixed_units(int64_t m, int64_t n, const double *scales)
{
  double *A = gaussian(m * n, 2), *x = doubles(n);
  for (int64_t j = 0; j < n; j++) x[j] = 1;
  const double *b = product(m, n, 1, A, x);
  double *B = gaussian(m * DRAWS, 1);
  for (int64_t i = 0; i < m * DRAWS; i++) B[i] = b[i / DRAWS] + 0.01 * B[i];
  for (int64_t i = 0; i < m * n; i++) A[i] *= scales[i % n];
  return (tikho_problem){.A = dense_of(m, n, A), .B = dense_of(m, DRAWS, B)};
}

/* The largest error of a coefficient, in its column's units. */
static double worst_coefficient(const tikho_result *r, const double *scales)
{
  const double *X = whole_array(&r->x);
  double worst = 0;
  for (int64_t i = 0; i < r->n * DRAWS; i++) worst = fmax(worst, fabs(X[i] * scales[i / DRAWS] - 1));
  return worst;
}

TEST(a_line_through_a_few_points_keeps_its_slope)
{
  const int64_t counts[] = {2, 3, 5, 10, 100};
  for (int k = 0; k < LENGTH(counts); k++) {
    const int64_t m = counts[k];
    double *A = doubles(2 * m), *B = gaussian(m * DRAWS, 1);
    for (int64_t i = 0; i < m; i++) {
      const double share = (double)i / (double)(m - 1);
      A[2 * i] = 1.9e7 + 6e6 * share, A[2 * i + 1] = 1;
      for (int64_t t = 0; t < DRAWS; t++) B[i * DRAWS + t] = 1 - share + 0.01 * B[i * DRAWS + t];
    }
    const tikho_result *r =
        solve((tikho_problem){.A = dense_of(m, 2, A), .B = dense_of(m, DRAWS, B)}, DEFAULTS, DEFAULT_GRID);
    AT_MOST(worst_coefficient(r, VALUES(-6e6, 6.0 / 25)), 0.1);
  }
  release_matrices();
}

TEST(every_column_that_matters_is_kept_whatever_its_size)
{
  const int64_t shapes[][2] = {{4, 4}, {8, 5}, {20, 10}, {100, 60}};
  for (int k = 0; k < 3 * LENGTH(shapes); k++) {
    const int64_t m = shapes[k / 3][0], n = shapes[k / 3][1];
    double *scales = doubles(n);
    for (int64_t j = 0; j < n; j++)
      scales[j] = VALUES(j ? 1 : 1e16, j ? 1 : 1e-16, pow(1e16, (double)j / (double)(n - 1)))[k % 3];
    const tikho_problem p = in_mixed_units(m, n, scales);
    const double allowed = 2 * worst_coefficient(solve(p, DEFAULTS, ALPHAS(0)), scales);
    AT_MOST(allowed, 0.8);
    AT_MOST(worst_coefficient(solve(p, DEFAULTS, DEFAULT_GRID), scales), allowed);
    AT_MOST(worst_coefficient(solve(p, DEFAULTS, (tikho_grid){.rank = AUTOMATIC}), scales), allowed);
    if (m > n)
      AT_MOST(worst_coefficient(solve(p, (tikho_options){.noise_std = 0.01}, DEFAULT_GRID), scales), allowed);
    release_matrices();
  }
}

TEST(nearly_equal_columns_are_not_taken_for_mixed_units)
{
  const int64_t m = 50, n = 4;
  double *A = gaussian(m * n, 2);
  for (int64_t i = 0; i < m; i++) A[i * n + 1] = A[i * n] + 1e-7 * A[i * n + 1];
  const tikho_result *r = solve(with_noise(m, n, A, VALUES(1, 1, 1, 1), 1e-2), DEFAULTS, DEFAULT_GRID);
  for (int64_t t = 0; t < DRAWS; t++) AT_MOST(r->choices[t].error, 0.05);
  release_matrices();
}

/* The rule's estimate of x for every target, as coordinates in V. */
static PetscErrorCode find_estimate(const spectrum *s, decay_context context, double *x)
{
  TRY(decay_fit(s, context, 0, s->targets, x));
  for (int64_t i = 0; i < s->targets * s->count; i++) x[i] *= s->beta[i] / s->sigma[i % s->count];
  return OK;
}

enum { VALUE_COUNT = 60, DIMENSION = 100 };

/* The coordinates that the rule expects for an ill-posed spectrum from 1 down, under noise of 1e-4, after
 * `head` values of the given size with the given coefficient. As Ritz values, they are their own quadrature.
 */
static const double *after_head(int64_t head, double size, double coefficient, bool ritz)
{
  const int64_t n = head + VALUE_COUNT;
  const double *noise = gaussian(VALUE_COUNT, 1), outside = 1e-8 * (DIMENSION - VALUE_COUNT);
  double *sigma = doubles(n), *beta = doubles(n), *weight = doubles(n), *x = doubles(n);
  for (int64_t i = 0; i < n; i++) {
    sigma[i] = i < head ? size * (double)(head - i) : pow(0.7, (double)(i - head));
    beta[i] = i < head ? coefficient : pow(sigma[i], 1.8) + 1e-4 * noise[i - head];
    weight[i] = 1;
  }
  const spectrum s = {n, 1, sigma, beta, &outside, ritz, n, sigma, weight};
  MUST(find_estimate(&s, (decay_context){.dimension = (double)(head + DIMENSION)}, x));
  for (int64_t i = 0; i < head; i++) NEAR(x[i], beta[i] / sigma[i], 1e-12 * beta[i] / sigma[i]);
  return x + head;
}

/* A pinned row has a coefficient as large as its singular value, or none; a timestamp has an ordinary one. */
TEST(huge_leading_values_change_nothing_for_the_rest)
{
  const double sizes[] = {1e2, 1e8, 1e15, 1e31}, *alone = after_head(0, 0, 0, false);
  for (int k = 0; k < 3 * LENGTH(sizes); k++) {
    const double size = sizes[k / 3], coefficient = VALUES(size, 0, 1)[k % 3];
    for (int64_t head = 1; head <= 3; head++)
      AT_MOST(relative_error(VALUE_COUNT, after_head(head, size, coefficient, head == 2), alone), 1e-9);
  }
}

/* Symmetric kernels have their singular values in pairs, with wide gaps between the pairs. */
TEST(gaps_deep_in_the_noise_are_seldom_heeded)
{
  const int64_t n = 17, draws = 1000, noisy = 7;
  double *sigma = doubles(n), *beta = gaussian(n * draws, 1), *outside = doubles(draws),
         *x = doubles(n * draws);
  for (int64_t i = 0; i < n; i++) sigma[i] = i ? pow(0.01, (double)((i - 1) >> 1)) * (i % 2 ? 1 : 0.8) : 1e15;
  for (int pinned = 0; pinned < 2; pinned++) {
    double *data = doubles(n * draws);
    for (int64_t i = 0; i < n * draws; i++)
      data[i] = i % n ? sigma[i % n] + 1e-3 * beta[i] : pinned ? 1e15 : 1;
    for (int64_t t = 0; t < draws; t++) outside[t] = 10 * 1e-6;
    const spectrum s = {n, draws, sigma, data, .outside = outside};
    MUST(find_estimate(&s, (decay_context){(double)n + 10, .column_span = pinned ? 1 : 1e15}, x));
    int kept = 0;
    for (int64_t t = 0; t < draws; t++) kept += fabs(x[t * n + noisy]) > 1;
    AT_MOST(kept, 2);
  }
}

TEST(a_pinned_row_does_not_make_noise_of_an_exact_system)
{
  const double sigma[] = {1e15, 1.2, 1.1, 1, 0.9}, outside = 0;
  for (int pinned_at = 0; pinned_at < 2; pinned_at++) {
    const double beta[] = {1e15 * pinned_at, 1, -1, 1, -1};
    double x[LENGTH(sigma)];
    const spectrum s = {LENGTH(x), 1, sigma, beta, .outside = &outside};
    MUST(find_estimate(&s, (decay_context){.dimension = LENGTH(x)}, x));
    for (int i = 0; i < LENGTH(x); i++) NEAR(x[i], beta[i] / sigma[i], 1e-12);
  }
}

TEST(a_coefficient_far_above_the_noise_is_kept_among_many_that_are_noise)
{
  const int64_t n = VALUE_COUNT, clear = 40;
  const double outside = 1e-8 * (DIMENSION - VALUE_COUNT);
  double *sigma = doubles(n), *beta = gaussian(n, 1), *x = doubles(n);
  for (int64_t i = 0; i < n; i++) {
    sigma[i] = pow(0.7, (double)i);
    beta[i] = i == clear ? 5e-3 : pow(sigma[i], 1.8) + 1e-4 * beta[i];
  }
  MUST(find_estimate(&(spectrum){n, 1, sigma, beta, .outside = &outside},
                     (decay_context){.dimension = DIMENSION}, x));
  NEAR(x[clear] * sigma[clear], beta[clear], 1e-12);
  for (int64_t i = clear + 1; i < n; i++) AT_MOST(fabs(x[i]), 1e-3);
}

TESTS(CASE(a_line_through_a_few_points_keeps_its_slope),
      CASE(every_column_that_matters_is_kept_whatever_its_size),
      CASE(nearly_equal_columns_are_not_taken_for_mixed_units),
      CASE(huge_leading_values_change_nothing_for_the_rest), CASE(gaps_deep_in_the_noise_are_seldom_heeded),
      CASE(a_pinned_row_does_not_make_noise_of_an_exact_system),
      CASE(a_coefficient_far_above_the_noise_is_kept_among_many_that_are_noise),
      CASE(a_coefficient_at_the_edge_of_the_noise_is_weighed_well),
      CASE(correlated_noise_is_found_and_allowed_for),
      CASE(colours_are_the_quadratic_forms_of_the_covariance), CASE(the_lines_of_an_image_are_found),
      CASE(colours_across_an_image_are_the_quadratic_forms_of_the_covariance),
      CASE(the_quick_logarithm_is_the_logarithm),
      CASE(a_smooth_x_under_a_mild_blur_is_not_taken_for_correlated_noise),
      CASE(lsqr_sees_the_same_few_coefficients),
      CASE(many_equal_singular_values_do_not_pass_for_one_strong_coefficient),
      CASE(the_decay_is_fitted_near_the_noise), CASE(a_good_answer_is_not_shrunk),
      CASE(a_few_noisy_data_are_not_all_taken_for_noise), CASE(a_smooth_floor_is_not_taken_for_noise),
      CASE(data_without_noise_are_seldom_taken_for_noisy))
