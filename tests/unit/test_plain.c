/* The constructors that need none of PETSc's types: strided arrays, compressed rows and callbacks. */
#include "matrix/matrix.h"
#include "parallel/random.h"
#include "support/harness.h"

enum { M = 300, N = 19, WIDTH = 3 };

/* Small whole numbers, a third of them zero, which every type holds exactly. */
static double entry(int64_t i, int64_t j)
{
  const uint64_t bits = random_bits(7, i * N + j);
  return bits % 3 ? (double)(bits / 3 % 100) : 0;
}

/* Uneven runs of rows. Of several processes, the first has none. */
static void own_range(int64_t size, int64_t *first, int64_t *count)
{
  int process, processes;
  MPI_Comm_rank(WORLD, &process);
  MPI_Comm_size(WORLD, &processes);
  const int64_t parts = max64(1, processes - 1), part = processes > 1 ? process - 1 : 0;
  *first = part < 0 ? 0 : size * part * part / (parts * parts);
  *count = part < 0 ? 0 : size * (part + 1) * (part + 1) / (parts * parts) - *first;
}

static tikho_comm world(void)
{
  return MPI_Comm_c2f(WORLD);
}

/* Both products, the fused step and the entries, against plain sums. Destroys the matrix. */
static void check_matrix(matrix *A)
{
  double *x = doubles((int64_t)N * WIDTH), *y = doubles((int64_t)M * WIDTH), *z = doubles((int64_t)N * WIDTH);
  for (int k = 0; k < N * WIDTH; k++) x[k] = k % 7 - 3;
  for (int i = 0; i < M; i++)
    for (int k = 0; k < N * WIDTH; k++) y[i * WIDTH + k % WIDTH] += entry(i, k / WIDTH) * x[k];
  for (int i = 0; i < M; i++)
    for (int k = 0; k < N * WIDTH; k++) z[k] += entry(i, k / WIDTH) * y[i * WIDTH + k % WIDTH];

  block X = block_of(A->columns, WIDTH, x), Y, Z, entries;
  MUST(matrix_product(A, PLAIN, &X, &Y));
  MUST(matrix_product(A, TRANSPOSED, &Y, &Z));
  for (int round = 0; round < 2; round++) {
    AT_MOST(relative_error((int64_t)M * WIDTH, whole_block(&Y), y), 0);
    AT_MOST(relative_error((int64_t)N * WIDTH, whole_block(&Z), z), 0);
    block_fill(&Y, 0);
    block_fill(&Z, 0);
    MUST(normal_product(A, &X, &Y, &Z, (double[WIDTH]){0}));
  }
  MUST(matrix_to_block(A, NULL, &entries));
  const double *whole = whole_block(&entries);
  for (int k = 0; k < M * N; k++) NEAR(whole[k], entry(k / N, k % N), 0);
  block *blocks[] = {&X, &Y, &Z, &entries};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  MUST(tikho_matrix_destroy(&A));
}

#define CHECK_LAYOUTS(c_type, code)                                                                   \
  for (int s = 0; s < LENGTH(strides); s++) {                                                         \
    c_type *values = (c_type *)doubles(12 * (int64_t)M * N) + 6 * (int64_t)M * N;                     \
    for (int64_t k = 0; k < count * N; k++)                                                           \
      values[k / N * strides[s][0] + k % N * strides[s][1]] = (c_type)entry(first + k / N, k % N);    \
    matrix *A;                                                                                        \
    MUST(tikho_matrix_from_dense(world(), count, N, code, values, strides[s][0], strides[s][1], &A)); \
    check_matrix(A);                                                                                  \
  }

TEST(arrays_of_every_type_and_layout_give_their_entries)
{
  int64_t first, count;
  own_range(M, &first, &count);
  const int64_t strides[][2] = {{N, 1},  {N + 5, 1}, {1, count}, {1, M + 3}, {2 * (int64_t)N, 2},
                                {-N, 1}, {-1, -M}};
  CHECK_LAYOUTS(double, TIKHO_FLOAT64)
  CHECK_LAYOUTS(float, TIKHO_FLOAT32)
  CHECK_LAYOUTS(int64_t, TIKHO_INT64)
  CHECK_LAYOUTS(int16_t, TIKHO_INT16)
  CHECK_LAYOUTS(uint8_t, TIKHO_UINT8)
}

