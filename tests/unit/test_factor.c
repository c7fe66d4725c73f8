/* The sparse factorisation, against LAPACK's SVD of the stacked matrix. */
#include "problem/problem.h"
#include "routes/factor/factor.h"
#include "support/fitting.h"
#include "support/solving.h"

static const normal_cost unlimited = {INFINITY, INFINITY};

/* Rows of a few entries. With a reach, they lie that near the diagonal. */
static double *scattered(int64_t m, int64_t n, int per_row, int64_t reach, uint64_t seed)
{
  const double *draws = gaussian(2 * m * per_row, seed);
  double *A = doubles(m * n);
  for (int64_t k = 0; k < m * per_row; k++) {
    const int64_t i = k / per_row, offset = (int64_t)(1e6 * fabs(draws[2 * k])) % (reach ? reach : n);
    A[i * n + min64(n - 1, (reach ? i * n / m : 0) + offset)] = draws[2 * k + 1];
  }
  return A;
}

static double *differences(int64_t n, int64_t step)
{
  double *L = doubles(n * n);
  for (int64_t j = 0; j + step < n; j++) {
    L[j * n + j] = -1;
    L[j * n + j + step] = 1;
  }
  return L;
}

typedef struct {
  inputs in;
  problem p;
} posed;

static void pose(tikho_problem given, posed *out)
{
  MUST(inputs_create(&given, &out->in));
  MUST(problem_create(&out->in, &out->in.weights, 0, 0, &out->p));
}

static void release(posed *q)
{
  MUST(problem_destroy(&q->p));
  MUST(inputs_destroy(&q->in));
  release_matrices();
}

/* Three terms: the equations' A, differences, and the identity. */
static void check_against_svd(int64_t m, int64_t n, int per_row, int64_t reach, int64_t step, bool intercept)
{
  const double alphas[] = {0.7, 0.01}, *D = differences(n, step);
  double *weights = gaussian(m, 3);
  for (int64_t i = 0; i < m; i++) weights[i] = i % 7 ? 1 + weights[i] * weights[i] : 0;
  posed q;
  pose((tikho_problem){.A = sparse_of(m, n, scattered(m, n, per_row, reach, 1)),
                       .B = dense_of(m, 1, gaussian(m, 2)),
                       .weights = dense_of(m, 1, weights),
                       .intercept = intercept},
       &q);
  const equations *e = &q.p.e;
  EMPTY_BLOCK(entries);
  MUST(matrix_to_block(e->A, NULL, &entries));
  const int64_t starts[] = {0, m, m + n, m + 2 * n};
  double *stack = doubles(starts[3] * n), *b = doubles(starts[3]);
  memcpy(stack, whole_block(&entries), (size_t)(m * n) * sizeof *stack);
  memcpy(b, whole_block(&e->B), (size_t)m * sizeof *b);
  for (int64_t k = 0; k < n * n; k++) stack[m * n + k] = sqrt(alphas[0]) * D[k];
  for (int64_t j = 0; j < n; j++) stack[(m + n + j) * n + j] = sqrt(alphas[1]);
  const reference_svd svd = reference_decompose(starts[3], n, stack);
  double *root = doubles(n * n), log_det = 0;
  for (int64_t k = 0; k < n * n; k++) root[k] = svd.Vt[k] / svd.sigma[k / n];
  for (int64_t j = 0; j < n; j++) log_det += 2 * log(svd.sigma[j]);
  const double *inverse = product(n, n, n, transposed(n, n, root), root);

  normal_equations *N;
  bool definite;
  double error;
  MUST(normal_create(e, 2, (const matrix *[]){sparse_of(n, n, D), NULL}, unlimited, &N));
  MUST(normal_factor(N, VALUES(5, 5), &definite));
  MUST(normal_trace(N, 0, &error)); /* which must not outlive its factor */
  MUST(normal_factor(N, alphas, &definite));
  CHECK(definite, "its error is %g", N->error);
  NEAR(N->log_det, log_det, 1e-9);
  EMPTY_BLOCK(B);
  EMPTY_BLOCK(x);
  EMPTY_BLOCK(variance);
  MUST(block_move(&e->B, N->rows, &B));
  MUST(normal_minimise(N, &B, 1e-12, &x, &error));
  AT_MOST(error, 1e-12);
  AT_MOST(relative_error(n, x.values, reference_solution(&svd, b, at_alpha(0))), 1e-11);
  EMPTY_BLOCK(columns);
  MUST(block_identity(N->columns, 0, n, &columns));
  MUST(normal_solve(N, &columns));
  AT_MOST(relative_error(n * n, columns.values, inverse), 1e-11);
  MUST(normal_variance(N, &variance));
  for (int64_t j = 0; j < n; j++) NEAR(variance.values[j] / inverse[j * n + j], 1, 1e-11);
  for (int t = 0; t < 3; t++) {
    const int64_t rows = starts[t + 1] - starts[t];
    const double *M = stack + starts[t] * n, *image = product(rows, n, n, M, inverse);
    EMPTY_BLOCK(diagonal);
    MUST(normal_resolution(N, t, &diagonal));
    for (int64_t j = 0; j < n; j++) {
      double expected = 0;
      for (int64_t i = 0; i < rows; i++) expected += image[i * n + j] * M[i * n + j];
      NEAR(diagonal.values[j] * (t ? alphas[t - 1] : 1), expected, 1e-11);
    }
  }
  MUST(normal_destroy(&N));
  release(&q);
}

