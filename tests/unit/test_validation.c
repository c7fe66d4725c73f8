/* Leave-one-out, folds and held-out scores against refits made one at a time. */
#include "support/solving.h"

typedef struct {
  int64_t m, n;
  double *A, *b, *w;
  bool intercept, standardize;
} regression;

enum { INTERCEPT = 1, WEIGHTS = 2, STANDARDIZE = 4 };

static regression make_regression(int64_t m, int64_t n, int flags)
{
  const regression r = {
      m, n, gaussian(m * n, 1), gaussian(m, 2), gaussian(m, 3), flags & INTERCEPT, flags & STANDARDIZE};
  for (int64_t i = 0; i < m; i++) {
    r.w[i] = !(flags & WEIGHTS) ? 1 : i == 4 ? 0 : 0.2 + fabs(r.w[i]);
    r.b[i] += 3 + r.A[i * n];
    r.A[i * n + 1] += 2;
    r.A[i * n + 2] = flags & STANDARDIZE ? 10 * r.A[i * n + 2] : i == 1; /* gives row 1 a leverage of 1 */
  }
  return r;
}

static tikho_problem as_problem(regression r)
{
  return (tikho_problem){.A = dense_of(r.m, r.n, r.A),
                         .B = dense_of(r.m, 1, r.b),
                         .weights = dense_of(r.m, 1, r.w),
                         .intercept = r.intercept,
                         .standardize = r.standardize};
}

/* The weighted squared error on the rows of one fold, after fitting the others with LAPACK. */
static double refit_error(regression r, const double *label, double fold, tikho_point point)
{
  double *w = doubles(r.m), *K = doubles(r.m * r.n), *rhs = doubles(r.m), *mean = doubles(r.n),
         *scale = doubles(r.n), total = 0, error = 0;
  for (int64_t i = 0; i < r.m; i++) total += w[i] = label[i] == fold ? 0 : r.w[i];
  const double *sums = product(1, r.m, r.n, w, r.A),
               offset = r.intercept ? product(1, r.m, 1, w, r.b)[0] / total : 0;
  for (int64_t j = 0; j < r.n; j++) {
    for (int64_t i = 0; i < r.m; i++) scale[j] += w[i] / total * pow(r.A[i * r.n + j] - sums[j] / total, 2);
    scale[j] = r.standardize ? sqrt(scale[j]) : 1;
    mean[j] = r.intercept ? sums[j] / total : 0;
    for (int64_t i = 0; i < r.m; i++)
      K[i * r.n + j] = sqrt(w[i]) * (r.A[i * r.n + j] - mean[j]) / scale[j],
                  rhs[i] = sqrt(w[i]) * (r.b[i] - offset);
  }
  const reference_svd svd = reference_decompose(r.m, r.n, K);
  const double *y = reference_solution(&svd, rhs, point);
  for (int64_t i = 0; i < r.m; i++) {
    double residual = r.b[i] - offset;
    for (int64_t j = 0; j < r.n; j++) residual -= (r.A[i * r.n + j] - mean[j]) / scale[j] * y[j];
    if (label[i] == fold) error += r.w[i] * residual * residual;
  }
  return error;
}

static void check_scores(regression r, const tikho_result *result, const char *rule, const double *label,
                         int64_t folds, double tolerance)
{
  double total = 0;
  for (int64_t i = 0; i < r.m; i++) total += r.w[i];
  for (int64_t k = 0; k < result->point_count; k++) {
    double expected = 0;
    for (int64_t fold = 0; fold < folds; fold++)
      expected += refit_error(r, label, (double)fold, result->points[k]) / total;
    NEAR(column_named(result, rule)[k], expected, tolerance * expected);
  }
}

static double *consecutive_folds(int64_t m, int64_t folds)
{
  double *label = doubles(m);
  for (int64_t fold = 0; fold < folds; fold++)
    for (int64_t i = even_start(m, folds, fold); i < m; i++) label[i] = (double)fold;
  return label;
}

TEST(leave_one_out_equals_refits_down_to_least_squares)
{
  const int64_t shapes[][2] = {{17, 5}, {9, 14}};
  for (int k = 0; k < 16; k++) {
    const regression r = make_regression(shapes[k / 8][0], shapes[k / 8][1], k % 4);
    const tikho_options options = {k & 4 ? "gram" : "svd", .rule = "loo"};
    const tikho_result *result = solve(as_problem(r), options, ALPHAS(0, 1e-18, 1e-8, 0.3, 50));
    assert_string_equal(result->plan.method, options.method);
    check_scores(r, result, "loo", consecutive_folds(r.m, r.m), r.m, 1e-9);
  }
  release_matrices();
}

