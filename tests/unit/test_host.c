/* The library inside a host program: its messages, options and shells, and matrices that it changes. */
#include "matrix/matrix.h"
#include "support/solving.h"

#include <fenv.h>

enum { M = 36, N = 24 };

/* A shell's entries, which every process holds whole. */
typedef struct {
  int64_t m, n;
  double *forward, *backward; /* both m x n: the second serves the transposed product */
  bool single;                /* rounds everything to single precision */
  bool jitter;                /* rounds differently each time */
  int64_t products;
  bool saw_host_option;
  Mat mat;
  tikho_matrix *matrix;
} shell;

static PetscErrorCode apply(Mat mat, bool transposed, Vec in, Vec out)
{
  shell *s;
  PetscInt first, end;
  PetscBool seen;
  const double *own;
  double *image;
  TRY(MatShellGetContext(mat, (void *)&s));
  TRY(PetscOptionsHasName(NULL, NULL, "-host_option", &seen));
  s->saw_host_option &= seen;
  s->products++;
  const int64_t length = transposed ? s->m : s->n;
  SCRATCH(double, whole, length);
  TRY(VecGetOwnershipRange(in, &first, &end));
  TRY(VecGetArrayRead(in, &own));
  for (PetscInt k = first; k < end; k++) whole[k] = own[k - first];
  TRY(VecRestoreArrayRead(in, &own));
  TRY(sum_all(WORLD, length, whole));
  TRY(VecGetOwnershipRange(out, &first, &end));
  TRY(VecGetArrayWrite(out, &image));
  for (PetscInt i = first; i < end; i++) {
    double sum = 0;
    for (int64_t step = 0; step < length; step++) {
      const int64_t k = (step + (s->jitter ? s->products : 0)) % length;
      const double entry = transposed ? s->backward[k * s->n + i] : s->forward[i * s->n + k];
      sum = s->single ? (float)sum + (float)entry * (float)whole[k] : sum + entry * whole[k];
    }
    image[i - first] = sum;
  }
  return VecRestoreArrayWrite(out, &image);
}

static PetscErrorCode forward(Mat mat, Vec x, Vec y)
{
  return apply(mat, false, x, y);
}

static PetscErrorCode backward(Mat mat, Vec y, Vec x)
{
  return apply(mat, true, y, x);
}

static void shell_create(int64_t m, int64_t n, double *entries, shell *s)
{
  *s = (shell){m, n, .saw_host_option = true};
  s->forward = s->backward = entries;
  MUST(MatCreateShell(WORLD, PETSC_DECIDE, PETSC_DECIDE, (PetscInt)m, (PetscInt)n, s, &s->mat));
  MUST(MatShellSetOperation(s->mat, MATOP_MULT, (void (*)(void))forward));
  MUST(MatShellSetOperation(s->mat, MATOP_MULT_TRANSPOSE, (void (*)(void))backward));
  MUST(tikho_matrix_from_petsc(s->mat, &s->matrix));
}

static void shell_destroy(shell *s)
{
  release_matrices();
  MUST(tikho_matrix_destroy(&s->matrix));
  MUST(MatDestroy(&s->mat));
}

/* The last process lends all the rows, so that every product has to send messages. */
static tikho_matrix *lend(MPI_Comm comm, int64_t m, int64_t n, const double *values)
{
  int process, processes;
  tikho_matrix *A;
  MPI_Comm_rank(comm, &process);
  MPI_Comm_size(comm, &processes);
  MUST(tikho_matrix_from_rows(comm, process == processes - 1 ? m : 0, n, values, &A));
  return A;
}

static double *copy_of(int64_t count, const double *values)
{
  return memcpy(doubles(count), values, (size_t)count * sizeof *values);
}

static void expect_solution(const tikho_array *x, const double *A, const double *b, tikho_point point)
{
  const reference_svd svd = reference_decompose(M, N, A);
  AT_MOST(relative_error(N, whole_array(x), reference_solution(&svd, b, point)), 1e-8);
}

