#include "support/fitting.h"

#include <float.h>

enum { M = 160, N = 120 };

static const demand roomy = {
    .truncation = true, .vectors = true, .tol = 1e-6, .memory.budget = 1e9, .seed = 1};

/* Reaches the point on the SLEPc path, and checks all that the fit then says against LAPACK. */
static void check_point(int64_t m, int64_t n, const double *A, tikho_point point, double tolerance)
{
  const double *b = gaussian(m, 2), *truth = gaussian(n, 3);
  const reference_svd svd = reference_decompose(m, n, A);
  equations e = equations_of(m, n, A, 1, b);
  e.truth = block_of(e.A->columns, 1, truth);
  fit *f = started_fit(&partial_route, &e, &roomy);
  reach(f, 1, &point);

  spectrum s;
  const block *U, *V;
  MUST(f->methods->left_vectors(f, &U));
  MUST(f->methods->right_vectors(f, &V));
  MUST(f->methods->describe(f, 0, 1, &s));
  CHECK(s.count < N / 2 && U->width == s.count && V->width == s.count, "%d triplets", (int)s.count);
  const double *u = whole_block(U), *image = product(m, n, s.count, A, whole_block(V));
  for (int64_t i = 0; i < s.count; i++) NEAR(s.sigma[i], svd.sigma[i], 1e-14);
  const double deflation = 64 * DBL_EPSILON; /* what each merge of divide and conquer may neglect */
  for (int64_t k = 0; k < m * s.count; k++) NEAR(image[k], u[k] * s.sigma[k % s.count], 2 * deflation);

  const double *x = reference_solution(&svd, b, point);
  table t = evaluated(f, &e, SET(RESIDUAL) | SET(CONVERGED) | SET(ERROR), 1, &point);
  CHECK(t.values[CONVERGED][0] == 1, "%d triplets", (int)s.count);
  AT_MOST(relative_error(n, solution_at(f, &e, 0, point), x), tolerance);
  NEAR(t.values[RESIDUAL][0] / squared_residual(m, n, A, x, b), 1, tolerance);
  NEAR(sqrt(t.values[ERROR][0] / squared_norm(n, truth)) / relative_error(n, x, truth), 1, tolerance);
  table_destroy(&t);
  MUST(fit_destroy(&f));
  release_equations(&e);
}

TEST(slow_decay_tall_and_wide)
{
  check_point(M, N, with_condition(M, N, 10, 1), at_rank(12), 1e-6);
  check_point(N, M, with_condition(N, M, 10, 1), (tikho_point){0.1, 12, TIKHO_UNSET}, 1e-6);
}

/* A diagonal matrix keeps rounding from bringing in the other copies. */
TEST(every_copy_of_a_repeated_value_is_found)
{
  double *A = doubles(M * N);
  for (int i = 0; i < N; i++) A[i * N + i] = i < 6 ? 1 : i < 9 ? 0.99 : 0.98 - 0.005 * i;
  check_point(M, N, A, at_rank(6), 1e-6);
  check_point(M, N, A, at_rank(9), 1e-6);
}

TEST(graded_values_keep_the_accuracy_of_a_product)
{
  const double *A = with_condition(M, N, 1e72, 1); /* the 20th value is 3e-12 */
  check_point(M, N, A, at_rank(10), 1e-6);
  check_point(M, N, A, at_rank(20), 1e-3);
  check_point(M, N, A, at_alpha(1e-6), 1e-6);
}

TEST(a_gap_of_nine_decades_is_crossed)
{
  double *sigma = doubles(N);
  for (int i = 0; i < N; i++) sigma[i] = (i < 20 ? 1 : 1e-9) * pow(0.98, i);
  check_point(M, N, with_spectrum(M, N, sigma, 1), at_rank(25), 1e-4);
}

TEST(a_truncation_inside_a_tight_cluster_is_resolved)
{
  double *sigma = doubles(N);
  for (int i = 0; i < N; i++) sigma[i] = i < 30 ? 1 - 1e-6 * i : 0.9 - 0.005 * i;
  check_point(M, N, with_spectrum(M, N, sigma, 1), at_rank(3), 1e-6);
}

TEST(a_low_rank_is_complete)
{
  for (int rank = 0; rank <= 10; rank += 5) {
    double *sigma = doubles(N);
    for (int i = 0; i < rank; i++) sigma[i] = rank == 5 ? 1.0 / (1 + i) : 1;
    check_point(M, N, with_spectrum(M, N, sigma, 1), at_rank(14), 1e-6);
    check_point(N, M, with_spectrum(N, M, sigma, 1), at_alpha(0), 1e-6);
  }
}

