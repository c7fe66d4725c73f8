#include "gallery/family.h"
#include "matrix/probes.h"
#include "operator/operator.h"
#include "support/solving.h"

enum { M = 13, N = 7, GROUPS = 3 };

static const double *own_part(const layout *l, const double *whole)
{
  return whole + l->first;
}

/* Both products, a step with every part, and any entries, against the whole row-major matrix. */
static void check_operator(const matrix *A, const double *entries)
{
  const int64_t m = A->rows->size, n = A->columns->size, width = 3;
  const double *x = gaussian(n * width, 1), *u = gaussian(m * width, 2), *scale = gaussian(m, 3);
  const double *shift = gaussian(width, 4), *keep = gaussian(width, 5), *flipped = transposed(m, n, entries);
  const double *image = product(m, n, width, entries, x);
  block X = block_of(A->columns, width, x), Y = block_of(A->rows, width, u),
        Z = block_of(A->columns, width, x);
  MUST(matrix_multiply_transposed(A, &Y, &Z));
  AT_MOST(relative_error(n * width, whole_block(&Z), product(n, m, width, flipped, u)), 1e-14);
  MUST(matrix_multiply(A, &X, &Y));
  AT_MOST(relative_error(m * width, whole_block(&Y), image), 1e-14);

  for (int parts = 0; parts < 4; parts++) {
    const bool scaled = parts & 1, shifted = parts & 2;
    double squares[3], *next = doubles(m * width), *weighted = doubles(m * width);
    for (int64_t k = 0; k < m * width; k++) {
      const double factor = scaled ? scale[k / width] : 1;
      next[k] = factor * (image[k] - shifted * shift[k % width]) - keep[k % width] * u[k];
      weighted[k] = factor * next[k];
    }
    block U = block_of(A->rows, width, u);
    const fused_step step = {scaled ? own_part(A->rows, scale) : NULL, shifted ? shift : NULL, keep, squares};
    MUST(matrix_step(A, &step, &X, &U, &Z));
    AT_MOST(relative_error(m * width, whole_block(&U), next), 1e-14);
    AT_MOST(relative_error(n * width, whole_block(&Z), product(n, m, width, flipped, weighted)), 1e-14);
    block_destroy(&U);
  }
  block_destroy(&Y);
  MUST(matrix_to_block(A, NULL, &Y));
  AT_MOST(relative_error(m * n, whole_block(&Y), entries), 1e-14);
  block_destroy(&X);
  block_destroy(&Y);
  block_destroy(&Z);
}

/* ---- Counting allocations ---- */

static int allocations;
static PetscErrorCode (*plain_malloc)(size_t, PetscBool, int, const char *, const char *, void **);

static PetscErrorCode counted_malloc(size_t size, PetscBool clear, int line, const char *function,
                                     const char *file, void **out)
{
  allocations++;
  return plain_malloc(size, clear, line, function, file, out);
}

static void check_no_allocations(const matrix *A)
{
  const int64_t widths[] = {1, 3, 20};
  for (int w = 0; w < LENGTH(widths); w++) {
    block X, Y, Z;
    double squares[20];
    MUST(block_create(A->columns, widths[w], &X));
    MUST(block_create(A->columns, widths[w], &Z));
    MUST(block_create(A->rows, widths[w], &Y));
    plain_malloc = PetscTrMalloc;
    PetscTrMalloc = counted_malloc;
    for (int round = 0; round < 2; round++) {
      allocations = 0;
      MUST(matrix_multiply(A, &X, &Y));
      MUST(matrix_multiply_transposed(A, &Y, &Z));
      MUST(normal_product(A, &X, &Y, &Z, squares));
    }
    const int warm = allocations;
    block_destroy(&X);
    MUST(block_create(A->columns, 1, &X));
    PetscTrMalloc = plain_malloc;
    CHECK(warm == 0, "%d allocations for %d vectors", warm, (int)widths[w]);
    assert_int_equal(allocations, 1); /* the count sees the new block */
    block_destroy(&X);
    block_destroy(&Y);
    block_destroy(&Z);
  }
}

