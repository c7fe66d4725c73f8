/* Chosen and swept weights through the C interface: stops, and a solver that is used again. */
#include "support/solving.h"

enum { M = 80, N = 24, TARGETS = 70 };

/* Stops at one report of a phase, and counts the reports of another, which must not go by the clock. */
typedef struct {
  const char *phase;
  int stop_at;
  const char *counted;
  int seen, count;
} watcher;

static tikho_action watch(const tikho_progress *progress, void *context)
{
  watcher *w = context;
  /* The pass over A before the first step of a search reports by the clock. */
  if (!strcmp(progress->phase, "weights") && progress->iterations == 0) return TIKHO_CONTINUE;
  w->count += !strcmp(progress->phase, w->counted);
  return !strcmp(progress->phase, w->phase) && ++w->seen == w->stop_at ? TIKHO_STOP : TIKHO_CONTINUE;
}

/* The first half of x is the larger, and is smooth. */
static tikho_problem regression(int targets)
{
  const double *A = gaussian(M * N, 1), *noise = gaussian((int64_t)M * targets, 2);
  double *X = gaussian((int64_t)N * targets, 3);
  for (int i = targets; i < N * targets; i++) X[i] = 0.2 * X[i] + (i < N * targets / 2 ? X[i - targets] : 0);
  double *B = product(M, N, targets, A, X);
  for (int i = 0; i < M * targets; i++) B[i] += 0.5 * noise[i];
  return (tikho_problem){.A = dense_of(M, N, A), .B = dense_of(M, targets, B)};
}

static const tikho_penalty terms[] = {{.name = "identity", .weight = 1}, {.name = "diff1", .weight = 1}};

static tikho_problem with_axis(const tikho_axis *axes)
{
  tikho_problem p = regression(1);
  p.penalty_terms = LENGTH(terms);
  p.penalty = terms;
  p.weight_axes = axes;
  return p;
}

static const tikho_axis chosen[] = {{0}, {.automatic = true}};

/* A resumed run must not repeat all the work, and must give what an unbroken run does. */
static void check_stop(tikho_problem p, tikho_options options, watcher stopped)
{
  static char file[] = "a";
  const tikho_result *r;
  watcher whole = {"", .counted = stopped.counted}, resumed = whole;
  file[0]++;
  options.monitor = watch;
  options.monitor_context = &whole;
  options.checkpoint = scratch_path(file);
  options.resume = true;
  MUST(try_solve(p, options, (tikho_grid){0}, &r));
  const int64_t size = N * r->targets, rows = r->score_map.rows + r->variances.rows;
  const double *unbroken = whole_array(&r->x);

  options.monitor_context = &stopped;
  assert_int_equal(try_solve(p, options, (tikho_grid){0}, &r), TIKHO_STOPPED);
  options.monitor_context = &resumed;
  MUST(try_solve(p, options, (tikho_grid){0}, &r));
  AT_MOST(relative_error(size, whole_array(&r->x), unbroken), 1e-10);
  assert_int_equal(r->score_map.rows + r->variances.rows, rows);
  AT_MOST(resumed.count, whole.count - stopped.count + 1);
  release_matrices();
}

TEST(a_search_resumes)
{
  check_stop(with_axis(chosen), (tikho_options){.rule = "reml"},
             (watcher){"weights", 3, .counted = "weights"});
}

TEST(the_sweep_after_a_search_resumes)
{
  check_stop(with_axis(chosen), (tikho_options){.rule = "reml"},
             (watcher){"expand", 1, .counted = "weights"});
}

TEST(rounds_of_a_loss_resume)
{
  check_stop(with_axis(chosen), (tikho_options){.loss = "huber"},
             (watcher){"weights", 6, .counted = "weights"});
}

TEST(a_map_resumes)
{
  check_stop(with_axis((tikho_axis[]){{0}, AXIS(0.1, 1, 3, 10)}), (tikho_options){0},
             (watcher){"sweep", 3, .counted = "sweep"});
}

static tikho_problem with_groups(void)
{
  tikho_problem p = regression(TARGETS);
  double *groups = doubles(N);
  for (int j = 0; j < N / 2; j++) groups[j] = 1;
  p.column_groups = dense_of(N, 1, groups);
  return p;
}

TEST(targets_with_their_own_alphas_resume)
{
  check_stop(with_groups(), (tikho_options){0}, (watcher){"weights", 5, .counted = "weights"});
  check_stop(with_groups(), (tikho_options){.folds = 4}, (watcher){"validate", 3, .counted = "weights"});
}

TEST(new_targets_get_new_weights)
{
  tikho_problem p = with_axis(chosen);
  const tikho_matrix *other = regression(3).B;
  const tikho_result *r;
  tikho_solver *solver;
  MUST(tikho_create(&p, NULL, &solver));
  MUST(tikho_sweep(solver, NULL, &r));
  const double first = r->penalty_weights[1];
  MUST(tikho_update(solver, NULL, other));
  MUST(tikho_sweep(solver, NULL, &r));
  const double second = r->penalty_weights[1];
  MUST(tikho_destroy(&solver));
  p.B = other;
  MUST(try_solve(p, (tikho_options){0}, (tikho_grid){0}, &r));
  NEAR(second, r->penalty_weights[1], 1e-9);
  CHECK(fabs(first / second - 1) > 0.01, "both are %g", first);
  release_matrices();
}

TEST(bad_axes_are_refused)
{
  const tikho_result *r;
  REFUSED(try_solve(with_axis((tikho_axis[]){{0}, AXIS(1, -1)}), (tikho_options){0}, (tikho_grid){0}, &r),
          "positive");
  REFUSED(try_solve(with_axis((tikho_axis[]){{0}, {.count = 2}}), (tikho_options){0}, (tikho_grid){0}, &r),
          "list of values");
  release_matrices();
}

TESTS(CASE(a_search_resumes), CASE(the_sweep_after_a_search_resumes), CASE(rounds_of_a_loss_resume),
      CASE(a_map_resumes), CASE(targets_with_their_own_alphas_resume), CASE(new_targets_get_new_weights),
      CASE(bad_axes_are_refused))
