/* An iteration that is stopped midway keeps its work. The work is counted in products with A. */
#include "matrix/matrix.h"
#include "support/solving.h"

enum { M = 200, N = 150 };

static int64_t products;

static PetscErrorCode apply(const matrix *self, const fused_step *step, const block *X, block *Y, block *Z)
{
  if (step) return matrix_step_unfused(self, step, X, Y, Z);
  products++;
  return matrix_step(self->data, NULL, X, Y, Z);
}

/* Follows one phase, and stops at the first report after so many products in it. */
typedef struct {
  const char *phase;
  int64_t stop_after;
  int64_t first, last;  /* the counts of products at its first report, and at the first one after it */
  bool inside, partway; /* the latter: it has reported a fraction between 0 and 1 */
} watcher;

static tikho_action watch(const tikho_progress *progress, void *context)
{
  watcher *w = context;
  CHECK(!(progress->fraction < 0 || progress->fraction > 1 + 1e-12), "%g", progress->fraction);
  if (w->inside) w->last = products;
  w->inside = !strcmp(progress->phase, w->phase);
  if (!w->inside) return TIKHO_CONTINUE;
  if (!w->first) w->first = products;
  w->partway |= progress->fraction > 0 && progress->fraction < 1;
  return products - w->first >= w->stop_after ? TIKHO_STOP : TIKHO_CONTINUE;
}

typedef struct {
  tikho_problem problem;
  tikho_options options;
  tikho_grid grid;
  const char *phase;
} request;

static PetscErrorCode run(request q, const char *file, watcher *w, const tikho_result **r)
{
  q.options.monitor = watch;
  q.options.monitor_context = w;
  q.options.checkpoint = scratch_path(file);
  q.options.resume = true;
  products = 0;
  const PetscErrorCode outcome = try_solve(q.problem, q.options, q.grid, r);
  if (w->inside) w->last = products;
  return outcome;
}

static const tikho_array *made_last(const tikho_result *r)
{
  return r->ensemble.columns ? &r->ensemble : r->x_std.columns ? &r->x_std : &r->x;
}

/* A run that is stopped a third into the phase must finish with fewer products than one that is stopped as
 * the phase begins, and both must give what an unbroken run gives. */
static void check_stop(const double *entries, request q)
{
  static const matrix_kind kind = {.apply = apply};
  static char file[] = "a";
  const matrix *dense = dense_of(M, N, entries);
  matrix *A;
  MUST(matrix_create(&kind, TIKHO_MATRIX_FREE, dense->rows, dense->columns, N, 0, (void *)dense, &A));
  q.problem.A = A;
  if (!q.problem.B) q.problem.B = dense_of(M, 1, gaussian(M, 2));

  const tikho_result *r;
  watcher whole = {q.phase, .stop_after = INT64_MAX};
  file[0]++;
  MUST(run(q, file, &whole, &r));
  const int64_t work = whole.last - whole.first, size = N * made_last(r)->columns;
  const double *unbroken = whole_array(made_last(r));
  CHECK(work > 100 && whole.partway && r->choices[0].converged, "%d products", (int)work);

  int64_t to_finish[2];
  for (int midway = 0; midway < 2; midway++) {
    watcher stopped = {q.phase, .stop_after = midway * work / 3},
            resumed = {q.phase, .stop_after = INT64_MAX};
    file[0]++;
    assert_int_equal(run(q, file, &stopped, &r), TIKHO_STOPPED);
    AT_MOST(stopped.last - stopped.first, 0.75 * work);
    MUST(run(q, file, &resumed, &r));
    AT_MOST(relative_error(size, whole_array(made_last(r)), unbroken), 1e-12);
    to_finish[midway] = products;
  }
  AT_MOST(to_finish[1], to_finish[0] - 0.125 * work);
  release_matrices();
  MUST(tikho_matrix_destroy(&A));
}

/* This memory holds no basis, and the grid has too many points to carry along. */
static const tikho_options without_basis = {"lsqr", "discrepancy", .noise_std = 0.6, .memory = 3e5};
#define FIVE_ALPHAS ALPHAS(1e-6, 1e-5, 1e-4, 1e-3, 1e-2)

TEST(the_second_pass_resumes)
{
  check_stop(with_condition(M, N, 1e3, 1), (request){{0}, without_basis, FIVE_ALPHAS, "expand"});
}

TEST(an_ensemble_resumes)
{
  tikho_options options = without_basis;
  options.ensemble = 3;
  check_stop(with_condition(M, N, 1e3, 1), (request){{0}, options, FIVE_ALPHAS, "ensemble"});
}

