/* Error bars, ensembles, recovered models, saved triplets and checkpoints, through the public API. */
#include "support/solving.h"

enum { M = 30, N = 8 };
static const double alpha = 0.05, noise = 0.3;

/* With K = A^T A + alpha I: the diagonal of K^-1 (A^T A)^q K^-(r - 1), from the SVD. */
static double *diagonal(const reference_svd *svd, int q, int r)
{
  double *d = doubles(N);
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      d[j] += pow(svd->Vt[i * N + j], 2) * pow(svd->sigma[i], 2 * q) / pow(pow(svd->sigma[i], 2) + alpha, r);
  return d;
}

static double *deviations(const double *variances)
{
  double *d = doubles(N);
  for (int j = 0; j < N; j++) d[j] = noise * sqrt(variances[j]);
  return d;
}

static ill_posed scaled_problem(void)
{
  const ill_posed p = {M, N, with_condition(M, N, 1e3, 1), gaussian(M, 2), gaussian(N, 3)};
  for (int i = 0; i < M * N; i++) p.A[i] *= 20;
  for (int i = 0; i < M; i++) p.b[i] *= 5;
  return p;
}

TEST(uncertainty_is_exact_or_within_its_stated_error)
{
  const ill_posed p = scaled_problem();
  const reference_svd svd = reference_decompose(M, N, p.A);
  const double *expected[] = {deviations(diagonal(&svd, 0, 1)), diagonal(&svd, 1, 1)};
  const tikho_result *r =
      solve(problem_of(p), (tikho_options){"svd", .noise_std = noise, .uncertainty = true}, ALPHAS(alpha));
  AT_MOST(relative_error(N, whole_array(&r->x_std), expected[0]), 1e-11);
  AT_MOST(relative_error(N, whole_array(&r->resolution), expected[1]), 1e-11);

  r = solve(problem_of(p), (tikho_options){"lsqr", .noise_std = noise, .uncertainty = true}, ALPHAS(alpha));
  for (int j = 0; j < N; j++) {
    NEAR(whole_array(&r->x_std)[j], expected[0][j], 4 * whole_array(&r->x_std_error)[j] + 1e-4);
    NEAR(whole_array(&r->resolution)[j], expected[1][j], 4 * whole_array(&r->resolution_error)[j] + 1e-4);
    AT_MOST(whole_array(&r->x_std_error)[j], 0.15 * expected[0][j]);
  }
  release_matrices();
}

TEST(an_ensemble_scatters_as_theory_says_and_a_model_is_filtered)
{
  const ill_posed p = scaled_problem();
  const reference_svd svd = reference_decompose(M, N, p.A);
  tikho_problem problem = problem_of(p);
  problem.model = problem.truth;
  for (int k = 0; k < 2; k++) {
    const tikho_result *r = solve(
        problem, (tikho_options){k ? "lsqr" : "svd", .noise_std = noise, .ensemble = 600}, ALPHAS(alpha));
    AT_MOST(relative_error(N, whole_array(&r->ensemble_std), deviations(diagonal(&svd, 1, 2))), 0.08);
    AT_MOST(relative_error(N, whole_array(&r->recovered),
                           reference_solution(&svd, product(M, N, 1, p.A, p.x), at_alpha(alpha))),
            1e-6);
    assert_int_equal(r->x.columns, 1);
  }
  release_matrices();
}

TEST(saved_triplets_serve_a_new_target)
{
  const ill_posed p = scaled_problem();
  const reference_svd svd = reference_decompose(M, N, p.A);
  tikho_problem problem = problem_of(p);
  tikho_array U, sigma, V;
  solve(problem, (tikho_options){.keep_svd = true}, ALPHAS(1));
  MUST(tikho_svd(last_solver(), &U, &sigma, &V));
  AT_MOST(relative_error(N, whole_array(&sigma), svd.sigma), 1e-13);
  problem.U = dense_of(M, N, whole_array(&U)), problem.sigma = dense_of(N, 1, whole_array(&sigma)),
  problem.V = dense_of(N, N, whole_array(&V));
  problem.B = dense_of(M, 1, gaussian(M, 9));
  AT_MOST(relative_error(N, whole_array(&solve(problem, DEFAULTS, ALPHAS(alpha))->x),
                         reference_solution(&svd, gaussian(M, 9), at_alpha(alpha))),
          1e-11);
  release_matrices();
}

