/* The iterative route for a general penalty and sampled uncertainty, against LAPACK on the stacked
 * matrix. */
#include "problem/penalty.h"
#include "routes/refine.h"
#include "routes/sampled_spread.h"
#include "support/fitting.h"
#include "support/solving.h"

static const quantity_set everything = SET(RESIDUAL) | SET(PENALTY) | SET(CONVERGED) | SET(DOF) |
                                       SET(DOF_SQUARE) | SET(FREEDOM) | SET(CHANGE) | SET(BEND);
static const demand ordinary = {.tol = 1e-6, .memory.budget = 1e9, .points = 40, .tikhonov = true, .seed = 1};

typedef struct {
  int64_t m, n, p;
  const double *A, *L, *b;
  equations e;
} example;

/* With two targets, of which b is the second. */
static example image_example(int64_t m, const int64_t shape[3], const double *A, const char *penalty)
{
  const int64_t n = shape[0] * max64(1, shape[1]) * max64(1, shape[2]);
  double *B = gaussian(2 * m, 5), *identity = doubles(n * n), scale;
  example x = {m, n, n, A, identity, transposed(m, 2, B) + m, equations_of(m, n, A, 2, B)};
  for (int64_t j = 0; j < n; j++) identity[j * n + j] = 1;
  x.e.targets = 2;
  const tikho_penalty term = {penalty, NULL, 1};
  tikho_problem problem = {.penalty_terms = 1, .penalty = &term};
  for (int a = 0; a < 3; a++) problem.shape[a] = x.e.shape[a] = shape[a];
  geometry box;
  MUST(geometry_create(&problem, x.e.A->columns->size, &box));
  MUST(penalty_create(&problem, &box, x.e.A->columns, &x.e.L, &scale));
  if (!x.e.L) return x;
  block entries;
  MUST(matrix_to_block(x.e.L, NULL, &entries));
  x.p = entries.rows->size, x.L = whole_block(&entries);
  block_destroy(&entries);
  return x;
}

static example example_of(int64_t m, int64_t n, const double *A, const char *penalty)
{
  return image_example(m, (int64_t[3]){n}, A, penalty);
}

static void release(example *x)
{
  MUST(tikho_matrix_destroy(&x->e.L));
  release_equations(&x->e);
}

static double *stacked_entries(const example *x, double alpha)
{
  double *S = doubles((x->m + x->p) * x->n);
  memcpy(S, x->A, (size_t)(x->m * x->n) * sizeof *S);
  for (int64_t k = 0; k < x->p * x->n; k++) S[x->m * x->n + k] = sqrt(alpha) * x->L[k];
  return S;
}

static double *padded_target(const example *x)
{
  return memcpy(doubles(x->m + x->p), x->b, (size_t)x->m * sizeof *x->b);
}

static double *exact(const example *x, double alpha)
{
  const reference_svd svd = reference_decompose(x->m + x->p, x->n, stacked_entries(x, alpha));
  return reference_solution(&svd, padded_target(x), at_alpha(0));
}

/* The diagonals of K^-1 and of K^-1 A^T A, one after the other. */
static double *exact_spread(const example *x, double alpha)
{
  const int64_t n = x->n;
  const reference_svd svd = reference_decompose(x->m + x->p, n, stacked_entries(x, alpha));
  double *root = doubles(n * n), *spread = doubles(2 * n);
  for (int64_t k = 0; k < n * n; k++) root[k] = svd.Vt[k] / svd.sigma[k / n];
  const double *inverse = product(n, n, n, transposed(n, n, root), root);
  const double *resolution = product(n, n, n, inverse, product(n, x->m, n, transposed(x->m, n, x->A), x->A));
  for (int64_t j = 0; j < n; j++) spread[j] = inverse[j * n + j], spread[n + j] = resolution[j * n + j];
  return spread;
}

