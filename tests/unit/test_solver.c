/* The public API against answers worked by hand, and against LAPACK. */
#include "support/solving.h"

static const char *const tikhonov_methods[] = {"svd", "gram", "partial", "lsqr"};

/* Solves by the named method, and checks that it ran. The tolerance is for iterations: a tight one would only
 * make gram hand over to svd. */
static const tikho_result *solve_by(const char *method, tikho_problem p, tikho_grid grid, double tol)
{
  const tikho_result *r = solve(p, (tikho_options){method, .tol = strcmp(method, "gram") ? tol : 0}, grid);
  CHECK(!strcmp(r->plan.method, method), "%s ran for %s: %s", r->plan.method, method, r->plan.reason);
  return r;
}

static void check_solution(const char *method, int64_t m, int64_t n, const double *A, const double *b,
                           tikho_grid grid, const double *x, double tolerance)
{
  for (int sparse = 0; sparse < 2; sparse++) {
    const tikho_problem p = {.A = (sparse ? sparse_of : dense_of)(m, n, A), .B = dense_of(m, 1, b)};
    const tikho_result *r = solve_by(method, p, grid, 1e-11);
    const double error = relative_error(n, whole_array(&r->x), x);
    CHECK(error <= tolerance && r->choices->converged, "%s is off by %g on %d x %d", method, error, (int)m,
          (int)n);
  }
  release_matrices();
}

TEST(small_problems_match_solutions_worked_by_hand)
{
  const double *A = VALUES(1, 1, 1, 0, 0, 1), *collinear = VALUES(1, 1, 2, 1, 2, 4, 1, 3, 6, 1, 4, 8),
               *b = VALUES(2, 3, 5, 6);
  const double *near = VALUES(1, 1, 2.05, 1, 2, 3.95, 1, 3, 5.95, 1, 4, 8.05);
  for (int i = 0; i < LENGTH(tikhonov_methods); i++) {
    const char *method = tikhonov_methods[i];
    check_solution(method, 2, 1, VALUES(1, 2), VALUES(2, 3), ALPHAS(0), VALUES(1.6), 1e-10);
    check_solution(method, 2, 1, VALUES(1, 2), VALUES(2, 3), ALPHAS(1), VALUES(4.0 / 3), 1e-10);
    check_solution(method, 3, 2, A, VALUES(3, 1, -1), ALPHAS(0), VALUES(2, 0), 1e-10);
    check_solution(method, 3, 2, A, VALUES(3, 1, -1), ALPHAS(1), VALUES(1.25, 0.25), 1e-10);
    check_solution(method, 3, 2, A, VALUES(3, 0, 0), ALPHAS(0), VALUES(1, 1), 1e-10);
    check_solution(method, 3, 2, A, VALUES(3, 0, 0), ALPHAS(1), VALUES(0.75, 0.75), 1e-10);
    if (strcmp(method, "gram") != 0) /* which needs full rank */
      check_solution(method, 4, 3, collinear, b, ALPHAS(0), VALUES(0.5, 0.28, 0.56), 1e-10);
    check_solution(method, 4, 3, near, b, ALPHAS(0), VALUES(0.5, 1.4, 0), 1e-9);
    check_solution(method, 4, 3, near, VALUES(2, 3.1, 5, 6), ALPHAS(0), VALUES(0.55, 2.39, -0.5), 1e-9);
    if (!strcmp(method, "lsqr")) continue;
    check_solution(method, 3, 2, A, VALUES(3, 1, -1), (tikho_grid){.rank = AXIS(1)}, VALUES(1, 1), 1e-10);
    check_solution(method, 3, 2, A, VALUES(3, 0, 0), (tikho_grid){.cutoff = AXIS(1.5)}, VALUES(1, 1), 1e-10);
  }
  check_solution("svd", 4, 3, collinear, b, ALPHAS(1e-12), VALUES(0.5, 0.28, 0.56), 1e-10);

  const tikho_problem singular = {.A = dense_of(4, 3, collinear), .B = dense_of(4, 1, b)};
  const tikho_result *r = solve(singular, (tikho_options){.method = "gram"}, ALPHAS(0));
  assert_string_equal(r->plan.method, "svd");
  AT_MOST(relative_error(3, whole_array(&r->x), VALUES(0.5, 0.28, 0.56)), 1e-10);
  r = solve(singular, DEFAULTS, (tikho_grid){.steps = AXIS(1e6)});
  AT_MOST(relative_error(3, whole_array(&r->x), VALUES(0.5, 0.28, 0.56)), 1e-10);

  r = solve((tikho_problem){.A = dense_of(4, 3, near), .B = dense_of(4, 1, b)}, DEFAULTS, ALPHAS(0.1));
  const double sigma[] = {12.38, 0.808, 0.0447}, filter[] = {0.999, 0.867, 0.0196},
               digit[] = {5e-3, 5e-4, 5e-5};
  for (int i = 0; i < 3; i++) {
    NEAR(r->spectrum.sigma[i], sigma[i], digit[i]);
    NEAR(r->spectrum.filter[i], filter[i], fmin(5e-4, digit[i]));
  }
  release_matrices();
}