TEST(a_cutoff_is_reached_and_limits_are_kept)
{
  const double *A = with_condition(M, N, 100, 1), cutoff = pow(100, -14.5 / (N - 1));
  equations e = equations_of(M, N, A, 1, gaussian(M, 2));
  fit *f = started_fit(&partial_route, &e, &roomy);
  for (bool finished = false; !finished;)
    MUST(f->methods->advance(f, &(fit_goal){.cutoff = cutoff}, &finished));
  spectrum s;
  MUST(f->methods->describe(f, 0, 1, &s));
  CHECK(s.count >= 15 && s.sigma[14] > cutoff && !f->complete, "%d triplets", (int)s.count);
  MUST(fit_destroy(&f));

  const demand tight[] = {{.tol = 1e-6, .memory.budget = 1e3},
                          {.tol = 1e-6, .memory.budget = 1e9, .max_iterations = 20}};
  const tikho_point point = at_rank(20);
  for (int i = 0; i < LENGTH(tight); i++) {
    f = started_fit(&partial_route, &e, &tight[i]);
    reach(f, 1, &point);
    table t = evaluated(f, &e, SET(CONVERGED), 1, &point);
    CHECK(t.values[CONVERGED][0] == 0 && strstr(f->remark, i ? "iterations" : "memory"), "%s", f->remark);
    table_destroy(&t);
    MUST(fit_destroy(&f));
  }
  release_equations(&e);
}

TEST(a_resumed_search_equals_an_unbroken_one)
{
  equations e = equations_of(M, N, with_condition(M, N, 1e40, 1), 1, gaussian(M, 2));
  check_resumption(&partial_route, &e, &roomy, 1, &(tikho_point){0, 20, TIKHO_UNSET});
  release_equations(&e);
}

/* Each product makes the next poll of this monitor due. */
static monitor eager;

static PetscErrorCode apply(const matrix *self, const fused_step *step, const block *X, block *Y, block *Z)
{
  eager.due = 0;
  return matrix_step(self->inner, step, X, Y, Z);
}

static tikho_action count_down(const tikho_progress *progress, void *calls)
{
  (void)progress;
  return --*(int *)calls == 0 ? TIKHO_STOP : TIKHO_CONTINUE;
}

/* The polls are in the Lanczos iteration, the Rayleigh-Ritz step and the bound on the remainder. */
TEST(a_stop_at_any_poll_leaves_the_same_bits)
{
  static const matrix_kind kind = {.apply = apply};
  const tikho_point point = at_rank(10);
  equations e = equations_of(M, N, with_condition(M, N, 1e40, 1), 1, gaussian(M, 2));
  MUST(matrix_wrap(&kind, NULL, &e.A));
  fit *unbroken = started_fit(&partial_route, &e, &roomy);
  reach(unbroken, 1, &point);
  demand watched = roomy;
  watched.monitor = &eager;
  int stops = 0;
  for (PetscErrorCode outcome = TIKHO_STOPPED; outcome; stops++) {
    int calls = -1;
    eager = (monitor){WORLD, count_down, .callback_context = &calls};
    fit *f = started_fit(&partial_route, &e, &watched);
    calls = stops + 1;
    outcome = OK;
    for (bool finished = false; !outcome && !finished;)
      outcome = f->methods->advance(f, &(fit_goal){1, &point, .final = true}, &finished);
    CHECK(!outcome || outcome == TIKHO_STOPPED, "%s", tikho_message());
    f = resumed_fit(f, &partial_route, &e, &roomy);
    reach(f, 1, &point);
    assert_int_equal(f->iterations, unbroken->iterations);
    AT_MOST(relative_error(N, solution_at(f, &e, 0, point), solution_at(unbroken, &e, 0, point)), 0);
    MUST(fit_destroy(&f));
  }
  CHECK(stops > unbroken->iterations / 8, "%d stops", stops);
  MUST(fit_destroy(&unbroken));
  release_equations(&e);
}

TESTS(CASE(a_stop_at_any_poll_leaves_the_same_bits), CASE(slow_decay_tall_and_wide),
      CASE(every_copy_of_a_repeated_value_is_found), CASE(graded_values_keep_the_accuracy_of_a_product),
      CASE(a_gap_of_nine_decades_is_crossed), CASE(a_truncation_inside_a_tight_cluster_is_resolved),
      CASE(a_low_rank_is_complete), CASE(a_cutoff_is_reached_and_limits_are_kept),
      CASE(a_resumed_search_equals_an_unbroken_one))
