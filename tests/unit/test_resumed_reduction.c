/* A dense reduction is stopped at poll after poll, and each time goes on with another number of processes.
 * Work is counted in polls, of which there is one for each panel, batch of sweeps or part of A. */
#include "matrix/matrix.h"
#include "support/solving.h"

/* With this clock, every poll reaches the monitor. */
double MPI_Wtime(void)
{
  static double now;
  return ++now;
}

typedef struct {
  int64_t m, n, targets;
  const double *A;
  const char *method;
  bool differences;    /* L is diff1 */
  const double *prior; /* or NULL */
  double alpha;
  const double *B;
} example;

typedef struct {
  int polls, stop_at;
} counter;

static tikho_action count_poll(const tikho_progress *progress, void *context)
{
  counter *c = context;
  return !strcmp(progress->phase, "reduce") && ++c->polls == c->stop_at ? TIKHO_STOP : TIKHO_CONTINUE;
}

static tikho_matrix *rows_on(MPI_Comm comm, int64_t m, int64_t n, const double *values)
{
  layout *rows;
  tikho_matrix *A;
  MUST(layout_even(comm, m, &rows));
  MUST(tikho_matrix_from_rows(comm, rows->count, n, values + rows->first * n, &A));
  layout_destroy(&rows);
  return A;
}

/* Sets x if it finishes. */
static PetscErrorCode attempt_on(MPI_Comm comm, const example *e, const char *path, counter *c, double *x)
{
  tikho_matrix *given[] = {rows_on(comm, e->m, e->n, e->A), rows_on(comm, e->m, e->targets, e->B),
                           e->prior ? rows_on(comm, e->n, 1, e->prior) : NULL};
  const tikho_penalty differences = {"diff1", .weight = 1};
  const tikho_problem p = {given[0], given[1], .prior = given[2], .penalty_terms = e->differences,
                           .penalty = e->differences ? &differences : NULL};
  const tikho_options options = {e->method, .monitor = count_poll, .monitor_context = c, .checkpoint = path,
                                 .resume = true};
  tikho_solver *solver;
  const tikho_result *r;
  MUST(tikho_create(&p, &options, &solver));
  const PetscErrorCode outcome = tikho_sweep(solver, &ALPHAS(e->alpha), &r);
  CHECK(outcome == OK || outcome == TIKHO_STOPPED, "%s", tikho_message());
  if (!outcome) MUST(PetscArraycpy(x + r->x.first * e->targets, r->x.values, r->x.count * e->targets));
  MUST(tikho_destroy(&solver));
  for (int i = 0; i < LENGTH(given); i++) MUST(tikho_matrix_destroy(&given[i]));
  return outcome;
}

/* Gives x, or NULL after a stop. The other processes wait. */
static double *attempt(int processes, const example *e, const char *path, counter *c)
{
  int process, outcome = OK;
  MPI_Comm some;
  double *x = doubles(e->n * e->targets);
  MPI_Comm_rank(WORLD, &process);
  MPI_Comm_split(WORLD, process < processes, process, &some);
  if (process < processes) outcome = attempt_on(some, e, path, c, x);
  MPI_Comm_free(&some);
  MUST(broadcast_bytes(WORLD, &outcome, sizeof outcome));
  MUST(broadcast_bytes(WORLD, c, sizeof *c));
  MUST(sum_all(WORLD, e->n * e->targets, x));
  return outcome ? NULL : x;
}

/* The first target's x from LAPACK. A general L takes least squares on [A; sqrt(alpha) L]. */
static double *exact_solution(const example *e)
{
  const int64_t m = e->m, n = e->n;
  if (!e->differences) {
    const reference_svd s = reference_decompose(m, n, e->A);
    return reference_solution(&s, transposed(m, e->targets, e->B), at_alpha(e->alpha));
  }
  double *stacked = doubles((m + n) * n), *b = doubles(m + n);
  memcpy(stacked, e->A, (size_t)(m * n) * sizeof *stacked);
  for (int64_t i = 0; i < m; i++) b[i] = e->B[i * e->targets];
  for (int64_t j = 0; j < n - 1; j++) {
    double *row = stacked + (m + j) * n;
    row[j] = sqrt(e->alpha);
    row[j + 1] = -row[j];
    for (int64_t k = 0; e->prior && k < n; k++) b[m + j] += row[k] * e->prior[k];
  }
  const reference_svd s = reference_decompose(m + n, n, stacked);
  return reference_solution(&s, b, at_alpha(0));
}

