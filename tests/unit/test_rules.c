/* The rules against their definitions, and the choices that they lead to. */
#include "support/solving.h"

typedef struct {
  double residual, penalty, dof, dof_square, log_det, *x;
} ridge_fit;

static ridge_fit ridge_fit_at(ill_posed p, const reference_svd *svd, double alpha)
{
  ridge_fit f = {.x = reference_solution(svd, p.b, at_alpha(alpha))};
  const double *fitted = product(p.m, p.n, 1, p.A, f.x);
  for (int64_t i = 0; i < p.m; i++) f.residual += pow(fitted[i] - p.b[i], 2);
  for (int64_t j = 0; j < p.n; j++) {
    const double square = svd->sigma[j] * svd->sigma[j], filter = square / (square + alpha);
    f.penalty += f.x[j] * f.x[j], f.dof += filter, f.dof_square += filter * filter,
        f.log_det += log1p(square / alpha);
  }
  return f;
}

TEST(scores_follow_their_definitions)
{
  const double noise = 0.01, m = 40, h = 1e-3;
  const ill_posed p = make_ill_posed(40, 30, noise, 1);
  const reference_svd svd = reference_decompose(p.m, p.n, p.A);
  const tikho_result *r = solve(problem_of(p), (tikho_options){.noise_std = noise}, ALPHAS(1e-5, 1e-3, 0.1));
  for (int k = 0; k < 3; k++) {
    const double alpha = r->points[k].alpha;
    const ridge_fit f = ridge_fit_at(p, &svd, alpha), below = ridge_fit_at(p, &svd, alpha * exp(-h)),
                    above = ridge_fit_at(p, &svd, alpha * exp(h));
    const double gcv = m * f.residual / pow(m - f.dof, 2);
    NEAR(column_named(r, "dof")[k], f.dof, 1e-10);
    NEAR(column_named(r, "gcv")[k] / gcv, 1, 1e-10);
    NEAR(column_named(r, "rgcv")[k] / gcv, 0.1 + 0.9 * f.dof_square / m, 1e-10);
    NEAR(column_named(r, "upre")[k], (f.residual + 2 * noise * noise * f.dof) / m - noise * noise, 1e-13);
    NEAR(column_named(r, "discrepancy")[k] * noise * noise * (m + 3 * sqrt(2 * m)), f.residual, 1e-12);
    NEAR(column_named(r, "reml")[k] * m / (f.residual + alpha * f.penalty), exp(f.log_det / m), 1e-9);
    NEAR(column_named(r, "quasi")[k], sqrt(below.penalty) * relative_error(p.n, above.x, below.x) / (2 * h),
         1e-6);
    const double dx = log(above.residual / below.residual) / (4 * h),
                 ddx = log(above.residual * below.residual / pow(f.residual, 2)) / (2 * h * h);
    const double dy = log(above.penalty / below.penalty) / (4 * h),
                 ddy = log(above.penalty * below.penalty / pow(f.penalty, 2)) / (2 * h * h);
    NEAR(-column_named(r, "lcurve")[k] * pow(hypot(dx, dy), 3) / (dx * ddy - dy * ddx), 1, 1e-4);
  }
  release_matrices();
}

TEST(every_rule_comes_near_the_best_alpha_and_rank)
{
  const int64_t m = 150, n = 60, draws = 30;
  const double *A = with_condition(m, n, 1e10, 2),
               *X = product(n, m, draws, transposed(m, n, A), gaussian(m * draws, 3));
  double *B = product(m, n, draws, A, X), *noise = gaussian(m * draws, 4);
  for (int64_t i = 0; i < m * draws; i++) B[i] += 1e-3 * noise[i];
  const tikho_problem problem = {dense_of(m, n, A), dense_of(m, draws, B), .truth = dense_of(n, draws, X)};
  for (int i = 0; strcmp(tikho_rule(i).name, "none") != 0; i++) {
    const char *rule = tikho_rule(i).name;
    if (!strcmp(rule, "refit")) continue; /* which is only for tv and l1 */
    for (int truncated = 0; truncated < 2 && strcmp(rule, "holdout") != 0; truncated++) {
      if (truncated && !strcmp(rule, "reml")) continue;
      const double excess = typical_excess(solve(problem, (tikho_options){.rule = rule, .noise_std = 1e-3},
                                                 (tikho_grid){.rank.automatic = truncated}));
      const bool undersmooths =
          !strcmp(rule, "reml") || !strcmp(rule, "lcurve"); /* by nature, for a smooth x */
      CHECK(excess < (i < 2          ? 1.3
                      : undersmooths ? 10
                                     : 4),
            "%s is %g times the best %s", rule, excess, truncated ? "rank" : "alpha");
    }
  }
  release_matrices();
}

TEST(iterative_routes_choose_as_well_as_the_dense_one)
{
  const ill_posed p = make_ill_posed(300, 120, 1e-3, 4);
  const char *rules[] = {"auto", "rgcv", "discrepancy", "reml", "lcurve", "cv"};
  for (int i = 0; i < LENGTH(rules); i++) {
    tikho_options options = {"svd", rules[i], .noise_std = i == 2 ? 1e-3 : 0};
    const double dense = solve(problem_of(p), options, DEFAULT_GRID)->choices->error;
    options.method = "lsqr";
    const tikho_result *r = solve(problem_of(p), options, DEFAULT_GRID);
    CHECK(r->choices->converged && r->choices->error < 1.05 * dense, "%s: %g against %g", rules[i],
          r->choices->error, dense);
  }
  const int64_t rank = solve(problem_of(p), (tikho_options){.method = "svd"}, (tikho_grid){.rank = AUTOMATIC})
                           ->choices->point.rank;
  const tikho_result *r =
      solve(problem_of(p), (tikho_options){.method = "partial"}, (tikho_grid){.rank = AUTOMATIC});
  assert_int_equal(r->choices->point.rank, rank);
  release_matrices();
}