static void check_and_destroy(matrix *A, const double *entries)
{
  check_operator(A, entries);
  check_no_allocations(A);
  MUST(tikho_matrix_destroy(&A));
}

/* ---- Every composition over every storage ---- */

static void check_compositions(const matrix *A, const double *entries)
{
  const double *rows = gaussian(M, 6), *columns = gaussian(N, 7), *centres = gaussian(N * GROUPS, 8);
  const double *multiples = gaussian(M * GROUPS, 10);
  check_and_destroy(matrix_share(A), entries);

  for (int count = 0; count <= GROUPS; count = 2 * count + 1) {
    block C = block_of(A->columns, count, centres), G = block_of(A->rows, count, multiples);
    double *expected = doubles(M * N);
    for (int k = 0; k < M * N; k++) {
      double centre = 0;
      for (int q = 0; q < count; q++)
        centre += (count > 1 ? multiples[k / N * count + q] : 1) * centres[k % N * count + q];
      expected[k] = 0.5 * rows[k / N] * (entries[k] - centre) * columns[k % N];
    }
    matrix *B = matrix_share(A);
    if (count) MUST(operator_centre(&B, &C, count > 1 ? &G : NULL, false));
    MUST(operator_scale(&B, 0.5, own_part(A->rows, rows), own_part(A->columns, columns)));
    assert_int_equal(matrix_has_entries(B), matrix_has_entries(A));
    assert_int_equal(matrix_has_sparse_rows(B), matrix_has_sparse_rows(A) && !count);
    check_operator(B, expected);

    for (int k = 0; k < M * N; k++) expected[k] *= rows[k / N];
    MUST(operator_scale_varying(&B, own_part(A->rows, rows), NULL));
    check_and_destroy(B, expected);
    block_destroy(&C);
    block_destroy(&G);
  }

  const double *basis = with_condition(N, 2, 1, 9);
  double *projector = product(N, 2, N, basis, transposed(N, 2, basis)), *both = doubles((M + N) * N);
  for (int k = 0; k < N * N; k++) projector[k] = (k / N == k % N) - projector[k];
  memcpy(both, product(M, N, N, entries, projector), sizeof(double[M * N]));
  for (int j = 0; j < N; j++) both[(M + j) * N + j] = 3;
  block V = block_of(A->columns, 2, basis);
  matrix *upper = matrix_share(A), *lower;
  MUST(operator_deflate(&upper, &V));
  check_and_destroy(matrix_share(upper), both);
  MUST(operator_identity(A->columns, &lower));
  MUST(operator_scale(&lower, 3, NULL, NULL));
  MUST(operator_append(&upper, &lower));
  check_and_destroy(upper, both);
  block_destroy(&V);
}

static PetscErrorCode read_rows(void *entries, int64_t first, int64_t count, double *rows)
{
  return PetscArraycpy(rows, (const double *)entries + first * N, count * N);
}

TEST(compositions_are_right_and_allocate_nothing_on_every_storage)
{
  double *entries = gaussian(M * N, 10);
  for (int k = 0; k < M * N; k += 3) entries[k] = 0;
  const matrix *dense = dense_of(M, N, entries);
  matrix *streamed, *shell;
  Mat mat = shell_of(dense);
  MUST(matrix_from_source(dense->rows, N, (row_source){read_rows, NULL, entries}, &streamed));
  MUST(tikho_matrix_from_petsc(mat, &shell));
  const matrix *all[] = {dense, sparse_of(M, N, entries), streamed, shell};
  for (int i = 0; i < LENGTH(all); i++) check_compositions(all[i], entries);
  MUST(tikho_matrix_destroy(&streamed));
  MUST(tikho_matrix_destroy(&shell));
  MUST(MatDestroy(&mat));
  release_matrices();
}

