/* Error bars, ensembles, recovered models, saved triplets and checkpoints, through the public API. */
#include "support/solving.h"

enum { M = 30, N = 8 };
static const double alpha = 0.05, noise = 0.3;

/* With K = A^T A + alpha I: the diagonal of K^-r (A^T A)^q, from the SVD of a tall A. */
static double *posterior_diagonal(const reference_svd *svd, int q, int r)
{
  const int64_t n = svd->n;
  double *d = doubles(n);
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = 0; j < n; j++)
      d[j] += pow(svd->Vt[i * n + j], 2) * pow(svd->sigma[i], 2 * q) / pow(pow(svd->sigma[i], 2) + alpha, r);
  return d;
}

static double *deviations(int64_t n, const double *variances)
{
  double *d = doubles(n);
  for (int64_t j = 0; j < n; j++) d[j] = noise * sqrt(variances[j]);
  return d;
}

static ill_posed scaled_problem(void)
{
  const ill_posed p = {M, N, with_condition(M, N, 1e3, 1), gaussian(M, 2), gaussian(N, 3)};
  for (int i = 0; i < M * N; i++) p.A[i] *= 20;
  for (int i = 0; i < M; i++) p.b[i] *= 5;
  return p;
}

/* With more probes than unknowns and data, lsqr probes with unit vectors and leaves no sampling error. */
TEST(uncertainty_of_a_small_problem_is_exact)
{
  const ill_posed p = scaled_problem();
  const reference_svd svd = reference_decompose(M, N, p.A);
  const double *x_std = deviations(N, posterior_diagonal(&svd, 0, 1));
  const double *resolution = posterior_diagonal(&svd, 1, 1);
  const tikho_result *r =
      solve(problem_of(p), (tikho_options){"svd", .noise_std = noise, .uncertainty = true}, ALPHAS(alpha));
  AT_MOST(relative_error(N, whole_array(&r->x_std), x_std), 1e-11);
  AT_MOST(relative_error(N, whole_array(&r->resolution), resolution), 1e-11);

  r = solve(problem_of(p), (tikho_options){"lsqr", .noise_std = noise, .uncertainty = true}, ALPHAS(alpha));
  for (int j = 0; j < N; j++) {
    NEAR(whole_array(&r->x_std)[j], x_std[j], 1e-4);
    NEAR(whole_array(&r->resolution)[j], resolution[j], 1e-4);
    NEAR(whole_array(&r->x_std_error)[j], 0, 0);
    NEAR(whole_array(&r->resolution_error)[j], 0, 0);
  }
  release_matrices();
}

/* The estimates must be off by as much as their stated errors say, and by far more than the solves are. */
static void check_sampling_error(int64_t n, const tikho_array *estimates, const tikho_array *errors,
                                 const double *exact)
{
  const double *estimate = whole_array(estimates), *error = whole_array(errors);
  double mean_square = 0;
  for (int64_t j = 0; j < n; j++) {
    NEAR(estimate[j], exact[j], 4 * error[j]);
    mean_square += pow((estimate[j] - exact[j]) / error[j], 2) / (double)n;
  }
  CHECK(relative_error(n, estimate, exact) > 1e-2, "the problem is too small to be sampled");
  NEAR(mean_square, 1, 4 * sqrt(2 / (double)n)); /* four deviations of a mean of n squared normals */
}

TEST(sampled_uncertainty_is_within_its_stated_error)
{
  const int64_t m = 300, n = 260;
  const ill_posed p = {m, n, with_condition(m, n, 30, 1), gaussian(m, 2), gaussian(n, 3)};
  const reference_svd svd = reference_decompose(m, n, p.A);
  const double *x_std = deviations(n, posterior_diagonal(&svd, 0, 1));
  const tikho_result *r =
      solve(problem_of(p), (tikho_options){"lsqr", .noise_std = noise, .uncertainty = true}, ALPHAS(alpha));
  check_sampling_error(n, &r->x_std, &r->x_std_error, x_std);
  check_sampling_error(n, &r->resolution, &r->resolution_error, posterior_diagonal(&svd, 1, 1));
  const double *error = whole_array(&r->x_std_error);
  for (int64_t j = 0; j < n; j++) AT_MOST(error[j], 0.15 * x_std[j]);
  release_matrices();
}