TEST(degenerate_shapes_and_extreme_scales_are_solved)
{
  for (int i = 0; i < LENGTH(tikhonov_methods); i++) {
    const char *method = tikhonov_methods[i];
    check_solution(method, 1, 1, VALUES(2), VALUES(6), ALPHAS(2), VALUES(2), 1e-10);
    check_solution(method, 1, 2, VALUES(3, 4), VALUES(25), ALPHAS(0), VALUES(3, 4), 1e-10);
    check_solution(method, 2, 2, VALUES(0, 0, 0, 0), VALUES(1, 2), ALPHAS(0), VALUES(0, 0), 0);
    check_solution(method, 2, 2, VALUES(0, 0, 0, 0), VALUES(1, 2), DEFAULT_GRID, VALUES(0, 0), 0);
    check_solution(method, 2, 2, VALUES(1, 2, 3, 4), VALUES(0, 0), DEFAULT_GRID, VALUES(0, 0), 0);
    for (int power = -100; power <= 100; power += 200) {
      const double s = pow(10, power);
      check_solution(method, 3, 2, VALUES(s, s, s, 0, 0, s), VALUES(3, 1, -1), ALPHAS(s * s),
                     VALUES(1.25 / s, 0.25 / s), 1e-10);
      check_solution(method, 3, 2, VALUES(s, s, s, 0, 0, s), VALUES(3 / s, 1 / s, -1 / s), ALPHAS(0),
                     VALUES(2 / s / s, 0), 1e-10);
    }
  }
}

static double norm(int64_t count, const double *v)
{
  return relative_error(count, v, doubles(count));
}

/* Every row of the sweep, and its solution, for grids given in no order. */
TEST(the_sweep_matches_lapack)
{
  const int64_t shapes[][2] = {{30, 12}, {12, 12}, {12, 30}};
  const tikho_grid grids[] = {{.alpha = AXIS(1e-3, 1, 0, 1e-5), .rank = AXIS(7, 2, 12, 0)},
                              {.steps = AXIS(1, 1000, 30)}};
  for (int k = 0; k < 2 * LENGTH(shapes); k++) {
    const int64_t m = shapes[k / 2][0], n = shapes[k / 2][1], targets = 5;
    const double *A = with_condition(m, n, 1e3, 5), *b = gaussian(targets * m, 6), *truth = gaussian(n, 7);
    const reference_svd svd = reference_decompose(m, n, A);
    const tikho_problem p = {dense_of(m, n, A), dense_of(m, targets, transposed(targets, m, b)),
                             .truth = dense_of(1, n, truth)};
    const tikho_result *r = solve(p, (tikho_options){.rule = "none"}, grids[k % 2]);
    assert_null(r->choices);
    assert_int_equal(r->points[1].rank + r->points[1].steps, k % 2 ? 999 : 1);
    for (int64_t i = 0; i < targets * r->point_count; i++) {
      const int64_t target = i / r->point_count;
      const tikho_point point = r->points[i % r->point_count];
      const double *x = reference_solution(&svd, b + target * m, point), size = norm(m, b + target * m);
      tikho_array ours;
      MUST(tikho_solutions(last_solver(), 1, &target, &point, &ours));
      AT_MOST(relative_error(n, whole_array(&ours), x), 1e-11);
      NEAR(column_named(r, "solution_norm")[i], norm(n, x), 1e-11 * norm(n, x));
      NEAR(column_named(r, "residual_norm")[i],
           size * relative_error(m, product(m, n, 1, A, x), b + target * m), 1e-11 * size);
      NEAR(column_named(r, "error")[i], relative_error(n, x, truth), 1e-11 * (1 + norm(n, x)));
    }
    release_matrices();
  }
}

