/* The dense routes with L = I, against LAPACK. */
#include "linalg/fortran.h"
#include "support/fitting.h"

#include <dlfcn.h>
#include <float.h>

static const demand roomy = {.tol = 1e-6, .memory.budget = 1e12};
static const demand cramped = {.tol = 1e-6, .memory.budget = 1}; /* compresses whatever is long */

static void check_orthonormal(const block *vectors, double tolerance)
{
  const int64_t m = vectors->rows->size, k = vectors->width;
  const double *U = whole_block(vectors), *G = product(k, m, k, transposed(m, k, U), U);
  for (int64_t i = 0; i < k * k; i++) NEAR(G[i], i / k == i % k, tolerance);
}

static void check_triplets(fit *f, int64_t m, int64_t n, const double *A, double tolerance)
{
  const block *U, *V;
  spectrum s;
  MUST(f->methods->left_vectors(f, &U));
  MUST(f->methods->right_vectors(f, &V));
  MUST(f->methods->describe(f, 0, 1, &s));
  check_orthonormal(U, tolerance);
  check_orthonormal(V, tolerance);
  double *scaled = whole_block(U);
  for (int64_t i = 0; i < m * s.count; i++) scaled[i] *= s.sigma[i % s.count];
  AT_MOST(relative_error(m * n, product(m, s.count, n, scaled, transposed(n, s.count, whole_block(V))), A),
          tolerance);
}

/* The spectrum, and solutions and residuals for the last of two targets. */
static void check_against_lapack(fit *f, const equations *e, const double *A, int64_t rank, double tolerance)
{
  const int64_t m = e->A->rows->size, n = e->A->columns->size;
  const reference_svd svd = reference_decompose(m, n, A);
  const double *b = transposed(m, 2, whole_block(&e->B)) + m;
  spectrum s;
  MUST(f->methods->describe(f, 1, 1, &s));
  assert_int_equal(s.count, rank);
  AT_MOST(relative_error(rank, s.sigma, svd.sigma), tolerance);
  const tikho_point points[] = {at_alpha(0), at_alpha(1e-3), at_rank((rank + 1) / 2), {0, TIKHO_UNSET, 40}};
  table t = evaluated(f, e, SET(RESIDUAL), LENGTH(points), points);
  for (int i = 0; i < LENGTH(points); i++) {
    const double *x = reference_solution(&svd, b, points[i]);
    AT_MOST(relative_error(n, solution_at(f, e, 1, points[i]), x), tolerance);
    NEAR(table_row(&t, RESIDUAL, 1)[i], squared_residual(m, n, A, x, b), tolerance * squared_norm(m, b));
  }
  table_destroy(&t);
}

static double *of_rank(int64_t m, int64_t n, int64_t rank, uint64_t seed)
{
  double *sigma = doubles(min64(m, n));
  for (int64_t i = 0; i < rank; i++) sigma[i] = 1 - 0.99 * (double)i / (double)rank;
  return with_spectrum(m, n, sigma, seed);
}

TEST(every_shape_and_rank_agrees_with_lapack)
{
  const int64_t cases[][3] = {{1, 1, 1},     {7, 1, 1},     {1, 7, 1},       {2, 2, 2},
                              {3, 2, 2},     {5, 4, 0},     {60, 60, 0},     {33, 33, 33},
                              {34, 34, 20},  {65, 64, 64},  {131, 130, 130}, {70, 100, 70},
                              {150, 70, 31}, {600, 99, 99}, {40, 400, 40},   {67, 300, 9}};
  for (int c = 0; c < LENGTH(cases); c++) {
    const int64_t m = cases[c][0], n = cases[c][1], rank = cases[c][2];
    const double *A = of_rank(m, n, rank, c);
    equations e = equations_of(m, n, A, 2, gaussian(2 * m, 50));
    for (int variant = 0; variant < 3; variant++) {
      demand d = variant ? roomy : cramped;
      d.vectors = true;
      fit *f = started_fit(variant == 2 ? &gram_route : &svd_route, &e, &d);
      const bool gram = variant == 2 && (rank == min64(m, n) || rank == 0);
      assert_string_equal(f->method, gram ? "gram" : "svd");
      check_against_lapack(f, &e, A, rank, 1e-11);
      check_triplets(f, m, n, A, gram ? 1e-11 : 1e-13);
      MUST(fit_destroy(&f));
    }
    release_equations(&e);
  }
}

