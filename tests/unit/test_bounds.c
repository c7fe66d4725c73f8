/* Both methods under bounds, against planted solutions and the conditions of optimality. */
#include "problem/penalty.h"
#include "routes/bounds/face.h"
#include "support/fitting.h"
#include "support/solving.h"

enum { M = 1300, N = 40 };
static const double heavy = 0x1p50, too_little = 1e3, ample = 1e9; /* the last two are memory */

typedef struct {
  int64_t m;
  double *A, *b, *x, *sizes;
} example;

/* x is 0 in every third place. The residual is A (A^T A)^-1 g, where the gradient g is `level` at the free
 * unknowns and greater at the others. So x is optimal for x >= 0 if the level is 0, and for any level if the
 * sum of x is pinned too. */
static example planted(double level)
{
  example e = {M, doubles((M + 2 * N) * N), doubles(M + 2 * N), doubles(N), doubles(N)};
  memcpy(e.A, with_condition(M, N, 10, 1), sizeof(double) * M * N);
  double *gradient = doubles(N);
  for (int j = 0; j < N; j++)
    e.x[j] = j % 3 ? 1 + j / 8.0 : 0, gradient[j] = level + !(j % 3), e.sizes[j] = 1;
  const reference_svd svd = reference_decompose(N, M, transposed(M, N, e.A));
  const double *misfit = reference_solution(&svd, gradient, at_alpha(0)), *image = product(M, N, 1, e.A, e.x);
  for (int i = 0; i < M; i++) e.b[i] = image[i] - misfit[i];
  return e;
}

static void pin_sum(example *e, double excess)
{
  for (int j = 0; j < N; j++) e->A[e->m * N + j] = heavy, e->b[e->m] += heavy * e->x[j];
  e->b[e->m++] += heavy * excess;
}

/* Gives the error, with each unknown in the units of its column. The start is garbage. */
static double error_of(const example *x, double memory, bool matrix_free, bounded_outcome *outcome)
{
  equations e = equations_of(x->m, N, x->A, 1, x->b);
  double *rows = doubles(x->m), *upper = doubles(N), *start = gaussian(N, 2);
  for (int64_t i = 0; i < x->m; i++) rows[i] = i < M ? 1 : heavy;
  for (int j = 0; j < N; j++) upper[j] = INFINITY, start[j] *= 1e40;
  start[1] = NAN;
  e.scales = (scales){.columns = block_of(e.A->columns, 1, x->sizes),
                      .column_span = x->sizes[N - 1] / x->sizes[0],
                      .heaviest = rows[x->m - 1],
                      .lightest = 1};
  if (x->m > M) e.scales.rows = block_of(e.A->rows, 1, rows);
  if (matrix_free) e.A->storage = TIKHO_MATRIX_FREE;
  block low = block_of(e.A->columns, 1, doubles(N)), high = block_of(e.A->columns, 1, upper);
  block X = block_of(e.A->columns, 1, start);
  const demand d = {.tol = 1e-6, .memory.budget = memory, .seed = 1};
  const tikho_point point = at_alpha(0);
  MUST(bounded_solve(&e, &e.B, &low, &high, &d, &(selection){1, &(int64_t){0}, &point}, &X, outcome));
  double *found = whole_block(&X);
  for (int j = 0; j < N; j++) {
    found[j] *= x->sizes[j];
    if (outcome->converged && x->x[j] == 0) assert_true(found[j] == 0);
  }
  block_destroy(&low), block_destroy(&high), block_destroy(&X);
  scales_destroy(&e.scales);
  release_equations(&e);
  return relative_error(N, found, x->x);
}

static void check_both_methods(const example *e)
{
  for (int variant = 0; variant < 3; variant++) {
    bounded_outcome outcome;
    const double error = error_of(e, variant ? ample : too_little, variant == 2, &outcome);
    AT_MOST(error, 1e-10);
    assert_true(outcome.converged);
    assert_true(variant ? outcome.dof == 26 : isnan(outcome.dof));
  }
}

TEST(the_sizes_of_the_columns_do_not_matter)
{
  example e = planted(0);
  for (int j = 0; j < N; j++) e.sizes[j] = pow(1e16, (double)j / (N - 1) - 1);
  for (int k = 0; k < M * N; k++) e.A[k] *= e.sizes[k % N];
  check_both_methods(&e);
}

TEST(a_pinned_sum_holds_and_leaves_the_light_rows_their_say)
{
  example e = planted(-3);
  pin_sum(&e, 0);
  check_both_methods(&e);
  for (int repeat = 0; repeat < N; repeat++) pin_sum(&e, 0); /* so many that they become a triangle */
  check_both_methods(&e);
}

TEST(contradictory_pins_are_averaged_or_reported)
{
  example e = planted(2);
  bounded_outcome outcome;
  pin_sum(&e, 1), pin_sum(&e, -1);
  const double error = error_of(&e, ample, false, &outcome);
  AT_MOST(error, 1e-10);
  assert_true(outcome.converged);
  error_of(&e, too_little, false, &outcome);
  assert_false(outcome.converged);
}