TEST(the_norm_falls_and_the_residual_grows_with_alpha)
{
  for (uint64_t seed = 0; seed < 6; seed++) {
    const ill_posed p = make_ill_posed(10 + 7 * (int64_t)seed, 25, 1e-3, seed);
    const tikho_result *r = solve(problem_of(p), DEFAULTS, DEFAULT_GRID);
    const double *size = column_named(r, "solution_norm"), *residual = column_named(r, "residual_norm");
    for (int64_t i = 1; i < r->point_count; i++)
      CHECK(r->points[i].alpha < r->points[i - 1].alpha && size[i] >= size[i - 1] &&
                residual[i] <= residual[i - 1],
            "at point %d", (int)i);
  }
  release_matrices();
}

/* The objective, written out as one least-squares problem in (x, c) for LAPACK. */
static double *augmented_solution(int64_t m, int64_t n, const double *A, const double *b, const double *w,
                                  const double *scale, const double *prior, double alpha)
{
  double *K = doubles((m + n) * (n + 1)), *rhs = doubles(m + n);
  for (int64_t i = 0; i < m; i++) {
    for (int64_t j = 0; j <= n; j++) K[i * (n + 1) + j] = sqrt(w[i]) * (j < n ? A[i * n + j] : 1);
    rhs[i] = sqrt(w[i]) * b[i];
  }
  for (int64_t j = 0; j < n; j++)
    K[(m + j) * (n + 1) + j] = sqrt(alpha) * scale[j], rhs[m + j] = sqrt(alpha) * scale[j] * prior[j];
  const reference_svd svd = reference_decompose(m + n, n + 1, K);
  return reference_solution(&svd, rhs, at_alpha(0));
}

TEST(weights_intercept_scaling_and_prior_match_lapack_on_every_method)
{
  const int64_t m = 40, n = 6;
  double *A = gaussian(m * n, 1), *w = gaussian(m, 2), *deviation = doubles(n), total = 0;
  const double *b = gaussian(m, 3), *prior = gaussian(n, 4);
  for (int64_t i = 0; i < m; i++) {
    total += w[i] = i % 5 ? w[i] * w[i] : 0;
    A[i * n] = 100 + 3 * A[i * n], A[i * n + 1] = i % 3 ? 0 : A[i * n + 1];
  }
  const double *sums = product(1, m, n, w, A);
  for (int64_t j = 0; j < n; j++) {
    for (int64_t i = 0; i < m; i++) deviation[j] += w[i] / total * pow(A[i * n + j] - sums[j] / total, 2);
    deviation[j] = sqrt(deviation[j]);
  }
  for (int k = 0; k < 4 * LENGTH(tikhonov_methods); k++) {
    const bool standardize = k & 1;
    const double *x =
        augmented_solution(m, n, A, b, w, standardize ? deviation : VALUES(1, 1, 1, 1, 1, 1), prior, 3);
    const tikho_problem p = {
        (k & 2 ? sparse_of : dense_of)(m, n, A), dense_of(m, 1, b), dense_of(1, m, w), true, standardize,
        .prior = dense_of(n, 1, prior)};
    const tikho_result *r = solve_by(tikhonov_methods[k / 4], p, ALPHAS(3), 1e-11);
    AT_MOST(relative_error(n, whole_array(&r->x), x), 1e-10);
    NEAR(r->choices->intercept, x[n], 1e-9);
    NEAR(whole_array(&r->residual)[0], b[0] - product(1, n, 1, A, x)[0] - x[n], 1e-9);
  }
  release_matrices();
}

TEST(gram_on_a_sparse_matrix_matches_the_dense_svd)
{
  const int64_t m = 700, n = 60;
  double *A = gaussian(m * n, 1), *w = doubles(m);
  const double *keep = gaussian(m * n, 2), *b = gaussian(m, 3);
  for (int64_t k = n; k < m * n; k++) A[k] *= keep[k] > 1.9; /* 3% full, but for the first row */
  for (int64_t i = 0; i < m; i++) w[i] = (double)((i + 1) % 4);
  for (int k = 0; k < 4; k++) {
    tikho_problem p = {dense_of(m, n, A), dense_of(m, 1, b), dense_of(1, m, w), .intercept = k & 1,
                       .standardize = k & 2};
    const tikho_grid grid = {.alpha = AXIS(3)};
    const double *expected = whole_array(&solve(p, (tikho_options){.method = "svd"}, grid)->x);
    p.A = sparse_of(m, n, A);
    const tikho_result *r = solve(p, (tikho_options){.method = "gram"}, grid);
    assert_string_equal(r->plan.method, "gram");
    AT_MOST(relative_error(n, whole_array(&r->x), expected), 1e-12);
  }
  release_matrices();
}