/* Householder QR of [A; sqrt(alpha) I] in extended precision, which no scaling of the columns disturbs. */
static double *extended_precision_solution(int64_t m, int64_t n, const double *A, const double *b,
                                           double alpha)
{
  const int64_t rows = m + n;
  long double *M = calloc((size_t)(rows * (n + 1)), sizeof *M), *y = M + n * rows;
  for (int64_t k = 0; k < m * n; k++) M[k % n * rows + k / n] = A[k];
  for (int64_t j = 0; j < n; j++) M[j * rows + m + j] = sqrtl(alpha);
  for (int64_t i = 0; i < m; i++) y[i] = b[i];
  for (int64_t j = 0; j < n; j++) {
    long double *v = M + j * rows, square = 0;
    for (int64_t i = j; i < rows; i++) square += v[i] * v[i];
    const long double pivot = -copysignl(sqrtl(square), v[j]);
    v[j] -= pivot;
    for (long double *column = v + rows; column <= y; column += rows) {
      long double dot = 0;
      for (int64_t i = j; i < rows; i++) dot += v[i] * column[i];
      for (int64_t i = j; i < rows; i++) column[i] += dot / (pivot * v[j]) * v[i];
    }
    v[j] = pivot;
  }
  double *x = doubles(n);
  for (int64_t j = n - 1; j >= 0; j--) {
    x[j] = (double)(y[j] /= M[j * rows + j]);
    for (int64_t i = 0; i < j; i++) y[i] -= M[j * rows + i] * y[j];
  }
  free(M);
  return x;
}

static double *rescaled(int64_t n, const double *factors, double *x)
{
  for (int64_t j = 0; j < n; j++) x[j] *= factors[j];
  return x;
}

/* Errors are weighted by the columns' scales, so that the tiny coefficient of a huge column counts in
 * full. */
TEST(badly_scaled_columns_get_accurate_coefficients)
{
  const int64_t cases[][4] = {/* m, n, decades, different scales */ {40, 6, 12, 6},
                              {300, 30, 24, 23},
                              {90, 90, 40, 2},
                              {160, 70, 30, 23},
                              {30, 120, 12, 23},
                              {50, 120, 20, 3},
                              {130, 110, 12, 2}};
  for (int c = 0; c < LENGTH(cases); c++) {
    const int64_t m = cases[c][0], n = cases[c][1];
    double *A = with_condition(m, n, 4, c), *factors = doubles(n);
    const double *b = gaussian(m, 9);
    for (int64_t j = 0; j < n; j++)
      factors[j] =
          pow(10, -(double)cases[c][2] * (double)(j * 7 % n % cases[c][3]) / (double)(cases[c][3] - 1));
    for (int64_t i = 0; i < m; i++) rescaled(n, factors, A + i * n);
    equations e = equations_of(m, n, A, 1, b);
    fit *f = started_fit(&svd_route, &e, &cramped);
    const double least = pow(10, -2 * (double)cases[c][2]),
                 alphas[] = {1e-4, sqrt(least), 1e-4 * sqrt(least), least, 0};
    const int count = m < n ? 3 : LENGTH(alphas); /* below, alpha is lost in the reference's own rounding */
    for (int i = 0; i < count; i++)
      AT_MOST(relative_error(n, rescaled(n, factors, solution_at(f, &e, 0, at_alpha(alphas[i]))),
                             rescaled(n, factors, extended_precision_solution(m, n, A, b, alphas[i]))),
              1e-12);
    MUST(fit_destroy(&f));
    release_equations(&e);
  }
}