static PetscErrorCode try_create(tikho_problem p)
{
  tikho_solver *solver;
  TRY(tikho_create(&p, NULL, &solver));
  return tikho_destroy(&solver);
}

TEST(wildcard_receives_of_the_host_get_none_of_our_messages)
{
  const double *A = gaussian((int64_t)M * N, 1), *b = gaussian(M, 2), *row = gaussian(N, 3);
  Vec x;
  MUST(VecCreateMPI(WORLD, PETSC_DECIDE, N, &x));
  MPI_Comm hosts[] = {WORLD, PetscObjectComm((PetscObject)x)};
  MPI_Request pending[LENGTH(hosts)];
  for (int i = 0; i < LENGTH(hosts); i++)
    MPI_Irecv(doubles(4096), 4096, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, hosts[i], &pending[i]);

  tikho_matrix *given[] = {lend(WORLD, M, N, A), lend(WORLD, 1, M, b), lend(WORLD, N, 1, row)};
  const char *methods[] = {"svd", "gram", "partial", "lsqr"};
  for (int i = 0; i < LENGTH(methods); i++) {
    const tikho_result *r = solve((tikho_problem){given[0], given[1], .truth = given[2]},
                                  (tikho_options){methods[i], .tol = 1e-11}, ALPHAS(1));
    assert_string_equal(r->plan.method, methods[i]);
    expect_solution(&r->x, A, b, at_alpha(1));
    MUST(tikho_array_to_vec(&r->x, 0, x));
  }
  for (int i = 0; i < LENGTH(hosts); i++) {
    int cancelled;
    MPI_Status status;
    MPI_Cancel(&pending[i]);
    MPI_Wait(&pending[i], &status);
    MPI_Test_cancelled(&status, &cancelled);
    assert_true(cancelled);
  }
  release_matrices();
  for (int i = 0; i < LENGTH(given); i++) MUST(tikho_matrix_destroy(&given[i]));
  MUST(VecDestroy(&x));
}

TEST(matrices_share_one_duplicate_which_outlives_the_original)
{
  const double *A = gaussian((int64_t)M * N, 1), *b = gaussian(M, 2);
  MPI_Comm comm;
  int relation;
  MPI_Comm_dup(WORLD, &comm);
  tikho_matrix *given[] = {lend(comm, M, N, A), lend(comm, M, 1, b)};
  MPI_Comm_compare(matrix_comm(given[0]), comm, &relation);
  assert_int_equal(relation, MPI_CONGRUENT);
  MPI_Comm_compare(matrix_comm(given[0]), matrix_comm(given[1]), &relation);
  assert_int_equal(relation, MPI_IDENT);
  MPI_Comm_free(&comm);
  expect_solution(&solve((tikho_problem){.A = given[0], .B = given[1]}, DEFAULTS, ALPHAS(1))->x, A, b,
                  at_alpha(1));
  release_matrices();
  for (int i = 0; i < LENGTH(given); i++) MUST(tikho_matrix_destroy(&given[i]));
}

TEST(the_hosts_options_reach_its_shell_and_not_our_solver)
{
  const char *options[][2] = {{"-eps_conv_abs", NULL}, {"-eps_tol", "1e3"},  {"-eps_smallest_real", NULL},
                              {"-st_type", "sinvert"}, {"-bv_type", "none"}, {"-host_option", NULL}};
  for (int i = 0; i < LENGTH(options); i++) MUST(PetscOptionsSetValue(NULL, options[i][0], options[i][1]));
  shell s;
  shell_create(M, N, gaussian((int64_t)M * N, 1), &s);
  const double *b = gaussian(M, 2);
  const tikho_result *r = solve((tikho_problem){.A = s.matrix, .B = dense_of(M, 1, b)},
                                (tikho_options){"partial", .tol = 1e-10}, (tikho_grid){.rank = AXIS(3)});
  assert_string_equal(r->plan.method, "partial");
  expect_solution(&r->x, s.forward, b, (tikho_point){0, 3, TIKHO_UNSET});
  assert_true(s.saw_host_option);
  for (int i = 0; i < LENGTH(options); i++) MUST(PetscOptionsClearValue(NULL, options[i][0]));
  shell_destroy(&s);
}

