/* Stopping and resuming in each phase of a sweep, through the public interface. */
#include "solver/solver.h"
#include "support/solving.h"

enum { M = 40, N = 14 };

/* Stops at one call of a phase, counted from 1, and counts the calls of another. */
typedef struct {
  const char *stop_phase;
  int stop_call;
  const char *counted_phase;
  int counted;
} script;

static tikho_action follow(const tikho_progress *progress, void *context)
{
  script *s = context;
  CHECK(!(progress->fraction < 0 || progress->fraction > 1 + 1e-12), "%g", progress->fraction);
  s->counted += s->counted_phase && !strcmp(progress->phase, s->counted_phase);
  const bool stops = s->stop_phase && !strcmp(progress->phase, s->stop_phase) && --s->stop_call == 0;
  return stops ? TIKHO_STOP : TIKHO_CONTINUE;
}

static tikho_options scripted(tikho_options options, const char *file, script *s)
{
  options.monitor = follow;
  options.monitor_context = s;
  options.checkpoint = scratch_path(file);
  options.resume = true;
  return options;
}

/* All that a result holds for the unknowns, one array after the other. */
static double *arrays_of(const tikho_result *r, int64_t *count)
{
  const tikho_array *arrays[] = {&r->x, &r->x_std, &r->resolution, &r->recovered, &r->ensemble};
  double *all = doubles(100 * (int64_t)N);
  *count = 0;
  for (int i = 0; i < LENGTH(arrays); i++) {
    if (!arrays[i]->columns) continue;
    memcpy(all + *count, whole_array(arrays[i]), (size_t)(N * arrays[i]->columns) * sizeof *all);
    *count += N * arrays[i]->columns;
  }
  return all;
}

TEST(a_resumed_sweep_keeps_the_phases_that_had_finished)
{
  const struct {
    const char *method, *finished, *stopped;
    bool bounded;
  } cases[] = {{"svd", "expand", "uncertainty", false},
               {"lsqr", "uncertainty", "recover", false},
               {"lsqr", "recover", "ensemble", false},
               {"svd", "expand", "ensemble", true}};
  for (int c = 0; c < LENGTH(cases); c++) {
    tikho_problem p = problem_of(make_ill_posed(M, N, 1e-2, 1));
    p.model = dense_of(N, 1, gaussian(N, 2));
    if (cases[c].bounded) p.lower = dense_of(N, 1, doubles(N));
    const tikho_options options = {cases[c].method, .uncertainty = !cases[c].bounded, .ensemble = 5};
    int64_t count, resumed_count;
    const double *unbroken = arrays_of(solve(p, options, DEFAULT_GRID), &count);

    const char file[] = {'a' + c, '\0'};
    const tikho_result *r;
    script first = {cases[c].stopped, 1, .counted_phase = cases[c].finished},
           second = {.counted_phase = cases[c].finished};
    assert_int_equal(try_solve(p, scripted(options, file, &first), DEFAULT_GRID, &r), TIKHO_STOPPED);
    const double *resumed =
        arrays_of(solve(p, scripted(options, file, &second), DEFAULT_GRID), &resumed_count);
    CHECK(first.counted > 0 && second.counted == 0, "%d, then %d calls", first.counted, second.counted);
    assert_int_equal(resumed_count, count);
    AT_MOST(relative_error(count, resumed, unbroken), 1e-12);
  }
  release_matrices();
}

TEST(an_ensemble_with_correlated_noise_resumes)
{
  enum { ROWS = 400 };
  double *A = doubles((int64_t)ROWS * N), *b = gaussian(ROWS, 4);
  for (int i = 1; i < ROWS; i++) b[i] += 0.9 * b[i - 1];
  for (int i = 0; i < ROWS; i++)
    for (int j = 0; j < N; j++) {
      A[i * N + j] = exp(-pow(i / 90.0 - j / 3.0, 2));
      b[i] += 100 * A[i * N + j];
    }
  const tikho_problem p = {.A = dense_of(ROWS, N, A), .B = dense_of(ROWS, 1, b)};
  const tikho_options options = {"svd", .ensemble = 5};
  int64_t count;
  const tikho_result *r = solve(p, options, DEFAULT_GRID);
  assert_true(r->choices[0].noise_correlation > 0.5);
  const double *unbroken = arrays_of(r, &count);
  MUST(tikho_sweep(last_solver(), NULL, &r));
  AT_MOST(relative_error(count, arrays_of(r, &count), unbroken), 1e-9);

  script first = {"ensemble", .stop_call = 1}, second = {0};
  assert_int_equal(try_solve(p, scripted(options, "colours", &first), DEFAULT_GRID, &r), TIKHO_STOPPED);
  r = solve(p, scripted(options, "colours", &second), DEFAULT_GRID);
  AT_MOST(relative_error(count, arrays_of(r, &count), unbroken), 1e-9);
  release_matrices();
}