/* The third column is the difference of two far larger ones, and the last is tiny but independent. */
TEST(dependence_is_judged_on_equilibrated_columns)
{
  const int64_t m = 50, n = 5, kept[] = {0, 1, 3, 4};
  double *A = gaussian(m * n, 3), *basic = doubles(m * 4);
  const double *b = gaussian(m, 4);
  for (double *row = A; row < A + m * n; row += n) {
    row[2] *= 1e-5, row[3] *= 1e-8, row[4] *= 1e-20;
    row[1] = row[0] + row[2];
  }
  for (int64_t k = 0; k < m * 4; k++) basic[k] = A[k / 4 * n + kept[k % 4]];
  equations e = equations_of(m, n, A, 1, b);
  fit *f = started_fit(&svd_route, &e, &roomy);
  spectrum s;
  MUST(f->methods->describe(f, 0, 1, &s));
  assert_int_equal(s.count, 4);
  NEAR(s.outside[0] / squared_residual(m, 4, basic, extended_precision_solution(m, 4, basic, b, 0), b), 1,
       1e-9);
  MUST(fit_destroy(&f));
  release_equations(&e);
}

/* A solution within the perturbation bound, and at alpha = 0 a residual as small as a stable method
 * leaves. */
TEST(condition_1e12_loses_no_more_than_lapack)
{
  const int64_t shapes[][2] = {{500, 80}, {100, 100}, {80, 500}};
  for (int c = 0; c < LENGTH(shapes); c++) {
    const int64_t m = shapes[c][0], n = shapes[c][1];
    const double *A = with_condition(m, n, 1e12, c), *b = product(m, n, 1, A, gaussian(n, 1));
    const reference_svd svd = reference_decompose(m, n, A);
    equations e = equations_of(m, n, A, 1, b);
    fit *f = started_fit(&svd_route, &e, &cramped);
    for (int power = 4; power <= 16; power += 4) {
      const tikho_point point = at_alpha(pow(10, -power));
      const double *x = extended_precision_solution(m, n, A, b, point.alpha);
      AT_MOST(relative_error(n, solution_at(f, &e, 0, point), x),
              10 * relative_error(n, reference_solution(&svd, b, point), x));
    }
    AT_MOST(sqrt(squared_residual(m, n, A, solution_at(f, &e, 0, at_alpha(0)), b) / squared_norm(m, b)),
            200 * DBL_EPSILON);
    MUST(fit_destroy(&f));
    release_equations(&e);
  }
}

TEST(a_constant_matrix_has_rank_one_despite_rounding)
{
  const int64_t shapes[][2] = {{50, 2000}, {300, 300}, {3000, 100}};
  for (int c = 0; c < LENGTH(shapes); c++) {
    const int64_t m = shapes[c][0], n = shapes[c][1];
    double *A = doubles(m * n);
    for (int64_t k = 0; k < m * n; k++) A[k] = 0.1 / 64;
    equations e = equations_of(m, n, A, 1, gaussian(m, 1));
    fit *f = started_fit(&svd_route, &e, &roomy);
    spectrum s;
    MUST(f->methods->describe(f, 0, 1, &s));
    assert_int_equal(s.count, 1);
    MUST(fit_destroy(&f));
    release_equations(&e);
  }
}