/* A rounding mode stands in for another CPU. It starts once the reduction is done. */
TEST(processes_that_round_differently_make_one_choice)
{
  const ill_posed p = make_ill_posed(M, N, 1e-3, 4);
  const char *rules[] = {"decay", "gcv", "lcurve", "quasi"};
  for (int i = 0; i < LENGTH(rules); i++) {
    const tikho_result *r = solve(problem_of(p), (tikho_options){"svd", .rule = rules[i]}, DEFAULT_GRID);
    const double alike = r->choices->point.alpha;
    fesetround(is_first_process(WORLD) ? FE_TONEAREST : FE_UPWARD);
    MUST(tikho_sweep(last_solver(), NULL, &r));
    fesetround(FE_TONEAREST);
    const double own[] = {r->choices->point.alpha,        r->choices->dof,
                          r->choices->noise_std,          r->points[1].alpha,
                          r->choices->picks->point.alpha, column_named(r, rules[i])[3]};
    double *first = copy_of(LENGTH(own), own);
    MUST(broadcast_bytes(WORLD, first, sizeof own));
    for (int k = 0; k < LENGTH(own); k++) NEAR(own[k], first[k], 0);
    NEAR(own[0], alike, 1e-4 * alike);
  }
  release_matrices();
}

TEST(the_held_out_matrix_and_the_penalty_are_checked_as_A_is)
{
  const tikho_problem good = {.A = dense_of(3, 2, VALUES(1, 1, 1, 0, 0, 1)),
                              .B = dense_of(3, 1, VALUES(3, 1, 2))};
  const double bad[] = {NAN, -INFINITY, 1e200};
  for (int k = 0; k < 2 * LENGTH(bad); k++) {
    const tikho_matrix *spoilt = (k % 2 ? sparse_of : dense_of)(3, 2, VALUES(1, 2, 3, 0, 0, bad[k / 2]));
    tikho_problem held = good, penalised = good;
    held.holdout_A = spoilt, held.holdout_B = good.B;
    REFUSED(try_create(held), "in row 3, column 2");
    assert_non_null(strstr(tikho_message(), "the held-out matrix holds"));
    const tikho_penalty terms[] = {{"identity", NULL, 1}, {NULL, spoilt, 1}};
    penalised.penalty_terms = LENGTH(terms), penalised.penalty = terms;
    REFUSED(try_create(penalised), "in row 3, column 2");
    assert_non_null(strstr(tikho_message(), "term 2 of the penalty holds"));
  }
  if (good.A->rows->processes > 1) {
    tikho_matrix *alone = lend(MPI_COMM_SELF, 3, 2, VALUES(1, 2, 3, 4, 5, 6));
    REFUSED(try_create((tikho_problem){good.A, good.B, .holdout_A = alone, .holdout_B = good.B}),
            "the held-out matrix and A are on different communicators");
    REFUSED(try_create((tikho_problem){good.A, good.B, .penalty_terms = 1,
                                       .penalty = &(tikho_penalty){NULL, alone, 1}}),
            "the penalty and A are on different communicators");
    MUST(tikho_matrix_destroy(&alone));
  }
  release_matrices();
}

/* Bit 0 of `how` grades the columns over 1e16, and bit 1 the rows. The last are the smallest. */
static double *graded(int how, uint64_t seed)
{
  double *A = gaussian((int64_t)M * N, seed);
  for (int i = 0; i < M; i++)
    for (int j = 0; j < N; j++)
      A[i * N + j] *= pow(1e16, (how & 1 ? 0.5 - j / (N - 1.0) : 0) + (how & 2 ? 0.5 - i / (M - 1.0) : 0));
  return A;
}