/* ---- A blurred signal within a box, at several alphas ---- */

enum { CELLS = 200, PAIRS = 6 };

typedef struct {
  int64_t n;
  double *A, *b, *lower, *upper;
  bool differences; /* are the penalty */
} blurred;

/* Some unknowns lack a lower or an upper bound, and one has no room at all. */
static blurred blurred_signal(int64_t n, bool differences)
{
  blurred p = {n, doubles(n * n), gaussian(n, 3), doubles(n), doubles(n), differences};
  for (int64_t i = 0; i < n; i++) {
    p.b[i] *= 1e-3;
    for (int64_t j = max64(0, i - 12); j < min64(n, i + 13); j++) {
      p.A[i * n + j] = exp(-pow((double)(i - j) / 3, 2)) / 5;
      p.b[i] += p.A[i * n + j] * fmax(0, sin((double)j / 9));
    }
    p.lower[i] = i % 7 ? 0 : -INFINITY;
    p.upper[i] = i == 2 ? 0 : i % 2 ? INFINITY : 0.9;
  }
  return p;
}

/* The gradient must vanish at the free unknowns, and push the others against their bounds. */
static void check_optimal(const blurred *p, double alpha, const double *x)
{
  const int64_t n = p->n;
  double *misfit = product(n, n, 1, p->A, x), held = 0;
  for (int64_t i = 0; i < n; i++) misfit[i] -= p->b[i];
  const double *gradient = product(1, n, n, misfit, p->A);
  for (int64_t j = 0; j < n; j++) {
    const double rough = (j > 0 ? x[j] - x[j - 1] : 0) + (j < n - 1 ? x[j] - x[j + 1] : 0);
    const double slope = gradient[j] + alpha * (p->differences ? rough : x[j]);
    assert_true(p->lower[j] <= x[j] && x[j] <= p->upper[j]);
    if (x[j] > p->lower[j]) AT_MOST(slope, 1e-9);
    if (x[j] < p->upper[j]) AT_MOST(-slope, 1e-9);
    held += x[j] == p->lower[j] || x[j] == p->upper[j];
  }
  assert_true(held > 10);
}

/* A clock that ticks when it is read, so that the same polls are due on any machine. */
double MPI_Wtime(void)
{
  static double now;
  return now += 1e-4;
}

/* Stops once a pair has had so many iterations, and notes what it sees. */
typedef struct {
  monitor monitor;
  int64_t stop_at, first_seen;
  int group_size;
} observer;

static tikho_action observe(const tikho_progress *progress, void *context)
{
  observer *o = context;
  if (!o->monitor.split) return TIKHO_CONTINUE;
  if (!o->group_size) o->first_seen = progress->iterations;
  MPI_Comm_size(o->monitor.group, &o->group_size);
  return o->stop_at && progress->iterations >= o->stop_at ? TIKHO_STOP : TIKHO_CONTINUE;
}

static PetscErrorCode save(void *context, bool stopping)
{
  (void)stopping;
  store *file;
  TRY(store_create(PETSC_COMM_WORLD, scratch_path("bounds"), 0, &file));
  TRY(monitor_write_sections(context, file));
  TRY(store_commit(file));
  return store_destroy(&file);
}

/* Solves from x = 0 at alphas that fall from the one given, and checks the solutions unless it is stopped. */
static PetscErrorCode solve_pairs(const blurred *p, int64_t count, double alpha, double memory, bool resume,
                                  observer *o, bounded_outcome *outcomes)
{
  const int64_t n = p->n, targets[PAIRS] = {0};
  equations e = equations_of(n, n, p->A, 1, p->b);
  const tikho_problem terms = {.penalty_terms = 1, .penalty = &(tikho_penalty){"diff1", NULL, 1}};
  double scale = 1;
  geometry line;
  MUST(geometry_create(&terms, n, &line));
  if (p->differences) MUST(penalty_create(&terms, &line, e.A->columns, &e.L, &scale));
  tikho_point points[PAIRS];
  for (int i = 0; i < count; i++) points[i] = at_alpha(ldexp(alpha, -i));
  block lower = block_of(e.A->columns, 1, p->lower), upper = block_of(e.A->columns, 1, p->upper);
  block X = block_of(e.A->columns, count, doubles(n * count));
  /* A phase that has yet to begin keeps the period of the polls at its shortest. */
  o->monitor = (monitor){PETSC_COMM_WORLD, observe, o, save, &o->monitor, .phase_start = INFINITY};
  if (resume) {
    store *file;
    MUST(store_open(PETSC_COMM_WORLD, scratch_path("bounds"), &file));
    MUST(monitor_read_sections(&o->monitor, file));
  }
  const demand d = {.tol = 1e-8, .memory.budget = memory, .seed = 1, .monitor = &o->monitor};
  const PetscErrorCode result =
      bounded_solve(&e, &e.B, &lower, &upper, &d, &(selection){count, targets, points}, &X, outcomes);
  const double *found = transposed(n, count, whole_block(&X));
  for (int i = 0; !result && i < count; i++) {
    assert_true(outcomes[i].converged);
    check_optimal(p, points[i].alpha / (scale * scale), found + i * n);
  }
  block_destroy(&lower);
  block_destroy(&upper);
  block_destroy(&X);
  MUST(tikho_matrix_destroy(&e.L));
  release_equations(&e);
  return result;
}

