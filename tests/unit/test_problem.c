#include "problem/problem.h"
#include "support/solving.h"

enum { M = 11, N = 4, NOISE = 2, SEED = 7 };

static tikho_problem with_every_part(int64_t targets, const double *B)
{
  double *weights = gaussian(M, 2);
  for (int i = 0; i < M; i++) weights[i] = i == 3 ? 0 : fabs(weights[i]);
  return (tikho_problem){.A = dense_of(M, N, gaussian(M * N, 1)),
                         .B = dense_of(M, targets, B),
                         .weights = dense_of(M, 1, weights),
                         .intercept = true,
                         .prior = dense_of(N, 1, gaussian(N, 3)),
                         .model = dense_of(N, 1, gaussian(N, 4)),
                         .truth = dense_of(N, 1, gaussian(N, 5))};
}

static void create(tikho_problem given, inputs *in, problem *p)
{
  MUST(inputs_create(&given, in));
  MUST(problem_create(in, &in->weights, NOISE, SEED, p));
}

static void destroy(inputs *in, problem *p)
{
  MUST(problem_destroy(p));
  MUST(inputs_destroy(in));
}

TEST(new_targets_give_the_equations_of_a_new_problem)
{
  double *B = gaussian(3 * M, 6);
  for (int i = 0; i < 3 * M; i++) B[i] = 1e3 * (B[i] + 5);
  inputs in, fresh_in;
  problem p, fresh;
  create(with_every_part(1, gaussian(M, 7)), &in, &p);
  create(with_every_part(3, B), &fresh_in, &fresh);
  const matrix *A = p.e.A;
  MUST(inputs_set_targets(&in, dense_of(M, 3, B)));
  MUST(problem_set_targets(&p, NOISE, SEED));
  assert_ptr_equal(p.e.A, A);
  assert_int_equal(p.e.targets, 3);
  assert_int_equal(p.e.B.width, 3 + 1 + NOISE);
  NEAR(p.data_scale, fresh.data_scale, 0);
  AT_MOST(relative_error(M * p.e.B.width, whole_block(&p.e.B), whole_block(&fresh.e.B)), 0);
  AT_MOST(relative_error(N, whole_block(&p.e.truth), whole_block(&fresh.e.truth)), 0);
  AT_MOST(relative_error(3, p.target_loadings, fresh.target_loadings), 0);
  destroy(&in, &p);
  destroy(&fresh_in, &fresh);
  release_matrices();
}

TEST(refused_targets_leave_the_old_ones)
{
  inputs in;
  problem p;
  create((tikho_problem){.A = dense_of(2, 2, VALUES(1, 0, 0, 1)),
                         .B = dense_of(2, 2, VALUES(1, 0.5, 0.25, 0)),
                         .truth = dense_of(2, 2, VALUES(1, 2, 3, 4))},
         &in, &p);
  const double *before = whole_block(&p.e.B);
  REFUSED(inputs_set_targets(&in, dense_of(3, 2, doubles(6))), "b is 3 x 2");
  REFUSED(inputs_set_targets(&in, dense_of(2, 2, VALUES(1, 2, 3, NAN))), "row 2, column 2");
  REFUSED(inputs_set_targets(&in, dense_of(2, 3, doubles(6))), "the truth has 2 columns");
  AT_MOST(relative_error(4, whole_block(&in.B), VALUES(1, 0.5, 0.25, 0)), 0);
  MUST(inputs_set_targets(&in, dense_of(2, 2, VALUES(1e-200, 0, 0, 0))));
  REFUSED(problem_set_targets(&p, 0, SEED), "every value in b is below");
  AT_MOST(relative_error(2 * (2 + NOISE), whole_block(&p.e.B), before), 0);
  destroy(&in, &p);
  release_matrices();
}

static PetscErrorCode take_start(int64_t rows, int64_t columns, const double *values, double **start)
{
  tikho_problem given = with_every_part(2, gaussian(2 * M, 6));
  given.start = dense_of(rows, columns, values);
  inputs in;
  const PetscErrorCode outcome = inputs_create(&given, &in);
  if (!outcome) *start = whole_block(&in.start);
  MUST(inputs_destroy(&in));
  release_matrices();
  return outcome;
}

TEST(a_start_is_a_column_for_each_target_a_row_or_a_constant)
{
  double *start, *values = gaussian(3 * N, 8);
  MUST(take_start(N, 2, values, &start));
  AT_MOST(relative_error(2 * N, start, values), 0);
  MUST(take_start(1, N, values, &start));
  AT_MOST(relative_error(N, start, values), 0);
  MUST(take_start(1, 1, VALUES(3), &start));
  AT_MOST(relative_error(N, start, VALUES(3, 3, 3, 3)), 0);
  REFUSED(take_start(N, 3, values, &start), "the start has 3 columns, but b has 2");
  REFUSED(take_start(N + 1, 1, values, &start), "the start is 5 x 1");
  REFUSED(take_start(1, 1, VALUES(INFINITY), &start), "the start holds inf");
}

TESTS(CASE(new_targets_give_the_equations_of_a_new_problem), CASE(refused_targets_leave_the_old_ones),
      CASE(a_start_is_a_column_for_each_target_a_row_or_a_constant))