TEST(the_adjoint_test_passes_any_scaling_and_is_fooled_by_none)
{
  for (int k = 0; k < 40; k++) {
    shell s;
    shell_create(M, N, graded(k % 4, (uint64_t)k), &s);
    s.single = k & 4;
    const tikho_matrix *A = dense_of(M, N, gaussian((int64_t)M * N, 1)), *b = dense_of(M, 1, gaussian(M, 2));
    const tikho_penalty term = {NULL, s.matrix, 1};
    const tikho_problem roles[] = {{.A = s.matrix, .B = b},
                                   {A, b, .penalty_terms = 1, .penalty = &term},
                                   {A, b, .holdout_A = s.matrix, .holdout_B = b}};
    const char *refusals[] = {"A fails the adjoint test", "the penalty fails the adjoint test",
                              "the held-out matrix fails the adjoint test"};
    MUST(try_create(roles[k % 3]));
    s.backward = copy_of((int64_t)M * N, s.forward);
    for (int i = 0; i < M; i++) s.backward[i * N + N - 1] *= 1.1;
    REFUSED(try_create(roles[k % 3]), refusals[k % 3]);
    s.backward = copy_of((int64_t)M * N, s.forward);
    for (int j = 0; j < N; j++) s.backward[(M - 1) * N + j] *= 1.1;
    REFUSED(try_create(roles[k % 3]), refusals[k % 3]);
    s.backward[0] = NAN;
    REFUSED(try_create(roles[k % 3]), "not finite");
    shell_destroy(&s);
  }
}

TEST(a_changed_matrix_never_gives_the_old_x)
{
  const char *methods[] = {"svd", "partial", "lsqr"};
  for (int k = 0; k < 2 * LENGTH(methods); k++) {
    double *A = gaussian((int64_t)M * N, 1), *b = gaussian(M, 2);
    shell s;
    shell_create(M, N, A, &s);
    tikho_matrix *rows = lend(WORLD, M, N, A), *B = lend(WORLD, M, 1, b);
    const tikho_result *r = solve((tikho_problem){.A = k % 2 ? rows : s.matrix, .B = B},
                                  (tikho_options){methods[k / 2], .tol = 1e-11}, ALPHAS(1));
    const tikho_point point = at_alpha(1);
    tikho_array x;
    double *changes[] = {&A[5], &b[M - 1]};
    for (int i = 0; i < LENGTH(changes); i++) {
      *changes[i] += 1e-4;
      REFUSED(tikho_solutions(last_solver(), 1, &(int64_t){0}, &point, &x),
              i ? "b has changed" : "A has changed");
      MUST(tikho_sweep(last_solver(), &ALPHAS(1), &r));
      expect_solution(&r->x, A, b, point);
    }
    A[0] = NAN;
    for (int again = 0; again < 2; again++) REFUSED(tikho_sweep(last_solver(), &ALPHAS(1), &r), "finite");
    REFUSED(tikho_solutions(last_solver(), 1, &(int64_t){0}, &point, &x), "after a sweep");
    A[0] = 3;
    MUST(tikho_sweep(last_solver(), &ALPHAS(1), &r));
    MUST(tikho_solutions(last_solver(), 1, &(int64_t){0}, &point, &x));
    expect_solution(&x, A, b, point);
    shell_destroy(&s);
    MUST(tikho_matrix_destroy(&rows));
    MUST(tikho_matrix_destroy(&B));
  }
}