/* All that the active-set method needs, which leaves nothing for the solutions. */
static double short_of_active_set(void)
{
  const tikho_outline o = {CELLS, CELLS, 1, .storage = TIKHO_SPARSE, .processes = 1};
  return face_cost(&(bounded_sizes){o, PAIRS, .penalised = true, .reduced_rows = CELLS}).bytes;
}

TEST(solutions_are_optimal_however_the_work_is_dealt)
{
  int processes;
  MPI_Comm_size(PETSC_COMM_WORLD, &processes);
  const struct {
    double memory;
    bool active_set, apart;
  } cases[] = {{ample, true, true}, {short_of_active_set(), false, true}, {too_little, false, false}};
  for (int c = 0; c < 2 * LENGTH(cases); c++) {
    const blurred p = blurred_signal(CELLS, c % 2);
    observer o = {0};
    bounded_outcome outcomes[PAIRS];
    MUST(solve_pairs(&p, PAIRS, 1e-2, cases[c / 2].memory, false, &o, outcomes));
    assert_int_equal(o.group_size < processes, cases[c / 2].apart && processes > 1);
    for (int i = 0; i < PAIRS; i++) assert_int_equal(!isnan(outcomes[i].dof), cases[c / 2].active_set);
  }
}

/* The count of iterations goes on from the stop, so work that was lost would show in the total. */
TEST(both_methods_stop_and_resume_with_their_work_kept)
{
  const blurred p = blurred_signal(CELLS, false);
  const struct {
    double memory, alpha;
    int64_t pairs;
  } cases[] = {{ample, 1e-12, 1}, {ample, 1e-12, 3}, {too_little, 1e-6, 1}, {short_of_active_set(), 1e-6, 3}};
  for (int c = 0; c < LENGTH(cases); c++) {
    bounded_outcome unbroken[PAIRS], resumed[PAIRS];
    MUST(solve_pairs(&p, cases[c].pairs, cases[c].alpha, cases[c].memory, false, &(observer){0}, unbroken));
    observer first = {.stop_at = unbroken[0].iterations / 2}, second = {0};
    assert_int_equal(solve_pairs(&p, cases[c].pairs, cases[c].alpha, cases[c].memory, false, &first, resumed),
                     TIKHO_STOPPED);
    const int64_t stopped_at = resumed[0].iterations;
    MUST(solve_pairs(&p, cases[c].pairs, cases[c].alpha, cases[c].memory, true, &second, resumed));
    if (is_first_process(PETSC_COMM_WORLD)) assert_true(second.first_seen >= stopped_at);
    AT_MOST((double)resumed[0].iterations, 1.25 * (double)unbroken[0].iterations);
  }
}

/* Gives x, and counts the products with A. */
static double *solve_from(const blurred *p, int64_t m, double alpha, const double *start, int64_t *products)
{
  const int64_t n = p->n;
  const tikho_problem given = {.A = sparse_of(m, n, p->A),
                               .B = dense_of(m, 1, p->b),
                               .lower = dense_of(n, 1, p->lower),
                               .upper = dense_of(n, 1, p->upper),
                               .start = dense_of(n, 1, start)};
  double *x = whole_array(&solve(given, (tikho_options){.method = "lsqr", .tol = 1e-8}, ALPHAS(alpha))->x);
  *products = given.A->products;
  release_matrices();
  return x;
}

TEST(a_start_saves_work_and_never_changes_the_answer)
{
  const blurred p = blurred_signal(600, false);
  int64_t cold, warm;
  const double *x = solve_from(&p, p.n, 1e-3, NULL, &cold);
  check_optimal(&p, 1e-3, x);
  AT_MOST(relative_error(p.n, solve_from(&p, p.n, 1e-3, x, &warm), x), 1e-8);
  AT_MOST((double)warm, 0.6 * (double)cold);
  AT_MOST(relative_error(p.n, solve_from(&p, p.n, 1e-3, gaussian(p.n, 4), &warm), x), 2e-8);

  /* Five rows at alpha = 0 leave many minimisers. */
  const double *one = solve_from(&p, 5, 0, NULL, &cold);
  AT_MOST(relative_error(p.n, solve_from(&p, 5, 0, gaussian(p.n, 4), &warm), one), 1e-8);
}

TESTS(CASE(solutions_are_optimal_however_the_work_is_dealt),
      CASE(both_methods_stop_and_resume_with_their_work_kept),
      CASE(a_start_saves_work_and_never_changes_the_answer), CASE(the_sizes_of_the_columns_do_not_matter),
      CASE(a_pinned_sum_holds_and_leaves_the_light_rows_their_say),
      CASE(contradictory_pins_are_averaged_or_reported))
