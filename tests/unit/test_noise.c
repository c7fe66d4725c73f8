/* Whitening through the library: operators, new targets, and checkpoints. */
#include "support/solving.h"

enum { M = 60, N = 8 };

static const double *ar1_covariance(double rho)
{
  double *C = gaussian(M * M, 1);
  for (int i = 0; i < M * M; i++) C[i] = pow(rho, abs(i / M - i % M));
  return C;
}

static tikho_problem regression(void)
{
  return (tikho_problem){dense_of(M, N, gaussian(M * N, 1)), dense_of(M, 1, gaussian(M, 2)),
                         .intercept = true};
}

TEST(an_operator_is_whitened_as_its_entries_are)
{
  const tikho_matrix *C = dense_of(M, M, ar1_covariance(0.8));
  tikho_problem p = regression(), by_products = p;
  p.covariance = &C;
  p.covariance_blocks = 1;
  const double *expected = whole_array(&solve(p, DEFAULTS, ALPHAS(0.1))->x);

  Mat shell = shell_of(p.A);
  tikho_matrix *A;
  MUST(tikho_matrix_from_petsc(shell, &A));
  by_products.A = A;
  by_products.ar1 = 0.8;
  const tikho_result *r = solve(by_products, (tikho_options){"lsqr", .tol = 1e-10}, ALPHAS(0.1));
  AT_MOST(relative_error(N, whole_array(&r->x), expected), 1e-9);
  MUST(tikho_matrix_destroy(&A));
  MUST(MatDestroy(&shell));
  release_matrices();
}

TEST(new_targets_are_whitened)
{
  tikho_problem p = regression(), other = p;
  p.ar1 = other.ar1 = -0.5;
  other.B = dense_of(M, 2, gaussian(2 * M, 3));
  const tikho_result *r = solve(p, DEFAULTS, ALPHAS(0.1));
  const double *x = whole_array(&r->x), *residual = whole_array(&r->residual);
  solve(other, DEFAULTS, ALPHAS(0.1));
  MUST(tikho_update(last_solver(), NULL, p.B));
  MUST(tikho_sweep(last_solver(), &ALPHAS(0.1), &r));
  AT_MOST(relative_error(N, whole_array(&r->x), x), 1e-12);
  AT_MOST(relative_error(M, whole_array(&r->residual), residual), 1e-12);
  release_matrices();
}

/* Some reports go by the clock, so work is counted in phases. It stops `left` reports into the given one. */
typedef struct {
  int stop_phase, left, phases;
  const char *phase;
} countdown;

static tikho_action stop_at_zero(const tikho_progress *progress, void *context)
{
  countdown *c = context;
  c->phases += !c->phase || strcmp(c->phase, progress->phase) != 0;
  c->phase = progress->phase;
  return c->phases >= c->stop_phase && --c->left == 0 ? TIKHO_STOP : TIKHO_CONTINUE;
}

TEST(estimates_resume_from_any_stop)
{
  double labels[M];
  for (int i = 0; i < M; i++) labels[i] = i >= M / 2;
  tikho_problem p = regression();
  p.row_groups = dense_of(M, 1, labels);
  countdown c = {0};
  tikho_options o = {"lsqr", .monitor = stop_at_zero, .monitor_context = &c, .balance = true,
                     .estimate_ar1 = true};
  const tikho_result *r = solve(p, o, ALPHAS(0.1));
  const double *x = whole_array(&r->x), weight = r->groups[1].weight;
  const int phases = c.phases;
  o.resume = true;
  for (int stop = 1; stop <= 6; stop++) {
    char name[16];
    snprintf(name, sizeof name, "at%d", stop);
    o.checkpoint = scratch_path(name);
    c = (countdown){phases / 2, .left = stop};
    assert_int_equal(try_solve(p, o, ALPHAS(0.1), &r), TIKHO_STOPPED);
    c = (countdown){0};
    r = solve(p, o, ALPHAS(0.1));
    AT_MOST(c.phases, 0.8 * phases);
    AT_MOST(relative_error(N, whole_array(&r->x), x), 1e-10);
    AT_MOST(fabs(r->groups[1].weight / weight - 1), 1e-10);
  }
  o.checkpoint = scratch_path("other");
  c = (countdown){.left = 2};
  assert_int_equal(try_solve(p, o, ALPHAS(0.1), &r), TIKHO_STOPPED);
  p.ar1 = 0.3;
  assert_int_equal(try_solve(p, o, ALPHAS(0.1), &r), TIKHO_ERR_INPUT);
  release_matrices();
}

TESTS(CASE(an_operator_is_whitened_as_its_entries_are), CASE(new_targets_are_whitened),
      CASE(estimates_resume_from_any_stop))