TEST(constant_columns_and_large_means_lose_no_accuracy)
{
  const int64_t m = 50;
  const double *z = gaussian(2 * m, 8);
  double *A = doubles(3 * m), *b = doubles(m);
  for (int64_t i = 0; i < m; i++) {
    A[3 * i] = 1e6 + z[i], A[3 * i + 1] = 0.1, A[3 * i + 2] = z[m + i];
    b[i] = 2 * (A[3 * i] - 1e6) - z[m + i];
  }
  for (int k = 0; k < 4 * LENGTH(tikhonov_methods); k++) {
    const tikho_problem p = {(k & 2 ? sparse_of : dense_of)(m, 3, A), dense_of(m, 1, b), NULL, true,
                             .standardize = k & 1};
    const tikho_result *r = solve_by(tikhonov_methods[k / 4], p, ALPHAS(0), 1e-9);
    AT_MOST(relative_error(3, whole_array(&r->x), VALUES(2, 0, -1)), 1e-8);
    assert_true(warned(r, "constant_columns"));
  }
  release_matrices();
}

/* Keeps the first report, in a context whose phase is NULL until then. */
static tikho_action keep_first_progress(const tikho_progress *progress, void *context)
{
  tikho_progress *first = context;
  if (!first->phase) *first = *progress;
  return TIKHO_CONTINUE;
}

/* Whether a sweep began with all the work of an earlier one done. A direct method counts no iterations. */
static bool began_after(tikho_progress first, int64_t iterations)
{
  return iterations ? first.iterations >= iterations
                    : strcmp(first.phase, "reduce") != 0 || first.fraction == 1;
}

TEST(a_second_sweep_continues_the_work_of_the_first)
{
  const int64_t m = 120, n = 80;
  const double *A = with_condition(m, n, 1e3, 3), *b = gaussian(m, 4);
  const reference_svd svd = reference_decompose(m, n, A);
  const tikho_problem p = {.A = dense_of(m, n, A), .B = dense_of(m, 1, b)};
  for (int i = 0; i < LENGTH(tikhonov_methods); i++) {
    const char *method = tikhonov_methods[i];
    tikho_progress first = {0};
    const tikho_options options = {method, .monitor = keep_first_progress, .monitor_context = &first};
    const tikho_result *r = solve(p, options, ALPHAS(1e-2));
    const int64_t iterations = r->iterations;
    CHECK(!began_after(first, iterations), "%s had nothing to do", method);

    first.phase = NULL;
    MUST(tikho_sweep(last_solver(), &ALPHAS(1e-6), &r));
    CHECK(began_after(first, iterations), "%s started again", method);
    assert_string_equal(r->plan.method, method);
    AT_MOST(relative_error(n, whole_array(&r->x), reference_solution(&svd, b, at_alpha(1e-6))), 1e-6);
  }
  release_matrices();
}