static double sum_of(int64_t count, const double *values)
{
  double sum = 0;
  for (int64_t i = 0; i < count; i++) sum += values[i];
  return sum;
}

/* Columns of very different sizes, and every third one empty. */
static double *patchy(int64_t m, int64_t n)
{
  double *A = gaussian(m * n, 3);
  for (int64_t k = 0; k < m * n; k++) A[k] *= k % n % 3 ? pow(0.8, (double)(k % n)) / sqrt((double)m) : 0;
  return A;
}

static tikho_point *decades(int count, double top, double step)
{
  tikho_point *points = (tikho_point *)doubles(3 * (int64_t)count);
  for (int i = 0; i < count; i++) points[i] = at_alpha(top * pow(10, -step * i));
  return points;
}

/* Returns the number of passes. */
static int64_t check_solutions(example *x, const demand *d, int count, const tikho_point *points,
                               bool shared_null)
{
  fit *f = started_fit(&stacked_route, &x->e, d);
  reach(f, count, points);
  assert_int_equal(f->shared_null, shared_null);
  table t = evaluated(f, &x->e, everything, count, points);
  for (int i = 0; i < count; i++) {
    const double *expected = exact(x, points[i].alpha);
    NEAR(table_row(&t, CONVERGED, 1)[i], 1, 0);
    AT_MOST(relative_error(x->n, solution_at(f, &x->e, 1, points[i]), expected), d->tol);
    NEAR(table_row(&t, RESIDUAL, 1)[i], squared_residual(x->m, x->n, x->A, expected, x->b),
         d->tol * (double)x->m);
  }
  AT_MOST(relative_error(x->n, solution_at(f, &x->e, 1, at_alpha(0.0123)), exact(x, 0.0123)), d->tol);
  const int64_t passes = f->iterations;
  table_destroy(&t);
  MUST(fit_destroy(&f));
  return passes;
}

TEST(the_tolerance_holds_at_every_alpha_in_any_memory)
{
  example examples[] = {example_of(30, 24, patchy(30, 24), "diff1"),
                        example_of(9, 20, with_condition(9, 20, 1e4, 1), "diff2"),
                        example_of(1, 2, (double[]){1, 0.5}, "diff1")};
  for (int i = 0; i < LENGTH(examples); i++) {
    demand d = ordinary;
    check_solutions(&examples[i], &d, 10, decades(10, 1e3, 1.1), false);
    d.tol = 1e-2, d.memory.budget = 1e3;
    check_solutions(&examples[i], &d, 3, decades(3, 1, 3), false);
    release(&examples[i]);
  }
}

/* A Gaussian blur, with zeros outside the image. */
static example blurred(const int64_t shape[3], const char *penalty)
{
  const int64_t n = shape[0] * shape[1] * shape[2];
  double *A = doubles(n * n);
  for (int64_t k = 0; k < n * n; k++) {
    A[k] = 0.2;
    for (int64_t a = 2, i = k / n, j = k % n; a >= 0; i /= shape[a], j /= shape[a--])
      A[k] *= exp(-pow((double)(i % shape[a] - j % shape[a]), 2) / 3);
  }
  return image_example(n, shape, A, penalty);
}

/* On four processes, the volume leaves one without a plane. */
TEST(a_shape_saves_passes_and_keeps_the_tolerance)
{
  example images[] = {blurred((int64_t[]){13, 1, 11}, "diff1"), blurred((int64_t[]){3, 7, 6}, "diff2")};
  for (example *x = images; x < images + LENGTH(images); x++) {
    const tikho_point *points = decades(3, 100, 3);
    const int64_t shaped = check_solutions(x, &ordinary, 3, points, false);
    check_resumption(&stacked_route, &x->e, &ordinary, 3, points);
    memset(x->e.shape, 0, sizeof x->e.shape);
    AT_MOST((double)shaped, 0.7 * (double)check_solutions(x, &ordinary, 3, points, false));
    release(x);
  }
}