TEST(a_change_shows_in_the_smallest_column_and_in_a_penalty)
{
  const tikho_point point = at_alpha(1);
  tikho_array x;
  shell s;
  shell_create(M, N, graded(1, 1), &s);
  solve((tikho_problem){.A = s.matrix, .B = dense_of(M, 1, gaussian(M, 2))}, DEFAULTS, ALPHAS(1));
  s.forward[N - 1] *= 1.01;
  REFUSED(tikho_solutions(last_solver(), 1, &(int64_t){0}, &point, &x), "A has changed");
  shell_destroy(&s);

  const double *A = gaussian((int64_t)M * N, 1), *b = gaussian(M, 2);
  shell_create(N, N, doubles((int64_t)N * N), &s);
  for (int j = 0; j < N; j++) s.forward[j * N + j] = 1;
  tikho_penalty term = {NULL, s.matrix, 1};
  const tikho_result *r =
      solve((tikho_problem){dense_of(M, N, A), dense_of(M, 1, b), .penalty_terms = 1, .penalty = &term},
            (tikho_options){.tol = 1e-11}, ALPHAS(1));
  memset(&term, 0, sizeof term); /* the terms need not outlast tikho_create */
  for (int j = 0; j < N; j++) s.forward[j * N + j] = 3;
  MUST(tikho_sweep(last_solver(), &ALPHAS(1), &r));
  expect_solution(&r->x, A, b, at_alpha(9));
  shell_destroy(&s);
}

/* Reducing takes a product for each column or row, and a further sweep only a few. */
TEST(neither_a_refused_grid_nor_rounding_costs_the_reduction)
{
  shell s;
  shell_create(M, N, gaussian((int64_t)M * N, 1), &s);
  s.jitter = true;
  const double *b = gaussian(M, 2);
  const tikho_result *r = solve((tikho_problem){.A = s.matrix, .B = dense_of(M, 1, b)},
                                (tikho_options){.method = "svd"}, ALPHAS(1));
  const tikho_result *refused;
  REFUSED(tikho_sweep(last_solver(), &ALPHAS(-1), &refused), "negative");
  REFUSED(tikho_sweep(last_solver(), &(tikho_grid){.rank = AXIS(N + 1)}, &refused), "at most");
  expect_solution(&r->x, s.forward, b, at_alpha(1));
  s.products = 0;
  MUST(tikho_sweep(last_solver(), &ALPHAS(2), &r));
  CHECK(s.products < N, "%d products", (int)s.products);
  expect_solution(&r->x, s.forward, b, at_alpha(2));
  shell_destroy(&s);
}

typedef struct {
  const double *values;
  int reads_left;
} failing_rows;

static PetscErrorCode read_until_lost(void *context, int64_t first, int64_t count, double *rows)
{
  failing_rows *f = context;
  memcpy(rows, f->values + first * N, (size_t)(count * N) * sizeof *rows);
  return f->reads_left-- > 0 ? OK : refuse("the rows are lost");
}

/* The harness finds what a refusal leaks. */
TEST(a_refused_product_passes_through_slepc)
{
  for (int reads = 0; reads < 16; reads++) {
    failing_rows source = {gaussian((int64_t)M * N, 1), reads};
    layout *rows;
    tikho_matrix *A;
    const tikho_result *r;
    MUST(layout_even(WORLD, M, &rows));
    MUST(matrix_from_source(rows, N, (row_source){read_until_lost, NULL, &source}, &A));
    REFUSED(try_solve((tikho_problem){.A = A, .B = dense_of(M, 1, gaussian(M, 2))},
                      (tikho_options){.method = "partial"}, (tikho_grid){.rank = AXIS(3)}, &r),
            "the rows are lost");
    release_matrices();
    MUST(tikho_matrix_destroy(&A));
    layout_destroy(&rows);
  }
}

static tikho_action stop_to_expand(const tikho_progress *progress, void *context)
{
  (void)context;
  return strcmp(progress->phase, "expand") ? TIKHO_CONTINUE : TIKHO_STOP;
}