TEST(the_automatic_grid_refines_its_minimum_and_scales_with_the_problem)
{
  ill_posed p = make_ill_posed(50, 30, 1e-2, 5);
  const tikho_options gcv = {.rule = "gcv"};
  const tikho_choice choice = *solve(problem_of(p), gcv, DEFAULT_GRID)->choices;
  const double alpha = choice.point.alpha,
               automatic = solve(problem_of(p), DEFAULTS, DEFAULT_GRID)->choices->point.alpha;
  const tikho_result *r = solve(problem_of(p), gcv, ALPHAS(alpha / 1.03, alpha, alpha * 1.03));
  NEAR(r->choices->point.alpha, alpha, 0);
  NEAR(r->choices->dof, choice.dof, 1e-12);
  for (int64_t i = 0; i < p.m * p.n; i++) p.A[i] *= 3e7;
  for (int64_t i = 0; i < p.m; i++) p.b[i] *= 7e-9;
  NEAR(solve(problem_of(p), DEFAULTS, DEFAULT_GRID)->choices->point.alpha / 9e14 / automatic, 1, 1e-6);
  release_matrices();
}

TEST(targets_get_their_own_alpha_unless_it_is_shared)
{
  const ill_posed low_noise = make_ill_posed(40, 30, 1e-4, 6), high_noise = make_ill_posed(40, 30, 1e-1, 6);
  const int64_t targets = 130;
  double *B = doubles(40 * targets);
  for (int64_t i = 0; i < 40 * targets; i++) B[i] = (i % 2 ? high_noise : low_noise).b[i / targets];
  double alone[2];
  for (int k = 0; k < 2; k++)
    alone[k] = solve(problem_of(k ? high_noise : low_noise), DEFAULTS, DEFAULT_GRID)->choices->point.alpha;
  const tikho_problem p = {.A = dense_of(40, 30, low_noise.A), .B = dense_of(40, targets, B)};
  const tikho_result *r = solve(p, DEFAULTS, DEFAULT_GRID);
  assert_int_equal(r->swept_targets, 100);
  for (int64_t t = 0; t < targets; t++) NEAR(r->choices[t].point.alpha / alone[t % 2], 1, 1e-6);

  r = solve(p, (tikho_options){.rule = "gcv", .shared = true}, ALPHAS(1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1));
  double sums[6];
  for (int k = 0; k < 6; k++) sums[k] = column_named(r, "gcv")[k] + column_named(r, "gcv")[6 + k];
  for (int k = 0; k < 6; k++)
    assert_int_equal(r->choices[targets - 1].point.alpha == r->points[k].alpha, sums[k] == least(6, sums));
  NEAR(r->choices[0].point.alpha, r->choices[1].point.alpha, 0);
  release_matrices();
}

TEST(doubtful_choices_raise_their_warnings)
{
  ill_posed p = make_ill_posed(200, 30, 1e-2, 7);
  const tikho_result *r = solve(problem_of(p), DEFAULTS, ALPHAS(1, 10, 100));
  assert_true(r->choices->at_edge && warned(r, "at_edge"));
  assert_true(
      warned(solve(problem_of(p), (tikho_options){.rule = "discrepancy", .noise_std = 1e-4}, DEFAULT_GRID),
             "discrepancy_unreached"));
  r = solve(problem_of(p), (tikho_options){"lsqr", .max_iterations = 2}, ALPHAS(1e-8));
  assert_true(!r->choices->converged && warned(r, "not_converged"));
  r = solve(problem_of(p), (tikho_options){"lsqr", .max_iterations = 4}, ALPHAS(1e-3, 100));
  assert_true(r->choices->point.alpha == 100 && warned(r, "points_unconverged"));
  for (int64_t i = 0; i < p.m; i++) p.b[i] += 0.05 * sin((double)i / 3);
  assert_true(warned(solve(problem_of(p), DEFAULTS, DEFAULT_GRID), "correlated_residual"));

  const tikho_problem tied = {.A = dense_of(4, 4, with_spectrum(4, 4, VALUES(2, 1, 1, 0.9), 1)),
                              .B = dense_of(4, 1, gaussian(4, 2))};
  assert_true(warned(solve(tied, (tikho_options){.rule = "lcurve"}, DEFAULT_GRID), "no_corner"));
  r = solve(tied, DEFAULTS, (tikho_grid){.rank = AXIS(1, 2)});
  assert_true(r->choices->point.rank == 1 && warned(r, "tied_ranks"));
  release_matrices();
}

TESTS(CASE(scores_follow_their_definitions), CASE(every_rule_comes_near_the_best_alpha_and_rank),
      CASE(iterative_routes_choose_as_well_as_the_dense_one),
      CASE(the_automatic_grid_refines_its_minimum_and_scales_with_the_problem),
      CASE(targets_get_their_own_alpha_unless_it_is_shared), CASE(doubtful_choices_raise_their_warnings))
