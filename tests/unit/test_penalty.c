#include "problem/penalty.h"
#include "support/solving.h"

/* The user's L, whole, with every column on the last process. Checks its transposed product too. */
static double *whole_penalty(const tikho_problem *p, int64_t n, int64_t *height)
{
  layout *even, *columns;
  matrix *L;
  double scale;
  block entries, back;
  MUST(layout_even(WORLD, n, &even));
  MUST(layout_from_count(WORLD, even->process == even->processes - 1 ? n : 0, &columns));
  geometry box;
  MUST(geometry_create(p, n, &box));
  MUST(penalty_create(p, &box, columns, &L, &scale));
  assert_true(layout_equal(L->columns, columns));
  *height = L->rows->size;
  MUST(matrix_to_block(L, NULL, &entries));
  MUST(block_create(columns, n, &back));
  MUST(matrix_multiply_transposed(L, &entries, &back));
  const double *whole = whole_block(&entries), *gram = whole_block(&back);
  AT_MOST(relative_error(n * n, gram, product(n, *height, n, transposed(*height, n, whole), whole)), 1e-14);
  double trace = 0;
  for (int64_t j = 0; j < n; j++) trace += gram[j * n + j];
  AT_MOST(fabs(log2(trace / (double)n)), 2);
  block_scale(&entries, scale);
  double *result = whole_block(&entries);
  block_destroy(&entries), block_destroy(&back), layout_destroy(&even), layout_destroy(&columns);
  MUST(tikho_matrix_destroy(&L));
  return result;
}

TEST(differences_run_along_every_axis)
{
  const tikho_penalty terms[] = {{"diff1", NULL, 3}, {"diff2", NULL, 0.5}, {"identity", NULL, 2}};
  const tikho_problem p = {.penalty_terms = 3, .penalty = terms, .shape = {2, 4, 3}};
  const double *x = gaussian(24, 1);
  double expected = 0, actual = 0;
  for (int z = 0; z < 2; z++)
    for (int y = 0; y < 4; y++)
      for (int c = 0; c < 3; c++) {
        const double *v = x + (z * 4 + y) * 3 + c;
        expected += 4 * v[0] * v[0];
        if (c < 2) expected += 9 * pow(v[1] - v[0], 2);
        if (y < 3) expected += 9 * pow(v[3] - v[0], 2);
        if (z < 1) expected += 9 * pow(v[12] - v[0], 2);
        if (c < 1) expected += 0.25 * pow(v[2] - 2 * v[1] + v[0], 2);
        if (y < 2) expected += 0.25 * pow(v[6] - 2 * v[3] + v[0], 2);
      }
  int64_t height;
  const double *L = whole_penalty(&p, 24, &height), *image = product(height, 24, 1, L, x);
  for (int64_t i = 0; i < height; i++) actual += image[i] * image[i];
  assert_int_equal(height, 24 + 16 + 18 + 12 + 8 + 12);
  NEAR(actual, expected, 1e-13 * expected);
}

static PetscErrorCode apply_inner(const matrix *A, const fused_step *step, const block *X, block *Y, block *Z)
{
  return matrix_step(A->data, step, X, Y, Z);
}

TEST(terms_keep_one_order_on_any_process_count)
{
  static const matrix_kind products = {.apply = apply_inner};
  const int64_t n = 5;
  double *whole = gaussian(13 * n, 2);
  const matrix *tall = dense_of(7, n, whole + 4 * n), *wide = dense_of(2, n, whole + 11 * n);
  matrix *hidden;
  MUST(matrix_create(&products, TIKHO_MATRIX_FREE, wide->rows, NULL, n, 0, (void *)wide, &hidden));
  for (int64_t size = -1; size <= 1; size++) {
    const double weight = pow(1e160, (double)size);
    double *expected = doubles(13 * n);
    for (int64_t i = 0; i < 4; i++) expected[i * n + i] = -weight, expected[i * n + i + 1] = weight;
    for (int64_t k = 4 * n; k < 13 * n; k++) expected[k] = (k < 11 * n ? 2 : 3) * weight * whole[k];
    for (int kind = 0; kind < 2; kind++) {
      const tikho_penalty terms[] = {
          {NULL, tall, 2 * weight}, {"diff1", NULL, weight}, {NULL, kind ? hidden : wide, 3 * weight}};
      int64_t height;
      const double *L = whole_penalty(&(tikho_problem){.penalty_terms = 3, .penalty = terms}, n, &height);
      assert_int_equal(height, 13);
      AT_MOST(relative_error(13 * n, L, expected), 1e-15);
    }
  }
  MUST(tikho_matrix_destroy(&hidden));
  release_matrices();
}

static PetscErrorCode attempt(tikho_penalty term, int64_t n, int64_t axis, double *scale)
{
  const tikho_penalty terms[] = {term, term};
  layout *columns;
  matrix *L = NULL;
  MUST(layout_even(WORLD, n, &columns));
  const tikho_problem p = {.penalty_terms = 2, .penalty = terms, .shape = {axis, axis}};
  geometry box;
  PetscErrorCode outcome = geometry_create(&p, n, &box);
  if (!outcome) outcome = penalty_create(&p, &box, columns, &L, scale);
  layout_destroy(&columns);
  assert_null(L);
  return outcome;
}

TEST(identities_need_no_matrix_and_bad_terms_are_refused)
{
  double scale;
  MUST(attempt((tikho_penalty){"identity", NULL, 3}, 4, 0, &scale));
  NEAR(scale, sqrt(18), 1e-15);
  const matrix *zero = dense_of(2, 2, doubles(4)), *bad = dense_of(2, 2, (double[]){1, 0, 0, NAN});
  REFUSED(attempt((tikho_penalty){"diff3", NULL, 1}, 4, 0, &scale),
          "no penalty 'diff3': choose identity, diff1, diff2, ");
  REFUSED(attempt((tikho_penalty){"diff1", NULL, -1}, 4, 0, &scale), "weight");
  REFUSED(attempt((tikho_penalty){"diff1", NULL, 1}, 4, 3, &scale), "9 cells");
  REFUSED(attempt((tikho_penalty){"diff2", NULL, 1}, 4, 2, &scale), "at least 3");
  REFUSED(attempt((tikho_penalty){NULL, NULL, 1}, 4, 0, &scale), "either");
  REFUSED(attempt((tikho_penalty){NULL, zero, 1}, 4, 0, &scale), "2 columns");
  REFUSED(attempt((tikho_penalty){NULL, zero, 1}, 2, 0, &scale), "zero everywhere");
  REFUSED(attempt((tikho_penalty){NULL, bad, 1}, 2, 0, &scale), "not finite");
  release_matrices();
}

TEST(a_checkerboard_alternates)
{
  geometry box;
  layout *cells;
  block model;
  double sides[3];
  MUST(geometry_create(&(tikho_problem){.shape = {3, 16}}, 48, &box));
  MUST(layout_even(WORLD, 48, &cells));
  MUST(block_create(cells, 1, &model));
  geometry_default_squares(&box, sides);
  geometry_checkerboard(&box, sides, &model);
  const double *values = whole_block(&model);
  for (int j = 0; j < 48; j++) NEAR(values[j], (j / 16 + j % 16 / 2) % 2 ? -1 : 1, 0);
  block_destroy(&model), layout_destroy(&cells);
}

TESTS(CASE(a_checkerboard_alternates), CASE(differences_run_along_every_axis),
      CASE(terms_keep_one_order_on_any_process_count),
      CASE(identities_need_no_matrix_and_bad_terms_are_refused))
