#include "matrix/sparse.h"
#include "parallel/groups.h"
#include "parallel/random.h"
#include "support/solving.h"

/* Skewed rows, some empty and one dense. */
static double *skewed(int64_t m, int64_t n)
{
  double *A = gaussian(m * n, 1);
  for (int64_t i = 0; i < m; i++)
    for (int64_t j = 0; j < n; j++)
      if (i != m / 2 && random_uniform(7, i * n + j) * (double)m > 0.3 * (double)i) A[i * n + j] = 0;
  return A;
}

/* The last process brings every row, backwards and with each entry split in two. */
static matrix *scrambled(int64_t m, int64_t n, const double *A, bool balance)
{
  int process, processes;
  MPI_Comm_rank(WORLD, &process);
  MPI_Comm_size(WORLD, &processes);
  sparse_rows rows;
  MUST(sparse_rows_create(process == processes - 1 ? m : 0, 2 * m * n, &rows));
  for (int64_t i = 0, at = 0; i < rows.count; rows.offsets[++i] = at)
    for (int64_t k = 2 * n - 1; k >= 0; k--)
      if (A[i * n + k % n] != 0) {
        rows.columns[at] = (int32_t)(k % n);
        rows.values[at++] = A[i * n + k % n] / 2;
      }
  matrix *out;
  MUST(matrix_from_sparse_rows(WORLD, &rows, NULL, n, balance, &out));
  return out;
}

static void check_step(const matrix *A, const double *whole, int64_t width)
{
  const int64_t m = A->rows->size, n = A->columns->size;
  const double *v = gaussian(n * width, 2), *scale = gaussian(m, 3), *shift = gaussian(width, 4);
  const double *keep = gaussian(width, 5), *image = product(m, n, width, whole, v);
  double *u = gaussian(m * width, 6), *scaled = doubles(m * width), *squares = doubles(width);
  double *expected_squares = doubles(width);
  block V = block_of(A->columns, width, v), U = block_of(A->rows, width, u),
        Z = block_of(A->columns, width, v);
  for (int64_t k = 0; k < m * width; k++) {
    u[k] = scale[k / width] * (image[k] - shift[k % width]) - keep[k % width] * u[k];
    scaled[k] = scale[k / width] * u[k];
    expected_squares[k % width] += u[k] * u[k];
  }
  MUST(matrix_step(A, &(fused_step){scale + A->rows->first, shift, keep, squares}, &V, &U, &Z));
  MUST(sum_all(matrix_comm(A), width, squares));
  AT_MOST(relative_error(m * width, whole_block(&U), u), 1e-14);
  AT_MOST(relative_error(width, squares, expected_squares), 1e-14);
  AT_MOST(relative_error(n * width, whole_block(&Z), product(n, m, width, transposed(m, n, whole), scaled)),
          1e-14);
  MUST(matrix_multiply_transposed(A, &U, &Z));
  AT_MOST(relative_error(n * width, whole_block(&Z), product(n, m, width, transposed(m, n, whole), u)),
          1e-14);
  MUST(matrix_multiply(A, &V, &U));
  AT_MOST(relative_error(m * width, whole_block(&U), image), 1e-14);
  block_destroy(&V), block_destroy(&U), block_destroy(&Z);
}

static void check_matrix(const matrix *A, const double *whole)
{
  const int64_t widths[] = {1, 2, 3, 4, 8, 13};
  for (int w = 0; w < LENGTH(widths); w++) check_step(A, whole, widths[w]);
  block dense;
  MUST(matrix_to_block(A, NULL, &dense));
  AT_MOST(relative_error(A->rows->size * A->columns->size, whole_block(&dense), whole), 0);
  block_destroy(&dense);
}

TEST(products_match_dense_ones)
{
  const int64_t shapes[][2] = {{1, 1}, {2, 9}, {9, 2}, {83, 57}, {12, 1100}};
  for (int s = 0; s < 2 * LENGTH(shapes); s++) {
    const int64_t m = shapes[s / 2][0], n = shapes[s / 2][1];
    const double *whole = skewed(m, n);
    matrix *A = scrambled(m, n, whole, s % 2);
    check_matrix(A, whole);
    MUST(tikho_matrix_destroy(&A));
  }
}

static void count_entries(void *context, int64_t row, int64_t count, const int64_t *columns,
                          const double *values)
{
  for (int64_t k = 1; k < count; k++)
    CHECK(columns[k - 1] < columns[k] && values[k] != 0, "row %d", (int)row);
  *(int64_t *)context += count;
}

TEST(rows_are_balanced_by_entries)
{
  matrix *A = scrambled(400, 300, skewed(400, 300), true);
  int64_t entries = 0;
  MUST(matrix_visit_rows(A, count_entries, &entries));
  AT_MOST(entries, 1.1 * (double)A->nonzeros / A->rows->processes);
  MUST(tikho_matrix_destroy(&A));
}