TEST(repeated_singular_values_are_truncated_and_gram_declines_a_tie)
{
  const int64_t m = 200, n = 60, targets = 90;
  double *sigma = doubles(n);
  for (int64_t i = 0; i < n; i++) sigma[i] = i < 35 ? 1 : 0.25;
  const double *A = with_spectrum(m, n, sigma, 1), *B = gaussian(m * targets, 2);
  const reference_svd svd = reference_decompose(m, n, A);
  equations e = equations_of(m, n, A, targets, B);
  const route *routes[] = {&svd_route, &gram_route};
  for (int i = 0; i < LENGTH(routes); i++) {
    fit *f = started_fit(routes[i], &e, &roomy);
    for (int64_t t = 0; t < targets; t += targets - 1)
      AT_MOST(relative_error(n, solution_at(f, &e, t, at_rank(35)),
                             reference_solution(&svd, transposed(m, targets, B) + t * m, at_rank(35))),
              1e-13);
    check_triplets(f, m, n, A, 1e-13);
    assert_string_equal(f->method, i ? "gram" : "svd");
    reach(f, 1, (tikho_point[]){at_rank(20)});
    assert_string_equal(f->method, "svd");
    MUST(fit_destroy(&f));
  }
  release_equations(&e);
}

static bool roots_fail;
static int failed_roots;

/* Stands before LAPACK's own. */
void dlasd4_(const int *n, const int *i, const double *d, const double *z, double *delta, const double *rho,
             double *sigma, double *work, int *info)
{
  static __typeof__(dlasd4_) *real;
  if (!real) real = (__typeof__(real))dlsym(RTLD_NEXT, "dlasd4_");
  real(n, i, d, z, delta, rho, sigma, work, info);
  if (!roots_fail) return;
  *info = 1;
  failed_roots++;
}

TEST(secular_roots_are_bisected_when_dlasd4_fails)
{
  const int64_t n = 110;
  const double *A = of_rank(n, n, n - 3, 1);
  equations e = equations_of(n, n, A, 2, gaussian(2 * n, 2));
  roots_fail = true;
  fit *f = started_fit(&svd_route, &e, &roomy);
  roots_fail = false;
  MPI_Allreduce(MPI_IN_PLACE, &failed_roots, 1, MPI_INT, MPI_SUM, WORLD);
  CHECK(failed_roots > 0, "dlasd4 was not called");
  check_against_lapack(f, &e, A, n - 3, 1e-12);
  check_triplets(f, n, n, A, 2e-14);
  MUST(fit_destroy(&f));
  release_equations(&e);
}

TEST(gram_is_refined_or_declined)
{
  const struct {
    int64_t m, n;
    double condition;
    bool automatic;
    const char *remark;
  } cases[] = {{2000, 40, 1e3, true, ""},         {40, 2000, 1e3, true, ""},
               {2000, 40, 5e4, false, ""},        {90, 40, 5e4, true, "ill-"},
               {2000, 40, 1e9, true, "a sample"}, {40, 2000, 1e9, false, "ill-"}};
  for (int c = 0; c < LENGTH(cases); c++) {
    const int64_t m = cases[c].m, n = cases[c].n;
    const double *A = with_condition(m, n, cases[c].condition, c), *b = product(m, n, 1, A, gaussian(n, 1));
    const reference_svd svd = reference_decompose(m, n, A);
    equations e = equations_of(m, n, A, 1, b);
    demand d = roomy;
    d.automatic = cases[c].automatic;
    fit *f = started_fit(&gram_route, &e, &d);
    assert_string_equal(f->method, *cases[c].remark ? "svd" : "gram");
    CHECK(strstr(f->remark, cases[c].remark), "remarked: %s", f->remark);
    AT_MOST(relative_error(n, solution_at(f, &e, 0, at_alpha(0)), reference_solution(&svd, b, at_alpha(0))),
            20 * DBL_EPSILON * cases[c].condition);
    MUST(fit_destroy(&f));
    release_equations(&e);
  }
}

/* The second matrix hides one more direction in a single entry, which no sample sees. The third has no
 * end. */