/* Under truncation the basis is held fixed: the refit is a ridge fit on the leading columns of A V. */
TEST(leave_one_out_under_truncation_equals_refits_for_each_target)
{
  regression r = make_regression(15, 6, 0);
  const reference_svd svd = reference_decompose(r.m, r.n, r.A);
  double *B = gaussian(3 * r.m, 9);
  const tikho_problem p = {.A = dense_of(r.m, r.n, r.A), .B = dense_of(r.m, 3, transposed(3, r.m, B))};
  const tikho_result *result =
      solve(p, (tikho_options){.rule = "loo"}, (tikho_grid){.alpha = AXIS(0.1, 4), .rank = AXIS(1, 4, 5)});
  for (int64_t i = 0; i < 3 * result->point_count; i++) {
    const tikho_point point = result->points[i % result->point_count];
    const regression leading = {r.m, point.rank,
                                product(r.m, r.n, point.rank, r.A, transposed(point.rank, r.n, svd.Vt)),
                                B + i / result->point_count * r.m, .w = r.w};
    double expected = 0;
    for (int64_t row = 0; row < r.m; row++)
      expected +=
          refit_error(leading, consecutive_folds(r.m, r.m), (double)row, at_alpha(point.alpha)) / (double)r.m;
    NEAR(column_named(result, "loo")[i], expected, 1e-11);
  }
  release_matrices();
}

/* Many targets share a basis of the filter factors; one alone does not. */
TEST(many_targets_are_scored_as_each_alone)
{
  const int64_t m = 130, n = 150, targets = 9;
  const double *B = gaussian(targets * m, 2);
  double *alphas = doubles(40);
  for (int k = 1; k < 40; k++) alphas[k] = 1e-8 * pow(1.7, k);
  const tikho_grid grid = {.alpha = {40, alphas, false}};
  tikho_problem p = {
      .A = dense_of(m, n, with_condition(m, n, 1e3, 1)), .B = dense_of(m, 1, B + 8 * m), .intercept = true};
  const double *alone =
      memcpy(doubles(40), column_named(solve(p, DEFAULTS, grid), "loo"), 40 * sizeof(double));
  p.B = dense_of(m, targets, transposed(targets, m, B));
  AT_MOST(relative_error(40, column_named(solve(p, DEFAULTS, grid), "loo") + 8 * grid.alpha.count, alone),
          1e-10);
  release_matrices();
}

TEST(folds_redo_centring_and_scaling)
{
  const char *methods[] = {"svd", "lsqr", "partial"};
  for (int k = 0; k < 6; k++) {
    const regression r = make_regression(23, 5, k & 1 ? INTERCEPT | WEIGHTS | STANDARDIZE : 0);
    const tikho_grid grid = {.alpha = AXIS(0.01, 1, 30), .rank = k / 2 != 1 ? AXIS(2, 4) : (tikho_axis){0}};
    check_scores(r, solve(as_problem(r), (tikho_options){methods[k / 2], "cv", .tol = 1e-10}, grid), "cv",
                 consecutive_folds(r.m, 5), 5, 1e-8);
  }
  release_matrices();
}

TEST(folds_come_from_labels_or_a_shuffle)
{
  const regression r = make_regression(23, 5, INTERCEPT | WEIGHTS);
  double *label = doubles(r.m), *given = doubles(r.m);
  for (int64_t i = 0; i < r.m; i++) label[i] = (double)(i % 3), given[i] = 10 * label[i] - 7;
  tikho_problem p = as_problem(r);
  const double ordered = column_named(solve(p, (tikho_options){.folds = 3}, ALPHAS(1, 2)), "cv")[0];
  CHECK(column_named(solve(p, (tikho_options){.folds = 3, .shuffle = true}, ALPHAS(1, 2)), "cv")[0] !=
            ordered,
        "not shuffled");
  /* With a fold for each row, any permutation gives leave-one-out. */
  check_scores(r, solve(p, (tikho_options){.folds = 23, .shuffle = true}, ALPHAS(1, 2)), "cv",
               consecutive_folds(r.m, r.m), r.m, 1e-10);
  p.folds = dense_of(r.m, 1, given);
  check_scores(r, solve(p, DEFAULTS, ALPHAS(1, 2)), "cv", label, 3, 1e-10);
  release_matrices();
}

TEST(a_held_out_set_is_scored_by_its_mean_squared_error)
{
  const regression r = make_regression(24, 5, INTERCEPT | STANDARDIZE);
  const tikho_problem p = {dense_of(12, 5, r.A),
                           dense_of(12, 1, r.b),
                           NULL,
                           true,
                           true,
                           .holdout_A = sparse_of(12, 5, r.A + 60),
                           .holdout_B = dense_of(12, 1, r.b + 12)};
  const tikho_result *result = solve(p, DEFAULTS, ALPHAS(0.1, 10));
  for (int k = 0; k < 2; k++)
    NEAR(column_named(result, "holdout")[k],
         refit_error(r, consecutive_folds(24, 2), 1, result->points[k]) / 12, 1e-10);
  release_matrices();
}

