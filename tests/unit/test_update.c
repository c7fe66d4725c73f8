/* tikho_update gives what a new solver gives, and new targets need no second SVD. */
#include "linalg/fortran.h"
#include "support/solving.h"

#include <dlfcn.h>

static int roots;

/* Counts the calls of LAPACK's root finder, which every SVD of an order above 25 makes. */
void dlasd4_(const int *n, const int *i, const double *d, const double *z, double *delta, const double *rho,
             double *sigma, double *work, int *info)
{
  static __typeof__(dlasd4_) *real;
  if (!real) real = (__typeof__(real))dlsym(RTLD_NEXT, "dlasd4_");
  real(n, i, d, z, delta, rho, sigma, work, info);
  roots++;
}

static bool factored_since_last_asked(void)
{
  int total;
  MPI_Allreduce(&roots, &total, 1, MPI_INT, MPI_SUM, WORLD);
  roots = 0;
  return total > 0;
}

/* Sweeps a solver that has been updated to the problem, and compares it with a new one. Tells whether that
 * sweep made an SVD. */
static bool check_sweep(tikho_solver *solver, tikho_problem problem, tikho_options options, double tolerance)
{
  const tikho_grid grid = ALPHAS(1e-8, 1e-4, 1e-2, 1);
  const tikho_result *updated;
  factored_since_last_asked();
  MUST(tikho_sweep(solver, &grid, &updated));
  const bool factored = factored_since_last_asked();
  const tikho_result *fresh = solve(problem, options, grid);
  assert_true(factored_since_last_asked());
  assert_string_equal(updated->plan.method, options.method);
  assert_int_equal(updated->x.columns, fresh->x.columns);
  AT_MOST(relative_error(fresh->x.rows * fresh->x.columns, whole_array(&updated->x), whole_array(&fresh->x)),
          tolerance);
  const char *names[] = {"residual_norm", "solution_norm", options.rule};
  for (int i = 0; i < LENGTH(names); i++)
    AT_MOST(relative_error(fresh->x.columns * fresh->point_count, column_named(updated, names[i]),
                           column_named(fresh, names[i])),
            tolerance);
  return factored;
}

/* How many of four updates of B made an SVD. */
static int factorisations(tikho_problem problem, tikho_options options, int64_t m, double tolerance)
{
  const int64_t widths[] = {3, 1, 70, 2};
  int count = 0;
  tikho_solver *solver;
  problem.B = dense_of(m, 2, gaussian(2 * m, 1));
  MUST(tikho_create(&problem, &options, &solver));
  assert_true(check_sweep(solver, problem, options, 0));
  for (int i = 0; i < LENGTH(widths); i++) {
    problem.B = dense_of(m, widths[i], gaussian(widths[i] * m, 2 + i));
    MUST(tikho_update(solver, NULL, problem.B));
    count += check_sweep(solver, problem, options, tolerance);
  }
  MUST(tikho_destroy(&solver));
  release_matrices();
  return count;
}

enum { TALL = 300, SHORT = 40 };

TEST(new_targets_reuse_the_reduction)
{
  const int64_t shapes[][2] = {{TALL, SHORT}, {SHORT + 5, SHORT}, {SHORT, TALL}};
  enum { PLAIN_FIT, GRAM, DIFFERENCES, WEIGHTS, INTERCEPT, PINNED_ROW, VARIANTS };
  for (int c = 0; c < LENGTH(shapes) * VARIANTS * 2; c++) {
    const int64_t m = shapes[c / 2 / VARIANTS][0], n = shapes[c / 2 / VARIANTS][1];
    const int variant = c / 2 % VARIANTS;
    double *weights = doubles(m);
    for (int64_t i = 0; i < m; i++) weights[i] = (double)(i % 11);
    if (variant == PINNED_ROW) weights[3] = 1e14;
    const tikho_problem problem = {.A = dense_of(m, n, with_condition(m, n, 100, c)),
                                   .weights = variant >= WEIGHTS ? dense_of(m, 1, weights) : NULL,
                                   .intercept = variant == INTERCEPT,
                                   .penalty = &(tikho_penalty){.name = "diff2", .weight = 1},
                                   .penalty_terms = variant == DIFFERENCES};
    const tikho_options options = {.method = variant == GRAM ? "gram" : "svd", .rule = c % 2 ? "loo" : "gcv"};
    CHECK(factorisations(problem, options, m, 1e-9) == 0, "case %d", c);
  }
}

/* The triangle of a tall matrix comes without its Q, and the semi-normal equations would lose digits here. */
TEST(only_an_ill_conditioned_triangle_is_reduced_again)
{
  const tikho_options options = {.method = "svd", .rule = "gcv"};
  const tikho_problem tall = {.A = dense_of(TALL, SHORT, with_condition(TALL, SHORT, 1e11, 1))};
  assert_int_equal(factorisations(tall, options, TALL, 0), 4);
  const tikho_problem square = {.A = dense_of(SHORT, SHORT, with_condition(SHORT, SHORT, 1e11, 1))};
  assert_int_equal(factorisations(square, options, SHORT, 0), 0);
}

TEST(a_new_matrix_is_solved_and_wrong_shapes_change_nothing)
{
  const tikho_options options = {.method = "svd", .rule = "gcv"};
  tikho_problem problem = {.A = dense_of(TALL, SHORT, with_condition(TALL, SHORT, 10, 1)),
                           .B = dense_of(TALL, 1, gaussian(TALL, 2))};
  const double *values = gaussian((int64_t)TALL * SHORT, 3);
  tikho_solver *solver;
  MUST(tikho_create(&problem, &options, &solver));
  assert_true(check_sweep(solver, problem, options, 0));

  REFUSED(tikho_update(solver, NULL, dense_of(TALL - 1, 1, values)), "rows of A");
  REFUSED(tikho_update(solver, dense_of(TALL, SHORT - 1, values), NULL), "the new A is");
  assert_false(check_sweep(solver, problem, options, 0));
  REFUSED(tikho_update(solver, dense_of(TALL, SHORT, values), dense_of(TALL - 1, 1, values)), "rows of A");
  check_sweep(solver, problem, options, 0);

  problem.A = dense_of(TALL, SHORT, values);
  MUST(tikho_update(solver, problem.A, NULL));
  assert_true(check_sweep(solver, problem, options, 1e-13));
  MUST(tikho_destroy(&solver));
  release_matrices();
}

TESTS(CASE(new_targets_reuse_the_reduction), CASE(only_an_ill_conditioned_triangle_is_reduced_again),
      CASE(a_new_matrix_is_solved_and_wrong_shapes_change_nothing))