TEST(a_sketch_stops_early_only_at_the_numerical_rank)
{
  const int64_t n = 400, rank = 12;
  double *A = product(n, rank, n, gaussian(n * rank, 1), gaussian(rank * n, 2));
  const double *noise = gaussian(n * n, 3), *b = gaussian(n, 4);
  for (int64_t k = 0; k < n * n; k++) A[k] /= (double)n;
  for (int c = 0; c < 3; c++) {
    if (c == 1) A[5 * n + 7] += 1e-3;
    for (int64_t i = 0; c == 2 && i < n; i++) A[i * n + (i * 7 + 200) % n] += i % 4 ? 0 : 1e-6 * noise[i];
    equations e = equations_of(n, n, A, 1, b);
    demand d = roomy;
    d.automatic = true;
    fit *f = started_fit(&svd_route, &e, &d), *full = started_fit(&svd_route, &e, &roomy);
    CHECK(!strstr(f->remark, "stopped early") == (c == 2) && !*full->remark, "remarked: %s", f->remark);
    AT_MOST(
        relative_error(n, solution_at(f, &e, 0, at_alpha(1e-6)), solution_at(full, &e, 0, at_alpha(1e-6))),
        1e-8);
    check_triplets(f, n, n, A, 1e-13);
    MUST(fit_destroy(&f));
    MUST(fit_destroy(&full));
    release_equations(&e);
  }
}

static matrix *matrix_of(int64_t m, int64_t n, const double *values)
{
  layout *rows;
  matrix *A;
  MUST(layout_even(WORLD, m, &rows));
  block b = block_of(rows, n, values);
  MUST(matrix_from_block(&b, &A));
  layout_destroy(&rows);
  return A;
}

/* The pseudo-inverse of [A; sqrt(alpha) L] gives the solution of minimum norm, K^+ and the hat matrix. */
static void check_penalised(fit *f, const equations *e, const double *A, int64_t p, const double *L,
                            double alpha)
{
  const int64_t m = e->A->rows->size, n = e->A->columns->size;
  double *stack = doubles((m + p) * n),
         *b = memcpy(doubles(m + p), whole_block(&e->B), (size_t)m * sizeof *b);
  for (int64_t k = 0; k < (m + p) * n; k++) stack[k] = k < m * n ? A[k] : sqrt(alpha) * L[k - m * n];
  const reference_svd svd = reference_decompose(m + p, n, stack);
  const double *x = reference_solution(&svd, b, at_alpha(0));
  const tikho_point point = at_alpha(alpha);
  AT_MOST(relative_error(n, solution_at(f, e, 0, point), x), 1e-10);

  double *halves = doubles(svd.count * n), *variance = doubles(n), *resolution = doubles(n), dof = 0;
  for (int64_t k = 0; k < svd.count * n; k++)
    halves[k] = svd.sigma[k / n] > 1e-12 ? svd.Vt[k] / svd.sigma[k / n] : 0;
  const double *K = product(n, svd.count, n, transposed(svd.count, n, halves), halves);
  const double *R = product(n, m, n, product(n, n, m, K, transposed(m, n, A)), A);
  for (int64_t j = 0; j < n; j++) variance[j] = K[j * n + j], dof += resolution[j] = R[j * n + j];
  block spread[2];
  for (int i = 0; i < 2; i++) MUST(block_create(e->A->columns, 1, &spread[i]));
  MUST(f->methods->uncertainty(f, 1, &point, &(error_model){.prior_factor = 1}, &spread[0], &spread[1]));
  AT_MOST(relative_error(n, whole_block(&spread[0]), variance), 1e-10);
  AT_MOST(relative_error(n, whole_block(&spread[1]), resolution), 1e-9);
  for (int i = 0; i < 2; i++) block_destroy(&spread[i]);

  table t = evaluated(f, e, SET(RESIDUAL) | SET(PENALTY) | SET(DOF), 1, &point);
  NEAR(t.values[RESIDUAL][0], squared_residual(m, n, A, x, b), 1e-10 * squared_norm(m, b));
  NEAR(alpha * t.values[PENALTY][0], alpha * squared_norm(p, product(p, n, 1, L, x)),
       1e-10 * squared_norm(m, b));
  NEAR(t.values[DOF][0], dof, 1e-9);
  table_destroy(&t);

  const block *U;
  spectrum s;
  MUST(f->methods->left_vectors(f, &U));
  MUST(f->methods->describe(f, 0, 1, &s));
  assert_int_equal(U->width, s.count + f->unpenalised);
  double *coordinates = product(1, m, U->width, b, whole_block(U));
  for (int64_t i = 0; i < s.count; i++) coordinates[i] *= filter_at(point, i, s.sigma[i], s.sigma[0]).kept;
  AT_MOST(relative_error(m, product(m, U->width, 1, whole_block(U), coordinates), product(m, n, 1, A, x)),
          1e-10);
}

