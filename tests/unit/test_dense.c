/* The dense routes with L = I, against LAPACK. */
#include "support/fitting.h"

#include <float.h>

static const demand roomy = {.tol = 1e-6, .memory = 1e12};
static const demand cramped = {.tol = 1e-6, .memory = 1}; /* condenses whatever is long */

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
  AT_MOST(relative_error(m * n, product(m, s.count, n, scaled, transposed(n, s.count, whole_block(V))), A), tolerance);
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
  const int64_t cases[][3] = {{1, 1, 1},     {7, 1, 1},     {1, 7, 1},     {2, 2, 2},    {3, 2, 2},
                              {5, 4, 0},     {33, 33, 33},  {34, 34, 20},  {65, 64, 64}, {131, 130, 130},
                              {70, 100, 70}, {150, 70, 31}, {600, 99, 99}, {40, 400, 40}, {67, 300, 9}};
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

TESTS(CASE(every_shape_and_rank_agrees_with_lapack))