TEST(a_band_agrees_with_the_svd)
{
  check_against_svd(90, 70, 2, 3, 1, false);
  check_against_svd(3, 2, 2, 0, 1, false);
}

TEST(a_reordered_matrix_agrees_with_the_svd)
{
  check_against_svd(100, 180, 2, 2, 13, false);
  check_against_svd(150, 160, 3, 0, 1, true);
}

TEST(a_nearly_dense_matrix_agrees_with_the_svd)
{
  check_against_svd(120, 230, 40, 0, 1, true);
}

/* Constants are invisible to both terms: to differences, and to the identity with an intercept. */
TEST(a_shared_null_vector_is_found)
{
  enum { SIZE = 50 };
  double *identity = doubles((int64_t)SIZE * SIZE), *D = differences(SIZE, 1);
  for (int64_t j = 0; j < SIZE; j++) identity[j * SIZE + j] = 1;
  for (int intercept = 0; intercept < 2; intercept++) {
    posed q;
    pose((tikho_problem){.A = sparse_of(SIZE, SIZE, intercept ? identity : differences(SIZE, 3)),
                         .B = dense_of(SIZE, 1, gaussian(SIZE, 2)),
                         .intercept = intercept},
         &q);
    normal_equations *N;
    MUST(normal_create(&q.p.e, 1, (const matrix *[]){sparse_of(SIZE, SIZE, D)}, unlimited, &N));
    for (int k = -20; k < 20; k++) {
      bool definite;
      MUST(normal_factor(N, VALUES(pow(2.1, k)), &definite));
      CHECK(!definite, "at 2.1^%d the error is %g", k, N->error);
    }
    MUST(normal_destroy(&N));
    release(&q);
  }
}

TEST(limits_and_dense_matrices_are_declined)
{
  const double *A = scattered(300, 200, 5, 0, 1);
  posed q;
  pose((tikho_problem){.A = sparse_of(300, 200, A), .B = dense_of(300, 1, gaussian(300, 2))}, &q);
  normal_equations *N;
  const matrix *identity = NULL;
  MUST(normal_create(&q.p.e, 1, &identity, unlimited, &N));
  const normal_cost cost = N->cost;
  MUST(normal_destroy(&N));
  const normal_cost limits[] = {
      {0.9 * cost.bytes, INFINITY}, {INFINITY, 0.9 * cost.seconds}, {INFINITY, 1e-9}};
  for (int i = 0; i < LENGTH(limits); i++) {
    MUST(normal_create(&q.p.e, 1, &identity, limits[i], &N));
    CHECK(!N, "limit %d", i);
  }
  release(&q);
  pose((tikho_problem){.A = dense_of(300, 200, A), .B = dense_of(300, 1, gaussian(300, 2))}, &q);
  MUST(normal_create(&q.p.e, 1, &identity, unlimited, &N));
  CHECK(!N, "a dense A");
  release(&q);
}

TEST(a_resumed_sweep_gives_the_same_bits)
{
  tikho_point points[13]; /* several rounds, on four processes too */
  for (int i = 0; i < LENGTH(points); i++) points[i] = at_alpha(pow(2, 3 - i));
  equations e = equations_of(60, 40, scattered(60, 40, 3, 0, 1), 2, gaussian(120, 2));
  const demand d = {.quantities = SET(DOF), .least_alpha = NAN, .tol = 1e-6, .memory.budget = 1e9};
  check_resumption(&factor_route, &e, &d, LENGTH(points), points);
  release_equations(&e);
}