TEST(ensemble_deviations_and_a_recovered_model_match_the_svd)
{
  const ill_posed p = scaled_problem();
  const reference_svd svd = reference_decompose(M, N, p.A);
  tikho_problem problem = problem_of(p);
  problem.model = problem.truth;
  for (int k = 0; k < 2; k++) {
    const tikho_result *r = solve(
        problem, (tikho_options){k ? "lsqr" : "svd", .noise_std = noise, .ensemble = 600}, ALPHAS(alpha));
    AT_MOST(relative_error(N, whole_array(&r->ensemble_std), deviations(N, posterior_diagonal(&svd, 1, 2))),
            0.08);
    AT_MOST(relative_error(N, whole_array(&r->recovered),
                           reference_solution(&svd, product(M, N, 1, p.A, p.x), at_alpha(alpha))),
            1e-6);
    assert_int_equal(r->x.columns, 1);
  }
  release_matrices();
}

static double *leading_columns(int64_t m, int64_t n, int64_t count, const double *A)
{
  return transposed(count, m, transposed(m, n, A));
}

TEST(saved_triplets_serve_a_new_target)
{
  const ill_posed p = scaled_problem();
  const reference_svd svd = reference_decompose(M, N, p.A);
  tikho_problem problem = problem_of(p);
  tikho_array U, sigma, V;
  solve(problem, (tikho_options){.keep_svd = true}, ALPHAS(1));
  MUST(tikho_svd(last_solver(), &U, &sigma, &V));
  const double *saved_U = whole_array(&U), *saved_sigma = whole_array(&sigma), *saved_V = whole_array(&V);
  AT_MOST(relative_error(N, saved_sigma, svd.sigma), 1e-13);
  problem.U = dense_of(M, N, saved_U);
  problem.sigma = dense_of(N, 1, saved_sigma);
  problem.V = dense_of(N, N, saved_V);
  problem.B = dense_of(M, 1, gaussian(M, 9));
  AT_MOST(relative_error(N, whole_array(&solve(problem, DEFAULTS, ALPHAS(alpha))->x),
                         reference_solution(&svd, gaussian(M, 9), at_alpha(alpha))),
          1e-11);

  /* A new decomposition would find all N triplets. */
  const int64_t kept = 5;
  problem.U = dense_of(M, kept, leading_columns(M, N, kept, saved_U));
  problem.sigma = dense_of(kept, 1, saved_sigma);
  problem.V = dense_of(N, kept, leading_columns(N, N, kept, saved_V));
  const tikho_result *r = solve(problem, DEFAULTS, (tikho_grid){.rank = AXIS(4)});
  assert_int_equal(r->spectrum.count, kept);
  AT_MOST(relative_error(N, whole_array(&r->x), reference_solution(&svd, gaussian(M, 9), at_rank(4))), 1e-11);
  release_matrices();
}

static tikho_action stop_after_calls(const tikho_progress *progress, void *context)
{
  int *calls_left = context, process;
  (void)progress;
  MPI_Comm_rank(WORLD, &process);
  return --*calls_left == 0 && process == 0 ? TIKHO_STOP : TIKHO_CONTINUE;
}

/* Each run gets one call further than the last before it stops, so that even a step that is redone ends. */
TEST(a_repeatedly_stopped_sweep_resumes_to_the_same_answer)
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
    int calls_left = 0, stops = 0;
    options.monitor = stop_after_calls;
    options.monitor_context = &calls_left;
    const double *unbroken = whole_array(&solve(problem, options, grid)->x);
    const int unbroken_calls = -calls_left;

    const tikho_result *r;
    options.checkpoint = scratch_path(files[k]);
    options.resume = true;
    PetscErrorCode outcome;
    do calls_left = ++stops;
    while ((outcome = try_solve(problem, options, grid, &r)) == TIKHO_STOPPED);
    MUST(outcome);
    CHECK(stops > 1, "never stopped");
    CHECK(stops <= unbroken_calls, "the last run did all the work of %s", options.method);
    AT_MOST(relative_error(p.n, whole_array(&r->x), unbroken), 1e-12);

    problem.B = dense_of(p.m, 1, gaussian(p.m, 5));
    REFUSED(try_solve(problem, options, grid, &r), "checkpoint");
  }
  release_matrices();
}

TEST(auto_resumes_lsqr_with_more_memory_and_falls_back_to_svd)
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
                           .monitor = stop_after_calls,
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

TESTS(CASE(auto_resumes_lsqr_with_more_memory_and_falls_back_to_svd),
      CASE(uncertainty_of_a_small_problem_is_exact), CASE(sampled_uncertainty_is_within_its_stated_error),
      CASE(ensemble_deviations_and_a_recovered_model_match_the_svd), CASE(saved_triplets_serve_a_new_target),
      CASE(a_repeatedly_stopped_sweep_resumes_to_the_same_answer))