static tikho_action stop_in_time(const tikho_progress *progress, void *context)
{
  int *calls_left = context, process;
  (void)progress;
  MPI_Comm_rank(WORLD, &process);
  return --*calls_left == 0 && process == 0 ? TIKHO_STOP : TIKHO_CONTINUE;
}

/* Each run gets one call further than the last before it stops, so that even a step that is redone ends. */
TEST(a_sweep_that_is_stopped_again_and_again_gives_the_same_answer)
{
  const ill_posed p = make_ill_posed(30, 16, 2e-2, 1);
  const tikho_penalty roughness = {"diff1", NULL, 1};
  const char *methods[] = {"svd", "lsqr", "partial", "lsqr"},
             *files[] = {"0", "1", "2", "3", "4", "5", "6", "7"};
  for (int k = 0; k < 8; k++) {
    tikho_problem problem = problem_of(p);
    if (k / 2 == 3) problem.penalty_terms = 1, problem.penalty = &roughness;
    const tikho_grid grid = {.rank.automatic = k / 2 == 2};
    tikho_options options = {methods[k / 2], .rule = k % 2 ? "cv" : "rgcv", .folds = k % 2 ? 3 : 0};
    const double *unbroken = whole_array(&solve(problem, options, grid)->x);

    int calls_left, stops = 0;
    const tikho_result *r;
    options.monitor = stop_in_time, options.monitor_context = &calls_left,
    options.checkpoint = scratch_path(files[k]), options.resume = true;
    PetscErrorCode outcome;
    do calls_left = ++stops;
    while ((outcome = try_solve(problem, options, grid, &r)) == TIKHO_STOPPED);
    MUST(outcome);
    CHECK(stops > 1, "never stopped");
    AT_MOST(relative_error(p.n, whole_array(&r->x), unbroken), 1e-12);

    problem.B = dense_of(p.m, 1, gaussian(p.m, 5));
    REFUSED(try_solve(problem, options, grid, &r), "checkpoint");
  }
  release_matrices();
}

TEST(auto_resumes_an_iteration_with_more_memory_and_then_leaves_it)
{
  const int64_t n = 300;
  const tikho_problem p = {.A = dense_of(n, n, with_condition(n, n, 30, 1)),
                           .B = dense_of(n, 1, gaussian(n, 2))};
  const tikho_grid grid = {.alpha = AXIS(1e-3)};
  const tikho_result *r = solve(p, DEFAULTS, grid);
  assert_string_equal(r->plan.method, "svd");
  const double *exact = whole_array(&r->x);

  int calls_left = 2, processes;
  MPI_Comm_size(WORLD, &processes);
  tikho_options options = {.memory = 2e6 / processes,
                           .monitor = stop_in_time,
                           .monitor_context = &calls_left,
                           .checkpoint = scratch_path("auto"),
                           .resume = true};
  assert_int_equal(try_solve(p, options, grid, &r), TIKHO_STOPPED);
  options.memory = 0;
  r = solve(p, options, grid);
  CHECK(strstr(r->plan.reason, "lsqr had not finished"), "%s", r->plan.reason);
  AT_MOST(relative_error(n, whole_array(&r->x), exact), 1e-6);
  release_matrices();
}

TESTS(CASE(auto_resumes_an_iteration_with_more_memory_and_then_leaves_it),
      CASE(uncertainty_is_exact_or_within_its_stated_error),
      CASE(an_ensemble_scatters_as_theory_says_and_a_model_is_filtered),
      CASE(saved_triplets_serve_a_new_target),
      CASE(a_sweep_that_is_stopped_again_and_again_gives_the_same_answer))