TEST(compressed_rows_may_be_unsorted_repeated_and_counted_from_one)
{
  int64_t first, count, at = 5; /* the offsets need not start at the base */
  own_range(M, &first, &count);
  int64_t *offsets = (int64_t *)doubles(M + 1), *indices = (int64_t *)doubles(2 * (int64_t)M * N + at);
  float *values = (float *)doubles((int64_t)M * N + at);
  for (int64_t i = 0; i <= count; i++) {
    offsets[i] = at + 1;
    for (int k = 2 * N - 1; i < count && k >= 0; k--) {
      if (entry(first + i, k % N) == 0) continue;
      indices[at] = k % N + 1;
      values[at++] = (float)entry(first + i, k % N) / 2;
    }
  }
  matrix *A;
  MUST(tikho_matrix_from_csr(world(), count, N,
                             &(tikho_csr){TIKHO_INT64, TIKHO_FLOAT32, 1, offsets, indices, values}, &A));
  check_matrix(A);
}

typedef struct {
  int64_t first_row, rows, first_column, columns;
  bool whole;
  int64_t calls, failing_call; /* on the last process; or 0 */
} shell;

static int count_call(shell *s)
{
  int process, processes;
  MPI_Comm_rank(WORLD, &process);
  MPI_Comm_size(WORLD, &processes);
  return ++s->calls == s->failing_call && process == processes - 1 ? 42 : 0;
}

static int multiply(void *context, const double *in, double *out)
{
  shell *s = context;
  double x[N] = {0};
  for (int64_t j = 0; j < s->columns; j++) x[s->first_column + j] = in[j];
  if (!s->whole) MUST(sum_all(WORLD, N, x));
  for (int64_t i = 0; i < s->rows; i++) {
    out[i] = 0;
    for (int j = 0; j < N; j++) out[i] += entry(s->first_row + i, j) * x[j];
  }
  return count_call(s);
}

static int multiply_transposed(void *context, const double *in, double *out)
{
  shell *s = context;
  double x[N] = {0};
  for (int64_t i = 0; i < s->rows; i++)
    for (int j = 0; j < N; j++) x[j] += entry(s->first_row + i, j) * in[i];
  if (!s->whole) MUST(sum_all(WORLD, N, x));
  for (int64_t j = 0; j < s->columns; j++) out[j] = x[s->first_column + j];
  return count_call(s);
}

static matrix *shell_matrix(shell *s)
{
  own_range(M, &s->first_row, &s->rows);
  s->columns = N;
  if (!s->whole) own_range(N, &s->first_column, &s->columns);
  matrix *A;
  MUST(tikho_matrix_from_products(world(), s->rows, N, s->whole ? TIKHO_UNSET : s->columns, multiply,
                                  multiply_transposed, s, &A));
  return A;
}

TEST(callbacks_take_their_own_unknowns_or_all)
{
  check_matrix(shell_matrix(&(shell){.whole = false}));
  check_matrix(shell_matrix(&(shell){.whole = true}));
}

static PetscErrorCode solve(shell *s, tikho_problem problem, const tikho_options *options,
                            const tikho_grid *grid)
{
  double *b = doubles(M);
  matrix *A = shell_matrix(s), *B;
  for (int64_t i = 0; i < s->rows; i++)
    b[i] = entry(s->first_row + i, 0) - entry(s->first_row + i + 1, 1) / 4;
  MUST(tikho_matrix_from_dense(world(), s->rows, 1, TIKHO_FLOAT64, b, 1, 1, &B));
  problem.A = A;
  problem.B = B;
  tikho_solver *solver;
  const tikho_result *result;
  PetscErrorCode outcome = tikho_create(&problem, options, &solver);
  if (!outcome) outcome = tikho_sweep(solver, grid, &result);
  MUST(tikho_destroy(&solver));
  MUST(tikho_matrix_destroy(&B));
  MUST(tikho_matrix_destroy(&A));
  return outcome;
}

