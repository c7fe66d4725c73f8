#include "gallery/gallery.h"
#include "support/reference.h"

typedef struct {
  int64_t m, n;
  double *A, *b, *x;
} whole_problem;

static double *whole_matrix(const matrix *A)
{
  block entries;
  MUST(matrix_to_block(A, NULL, &entries));
  double *whole = whole_block(&entries);
  block_destroy(&entries);
  return whole;
}

static whole_problem made_on(MPI_Comm comm, gallery_request request)
{
  gallery_problem p;
  tikho_outline outline;
  int64_t shape[3];
  MUST(gallery_outline(&request, &outline, shape));
  MUST(gallery_create(comm, &request, &p));
  assert_int_equal(outline.m, p.A->rows->size);
  assert_int_equal(outline.n, p.A->columns->size);
  assert_int_equal(outline.storage, p.A->storage);
  const whole_problem whole = {outline.m, outline.n, whole_matrix(p.A), whole_matrix(p.b), whole_matrix(p.x)};
  MUST(gallery_destroy(&p));
  return whole;
}

static whole_problem made(const char *name, const char *size)
{
  return made_on(WORLD, (gallery_request){name, size, 1, false});
}

TEST(every_problem_is_the_same_on_one_process_and_streamed)
{
  for (int i = 0; gallery_entry(i).name; i++)
    for (int s = 0; s < 3; s++) {
      const char *name = gallery_entry(i).name, *size = (const char *[]){"1", "2", "13"}[s];
      const whole_problem p = made(name, size);
      const whole_problem alone = made_on(PETSC_COMM_SELF, (gallery_request){name, size, 1, true});
      AT_MOST(relative_error(p.m * p.n, p.A, alone.A), 0);
      AT_MOST(relative_error(p.n, p.x, alone.x), 0);
      AT_MOST(relative_error(p.m, p.b, product(p.m, p.n, 1, p.A, p.x)), 1e-14);
    }
}

static double bump(double s, double t)
{
  return fabs(s - t) < 3 ? 1 + cos(M_PI * (s - t) / 3) : 0;
}

static double green(double s, double t)
{
  return s < t ? s * (t - 1) : t * (s - 1);
}

/* The two problems that have no saved matrix, against the midpoint rule on their Galerkin integrals. */
TEST(phillips_and_deriv2_match_quadrature)
{
  const int64_t n = 10, fine = 100;
  for (int which = 0; which < 2; which++) {
    const whole_problem p = made(which ? "deriv2" : "phillips", "10");
    const double start = which ? 0 : -6, h = (which ? 1.0 : 12.0) / (double)n, step = h / (double)fine;
    double *A = doubles(n * n), *x = doubles(n);
    for (int64_t i = 0; i < n * fine; i++) {
      const double s = start + ((double)i + 0.5) * step;
      x[i / fine] += (which ? s : bump(s, 0)) * step / sqrt(h);
      for (int64_t j = 0; j < n * fine; j++)
        A[i / fine * n + j / fine] +=
            (which ? green : bump)(s, start + ((double)j + 0.5) * step) * step * step / h;
    }
    AT_MOST(relative_error(n * n, p.A, A), 2e-5);
    AT_MOST(relative_error(n, p.x, x), 2e-5);
  }
}

TEST(a_large_laplace_transform_matches_its_formula)
{
  const whole_problem p = made("i_laplace", "10x700");
  for (int64_t i = 0; i < p.m; i++) NEAR(p.b[i], 1 / ((double)i + 1.5), 1e-11);
}