TEST(the_held_out_score_is_the_same_after_any_number_of_resumes)
{
  const int64_t held = 9;
  const double *A = gaussian((int64_t)M * N, 1), *b = gaussian(M, 2), *H = gaussian(held * N, 3),
               *h = gaussian(held, 4);
  const reference_svd svd = reference_decompose(M, N, A);
  const double *predicted = product(held, N, 1, H, reference_solution(&svd, b, at_alpha(2)));
  double expected = 0;
  for (int64_t i = 0; i < held; i++) expected += pow(predicted[i] - h[i], 2) / (double)held;
  const tikho_problem p = {dense_of(M, N, A), dense_of(M, 1, b), .holdout_A = dense_of(held, N, H),
                           .holdout_B = dense_of(held, 1, h)};
  const char *methods[] = {"svd", "lsqr"};
  for (int i = 0; i < LENGTH(methods); i++) {
    tikho_options o = {methods[i], .tol = 1e-11, .monitor = stop_to_expand,
                       .checkpoint = scratch_path(methods[i]), .resume = true};
    const tikho_result *r;
    for (int stop = 0; stop < 2; stop++) assert_int_equal(try_solve(p, o, ALPHAS(2, 1), &r), TIKHO_STOPPED);
    o.monitor = NULL;
    NEAR(column_named(solve(p, o, ALPHAS(2, 1)), "holdout")[0], expected, 1e-8 * expected);
  }
  release_matrices();
}

TEST(a_checkpoint_is_refused_for_a_shell_of_the_other_sign)
{
  shell s;
  shell_create(M, N, gaussian((int64_t)M * N, 1), &s);
  const tikho_problem p = {.A = s.matrix, .B = dense_of(M, 1, gaussian(M, 2))};
  const tikho_options o = {.monitor = stop_to_expand, .checkpoint = scratch_path("shell"), .resume = true};
  const tikho_result *r;
  for (int stop = 0; stop < 2; stop++) assert_int_equal(try_solve(p, o, ALPHAS(1), &r), TIKHO_STOPPED);
  for (int k = 0; k < M * N; k++) s.forward[k] *= -1;
  REFUSED(try_solve(p, o, ALPHAS(1), &r), "other inputs");
  shell_destroy(&s);
}

/* The largest column has norm 1 exactly, and rounding downwards leaves it just under. */
TEST(a_checkpoint_in_other_units_is_not_used)
{
  double *A = gaussian((int64_t)M * N, 1);
  for (int k = 0; k < M * N; k++) A[k] = k % N ? A[k] / 100 : k < 25 * N ? 0.2 : 0;
  const double *b = gaussian(M, 2);
  const tikho_problem p = {.A = dense_of(M, N, A), .B = dense_of(M, 1, b)};
  tikho_options o = {"svd", .monitor = stop_to_expand, .checkpoint = scratch_path("units"), .resume = true};
  const tikho_result *r;
  fesetround(FE_DOWNWARD);
  assert_int_equal(try_solve(p, o, ALPHAS(1), &r), TIKHO_STOPPED);
  fesetround(FE_UPWARD);
  o.monitor = NULL;
  r = solve(p, o, ALPHAS(1));
  fesetround(FE_TONEAREST);
  expect_solution(&r->x, A, b, at_alpha(1));
  release_matrices();
}

TESTS(CASE(wildcard_receives_of_the_host_get_none_of_our_messages),
      CASE(matrices_share_one_duplicate_which_outlives_the_original),
      CASE(the_hosts_options_reach_its_shell_and_not_our_solver),
      CASE(processes_that_round_differently_make_one_choice),
      CASE(the_held_out_matrix_and_the_penalty_are_checked_as_A_is),
      CASE(the_adjoint_test_passes_any_scaling_and_is_fooled_by_none),
      CASE(a_changed_matrix_never_gives_the_old_x),
      CASE(a_change_shows_in_the_smallest_column_and_in_a_penalty),
      CASE(neither_a_refused_grid_nor_rounding_costs_the_reduction),
      CASE(a_refused_product_passes_through_slepc),
      CASE(the_held_out_score_is_the_same_after_any_number_of_resumes),
      CASE(a_checkpoint_is_refused_for_a_shell_of_the_other_sign),
      CASE(a_checkpoint_in_other_units_is_not_used))