TEST(each_group_gets_a_whole_copy)
{
  const double *whole = skewed(31, 17);
  matrix *originals[2] = {scrambled(31, 17, whole, true)}, *copy;
  block dense = block_of(originals[0]->rows, 17, whole);
  MUST(matrix_from_block(&dense, &originals[1]));
  group g;
  MUST(group_create(WORLD, 2, &g));
  for (int k = 0; k < 2; k++) {
    MUST(matrix_regroup(originals[k], g.comm, &copy));
    CHECK(copy->storage == originals[k]->storage, "storage changed");
    check_matrix(copy, whole);
    MUST(tikho_matrix_destroy(&copy));
    MUST(tikho_matrix_destroy(&originals[k]));
  }
  MUST(group_destroy(&g));
}

TEST(petsc_matrices_outlive_their_originals)
{
  const double *whole = skewed(13, 7);
  const char *types[] = {MATAIJ, MATDENSE, MATBAIJ};
  const tikho_storage storages[] = {TIKHO_SPARSE, TIKHO_DENSE, TIKHO_MATRIX_FREE};
  for (int t = 0; t < LENGTH(types); t++) {
    MPI_Comm comm;
    Mat mat;
    matrix *A;
    MPI_Comm_dup(WORLD, &comm);
    MUST(MatCreate(comm, &mat));
    MUST(MatSetSizes(mat, PETSC_DECIDE, PETSC_DECIDE, 13, 7));
    MUST(MatSetType(mat, types[t]));
    MUST(MatSetUp(mat));
    for (PetscInt k = 0; k < 13 * 7; k++)
      if (whole[k] != 0) MUST(MatSetValue(mat, k / 7, k % 7, whole[k], INSERT_VALUES));
    REFUSED(tikho_matrix_from_petsc(mat, &A), "not assembled");
    MUST(MatAssemblyBegin(mat, MAT_FINAL_ASSEMBLY));
    MUST(MatAssemblyEnd(mat, MAT_FINAL_ASSEMBLY));
    MUST(tikho_matrix_from_petsc(mat, &A));
    MUST(MatDestroy(&mat));
    CHECK(A->storage == storages[t], "%s", types[t]);
    check_matrix(A, whole);
    MUST(tikho_matrix_destroy(&A));
    MPI_Comm_free(&comm);
  }
}

TEST(a_shell_needs_both_products)
{
  const double *whole = skewed(13, 7);
  matrix *A = scrambled(13, 7, whole, false), *borrowed;
  Mat shell = shell_of(A);
  MUST(tikho_matrix_from_petsc(shell, &borrowed));
  check_matrix(borrowed, whole);
  MUST(tikho_matrix_destroy(&borrowed));
  MUST(MatDestroy(&shell));
  MUST(MatCreateShell(WORLD, PETSC_DECIDE, PETSC_DECIDE, 7, 7, NULL, &shell));
  MUST(MatShellSetOperation(shell, MATOP_MULT, (void (*)(void))MatMult));
  REFUSED(tikho_matrix_from_petsc(shell, &borrowed), "MATOP_MULT_TRANSPOSE");
  MUST(MatDestroy(&shell));
  MUST(tikho_matrix_destroy(&A));
}

TEST(a_column_goes_to_a_vec_and_back)
{
  const double *whole = gaussian(22, 1);
  matrix *A = scrambled(11, 2, whole, false), *copy;
  block b = block_of(A->rows, 2, whole), back;
  const tikho_array array = block_as_array(&b);
  Vec v, longer;
  MUST(VecCreateMPI(WORLD, PETSC_DECIDE, 11, &v));
  MUST(VecCreateMPI(WORLD, PETSC_DECIDE, 12, &longer));
  REFUSED(tikho_array_to_vec(&array, 2, v), "no column 2");
  REFUSED(tikho_array_to_vec(&array, 1, longer), "length 12");
  MUST(tikho_array_to_vec(&array, 1, v));
  MUST(tikho_matrix_from_vec(v, &copy));
  MUST(matrix_to_block(copy, NULL, &back));
  AT_MOST(relative_error(11, whole_block(&back), transposed(11, 2, whole) + 11), 0);
  block_destroy(&b), block_destroy(&back);
  MUST(VecDestroy(&v));
  MUST(VecDestroy(&longer));
  MUST(tikho_matrix_destroy(&copy));
  MUST(tikho_matrix_destroy(&A));
}

TESTS(CASE(products_match_dense_ones), CASE(rows_are_balanced_by_entries), CASE(each_group_gets_a_whole_copy),
      CASE(petsc_matrices_outlive_their_originals), CASE(a_shell_needs_both_products),
      CASE(a_column_goes_to_a_vec_and_back))