TEST(a_convolution_is_right_and_allocates_nothing)
{
  const double taps[] = {0.5, 0.2, 0.05, 0, 0};
  double *entries = doubles(20 * 20);
  for (int i = 0; i < 20; i++)
    for (int j = 0; j < 20; j++) entries[i * 20 + j] = taps[abs(i / 4 - j / 4)] * taps[abs(i % 4 - j % 4)];
  matrix *A;
  MUST(separable_create(WORLD, (int64_t[3]){5, 4}, 2, taps, &A));
  check_and_destroy(A, entries);
}

/* The bytes that some products with a new 4 x 150000 matrix leave allocated. */
static double kept_bytes(int64_t width, int products)
{
  const int64_t n = 150000;
  const matrix *A = dense_of(4, n, doubles(4 * n));
  block X, Y;
  PetscLogDouble before, after;
  MUST(block_create(A->columns, width, &X));
  MUST(block_create(A->rows, width, &Y));
  MUST(PetscMallocGetCurrentUsage(&before));
  for (int i = 0; i < products; i++) MUST(matrix_multiply(A, &X, &Y));
  MUST(PetscMallocGetCurrentUsage(&after));
  block_destroy(&X);
  block_destroy(&Y);
  release_matrices();
  return after - before;
}

TEST(only_an_iteration_on_narrow_blocks_keeps_large_workspaces)
{
  AT_MOST(kept_bytes(1, 2), 1e4);
  AT_MOST(kept_bytes(9, 17), 1e4);
#ifndef __SANITIZE_ADDRESS__ /* PETSc then counts no bytes */
  assert_true(kept_bytes(1, 17) > 1e6);
#endif
}

TEST(probes_estimate_the_norms_of_rows_and_columns)
{
  const double *entries = gaussian(M * N, 11), *factors = gaussian(M, 12);
  const matrix *A = dense_of(M, N, entries);
  double *rows = doubles(M), *columns = doubles(N);
  for (int k = 0; k < M * N; k++) {
    rows[k / N] += pow(entries[k], 2);
    columns[k % N] += pow(factors[k / N] * entries[k], 2);
  }
  block exact, sampled;
  MUST(probe_squares(A, PLAIN, NULL, sign_probes(1, N + 2, N), 4, &exact));
  AT_MOST(relative_error(M, whole_block(&exact), rows), 1e-14);
  const probe_set signs = {1, random_sign, .count = 4000};
  MUST(probe_squares(A, TRANSPOSED, own_part(A->rows, factors), signs, 500, &sampled));
  AT_MOST(relative_error(N, whole_block(&sampled), columns), 3 * sqrt(2.0 / 4000));
  block_destroy(&exact);
  block_destroy(&sampled);
  release_matrices();
}

TEST(blocks_combine_at_every_width)
{
  const int64_t m = 300, widths[] = {1, 3, 64, 127, 128, 130};
  const layout *rows = dense_of(m, 1, doubles(m))->rows;
  for (int w = 0; w < LENGTH(widths); w++) {
    const int64_t width = widths[w];
    const double *x = gaussian(m * width, 1), *a = gaussian(width, 2), *b = gaussian(width, 3);
    double *y = gaussian(m * width, 4), *squares = doubles(width), *found = doubles(width);
    block X = block_of(rows, width, x), Y = block_of(rows, width, y);
    for (int64_t k = 0; k < m * width; k++) {
      y[k] = a[k % width] * x[k] + b[k % width] * y[k];
      squares[k % width] += y[k] * y[k];
    }
    block_combine(a, &X, b, &Y, found);
    MUST(sum_all(WORLD, width, found));
    AT_MOST(relative_error(m * width, whole_block(&Y), y), 1e-15);
    AT_MOST(relative_error(width, found, squares), 1e-14);
    MUST(block_dots(&Y, &Y, found));
    AT_MOST(relative_error(width, found, squares), 1e-14);
    block_destroy(&X);
    block_destroy(&Y);
  }
  release_matrices();
}

TESTS(CASE(compositions_are_right_and_allocate_nothing_on_every_storage),
      CASE(a_convolution_is_right_and_allocates_nothing),
      CASE(only_an_iteration_on_narrow_blocks_keeps_large_workspaces),
      CASE(probes_estimate_the_norms_of_rows_and_columns), CASE(blocks_combine_at_every_width))