/* The residual is tiny long before the solution along the one weak direction, the constants, is found. */
TEST(a_hidden_small_eigenvalue_is_not_missed)
{
  const int64_t m = 40, n = 16;
  double *A = with_condition(m, n, 2, 2);
  for (int64_t i = 0; i < m; i++) {
    const double mean = sum_of(n, A + i * n) / (double)n;
    for (int64_t j = 0; j < n; j++) A[i * n + j] -= (1 - 1e-5) * mean;
  }
  example x = example_of(m, n, A, "diff1");
  demand d = ordinary;
  d.tol = 1e-3;
  check_solutions(&x, &d, 2, decades(2, 1, 2), false);
  release(&x);
}

TEST(a_shared_null_vector_gives_the_least_norm)
{
  const int64_t m = 30, n = 12;
  double *A = patchy(m, n), *line = doubles(n);
  for (int64_t j = 0; j < n; j++) line[j] = (double)j;
  const double *image = product(m, n, 1, A, line);
  for (int64_t i = 0; i < m; i++) A[i * n + 11] -= image[i] / 11;
  example x = image_example(m, (int64_t[3]){3, 4}, A, "diff2"), zero = example_of(3, 4, doubles(12), "diff1");
  tikho_point *points = decades(5, 100, 2);
  points[4].alpha = 0;
  check_solutions(&x, &ordinary, 5, points, true);
  fit *f = started_fit(&stacked_route, &zero.e, &ordinary);
  reach(f, 5, points);
  assert_true(f->shared_null);
  NEAR(squared_norm(4, solution_at(f, &zero.e, 1, points[1])), 0, 0);
  MUST(fit_destroy(&f));
  release(&x), release(&zero);
}

TEST(traces_and_slopes_match_the_exact_ones)
{
  for (int64_t m = 30; m <= 300; m *= 10) {
    example x = example_of(m, 18, with_condition(m, 18, 100, 4), "diff1");
    demand d = ordinary;
    d.quantities = everything;
    const tikho_point *points = decades(9, 1, 0.5);
    fit *f = started_fit(&stacked_route, &x.e, &d);
    reach(f, 4, points);
    table t = evaluated(f, &x.e, everything, 9, points);
    assert_true(isnan(table_row(&t, RESIDUAL, 0)[4]) && isnan(table_row(&t, DOF, 0)[4]));
    table_destroy(&t);
    reach(f, 9, points);
    t = evaluated(f, &x.e, everything, 9, points);
    const double alpha = points[4].alpha, dof = sum_of(x.n, exact_spread(&x, alpha) + x.n), h = 1e-4;
    NEAR(table_row(&t, DOF, 1)[4], dof, m == 30 ? 1e-3 : 3 * sqrt(2 * dof / 31));
    NEAR(table_row(&t, FREEDOM, 1)[4] + table_row(&t, DOF, 1)[4], (double)m, 1e-9);
    const double rate = sum_of(x.n, exact_spread(&x, alpha * (1 + h)) + x.n) - dof; /* -h sum f (1 - f) */
    NEAR(table_row(&t, DOF_SQUARE, 1)[4], dof + rate / h, m == 30 ? 1e-2 : 3 * sqrt(2 * dof / 31));

    const double *above = product(x.p, x.n, 1, x.L, exact(&x, alpha * (1 + h)));
    const double *below = product(x.p, x.n, 1, x.L, exact(&x, alpha * (1 - h)));
    const double change = pow(relative_error(x.p, above, below) / (2 * h), 2) * squared_norm(x.p, below);
    const double bend = (squared_norm(x.p, below) - squared_norm(x.p, above)) / (4 * h);
    NEAR(table_row(&t, CHANGE, 1)[4], change, 1e-3 * change);
    NEAR(table_row(&t, BEND, 1)[4], bend, 1e-3 * bend);
    table_destroy(&t);
    MUST(fit_destroy(&f));
    release(&x);
  }
}