TEST(a_choice_within_bounds_resumes_at_its_step)
{
  double *A = doubles((int64_t)M * M), *spikes = doubles(M), *b = gaussian(M, 3);
  for (int i = 0; i < M; i++)
    for (int j = 0; j < M; j++) A[i * M + j] = exp(-pow((i - j) / 8.0, 2));
  spikes[14] = spikes[22] = 100;
  const double *clean = product(M, M, 1, A, spikes);
  for (int i = 0; i < M; i++) b[i] += clean[i];
  tikho_problem p = {dense_of(M, M, A), .B = dense_of(M, 1, b)};
  const double unbounded = solve(p, DEFAULTS, DEFAULT_GRID)->choices[0].point.alpha;
  p.lower = dense_of(M, 1, doubles(M));
  script whole = {.counted_phase = "bounds"}, first = {"bounds", .stop_call = 3}, second = whole;
  const double unbroken =
      solve(p, scripted(DEFAULTS, "unbroken", &whole), DEFAULT_GRID)->choices[0].point.alpha;
  AT_MOST(unbroken, unbounded / 3);
  const tikho_result *r;
  assert_int_equal(try_solve(p, scripted(DEFAULTS, "descent", &first), DEFAULT_GRID, &r), TIKHO_STOPPED);
  NEAR(solve(p, scripted(DEFAULTS, "descent", &second), DEFAULT_GRID)->choices[0].point.alpha / unbroken, 1,
       1e-12);
  release_matrices();
}

/* A negative call counts from the end. */
static void check_resumed_loss(const char *loss, int stop_call)
{
  ill_posed outlying = make_ill_posed(M, N, 1e-2, 1);
  for (int i = 0; i < M; i += 9) outlying.b[i] += 1;
  const tikho_problem p = problem_of(outlying);
  const tikho_options options = {.loss = loss};
  script whole = {.counted_phase = "expand"}, first = {"expand", stop_call, .counted_phase = "expand"},
         second = whole;
  const double *unbroken = whole_array(&solve(p, scripted(options, "whole", &whole), ALPHAS(1e-4))->x);
  if (stop_call < 0) first.stop_call += whole.counted;
  const tikho_result *r;
  assert_int_equal(try_solve(p, scripted(options, loss, &first), ALPHAS(1e-4), &r), TIKHO_STOPPED);
  r = solve(p, scripted(options, loss, &second), ALPHAS(1e-4));
  AT_MOST(relative_error(N, whole_array(&r->x), unbroken), 1e-12);
  AT_MOST(second.counted, whole.counted - 4);
  release_matrices();
}

TEST(a_resumed_loss_keeps_its_rounds)
{
  check_resumed_loss("huber", 9);
  check_resumed_loss("l1", -3);
}

TEST(solutions_after_a_sweep_stop_too_and_leave_the_solver_usable)
{
  const ill_posed p = make_ill_posed(M, N, 1e-2, 1);
  script s = {"solutions", .stop_call = 1};
  solve(problem_of(p), scripted(DEFAULTS, "path", &s), ALPHAS(1, 0.1));
  tikho_array x;
  const tikho_point point = at_alpha(0.1);
  assert_int_equal(tikho_solutions(last_solver(), 1, &(int64_t){0}, &point, &x), TIKHO_STOPPED);
  MUST(tikho_solutions(last_solver(), 1, &(int64_t){0}, &point, &x));
  const reference_svd svd = reference_decompose(M, N, p.A);
  AT_MOST(relative_error(N, whole_array(&x), reference_solution(&svd, p.b, point)), 1e-12);

  s = (script){.counted_phase = "expand"};
  assert_non_null(solve(problem_of(p), scripted(DEFAULTS, "path", &s), ALPHAS(1, 0.1))->x.values);
  assert_int_equal(s.counted, 0);
  release_matrices();
}

TEST(leave_one_out_stops_even_if_some_processes_have_no_rows)
{
  solve(problem_of(make_ill_posed(2, 2, 1e-2, 1)), (tikho_options){.rule = "loo"}, ALPHAS(1, 2));
  solver *s = last_solver();
  const grid *g = &s->sweep.grid;
  monitor m = {s->comm, follow, &(script){"sweep", .stop_call = 1}, .progress.phase = "sweep"};
  SCOPED(table_destroy) table t = {0};
  MUST(table_create(SET(LOO) | SET(LOO_SE), 0, 1, g->count, g->points, &t));
  assert_int_equal(leave_one_out(&s->problem, s->core.fit, g, &m, &t), TIKHO_STOPPED);
  release_matrices();
}

TESTS(CASE(an_ensemble_with_correlated_noise_resumes), CASE(a_choice_within_bounds_resumes_at_its_step),
      CASE(leave_one_out_stops_even_if_some_processes_have_no_rows),
      CASE(a_resumed_sweep_keeps_the_phases_that_had_finished), CASE(a_resumed_loss_keeps_its_rounds),
      CASE(solutions_after_a_sweep_stop_too_and_leave_the_solver_usable))