/* The harness sees whatever such a failure leaks. */
TEST(a_callback_that_fails_on_one_process_at_any_time_is_a_refusal_on_all)
{
  matrix *zero;
  MUST(tikho_matrix_from_constant(WORLD, 0, &zero));
  const tikho_penalty smooth = {"diff1", NULL, 1};
  const tikho_grid one = {.alpha = {.count = 1, .values = (double[]){100}}},
                   ranks = {.rank = {.count = 2, .values = (double[]){2, 3}}};
  const struct {
    tikho_problem problem;
    tikho_options options;
    const tikho_grid *grid;
  } cases[] = {
      {{.intercept = true}, {.method = "svd"}, NULL},
      {{.intercept = true}, {.method = "lsqr", .folds = 2}, &one},
      {{0}, {.method = "lsqr", .uncertainty = true, .ensemble = 2}, &one},
      {{0}, {.method = "partial", .rule = "gcv"}, &ranks},
      {{.penalty_terms = 1, .penalty = &smooth}, {.method = "lsqr"}, &one},
      {{.lower = zero}, {.method = "lsqr"}, &one},
  };
  for (int c = 0; c < LENGTH(cases); c++) {
    shell sound = {.whole = c % 2};
    MUST(solve(&sound, cases[c].problem, &cases[c].options, cases[c].grid));
    for (int64_t call = sound.calls; call > 0; call -= 1 + sound.calls / 12)
      REFUSED(solve(&(shell){.whole = c % 2, .failing_call = call}, cases[c].problem, &cases[c].options,
                    cases[c].grid),
              "returned 42");
  }
  MUST(tikho_matrix_destroy(&zero));
}

TEST(a_result_is_fetched_in_any_ranges)
{
  int64_t first, count;
  own_range(M, &first, &count);
  double *values = doubles(2 * (int64_t)M), *fetched = doubles(2 * (int64_t)M);
  for (int64_t k = 0; k < 2 * count; k++) values[k] = (double)(2 * first + k);
  const tikho_array array = {M, 2, first, count, values};
  const int64_t from = (M - first) / 3;
  MUST(tikho_array_fetch(world(), &array, from, M - from, fetched));
  for (int64_t k = 0; k < 2 * (M - from); k++) NEAR(fetched[k], (double)(2 * from + k), 0);
  REFUSED(tikho_array_fetch(world(), &array, is_first_process(WORLD), M, fetched),
          "has no 300 rows from index 1");
  REFUSED(tikho_array_fetch(world(), &(tikho_array){0}, 0, 0, fetched), "not computed");
}

TEST(bad_arguments_on_one_process_are_refused_on_all)
{
  const bool bad = is_first_process(WORLD);
  const double values[] = {1, 2};
  const int32_t offsets[] = {0, bad ? -1 : 1}, good_offsets[] = {0, 1}, indices[] = {bad ? 2 : 1};
  matrix *A;
  REFUSED(tikho_matrix_from_dense(world(), -bad, 2, TIKHO_FLOAT64, values, 2, 1, &A), "not negative");
  REFUSED(tikho_matrix_from_dense(world(), 1, 2, TIKHO_FLOAT64, bad ? NULL : values, 2, 1, &A),
          "needs values");
  REFUSED(tikho_matrix_from_dense(world(), 1, 2, bad ? 99 : TIKHO_FLOAT64, values, 2, 1, &A), "known type");
  tikho_csr csr = {TIKHO_INT32, TIKHO_FLOAT64, 0, offsets, indices, values};
  REFUSED(tikho_matrix_from_csr(world(), 1, 2, &csr, &A), "must not fall");
  csr.offsets = good_offsets;
  REFUSED(tikho_matrix_from_csr(world(), 1, 2, &csr, &A), "row 1 of a sparse matrix has the index 2");
  REFUSED(tikho_matrix_from_csr(world(), 1, 3000000000, &csr, &A), "at most");
  REFUSED(tikho_matrix_from_products(world(), 1, 9, 1, multiply, multiply_transposed, NULL, &A),
          "add up to 9");
  REFUSED(tikho_matrix_from_products(world(), 1, 9, TIKHO_UNSET, multiply, bad ? NULL : multiply, NULL, &A),
          "both");
}

TESTS(CASE(arrays_of_every_type_and_layout_give_their_entries),
      CASE(compressed_rows_may_be_unsorted_repeated_and_counted_from_one),
      CASE(callbacks_take_their_own_unknowns_or_all),
      CASE(a_callback_that_fails_on_one_process_at_any_time_is_a_refusal_on_all),
      CASE(a_result_is_fetched_in_any_ranges), CASE(bad_arguments_on_one_process_are_refused_on_all))