/* The variance is the diagonal of K^-1 (A^T C A + p alpha I) K^-1, for each error model. */
TEST(error_bars_follow_the_error_model)
{
  const int64_t m = 60, n = 40;
  const double alpha = 0.3, *A = scattered(m, n, 3, 0, 1);
  const error_model models[] = {{.prior_factor = 1}, {.prior_factor = 7}, {0.8, .prior_factor = 2}};
  const tikho_point points[] = {at_alpha(alpha), at_alpha(alpha), at_alpha(alpha)};
  equations e = equations_of(m, n, A, 1, gaussian(m, 2));
  block means[SPREAD_KINDS], errors[SPREAD_KINDS] = {0};
  for (int kind = 0; kind < SPREAD_KINDS; kind++) MUST(block_create(e.A->columns, 3, &means[kind]));
  bool found;
  MUST(factored_spread(&e, &(demand){.most_seconds = 1, .memory.budget = 1e9}, NULL, points, models, means,
                       errors, &found));
  CHECK(found, "no factor");
  const reference_svd svd = reference_decompose(m, n, A);
  double *scaled = doubles(n * n);
  for (int64_t k = 0; k < n * n; k++) scaled[k] = svd.Vt[k] / (pow(svd.sigma[k / n], 2) + alpha);
  const double *Z = product(n, n, n, transposed(n, n, svd.Vt), scaled), *AZ = product(m, n, n, A, Z);
  const double *variance = whole_block(&means[VARIANCE]), *error = whole_block(&errors[VARIANCE]);
  for (int64_t t = 0; t < 3; t++)
    for (int64_t j = 0; j < n; j++) {
      double expected = models[t].prior_factor * alpha * squared_norm(n, Z + j * n);
      for (int64_t i = 0; i < m; i++)
        for (int64_t k = 0; k < m; k++)
          expected += AZ[i * n + j] * AZ[k * n + j] * pow(models[t].correlation, (double)llabs(i - k));
      NEAR(variance[3 * j + t], expected, 1e-6 * expected + 4 * error[3 * j + t]);
      AT_MOST(error[3 * j + t], t == 2 ? 0.08 * expected : 0);
    }
  for (int kind = 0; kind < SPREAD_KINDS; kind++) {
    block_destroy(&means[kind]);
    block_destroy(&errors[kind]);
  }
  release_equations(&e);
}

static tikho_action stop_at_zero(const tikho_progress *progress, void *left)
{
  (void)progress;
  return --*(int *)left ? TIKHO_CONTINUE : TIKHO_STOP;
}

TEST(a_run_resumes_from_any_stop)
{
  const int64_t m = 80, n = 50;
  const tikho_problem p = {.A = sparse_of(m, n, scattered(m, n, 3, 0, 1)),
                           .B = dense_of(m, 2, gaussian(2 * m, 2)),
                           .intercept = true};
  const char *rules[] = {"cv", "auto"};
  const tikho_grid grid = ALPHAS(0.1, 1, 10, 100, 1000);
  for (int r = 0; r < LENGTH(rules); r++) {
    tikho_options o = {"factor", rules[r], .uncertainty = true};
    const double *expected = whole_array(&solve(p, o, grid)->x);
    for (int calls = 1, left = 0; left <= 0; calls += 1 + calls / 4) {
      char name[32];
      snprintf(name, sizeof name, "%s%d", rules[r], calls);
      left = calls;
      o.monitor = stop_at_zero;
      o.monitor_context = &left;
      o.checkpoint = scratch_path(name);
      o.resume = true;
      const tikho_result *result;
      if (try_solve(p, o, grid, &result) == TIKHO_STOPPED) result = solve(p, o, grid);
      AT_MOST(relative_error(2 * n, whole_array(&result->x), expected), 1e-12);
    }
  }
  release_matrices();
}

TESTS(CASE(a_run_resumes_from_any_stop), CASE(error_bars_follow_the_error_model),
      CASE(a_resumed_sweep_gives_the_same_bits), CASE(a_band_agrees_with_the_svd),
      CASE(a_reordered_matrix_agrees_with_the_svd), CASE(a_nearly_dense_matrix_agrees_with_the_svd),
      CASE(a_shared_null_vector_is_found), CASE(limits_and_dense_matrices_are_declined))