/* Every attempt gets two polls, so one that lost its work would never finish. A step that is not kept needs
 * `unkept` more. On the same processes throughout, not a bit may change. */
static void check(example e, int unkept)
{
  static char name[] = "aa";
  int processes;
  MPI_Comm_size(WORLD, &processes);
  e.B = gaussian(e.m * e.targets, 5);
  name[0]++;
  counter whole = {0};
  const double *unbroken = attempt(processes, &e, scratch_path("unused"), &whole);
  AT_MOST(relative_error(e.n, transposed(e.n, e.targets, unbroken), exact_solution(&e)), 1e-9);
  CHECK(whole.polls > 6 + unkept, "%d polls", whole.polls);

  for (int changing = 0; changing <= (processes > 1); changing++) {
    const double *x = NULL;
    name[1]++;
    for (int attempts = 0; !x; attempts++) {
      AT_MOST(attempts, 2 * whole.polls);
      counter c = {.stop_at = 2 + (attempts < whole.polls ? 0 : unkept)};
      x = attempt(changing ? processes - attempts % processes : processes, &e, scratch_path(name), &c);
    }
    AT_MOST(relative_error(e.n * e.targets, x, unbroken), changing ? 1e-10 : 0);
  }
}

TEST(the_band_and_the_chase_go_on)
{
  check((example){150, 140, 2, with_condition(150, 140, 1e3, 1), "svd", .alpha = 1e-4}, 0);
}

TEST(the_band_of_a_wide_matrix_goes_on_from_its_first_qr)
{
  check((example){70, 130, 1, with_condition(70, 130, 1e3, 1), "svd", .alpha = 1e-4}, 0);
}

TEST(a_tall_triangle_goes_on)
{
  check((example){4000, 70, 3, gaussian(4000L * 70, 1), "svd", .alpha = 100}, 1);
}

TEST(a_tall_gram_matrix_goes_on)
{
  check((example){4000, 70, 2, gaussian(4000L * 70, 1), "gram", .alpha = 100}, 0);
}

TEST(a_wide_gram_matrix_goes_on)
{
  check((example){40, 4000, 2, gaussian(40L * 4000, 1), "gram", .alpha = 100}, 0);
}

TEST(a_penalty_and_a_prior_go_on)
{
  check((example){1700, 70, 1, gaussian(1700L * 70, 1), "svd", true, gaussian(70, 2), .alpha = 100}, 8);
}

/* Later steps begin again, so each run is stopped once. It keeps the four parts of its triangle at least. */
static void check_single_stops(example e)
{
  static char name[] = "A";
  int processes;
  MPI_Comm_size(WORLD, &processes);
  e.B = gaussian(e.m * e.targets, 5);
  counter alone = {0};
  const double *unbroken = attempt(1, &e, scratch_path("unused"), &alone);
  AT_MOST(relative_error(e.n, transposed(e.n, e.targets, unbroken), exact_solution(&e)), 1e-9);
  name[0]++;
  for (int stop = 5; stop < alone.polls; stop += 4) {
    counter resumed = {0};
    if (is_first_process(WORLD)) remove(scratch_path(name));
    assert_null(attempt(processes, &e, scratch_path(name), &(counter){.stop_at = stop}));
    AT_MOST(relative_error(e.n * e.targets, attempt(1, &e, scratch_path(name), &resumed), unbroken), 1e-10);
    AT_MOST(resumed.polls, alone.polls - 4);
  }
}

TEST(uneven_columns_resume_in_any_level)
{
  double *A = gaussian(6000L * 40, 1);
  for (int64_t i = 0; i < 6000; i++) A[i * 40 + 3] *= 1e4;
  check_single_stops((example){6000, 40, 1, A, "svd", .alpha = 100});
}

TEST(many_targets_resume_while_they_are_projected)
{
  check_single_stops((example){6000, 40, 33, gaussian(6000L * 40, 1), "svd", .alpha = 100});
}

TESTS(CASE(the_band_and_the_chase_go_on), CASE(the_band_of_a_wide_matrix_goes_on_from_its_first_qr),
      CASE(a_tall_triangle_goes_on), CASE(a_tall_gram_matrix_goes_on), CASE(a_wide_gram_matrix_goes_on),
      CASE(a_penalty_and_a_prior_go_on), CASE(uneven_columns_resume_in_any_level),
      CASE(many_targets_resume_while_they_are_projected))
