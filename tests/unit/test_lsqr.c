#include "support/fitting.h"

#define NORMS (SET(RESIDUAL) | SET(PENALTY) | SET(CONVERGED))

static const demand roomy = {.tol = 1e-6, .memory.budget = 1e9, .seed = 1};

typedef enum { FROM_BASIS, SECOND_PASS, CARRIED, WAYS } way_to_x;

static bool takes_products(fit *f, const equations *e, tikho_point point)
{
  const int64_t before = e->A->products;
  solution_at(f, e, 0, point);
  return e->A->products > before;
}

/* The products that a solution takes show which way it came. The iteration ends long before the Krylov space
 * is full, so that only its stopping test holds the error down. */
TEST(tol_holds_on_each_way_to_x)
{
  enum { TARGETS = 3 };
  const int64_t shapes[][2] = {{240, 200}, {180, 220}};
  const tikho_point points[] = {at_alpha(1e-2), at_alpha(1), at_alpha(3e-2), at_alpha(0.1), at_alpha(1e8)};
  for (int run = 0; run < 2 * WAYS; run++) {
    const way_to_x way = run / 2;
    const int64_t m = shapes[run % 2][0], n = shapes[run % 2][1], count = way == CARRIED ? 2 : LENGTH(points);
    const double *A = with_condition(m, n, 30, 1), *b = gaussian(TARGETS * m, 2), *truth = gaussian(n, 3);
    const reference_svd svd = reference_decompose(m, n, A);
    equations e = equations_of(m, n, A, TARGETS, transposed(TARGETS, m, b));
    e.truth = block_of(e.A->columns, 1, truth);
    const demand d = {.tol = run % 2 ? 1e-4 : 1e-7, .memory.budget = way == SECOND_PASS ? 1e4 : 1e9};
    fit *f = started_fit(&lsqr_route, &e, &d);
    reach(f, count, points);
    CHECK(takes_products(f, &e, points[0]) == (way == SECOND_PASS), "run %d", run);
    CHECK(takes_products(f, &e, at_alpha(0.5)) == (way != FROM_BASIS), "run %d", run);
    table t = evaluated(f, &e, NORMS | SET(ERROR), count, points);
    double worst = 0;
    for (int64_t at = 0; at < TARGETS * count; at++) {
      const double *target = b + at / count * m, *x = reference_solution(&svd, target, points[at % count]);
      CHECK(t.values[CONVERGED][at] == 1, "run %d", run);
      worst = fmax(worst, relative_error(n, solution_at(f, &e, at / count, points[at % count]), x));
      NEAR(t.values[PENALTY][at] / squared_norm(n, x), 1, 2 * d.tol);
      NEAR(t.values[RESIDUAL][at] / squared_residual(m, n, A, x, target), 1, 2 * d.tol);
      const double distance = pow(relative_error(n, x, truth), 2) * squared_norm(n, truth);
      NEAR(t.values[ERROR][at] / distance, 1, 4 * d.tol);
    }
    CHECK(worst <= d.tol && worst > d.tol / 20, "%g in run %d", worst, run);
    table_destroy(&t);
    MUST(fit_destroy(&f));
    release_equations(&e);
  }
}

TEST(a_tiny_residual_keeps_its_digits)
{
  const double A[] = {1, 0, 0, 0.5}, b[] = {1, 1};
  const tikho_point point = at_alpha(1e-9);
  equations e = equations_of(2, 2, A, 1, b);
  fit *f = started_fit(&lsqr_route, &e, &roomy);
  reach(f, 1, &point);
  table t = evaluated(f, &e, NORMS, 1, &point);
  NEAR(t.values[RESIDUAL][0] / 17e-18, 1, 1e-7);
  table_destroy(&t);
  MUST(fit_destroy(&f));
  release_equations(&e);
}