TEST(a_fit_resumed_after_every_advance_gives_the_same_bits)
{
  example x = example_of(30, 24, patchy(30, 24), "diff1");
  check_resumption(&stacked_route, &x.e, &ordinary, 6, decades(6, 10, 1));
  release(&x);
}

/* With few rows, the probes exhaust the data space; with many, the unknowns are exhausted. */
TEST(one_krylov_space_solves_every_alpha_and_resumes_to_the_same_bits)
{
  example images[] = {image_example(90, (int64_t[3]){9, 7}, gaussian(90 * 63, 3), "diff1"),
                      image_example(51, (int64_t[3]){4, 4, 5}, gaussian(51 * 80, 3), "diff2")};
  for (example *x = images; x < images + LENGTH(images); x++) {
    const tikho_point *points = decades(6, 10, 1);
    fit *f = started_fit(&krylov_route, &x->e, &ordinary);
    reach(f, 6, points);
    assert_false(f->declined);
    table t = evaluated(f, &x->e, SET(RESIDUAL) | SET(CONVERGED), 6, points);
    for (int i = 0; i < 6; i++) {
      const double *right = exact(x, points[i].alpha),
                   residual = squared_residual(x->m, x->n, x->A, right, x->b);
      AT_MOST(relative_error(x->n, solution_at(f, &x->e, 1, points[i]), right), ordinary.tol);
      NEAR(table_row(&t, RESIDUAL, 1)[i] / residual, 1, 1e-5);
    }
    table_destroy(&t);
    MUST(fit_destroy(&f));
    check_resumption(&krylov_route, &x->e, &ordinary, 6, points);
    release(x);
  }
}

TEST(too_few_iterations_are_reported)
{
  example x = example_of(30, 24, patchy(30, 24), "diff1");
  demand d = ordinary;
  d.max_iterations = 3;
  fit *f = started_fit(&stacked_route, &x.e, &d);
  reach(f, 1, decades(1, 1e-3, 0));
  table t = evaluated(f, &x.e, everything, 1, decades(1, 1e-3, 0));
  NEAR(table_row(&t, CONVERGED, 0)[0], 0, 0);
  table_destroy(&t);
  MUST(fit_destroy(&f));
  release(&x);
}

static void check_spread(example x, bool sampled_variance, bool sampled_resolution)
{
  block blocks[2 * SPREAD_KINDS];
  for (int i = 0; i < 4; i++) MUST(block_create(x.e.A->columns, 2, &blocks[i]));
  bool converged;
  MUST(sampled_spread(&x.e, &ordinary, decades(2, 0.3, 0),
                      (error_model[]){{.prior_factor = 1}, {.prior_factor = 1}}, blocks,
                      blocks + SPREAD_KINDS, &converged));
  assert_true(converged);
  for (int kind = 0; kind < 2; kind++) {
    const double *expected = exact_spread(&x, 0.3) + kind * x.n;
    const double *estimate = whole_block(&blocks[kind]), *error = whole_block(&blocks[2 + kind]);
    const bool sampled = kind == VARIANCE ? sampled_variance : sampled_resolution;
    double misses = 0;
    for (int64_t j = 0; j < x.n; j++) {
      NEAR(estimate[2 * j + 1], expected[j], 6 * error[2 * j + 1] + 1e-5);
      if (sampled) misses += pow((estimate[2 * j] - expected[j]) / error[2 * j], 2) / (double)x.n;
    }
    NEAR(misses, sampled, 0.5);
  }
  for (int i = 0; i < 4; i++) block_destroy(&blocks[i]);
  release(&x);
}

TEST(sampled_uncertainty_is_within_its_stated_error)
{
  check_spread(example_of(10, 10, with_condition(10, 10, 1, 1), "identity"), false, false);
  check_spread(example_of(100, 130, with_condition(100, 130, 3, 1), "diff1"), true, false);
  check_spread(example_of(135, 130, with_condition(135, 130, 3, 1), "diff1"), true, true);
}

