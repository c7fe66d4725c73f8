/* Both methods under bounds, on problems that are built around their solution. */
#include "routes/bounds.h"
#include "support/fitting.h"

enum { M = 1300, N = 40 };
static const double heavy = 0x1p50, too_little = 1e3, ample = 1e9; /* the last two are memory */

typedef struct {
  int64_t m;
  double *A, *b, *x, *sizes;
} example;

/* x is 0 in every third place. The residual is A (A^T A)^-1 g, where the gradient g is `level` at the free
 * unknowns and greater at the others. So x is optimal for x >= 0 if the level is 0, and for any level if the
 * sum of x is pinned too. */
static example planted(double level)
{
  example e = {M, doubles((M + 2 * N) * N), doubles(M + 2 * N), doubles(N), doubles(N)};
  memcpy(e.A, with_condition(M, N, 10, 1), sizeof(double) * M * N);
  double *gradient = doubles(N);
  for (int j = 0; j < N; j++)
    e.x[j] = j % 3 ? 1 + j / 8.0 : 0, gradient[j] = level + !(j % 3), e.sizes[j] = 1;
  const reference_svd svd = reference_decompose(N, M, transposed(M, N, e.A));
  const double *misfit = reference_solution(&svd, gradient, at_alpha(0)), *image = product(M, N, 1, e.A, e.x);
  for (int i = 0; i < M; i++) e.b[i] = image[i] - misfit[i];
  return e;
}

static void pin_sum(example *e, double excess)
{
  for (int j = 0; j < N; j++) e->A[e->m * N + j] = heavy, e->b[e->m] += heavy * e->x[j];
  e->b[e->m++] += heavy * excess;
}

/* Gives the error, with each unknown in the units of its column. The start is garbage. */
static double solve(const example *x, double memory, bool matrix_free, bounded_outcome *outcome)
{
  equations e = equations_of(x->m, N, x->A, 1, x->b);
  double *rows = doubles(x->m), *upper = doubles(N), *start = gaussian(N, 2);
  for (int64_t i = 0; i < x->m; i++) rows[i] = i < M ? 1 : heavy;
  for (int j = 0; j < N; j++) upper[j] = INFINITY, start[j] *= 1e40;
  start[1] = NAN;
  e.scales = (scales){.columns = block_of(e.A->columns, 1, x->sizes),
                      .column_span = x->sizes[N - 1] / x->sizes[0],
                      .heaviest = rows[x->m - 1],
                      .lightest = 1};
  if (x->m > M) e.scales.rows = block_of(e.A->rows, 1, rows);
  if (matrix_free) e.A->storage = TIKHO_MATRIX_FREE;
  block low = block_of(e.A->columns, 1, doubles(N)), high = block_of(e.A->columns, 1, upper);
  block X = block_of(e.A->columns, 1, start);
  const demand d = {.tol = 1e-6, .memory.budget = memory, .seed = 1};
  const tikho_point point = at_alpha(0);
  MUST(bounded_solve(&e, &e.B, &low, &high, &d, &(selection){1, &(int64_t){0}, &point}, &X, outcome));
  double *found = whole_block(&X);
  for (int j = 0; j < N; j++) {
    found[j] *= x->sizes[j];
    if (outcome->converged && x->x[j] == 0) assert_true(found[j] == 0);
  }
  block_destroy(&low), block_destroy(&high), block_destroy(&X);
  scales_destroy(&e.scales);
  release_equations(&e);
  return relative_error(N, found, x->x);
}

static void check_both_methods(const example *e)
{
  for (int variant = 0; variant < 3; variant++) {
    bounded_outcome outcome;
    const double error = solve(e, variant ? ample : too_little, variant == 2, &outcome);
    AT_MOST(error, 1e-10);
    assert_true(outcome.converged);
    assert_true(variant ? outcome.dof == 26 : isnan(outcome.dof));
  }
}

TEST(the_sizes_of_the_columns_do_not_matter)
{
  example e = planted(0);
  for (int j = 0; j < N; j++) e.sizes[j] = pow(1e16, (double)j / (N - 1) - 1);
  for (int k = 0; k < M * N; k++) e.A[k] *= e.sizes[k % N];
  check_both_methods(&e);
}

TEST(a_pinned_sum_holds_and_leaves_the_light_rows_their_say)
{
  example e = planted(-3);
  pin_sum(&e, 0);
  check_both_methods(&e);
  for (int repeat = 0; repeat < N; repeat++) pin_sum(&e, 0); /* so many that they become a triangle */
  check_both_methods(&e);
}

TEST(contradictory_pins_are_averaged_or_reported)
{
  example e = planted(2);
  bounded_outcome outcome;
  pin_sum(&e, 1), pin_sum(&e, -1);
  const double error = solve(&e, ample, false, &outcome);
  AT_MOST(error, 1e-10);
  assert_true(outcome.converged);
  solve(&e, too_little, false, &outcome);
  assert_false(outcome.converged);
}

TESTS(CASE(the_sizes_of_the_columns_do_not_matter),
      CASE(a_pinned_sum_holds_and_leaves_the_light_rows_their_say),
      CASE(contradictory_pins_are_averaged_or_reported))