static double *second_differences(int64_t n)
{
  double *L = doubles((n - 2) * n);
  for (int64_t i = 0; i < n - 2; i++) L[i * n + i] = L[i * n + i + 2] = -0.25, L[i * n + i + 1] = 0.5;
  return L;
}

TEST(any_penalty_matches_the_stacked_system)
{
  const int64_t n = 40, heights[] = {1, 25, 40, 200};
  const struct {
    int64_t rows, nullity;
    const double *L;
  } penalties[] = {{n - 2, 2, second_differences(n)},
                   {90, 5, of_rank(90, n, n - 5, 1)},
                   {n, 0, of_rank(n, n, n, 2)},
                   {3, 37, of_rank(3, n, 3, 3)},
                   {4, n, doubles(4 * n)}};
  for (int c = 0; c < LENGTH(heights) * LENGTH(penalties); c++) {
    const int64_t m = heights[c % LENGTH(heights)], k = c / LENGTH(heights);
    const double *A = of_rank(m, n, min64(m, n), 10 + c);
    equations e = equations_of(m, n, A, 1, gaussian(m, 5));
    e.L = matrix_of(penalties[k].rows, n, penalties[k].L);
    fit *f = started_fit(&svd_route, &e, &roomy);
    assert_int_equal(f->unpenalised, min64(m, penalties[k].nullity));
    assert_int_equal(f->shared_null, m < penalties[k].nullity);
    check_penalised(f, &e, A, penalties[k].rows, penalties[k].L, 0.03);
    MUST(fit_destroy(&f));
    MUST(tikho_matrix_destroy(&e.L));
    release_equations(&e);
  }
}

/* Rows that sum to zero do not see the constants, which differences do not see either. */
TEST(x_has_no_part_in_a_null_space_shared_with_the_penalty)
{
  const int64_t m = 150, n = 30;
  double *A = of_rank(m, n, n, 1);
  for (double *row = A; row < A + m * n; row += n) {
    double sum = 0;
    for (int64_t j = 0; j < n; j++) sum += row[j];
    for (int64_t j = 0; j < n; j++) row[j] -= sum / (double)n;
  }
  equations e = equations_of(m, n, A, 1, gaussian(m, 5));
  e.L = matrix_of(n - 2, n, second_differences(n));
  fit *f = started_fit(&gram_route, &e, &roomy);
  assert_string_equal(f->method, "svd"); /* gram serves no general penalty */
  CHECK(f->shared_null && f->unpenalised == 1, "%d unpenalised", (int)f->unpenalised);
  check_penalised(f, &e, A, n - 2, second_differences(n), 0.5);
  MUST(fit_destroy(&f));
  MUST(tikho_matrix_destroy(&e.L));
  release_equations(&e);
}