/* Columns over 16 decades. At alpha = 0 the solution is that of the even columns, divided by the sizes. */
enum { UNEVEN_M = 60, UNEVEN_N = 17 };

static double size_of_column(int64_t j)
{
  return pow(10, -(double)j);
}

static double *with_uneven_columns(const double *even)
{
  double *A = doubles((int64_t)UNEVEN_M * UNEVEN_N);
  for (int k = 0; k < UNEVEN_M * UNEVEN_N; k++) A[k] = even[k] * size_of_column(k % UNEVEN_N);
  return A;
}

static void check_each_column(const double *even, const double *b, const double *x)
{
  const reference_svd svd = reference_decompose(UNEVEN_M, UNEVEN_N, even);
  const double *expected = reference_solution(&svd, b, at_alpha(0));
  for (int j = 0; j < UNEVEN_N; j++)
    assert_true(fabs(x[j] * size_of_column(j) - expected[j]) <=
                1e-6 * sqrt(squared_norm(UNEVEN_N, expected)));
}

TEST(uneven_columns_are_found_from_products_alone)
{
  const double *even = with_condition(UNEVEN_M, UNEVEN_N, 10, 3), *b = gaussian(UNEVEN_M, 4);
  matrix *A = (matrix *)sparse_of(UNEVEN_M, UNEVEN_N, with_uneven_columns(even));
  A->storage = TIKHO_MATRIX_FREE;
  const tikho_result *r = solve((tikho_problem){.A = A, .B = dense_of(UNEVEN_M, 1, b)},
                                (tikho_options){.method = "lsqr"}, ALPHAS(0));
  assert_true(r->choices[0].converged && r->iterations < 200);
  check_each_column(even, b, whole_array(&r->x));
  release_matrices();
}

TEST(refinement_mends_a_start_that_is_far_off)
{
  const double *even = with_condition(UNEVEN_M, UNEVEN_N, 10, 3);
  example x = example_of(UNEVEN_M, UNEVEN_N, with_uneven_columns(even), "diff1");
  block X = block_of(x.e.A->columns, 1, gaussian(UNEVEN_N, 8));
  block_scale(&X, 1e14);
  bool converged;
  const tikho_point point = at_alpha(0);
  MUST(refine_solutions(&x.e, &ordinary, &x.e.B, &(selection){1, (int64_t[]){1}, &point}, &(bool){true}, &X,
                        &converged));
  assert_true(converged);
  check_each_column(even, x.b, whole_block(&X));
  block_destroy(&X);
  release(&x);
}

TEST(an_equilibrated_fit_resumes_to_the_same_bits)
{
  example x =
      example_of(UNEVEN_M, UNEVEN_N, with_uneven_columns(with_condition(UNEVEN_M, UNEVEN_N, 10, 3)), "diff1");
  demand d = ordinary;
  d.quantities = everything;
  const tikho_point points[] = {at_alpha(1e-4), at_alpha(1e-14), at_alpha(1e-24)};
  check_resumption(&equilibrated_route, &x.e, &d, LENGTH(points), points);
  release(&x);
}

/* Solves from a start, or without one, and returns the number of passes. */
static int64_t check_start(const route *r, example *x, double alpha, const double *start)
{
  block first = {0};
  if (start) first = block_of(x->e.A->columns, 1, start);
  demand d = ordinary;
  d.points = 1;
  d.start = &first;
  fit *f = started_fit(r, &x->e, &d);
  const tikho_point point = at_alpha(alpha);
  reach(f, 1, &point);
  AT_MOST(relative_error(x->n, solution_at(f, &x->e, 1, point), exact(x, alpha)), d.tol);
  const int64_t passes = f->iterations;
  MUST(fit_destroy(&f));
  block_destroy(&first);
  return passes;
}

static const route *const both_routes[] = {&stacked_route, &equilibrated_route};