TEST(spectrum_has_its_singular_values_and_spread_out_vectors)
{
  const char *sizes[] = {"90x50", "50x90", "64"};
  for (int s = 0; s < LENGTH(sizes); s++) {
    const whole_problem p = made("spectrum:condition=1e12,rank=37", sizes[s]);
    const reference_svd svd = reference_decompose(p.m, p.n, p.A);
    for (int64_t l = 0; l < svd.count; l++)
      NEAR(svd.sigma[l], l < 37 ? pow(1e12, -(double)l / 36) : 0, 2e-15);
    for (int64_t k = 0; k < 20 * p.n; k++) AT_MOST(fabs(svd.Vt[k]), 4.5 / sqrt((double)p.n));
  }
  const whole_problem power = made("spectrum:decay=power,condition=400", "20");
  const whole_problem linear = made("spectrum:decay=linear,condition=20", "20");
  NEAR(reference_decompose(20, 20, power.A).sigma[3], 1.0 / 16, 1e-15);
  NEAR(reference_decompose(20, 20, linear.A).sigma[3], 0.85, 1e-14);
}

/* Every entry against the length of the line x cos + y sin = offset inside its own pixel. */
TEST(tomography_holds_the_lengths_of_rays)
{
  const whole_problem p = made("tomo:angles=7,span=140", "6x9");
  const int64_t detectors = p.m / 7;
  for (int64_t k = 0; k < p.m * p.n; k++) {
    const int64_t i = k / p.n, j = k % p.n, view = i / detectors, row = j / 9;
    const double c = cos((double)view * M_PI / 9), s = sin((double)view * M_PI / 9);
    const double offset = (double)(i % detectors) - (double)(detectors - 1) / 2;
    const double distance = fabs((double)(j % 9 - 4) * c + (2.5 - (double)row) * s - offset);
    const double inside = (fabs(c) + s) / 2 - distance;
    NEAR(p.A[k], inside > 0 ? fmin(1 / fmax(fabs(c), s), inside / fabs(c * s)) : 0, 1e-9);
  }
  const whole_problem slices = made("tomo:angles=7,span=140", "2x6x9");
  for (int64_t i = 0; i < p.m; i++)
    AT_MOST(relative_error(p.n, slices.A + (p.m + i) * slices.n + p.n, p.A + i * p.n), 0);
}

TEST(seismic_rays_have_the_distance_from_source_to_receiver)
{
  const whole_problem p = made("seismic:sources=3,receivers=4", "6x8");
  for (int64_t i = 0; i < p.m; i++) {
    const int64_t source = i / 4;
    const double along = ((double)(i % 4) + 0.5) / 4, depth = 2 * (double)source + 1;
    double length = 0;
    for (int64_t j = 0; j < p.n; j++) length += p.A[i * p.n + j];
    NEAR(length, i % 2 ? hypot(8, depth - 6 * along) : hypot(8 - 8 * along, depth), 1e-12);
  }
}

TEST(the_entries_of_rays_are_counted_in_advance)
{
  const gallery_request requests[] = {{.name = "tomo", .size = "48"},
                                      {.name = "seismic", .size = "12x12x12"}};
  for (int i = 0; i < LENGTH(requests); i++) {
    gallery_problem p;
    tikho_outline outline;
    MUST(gallery_outline(&requests[i], &outline, p.shape));
    MUST(gallery_create(WORLD, &requests[i], &p));
    NEAR((double)outline.nonzeros / (double)p.A->nonzeros, 1, 0.04);
    MUST(gallery_destroy(&p));
  }
}

TEST(the_matrix_free_blur_equals_the_sparse_one)
{
  const char *sizes[] = {"3x40", "11x7", "5x4x6"};
  for (int s = 0; s < LENGTH(sizes); s++) {
    const whole_problem stored = made("blur:width=1.2", sizes[s]);
    const int64_t n = stored.n, width = 3;
    gallery_problem p;
    MUST(gallery_create(WORLD, &(gallery_request){.name = "blur:width=1.2,storage=free", .size = sizes[s]},
                        &p));
    AT_MOST(relative_error(n * n, whole_matrix(p.A), stored.A), 1e-15);

    const double *v = gaussian(n * width, 1), *scale = gaussian(n, 2), keep[] = {0, 1, 2};
    double *u = gaussian(n * width, 3), *image = product(n, n, width, stored.A, v), squares[3];
    block V = block_of(p.A->columns, width, v), U = block_of(p.A->rows, width, u),
          Z = block_of(p.A->rows, width, u);
    MUST(matrix_step(p.A, &(fused_step){scale + p.A->rows->first, NULL, keep, squares}, &V, &U, &Z));
    for (int64_t k = 0; k < n * width; k++) {
      u[k] = scale[k / width] * image[k] - keep[k % width] * u[k];
      image[k] = scale[k / width] * u[k];
    }
    AT_MOST(relative_error(n * width, whole_block(&U), u), 1e-14);
    AT_MOST(relative_error(n * width, whole_block(&Z), product(n, n, width, stored.A, image)), 1e-14);
    block_destroy(&V), block_destroy(&U), block_destroy(&Z);
    MUST(gallery_destroy(&p));
  }
}