TEST(null_directions_keep_the_variance_of_the_prior)
{
  const int64_t cases[][3] = {{20, 90, 20}, {120, 20, 12}, {30, 30, 30}};
  for (int c = 0; c < LENGTH(cases); c++) {
    const int64_t m = cases[c][0], n = cases[c][1];
    double *A = of_rank(m, n, cases[c][2], c), *identity = doubles(n * n);
    for (int64_t j = 0; j < n; j++) identity[j * n + j] = 1;
    equations e = equations_of(m, n, A, 1, gaussian(m, 5));
    fit *f = started_fit(&svd_route, &e, &cramped);
    check_penalised(f, &e, A, n, identity, 1e-3);
    MUST(fit_destroy(&f));
    release_equations(&e);
  }
}

TEST(a_finished_reduction_resumes_without_work)
{
  const int64_t shapes[][2] = {{200, 40}, {40, 200}, {45, 40}};
  for (int c = 0; c < 4 * LENGTH(shapes); c++) {
    const int64_t m = shapes[c / 4][0], n = shapes[c / 4][1];
    const route *r = c % 4 == 1 ? &gram_route : &svd_route;
    double *A = of_rank(m, n, min64(m, n), c);
    for (int64_t i = 0; c % 4 == 2 && i < m; i++) A[i * n] *= 1e9;
    equations e = equations_of(m, n, A, 1, gaussian(m, 5));
    if (c % 4 == 3) e.L = matrix_of(n - 2, n, second_differences(n));
    fit *f = started_fit(r, &e, &cramped);
    const double *x = solution_at(f, &e, 0, at_alpha(1e-3)), sigma_max = f->sigma_max;
    f = resumed_fit(f, r, &e, &cramped);
    NEAR(f->sigma_max, sigma_max, 0);
    assert_string_equal(f->method, r == &gram_route ? "gram" : "svd");
    AT_MOST(relative_error(n, solution_at(f, &e, 0, at_alpha(1e-3)), x), 0);
    MUST(fit_destroy(&f));
    MUST(tikho_matrix_destroy(&e.L));
    release_equations(&e);
  }
}

/* A clock by which every poll is due. */
double MPI_Wtime(void)
{
  static double now;
  return ++now;
}

static tikho_action stop_at_zero(const tikho_progress *progress, void *calls_left)
{
  CHECK(!(progress->fraction < 0 || progress->fraction > 1 + 1e-12), "%g", progress->fraction);
  return --*(int *)calls_left ? TIKHO_CONTINUE : TIKHO_STOP;
}

static PetscErrorCode reduce_and_form(fit *f, const block **U)
{
  for (bool finished = false; !finished;) TRY(f->methods->advance(f, &(fit_goal){0}, &finished));
  return f->methods->left_vectors(f, U);
}

TEST(a_stop_at_any_poll_leaves_a_fit_that_can_finish)
{
  const int64_t shapes[][2] = {{200, 40}, {40, 200}, {45, 40}};
  enum { PLAIN_SVD, GRAM, GRADED, PENALISED, PIVOTED, VARIANTS };
  for (int c = 0; c < VARIANTS * LENGTH(shapes); c++) {
    const int64_t m = shapes[c / VARIANTS][0], n = shapes[c / VARIANTS][1], variant = c % VARIANTS;
    double *A = of_rank(m, n, min64(m, n), c), *unbroken = NULL;
    for (int64_t i = 0; variant == GRADED && i < m; i++) A[i * n] *= 1e9;
    equations e = equations_of(m, n, A, 1, gaussian(m, 5));
    if (variant == PENALISED) e.L = matrix_of(n - 2, n, second_differences(n));
    int stops = 0, calls_left;
    monitor watcher = {.comm = WORLD, .callback = stop_at_zero, .callback_context = &calls_left};
    demand d = variant == PIVOTED ? roomy : cramped;
    d.thorough = variant == PIVOTED;
    d.monitor = &watcher;
    for (int call = 0; call == 0 || calls_left <= 0; call += 1 + call / 4) {
      fit *f;
      const block *U;
      calls_left = call;
      MUST((variant == GRAM ? &gram_route : &svd_route)->create(&e, &d, &f));
      stops += reduce_and_form(f, &U) == TIKHO_STOPPED;
      MUST(reduce_and_form(f, &U));
      if (call == 0) unbroken = whole_block(U);
      AT_MOST(relative_error(m * U->width, whole_block(U), unbroken), 0);
      MUST(fit_destroy(&f));
    }
    CHECK(stops >= 5, "case %d stopped %d times", c, stops);
    MUST(tikho_matrix_destroy(&e.L));
    release_equations(&e);
  }
}