TEST(least_squares_stays_out_of_the_null_space)
{
  enum { M = 40, N = 30 };
  const tikho_point points[] = {at_alpha(0), at_alpha(1e-40), at_alpha(1e-9), at_alpha(1), at_alpha(2)};
  for (int rank = 0; rank < N; rank += 7) {
    double *sigma = doubles(N), *b = gaussian(2 * M, 2);
    for (int i = 0; i < rank; i++) sigma[i] = 1.0 / (1 + i);
    for (int i = 0; i < M; i++) b[M + i] = 0;
    const double *A = with_spectrum(M, N, sigma, 1);
    const reference_svd svd = reference_decompose(M, N, A);
    equations e = equations_of(M, N, A, 2, transposed(2, M, b));
    fit *f = started_fit(&lsqr_route, &e, &(demand){.tol = 1e-6, .memory.budget = 1e9});
    reach(f, LENGTH(points), points);
    AT_MOST(f->error, 1e-6);
    for (int at = 0; at < 4; at++)
      AT_MOST(relative_error(N, solution_at(f, &e, at / 2, points[at % 2]),
                             reference_solution(&svd, b + at / 2 * M, points[0])),
              1e-9);
    MUST(fit_destroy(&f));
    release_equations(&e);
  }
}

TEST(an_iteration_limit_leaves_small_alphas_unconverged)
{
  const tikho_point points[] = {at_alpha(10), at_alpha(1e-8)};
  equations e = equations_of(50, 40, with_condition(50, 40, 1e5, 1), 1, gaussian(50, 2));
  fit *f = started_fit(&lsqr_route, &e, &(demand){.tol = 1e-6, .memory.budget = 1e9, .max_iterations = 15});
  reach(f, 2, points);
  table t = evaluated(f, &e, NORMS, 2, points);
  CHECK(f->iterations == 15 && t.values[CONVERGED][0] == 1 && t.values[CONVERGED][1] == 0, "%g", f->error);
  table_destroy(&t);
  MUST(fit_destroy(&f));
  release_equations(&e);
}

/* Probes of a diagonal matrix have no variance, and neither do as many probes as rows. The long run takes the
 * projection of the bidiagonal. */
TEST(quadrature_gives_traces_and_the_model)
{
  const tikho_point points[] = {at_alpha(1e-1), at_alpha(3e-3), at_alpha(1e-5)};
  for (int run = 0; run < 2; run++) {
    const int64_t n = run ? 500 : 30, m = run ? n : 37;
    double *sigma = doubles(n), *A = doubles(m * n), *b = gaussian(m, 2);
    for (int64_t i = 0; i < n; i++) A[i * n + i] = sigma[i] = pow(1e-3, (double)i / (double)n);
    if (!run) A = with_spectrum(m, n, sigma, 1);
    equations e = equations_of(m, n, A, 1, b);
    fit *f =
        started_fit(&lsqr_route, &e, &(demand){.quantities = SET(DOF), .tol = 1e-6, .memory.budget = 1e9});
    reach(f, LENGTH(points), points);
    CHECK((f->iterations > 400) == run, "%d iterations", (int)f->iterations);
    table t = evaluated(f, &e, SET(DOF) | SET(FREEDOM) | SET(DOF_SQUARE) | SET(BEND), LENGTH(points), points);
    for (int p = 0; p < LENGTH(points); p++) {
      double dof = 0, square = 0, bend = 0;
      for (int64_t i = 0; i < n; i++) {
        const filter share = filter_at(points[p], i, sigma[i], 1);
        dof += share.kept;
        square += share.kept * share.kept;
        bend += share.left * pow(share.kept * b[i] / sigma[i], 2);
      }
      NEAR(t.values[DOF][p] / dof, 1, 1e-6);
      NEAR(t.values[DOF_SQUARE][p] / square, 1, 1e-6);
      NEAR(t.values[FREEDOM][p] / ((double)m - dof), 1, 1e-6);
      if (run) NEAR(t.values[BEND][p] / bend, 1, 1e-6);
    }
    table_destroy(&t);
    MUST(fit_destroy(&f));
    release_equations(&e);
  }
}

TEST(a_resumed_run_equals_an_unbroken_one)
{
  const tikho_point points[] = {at_alpha(1e-3), at_alpha(1), at_alpha(2), at_alpha(3), at_alpha(4)};
  equations e = equations_of(50, 40, with_condition(50, 40, 1e3, 1), 2, gaussian(100, 2));
  check_resumption(&lsqr_route, &e, &roomy, 1, points);
  check_resumption(&lsqr_route, &e, &roomy, LENGTH(points), points);
  release_equations(&e);
}

TESTS(CASE(tol_holds_on_each_way_to_x), CASE(a_tiny_residual_keeps_its_digits),
      CASE(least_squares_stays_out_of_the_null_space),
      CASE(an_iteration_limit_leaves_small_alphas_unconverged), CASE(quadrature_gives_traces_and_the_model),
      CASE(a_resumed_run_equals_an_unbroken_one))
