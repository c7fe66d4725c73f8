/* Covariates through the C interface. At the minimum, the residual is orthogonal to every free column, and
 * its product with any other is alpha x. */
#include "support/solving.h"

enum { N = 5, K = 2 };
static const double alpha = 0.7;
static const int64_t FREE_COLUMN = 3;

static tikho_problem example(int64_t m, const double *b)
{
  return (tikho_problem){dense_of(m, N, gaussian(m * N, 1)), dense_of(m, 1, b),
                         .covariates = dense_of(m, K, gaussian(m * K, 2)), .unpenalized_count = 1,
                         .unpenalized = &FREE_COLUMN};
}

static void check_minimum(int64_t m, const double *b, const tikho_result *r)
{
  const double *A = gaussian(m * N, 1), *Z = gaussian(m * K, 2), *x = whole_array(&r->x);
  const double *Ax = product(m, N, 1, A, x), *Zc = product(m, K, 1, Z, whole_array(&r->covariates));
  double *residual = doubles(m);
  for (int64_t i = 0; i < m; i++) residual[i] = b[i] - Ax[i] - Zc[i];
  for (int j = 0; j < N; j++)
    NEAR(product(1, m, N, residual, A)[j], j == FREE_COLUMN ? 0 : alpha * x[j], 1e-8);
  for (int k = 0; k < K; k++) NEAR(product(1, m, K, residual, Z)[k], 0, 1e-8);
}

TEST(new_targets_keep_the_covariates_even_where_they_fit_every_row)
{
  for (int64_t m = K + 1; m < 40; m *= 4) {
    const double *b = gaussian(m, 3), *next = gaussian(m, 4);
    const tikho_result *r = solve(example(m, b), DEFAULTS, ALPHAS(alpha));
    check_minimum(m, b, r);
    MUST(tikho_update(last_solver(), NULL, dense_of(m, 1, next)));
    MUST(tikho_sweep(last_solver(), &ALPHAS(alpha), &r));
    check_minimum(m, next, r);
  }
  release_matrices();
}

static tikho_action stop_in_phase(const tikho_progress *progress, void *phase)
{
  return strcmp(progress->phase, phase) ? TIKHO_CONTINUE : TIKHO_STOP;
}

TEST(a_checkpoint_keeps_the_coefficients_and_knows_the_covariates)
{
  const int64_t m = 30;
  const double *b = gaussian(m, 3);
  char phases[][12] = {"expand", "uncertainty"};
  for (int i = 0; i < LENGTH(phases); i++) {
    tikho_options options = {"lsqr",
                             .tol = 1e-11,
                             .uncertainty = true,
                             .monitor = stop_in_phase,
                             .monitor_context = phases[i],
                             .checkpoint = scratch_path(phases[i]),
                             .resume = true};
    const tikho_result *r;
    tikho_problem other = example(m, b);
    assert_int_equal(try_solve(other, options, ALPHAS(alpha), &r), TIKHO_STOPPED);
    options.monitor = NULL;
    other.unpenalized = &(int64_t){2};
    REFUSED(try_solve(other, options, ALPHAS(alpha), &r), "other");
    other = example(m, b);
    other.covariates = dense_of(m, K, gaussian(m * K, 5));
    REFUSED(try_solve(other, options, ALPHAS(alpha), &r), "other");
    check_minimum(m, b, solve(example(m, b), options, ALPHAS(alpha)));
  }
  release_matrices();
}

TEST(bad_lists_and_masks_are_refused)
{
  const tikho_result *r;
  tikho_problem p = example(8, gaussian(8, 3));
  p.unpenalized_count = 2;
  p.unpenalized = (int64_t[]){3, 3};
  REFUSED(try_solve(p, DEFAULTS, DEFAULT_GRID, &r), "must ascend");
  p.unpenalized = (int64_t[]){3, N};
  REFUSED(try_solve(p, DEFAULTS, DEFAULT_GRID, &r), "at most 4");
  p.unpenalized = NULL;
  REFUSED(try_solve(p, DEFAULTS, DEFAULT_GRID, &r), "lacks its 2 entries");
  p = example(8, gaussian(8, 3));
  p.holdout_covariates = p.covariates;
  REFUSED(try_solve(p, DEFAULTS, DEFAULT_GRID, &r), "need a held-out set");
  p = example(8, gaussian(8, 3));
  p.mask = dense_of(6, 1, VALUES(1, 1, 0, 1, 1, NAN));
  REFUSED(try_solve(p, DEFAULTS, DEFAULT_GRID, &r), "needs a shape");
  p.shape[0] = 6;
  REFUSED(try_solve(p, DEFAULTS, DEFAULT_GRID, &r), "not a number");
  release_matrices();
}

TESTS(CASE(new_targets_keep_the_covariates_even_where_they_fit_every_row),
      CASE(a_checkpoint_keeps_the_coefficients_and_knows_the_covariates),
      CASE(bad_lists_and_masks_are_refused))