TEST(one_standard_error_follows_the_spread_of_the_folds)
{
  const regression r = make_regression(40, 8, INTERCEPT);
  double *alphas = doubles(40), variance = 0;
  for (int k = 0; k < 40; k++) alphas[k] = 0.1 * pow(1.3, k);
  const tikho_grid grid = {.alpha = {40, alphas, false}};
  const tikho_point best = solve(as_problem(r), (tikho_options){.rule = "cv"}, grid)->choices->point;
  const tikho_result *result = solve(as_problem(r), (tikho_options){.rule = "cv", .one_se = true}, grid);
  const double *scores = column_named(result, "cv"), least = scores[lround(log(best.alpha / 0.1) / log(1.3))];
  for (int fold = 0; fold < 5; fold++)
    variance += pow(refit_error(r, consecutive_folds(40, 5), fold, best) / 8 - least, 2) / 4;
  int k = 39;
  while (scores[k] > least + sqrt(variance / 5)) k--;
  CHECK(alphas[k] > best.alpha && result->choices->point.alpha == alphas[k], "%g, not %g",
        result->choices->point.alpha, alphas[k]);
  release_matrices();
}

/* Stops at the first report from a phase, once `least` of it is done. */
typedef struct {
  const char *phase;
  double least, first_seen;
} stop_rule;

static tikho_action stop_in_phase(const tikho_progress *progress, void *context)
{
  stop_rule *s = context;
  if (strcmp(progress->phase, s->phase) != 0) return TIKHO_CONTINUE;
  if (isnan(s->first_seen)) s->first_seen = progress->fraction;
  return progress->fraction < s->least ? TIKHO_CONTINUE : TIKHO_STOP;
}

TEST(resumed_folds_keep_those_that_were_scored)
{
  const regression r = make_regression(24, 5, INTERCEPT | WEIGHTS);
  stop_rule first = {"validate", 0.5, NAN}, second = {"validate", INFINITY, NAN};
  tikho_options options = {.folds = 12,
                           .monitor = stop_in_phase,
                           .monitor_context = &first,
                           .checkpoint = scratch_path("folds"),
                           .resume = true};
  const tikho_result *result;
  assert_int_equal(try_solve(as_problem(r), options, ALPHAS(1, 2), &result), TIKHO_STOPPED);
  options.monitor_context = &second;
  check_scores(r, solve(as_problem(r), options, ALPHAS(1, 2)), "cv", consecutive_folds(24, 12), 12, 1e-10);
  assert_true(first.first_seen < 0.4 && second.first_seen >= 0.4);
  release_matrices();
}

TEST(a_turn_to_runs_of_rows_is_resumed)
{
  const regression r = make_regression(80, 12, INTERCEPT);
  const double *shocks = gaussian(r.m * (r.n + 1), 7);
  for (int64_t i = 0; i < r.m; i++) {
    const double *shock = shocks + i * (r.n + 1);
    for (int64_t j = 0; j < r.n; j++) r.A[i * r.n + j] = shock[j] + (i ? 0.9 * r.A[(i - 1) * r.n + j] : 0);
    r.b[i] = shock[r.n] + (i ? 0.9 * r.b[i - 1] : 0);
  }
  stop_rule first = {"validate", 0.5, NAN}, second = {"validate", INFINITY, NAN};
  tikho_options options = {.monitor = stop_in_phase,
                           .monitor_context = &first,
                           .checkpoint = scratch_path("runs"),
                           .resume = true};
  const tikho_result *result;
  assert_int_equal(try_solve(as_problem(r), options, ALPHAS(1, 2), &result), TIKHO_STOPPED);
  options.monitor_context = &second;
  result = solve(as_problem(r), options, ALPHAS(1, 2));
  check_scores(r, result, "cv", consecutive_folds(r.m, 10), 10, 1e-10);
  assert_true(warned(result, "validated_by_runs"));
  CHECK(second.first_seen >= 0.4, "it resumed at %g, after %g", second.first_seen, first.first_seen);
  release_matrices();
}

TESTS(CASE(resumed_folds_keep_those_that_were_scored), CASE(a_turn_to_runs_of_rows_is_resumed),
      CASE(leave_one_out_equals_refits_down_to_least_squares),
      CASE(leave_one_out_under_truncation_equals_refits_for_each_target),
      CASE(many_targets_are_scored_as_each_alone), CASE(folds_redo_centring_and_scaling),
      CASE(folds_come_from_labels_or_a_shuffle), CASE(a_held_out_set_is_scored_by_its_mean_squared_error),
      CASE(one_standard_error_follows_the_spread_of_the_folds))