TEST(a_good_start_saves_passes)
{
  const char *penalties[] = {"identity", "diff1"};
  for (int i = 0; i < 4; i++) {
    example x = example_of(80, 60, with_condition(80, 60, 100, 2), penalties[i % 2]);
    block_copy_columns(&x.e.B, 1, 1, &x.e.B, 0);
    const int64_t cold = check_start(both_routes[i / 2], &x, 1e-3, NULL);
    AT_MOST((double)check_start(both_routes[i / 2], &x, 1e-3, exact(&x, 1e-3)), 0.7 * (double)cold);
    AT_MOST((double)check_start(both_routes[i / 2], &x, 1e-3, exact(&x, 1.01e-3)), (double)cold - 1);
    release(&x);
  }
}

/* Each A has null vectors. The rows of the last sum to zero, so it shares the constants with L. */
TEST(no_start_changes_the_answer)
{
  const int64_t m = 9, n = 20;
  double *centred = with_condition(m, n, 10, 1);
  for (int64_t i = 0; i < m; i++) {
    const double mean = sum_of(n, centred + i * n) / (double)n;
    for (int64_t j = 0; j < n; j++) centred[i * n + j] -= mean;
  }
  example examples[] = {example_of(m, n, with_condition(m, n, 10, 1), "diff1"),
                        example_of(30, n, patchy(30, n), "identity"), example_of(m, n, centred, "diff1")};
  const double sizes[] = {0, 1, 1e14, 1e300}, alphas[] = {0, 1e-6, 0.1};
  for (example *x = examples; x < examples + LENGTH(examples); x++) {
    for (int i = 0; i < LENGTH(sizes); i++) {
      double *start = gaussian(n, 9);
      for (int64_t j = 0; j < n; j++) start[j] = sizes[i] * (start[j] + 3);
      for (int k = 0; k < 2 * LENGTH(alphas); k++) check_start(both_routes[k % 2], x, alphas[k / 2], start);
    }
    release(x);
  }
}

/* Counts the passes over A, and asks for a stop from one of them on. Every poll reaches the callback. */
static struct {
  monitor m;
  matrix_kind kind;
  fit *f;
  int64_t steps, stop_from;
} watch;

static PetscErrorCode counted_step(const matrix *A, const fused_step *step, const block *V, block *U,
                                   block *Z)
{
  watch.steps++;
  watch.m.due = 0;
  return watch.kind.apply(A, step, V, U, Z);
}

static tikho_action stop_when_due(const tikho_progress *progress, void *context)
{
  (void)context;
  CHECK(!(progress->fraction < 0 || progress->fraction > 1), "%g", progress->fraction);
  return watch.steps >= watch.stop_from ? TIKHO_STOP : TIKHO_CONTINUE;
}

static PetscErrorCode save_fit(void *context, bool stopping)
{
  (void)context, (void)stopping;
  store *file;
  MUST(store_create(WORLD, scratch_path("stopped"), 1, &file));
  MUST(watch.f->methods->checkpoint(watch.f, file));
  MUST(monitor_write_sections(&watch.m, file));
  MUST(store_commit(file));
  return store_destroy(&file);
}

/* Sweeps two alphas, and expands a third. */
static PetscErrorCode sweep_and_expand(block *X)
{
  const tikho_point points[] = {at_alpha(1e-2), at_alpha(1e-5), at_alpha(1e-3)};
  for (bool finished = false; !finished;) {
    TRY(watch.f->methods->advance(watch.f, &(fit_goal){.count = 2, .points = points}, &finished));
    TRY(monitor_pause(&watch.m, watch.f->iterations, watch.f->progress));
  }
  const selection wanted = {2, (int64_t[]){0, 1}, (tikho_point[]){points[2], points[2]}};
  bool converged[2];
  TRY(watch.f->methods->expand(watch.f, &wanted, X, converged));
  assert_true(converged[0] && converged[1]);
  return OK;
}