TEST(sampled_error_bars_resume)
{
  const tikho_options options = {"lsqr", .noise_std = 1, .uncertainty = true};
  check_stop(with_condition(M, N, 10, 1), (request){{0}, options, ALPHAS(1e-2), "uncertainty"});
}

/* This rule keeps one bidiagonalisation beside a huge column, and the solutions are then refined, 8 at a
 * time. */
TEST(a_refinement_resumes)
{
  double *A = with_condition(M, N, 30, 1);
  for (int i = 0; i < M; i++) A[i * N] *= 1e6;
  const tikho_problem targets = {.B = dense_of(M, 96, gaussian(M * 96, 2))};
  check_stop(A, (request){targets, {"lsqr", .rule = "reml"}, ALPHAS(1e-4, 1e-3), "expand"});
}

/* Leave-one-out with a penalty keeps residuals, and decay beside a pinned row keeps solutions. */
TEST(what_a_rule_needs_of_each_solve_resumes)
{
  const tikho_penalty smooth = {"diff1", .weight = 1};
  const double *A = with_condition(M, N, 3, 1);
  check_stop(A, (request){{.penalty_terms = 1, .penalty = &smooth},
                          {"lsqr", .rule = "loo"},
                          ALPHAS(10, 1, 0.1),
                          "reduce"});
  double *weights = gaussian(M, 3);
  for (int i = 0; i < M; i++) weights[i] = i == 5 ? 1e16 : 1;
  check_stop(A, (request){{.weights = dense_of(M, 1, weights)}, {"lsqr", .tol = 1e-3}, .phase = "reduce"});
}

/* The values span twelve decades, and a batch takes two. */
TEST(partial_keeps_its_finished_batches)
{
  check_stop(with_condition(M, N, 1e60, 1),
             (request){{0}, {"partial", .tol = 1e-2}, {.rank = AXIS(28)}, "reduce"});
}

TEST(total_variation_resumes_in_the_sweep_and_in_the_last_solve)
{
  const tikho_penalty tv = {"tv", .weight = 1};
  const tikho_problem image = {.penalty_terms = 1, .penalty = &tv, .shape = {10, 15}};
  const tikho_options options = {"pdhg", "refit", .tol = 1e-5};
  check_stop(with_condition(M, N, 30, 1), (request){image, options, ALPHAS(1, 0.3, 0.1), "reduce"});
  check_stop(with_condition(M, N, 30, 1), (request){image, options, ALPHAS(0.03, 0.01), "expand"});
}

static tikho_action stop_at_zero(const tikho_progress *progress, void *countdown)
{
  (void)progress;
  return --*(int *)countdown ? TIKHO_CONTINUE : TIKHO_STOP;
}

/* Processes solve apart here, and each fold has a fit of its own. */
TEST(a_lasso_with_folds_resumes_wherever_it_was_stopped)
{
  const tikho_penalty l1 = {"l1", .weight = 1};
  const double *A = gaussian(600, 1);
  double *b = gaussian(50, 2);
  for (int64_t i = 0; i < 50; i++) b[i] += 2 * A[12 * i];
  const tikho_problem p = {dense_of(50, 12, A), dense_of(50, 1, b), .intercept = true, .penalty_terms = 1,
                           .penalty = &l1};
  const char *methods[] = {"interior", "pdhg"};
  for (int k = 0; k < LENGTH(methods); k++) {
    const double *unbroken = whole_array(&solve(p, (tikho_options){.method = methods[k]}, DEFAULT_GRID)->x);
    int countdown, stops = 0;
    const tikho_options options = {methods[k], .monitor = stop_at_zero, .monitor_context = &countdown,
                                   .checkpoint = scratch_path(methods[k]), .resume = true};
    const tikho_result *r;
    PetscErrorCode outcome;
    do {
      countdown = 7 + 3 * stops++;
      outcome = try_solve(p, options, DEFAULT_GRID, &r);
    } while (outcome == TIKHO_STOPPED);
    MUST(outcome);
    CHECK(stops > 2, "%d runs", stops);
    AT_MOST(relative_error(12, whole_array(&r->x), unbroken), 1e-12);
  }
  release_matrices();
}

TESTS(CASE(a_lasso_with_folds_resumes_wherever_it_was_stopped),
      CASE(total_variation_resumes_in_the_sweep_and_in_the_last_solve), CASE(the_second_pass_resumes),
      CASE(an_ensemble_resumes), CASE(sampled_error_bars_resume), CASE(a_refinement_resumes),
      CASE(what_a_rule_needs_of_each_solve_resumes), CASE(partial_keeps_its_finished_batches))