/* The leading triplets of 8 A, with the first value times `distortion`. */
static demand with_saved_triplets(const reference_svd *svd, int64_t count, double distortion)
{
  double *sigma = doubles(count);
  for (int64_t i = 0; i < count; i++) sigma[i] = 8 * svd->sigma[i] * (i ? 1 : distortion);
  demand d = roomy;
  d.saved.U = matrix_of(svd->m, count, transposed(count, svd->m, transposed(svd->m, svd->count, svd->U)));
  d.saved.V = matrix_of(svd->n, count, transposed(count, svd->n, svd->Vt));
  d.saved.sigma = matrix_of(count, 1, sigma);
  d.saved.scale = 8;
  return d;
}

static void release_saved(fit **f, const demand *d)
{
  MUST(fit_destroy(f));
  const matrix *all[] = {d->saved.U, d->saved.sigma, d->saved.V};
  for (int i = 0; i < LENGTH(all); i++) MUST(tikho_matrix_destroy((matrix **)&all[i]));
}

TEST(saved_triplets_are_checked_and_may_be_partial)
{
  const int64_t m = 60, n = 30;
  const double *A = of_rank(m, n, 20, 1);
  const reference_svd svd = reference_decompose(m, n, A);
  equations e = equations_of(m, n, A, 2, gaussian(2 * m, 5));
  demand d = with_saved_triplets(&svd, n, 1);
  fit *f = started_fit(&svd_route, &e, &d);
  assert_true(f->complete);
  check_against_lapack(f, &e, A, 20, 1e-12);
  release_saved(&f, &d);

  d = with_saved_triplets(&svd, 10, 1);
  f = started_fit(&svd_route, &e, &d);
  table t = evaluated(f, &e, SET(CONVERGED), 3, (tikho_point[]){at_rank(10), at_rank(11), at_alpha(1e-3)});
  CHECK(!f->complete && t.values[CONVERGED][0] == 1 && t.values[CONVERGED][1] + t.values[CONVERGED][2] == 0,
        "%s", f->remark);
  table_destroy(&t);
  release_saved(&f, &d);

  bool finished;
  d = with_saved_triplets(&svd, n, 1 + 1e-6);
  MUST(svd_route.create(&e, &d, &f));
  REFUSED(f->methods->advance(f, &(fit_goal){0}, &finished), "does not belong");
  release_saved(&f, &d);
  release_equations(&e);
}

TESTS(CASE(every_shape_and_rank_agrees_with_lapack), CASE(badly_scaled_columns_get_accurate_coefficients),
      CASE(dependence_is_judged_on_equilibrated_columns), CASE(condition_1e12_loses_no_more_than_lapack),
      CASE(a_constant_matrix_has_rank_one_despite_rounding),
      CASE(repeated_singular_values_are_truncated_and_gram_declines_a_tie),
      CASE(secular_roots_are_bisected_when_dlasd4_fails), CASE(gram_is_refined_or_declined),
      CASE(a_sketch_stops_early_only_at_the_numerical_rank), CASE(any_penalty_matches_the_stacked_system),
      CASE(x_has_no_part_in_a_null_space_shared_with_the_penalty),
      CASE(null_directions_keep_the_variance_of_the_prior), CASE(a_finished_reduction_resumes_without_work),
      CASE(a_stop_at_any_poll_leaves_a_fit_that_can_finish),
      CASE(saved_triplets_are_checked_and_may_be_partial))