/* Returns the solutions. After a stop, a new fit goes on from the checkpoint. */
static double *interrupted(const route *r, const example *x, int64_t stop_from)
{
  demand d = ordinary;
  d.quantities = SET(CHANGE);
  d.monitor = &watch.m;
  watch.m = (monitor){WORLD, stop_when_due, .save = save_fit};
  watch.steps = 0;
  watch.stop_from = stop_from;
  block X;
  MUST(block_create(x->e.A->columns, 2, &X));
  MUST(r->create(&x->e, &d, &watch.f));
  if (stop_from < INT64_MAX) {
    assert_int_equal(sweep_and_expand(&X), TIKHO_STOPPED);
    AT_MOST((double)(watch.steps - stop_from), 45);
    watch.stop_from = INT64_MAX;
    store *file;
    MUST(fit_destroy(&watch.f));
    MUST(r->create(&x->e, &d, &watch.f));
    MUST(store_open(WORLD, scratch_path("stopped"), &file));
    MUST(watch.f->methods->checkpoint(watch.f, file));
    MUST(monitor_read_sections(&watch.m, file));
  }
  MUST(sweep_and_expand(&X));
  assert_null(watch.m.unread);
  double *solutions = whole_block(&X);
  block_destroy(&X);
  MUST(fit_destroy(&watch.f));
  return solutions;
}

/* A solve takes over 100 steps here, and only the norms are measured again. The second route has a heavy row,
 * and so several rounds. */
TEST(a_stop_at_any_step_is_prompt_and_keeps_the_work)
{
  const int64_t m = 150, n = 120;
  for (int i = 0; i < LENGTH(both_routes); i++) {
    double *A = with_condition(m, n, 100, 2), *sizes = doubles(m);
    for (int64_t row = 0; row < m; row++) sizes[row] = i && row == 3 ? 1e5 : 1;
    for (int64_t k = 0; k < m * n; k++) A[k] *= sizes[k / n];
    example x = example_of(m, n, A, "diff1");
    if (i) x.e.scales = (scales){block_of(x.e.A->rows, 1, sizes), .heaviest = 1e5, .lightest = 1};
    watch.kind = x.e.A->kind;
    x.e.A->kind.apply = counted_step;

    const double *unbroken = interrupted(both_routes[i], &x, INT64_MAX);
    AT_MOST(relative_error(n, transposed(n, 2, unbroken) + n, exact(&x, 1e-3)), ordinary.tol);
    const int64_t steps = watch.steps;
    for (int64_t stop = 3; stop < steps - 2 * POLL_STEPS; stop += steps / 13) {
      AT_MOST(relative_error(2 * n, interrupted(both_routes[i], &x, stop), unbroken), 0);
      AT_MOST((double)(watch.steps - steps), i ? 45 : 20);
    }
    block_destroy(&x.e.scales.rows);
    release(&x);
  }
}

TESTS(CASE(a_stop_at_any_step_is_prompt_and_keeps_the_work), CASE(a_good_start_saves_passes),
      CASE(no_start_changes_the_answer), CASE(uneven_columns_are_found_from_products_alone),
      CASE(refinement_mends_a_start_that_is_far_off), CASE(an_equilibrated_fit_resumes_to_the_same_bits),
      CASE(a_shape_saves_passes_and_keeps_the_tolerance),
      CASE(the_tolerance_holds_at_every_alpha_in_any_memory), CASE(a_hidden_small_eigenvalue_is_not_missed),
      CASE(a_shared_null_vector_gives_the_least_norm), CASE(traces_and_slopes_match_the_exact_ones),
      CASE(a_fit_resumed_after_every_advance_gives_the_same_bits),
      CASE(one_krylov_space_solves_every_alpha_and_resumes_to_the_same_bits),
      CASE(too_few_iterations_are_reported), CASE(sampled_uncertainty_is_within_its_stated_error))