static double *noise_on(MPI_Comm comm, int64_t m, double correlation)
{
  layout *rows;
  matrix *b, *noisy;
  double deviation, *clean = doubles(m);
  for (int64_t i = 0; i < m; i++) clean[i] = 2e200;
  MUST(layout_even(comm, m, &rows));
  MUST(tikho_matrix_from_rows(comm, rows->count, 1, clean, &b));
  MUST(gallery_add_noise(b, 0.25, correlation, 7, &noisy, &deviation));
  NEAR(deviation, 5e199, 1e186);
  double *noise = whole_matrix(noisy);
  for (int64_t i = 0; i < m; i++) noise[i] = (noise[i] - clean[i]) / deviation;
  layout_destroy(&rows);
  MUST(tikho_matrix_destroy(&b));
  MUST(tikho_matrix_destroy(&noisy));
  return noise;
}

TEST(noise_has_its_level_and_correlation_on_any_process_count)
{
  const int64_t m = 20000;
  for (int tenths = -6; tenths <= 6; tenths += 6) {
    const double *noise = noise_on(WORLD, m, tenths / 10.0);
    AT_MOST(relative_error(m, noise, noise_on(PETSC_COMM_SELF, m, tenths / 10.0)), 1e-14);
    NEAR(*product(1, m, 1, noise, noise) / (double)m, 1, 0.05);
    NEAR(*product(1, m - 1, 1, noise, noise + 1) / (double)m, tenths / 10.0, 0.05);
  }
}

TEST(bad_requests_are_refused)
{
  const char *cases[][3] = {{"tom", "8", "no problem 'tom'"},
                            {"tomo", "8y8", "'8y8'"},
                            {"tomo", "0", "at least 1"},
                            {"tomo", "8x", "'8x'"},
                            {"heat", "8x4", "too many axes"},
                            {"tomo", "99999999999999999999", "too large"},
                            {"tomo", "50000", "at most"},
                            {"tomo:angles=2.5", "8", "whole number"},
                            {"tomo:angles", "8", "no setting 'angles'"},
                            {"tomo:span=nan", "8", "from 1 to 180"},
                            {"shaw:depth=1", "8", "takes none"},
                            {"blur:truth=smoot", "8", "smooth|spiky|phantom"}};
  gallery_problem p;
  for (int i = 0; i < LENGTH(cases); i++)
    REFUSED(gallery_create(WORLD, &(gallery_request){.name = cases[i][0], .size = cases[i][1]}, &p),
            cases[i][2]);
}

TESTS(CASE(every_problem_is_the_same_on_one_process_and_streamed), CASE(phillips_and_deriv2_match_quadrature),
      CASE(a_large_laplace_transform_matches_its_formula),
      CASE(spectrum_has_its_singular_values_and_spread_out_vectors),
      CASE(tomography_holds_the_lengths_of_rays),
      CASE(seismic_rays_have_the_distance_from_source_to_receiver),
      CASE(the_entries_of_rays_are_counted_in_advance), CASE(the_matrix_free_blur_equals_the_sparse_one),
      CASE(noise_has_its_level_and_correlation_on_any_process_count), CASE(bad_requests_are_refused))