TEST(bad_input_is_refused_on_every_process)
{
  const double *A = VALUES(1, 1, 1, 0, 0, 1);
  const tikho_matrix *good = dense_of(3, 2, A), *b = dense_of(3, 1, VALUES(3, 1, -1)),
                     *minus = dense_of(3, 1, VALUES(1, 1, -1));
  const struct {
    const char *words;
    tikho_problem problem;
    tikho_options options;
    tikho_grid grid;
  } cases[] = {
      {"A holds nan in row 3, column 2", .problem = {.A = dense_of(3, 2, VALUES(1, 1, 1, 0, 0, NAN))}},
      {"A holds inf in row 3, column 1", .problem = {.A = sparse_of(3, 2, VALUES(1, 1, 1, 0, INFINITY, 1))}},
      {"b holds inf in row 3", .problem = {.B = dense_of(3, 1, VALUES(1, 1, INFINITY))}},
      {"b is 2 x 1", .problem = {.B = dense_of(2, 1, A)}},
      {"weight of row 3 is negative", .problem = {.weights = minus}},
      {"every weight is zero", .problem = {.weights = dense_of(3, 1, doubles(3))}},
      {"no value of unknown 2",
       .problem = {.lower = dense_of(2, 1, VALUES(0, 2)), .upper = dense_of(1, 1, A)}},
      {"bounds have no meaning", .problem = {.lower = dense_of(1, 1, A)}, .grid = {.rank = AXIS(1)}},
      {"standardised",
       .problem = {.standardize = true, .penalty_terms = 1, .penalty = &(tikho_penalty){"diff1", NULL, 1}}},
      {"alpha must not be negative", .grid = ALPHAS(-1)},
      {"at most 2", .grid = {.rank = AXIS(3)}},
      {"cannot be combined", .grid = {.alpha = AXIS(1), .steps = AXIS(3)}},
      {"no method 'qr'", .options = {.method = "qr"}},
      {"needs the noise level", .options = {.rule = "upre"}},
      {"cannot handle a truncation; use svd or gram or partial", .options = {.method = "lsqr"},
       .grid = {.rank = AXIS(1)}},
      {"cannot handle this rule with a penalty", .options = {.method = "lsqr", .rule = "reml"},
       .problem = {.penalty_terms = 1, .penalty = &(tikho_penalty){"diff1", NULL, 1}}},
      {"not defined for a truncation", .options = {.rule = "reml"}, .grid = {.rank = AUTOMATIC}},
      {"4 folds are more", .options = {.folds = 4}},
      {"MiB of memory", .options = {.memory = 10}},
  };
  for (int i = 0; i < LENGTH(cases); i++) {
    tikho_problem p = cases[i].problem;
    const tikho_result *r;
    p.A = p.A ? p.A : good, p.B = p.B ? p.B : b;
    REFUSED(try_solve(p, cases[i].options, cases[i].grid, &r), cases[i].words);
  }
  release_matrices();
}

static const char *planned_method(int64_t m, int64_t n, int64_t nonzeros, tikho_options options,
                                  tikho_grid grid)
{
  tikho_plan plan;
  options.memory = 1e10;
  MUST(tikho_make_plan(WORLD,
                       &(tikho_outline){m, n, 1, nonzeros ? nonzeros : m * n,
                                        nonzeros ? TIKHO_SPARSE : TIKHO_DENSE, .processes = 2},
                       &options, &grid, &plan));
  return plan.method;
}

TEST(the_plan_follows_shape_sparsity_and_the_request)
{
  assert_string_equal(planned_method(1033, 320, 4732, DEFAULTS, DEFAULT_GRID), "svd");
  assert_string_equal(planned_method(50000, 1000, 0, DEFAULTS, DEFAULT_GRID), "gram");
  assert_string_equal(planned_method(100000, 65536, 25000000, DEFAULTS, DEFAULT_GRID), "lsqr");
  assert_string_equal(planned_method(100000, 65536, 25000000, DEFAULTS, (tikho_grid){.rank = AXIS(100)}),
                      "partial");
  assert_string_equal(planned_method(9000, 8000, 100000, DEFAULTS, DEFAULT_GRID), "lsqr");
  assert_string_equal(planned_method(9000, 8000, 100000, (tikho_options){.rule = "loo"}, DEFAULT_GRID),
                      "svd");
  assert_string_equal(planned_method(16000, 8000, 2000000, (tikho_options){.ensemble = 100}, DEFAULT_GRID),
                      "lsqr");
  tikho_plan plan;
  const tikho_outline huge = {200000, 200000, 1, 40000000000, TIKHO_DENSE, .processes = 2};
  REFUSED(tikho_make_plan(WORLD, &huge, &(tikho_options){"svd", .memory = 1e12}, NULL, &plan), "32-bit");
  CHECK(plan.suggested_processes > 18, "%d", plan.suggested_processes);
}

TESTS(CASE(small_problems_match_solutions_worked_by_hand),
      CASE(degenerate_shapes_and_extreme_scales_are_solved), CASE(the_sweep_matches_lapack),
      CASE(the_norm_falls_and_the_residual_grows_with_alpha),
      CASE(weights_intercept_scaling_and_prior_match_lapack_on_every_method),
      CASE(gram_on_a_sparse_matrix_matches_the_dense_svd),
      CASE(constant_columns_and_large_means_lose_no_accuracy),
      CASE(a_second_sweep_continues_the_work_of_the_first), CASE(bad_input_is_refused_on_every_process),
      CASE(the_plan_follows_shape_sparsity_and_the_request))
