#include "routes/partial/search.h"

#include "operator/operator.h"
#include "parallel/random.h"
#include "routes/lsqr/ritz.h"
#include "routes/partial/stage.h"
#include "routes/size_range.h"

#include <float.h>

enum {
  LOOK_STRIDE = 8, /* steps between two judgements of the remainder */
  LOOK_LIMIT = 160,
  STAGE_LIMIT = 256, /* triplets; bounds the work between two checkpoints */
  PATIENCE = 20,     /* products for each vector of a stage's basis, before a larger one is tried */
  FIRST_ROOM = 24,
  ROOM_LIMIT = 1536,
};
static const double tie = 1e-9;         /* values this close may come in either order */
static const double miss_chance = 1e-6; /* that a look underestimates the remainder */

int64_t search_certain(const search *s)
{
  int64_t count = 0;
  const double level = s->state.remainder * (1 - tie) - 16 * DBL_EPSILON * s->state.largest;
  while (count < s->found.count && s->found.sigma[count] >= level) count++;
  return count;
}

static double stage_tolerance(const search *s)
{
  return fmax(1e-14, fmin(1e-3 * s->d->tol, 1e-9));
}

/* Rayleigh-Ritz sorts out the vectors that were found. Those that were not leak in by residual over gap. */
bool search_resolves(const search *s, int64_t rank)
{
  const double ratio = rank ? s->state.remainder / s->found.sigma[rank - 1] : 0;
  return stage_tolerance(s) <= fmax(s->d->tol, 1e-11) * (1 - ratio * ratio);
}

/* Kuczynski and Wozniakowski: after k Lanczos steps from a random vector, the largest Ritz value falls short
 * of the largest eigenvalue by a fraction over f with probability at most 1.648 sqrt(m) exp(-(2 k - 1)
 * sqrt(f)). */
static double upper_bound(double estimate, int64_t steps, int64_t m)
{
  const double root = log(1.648 * sqrt((double)m) / miss_chance) / (double)(2 * steps - 1);
  return root < 1 ? estimate / sqrt(1 - root * root) : INFINITY;
}

static uint64_t stream_of(const search *s, const char *purpose)
{
  return random_bits(random_stream(s->d->seed, purpose), s->state.stages);
}

/* Bidiagonalises the deflated matrix from a fresh vector, until its norm is known to be under or over
 * `level`. */
static PetscErrorCode look_at(search *s, const matrix *rest, double level)
{
  search_state *state = &s->state;
  SCOPED(golub_kahan_destroy) golub_kahan g = {0};
  SCRATCH_BLOCK(start, rest->rows, 1);
  random_fill(&start, random_normal, stream_of(s, "look"), 0);
  TRY(golub_kahan_start(rest, NULL, &start, &g));
  do {
    for (int i = 0; i < LOOK_STRIDE; i++) TRY(golub_kahan_step(&g));
    double sigma[RITZ_LIMIT + 1], beta[RITZ_LIMIT + 1];
    TRY(ritz_compute(golub_kahan_bidiagonal(&g, 0), 0, &(ritz_values){.sigma = sigma, .beta = beta}));
    state->estimate = sigma[0];
    state->remainder =
        fmax(sigma[0], fmin(state->remainder, upper_bound(sigma[0], g.steps, rest->rows->size)));
  } while (g.steps < LOOK_LIMIT && state->remainder > level * (1 + tie) &&
           upper_bound(state->estimate, LOOK_LIMIT, rest->rows->size) < level);
  state->products += g.steps;
  return OK;
}

static PetscErrorCode look(search *s, double level)
{
  matrix *rest = matrix_share(s->e->A);
  TRY(operator_deflate(&rest, &s->found.V));
  const PetscErrorCode outcome = look_at(s, rest, level);
  TRY(tikho_matrix_destroy(&rest));
  const double null_level = 2 * (64 + (double)s->found.count + sqrt((double)s->e->data)) * DBL_EPSILON;
  if (s->state.estimate <= null_level * s->state.largest) s->state.remainder = 0;
  s->state.remainder = fmax(s->state.remainder, s->resolved);
  return outcome;
}

/* A product's errors are relative to the largest column. Where the sizes are alike, what lies under them is
 * null. Where they are not, it may be well determined, and only the dense route can find it. */
PetscErrorCode search_create(const equations *e, const demand *d, search *out)
{
  size_range range;
  TRY(size_range_of(e, &range));
  *out = (search){.e = e, .d = d};
  if (size_range_exceeds(&range, PLAIN_SPAN))
    out->resolved = range.largest * fmin(1 / PLAIN_SPAN, 1e3 * DBL_EPSILON / d->tol);
  return OK;
}

PetscErrorCode search_start(search *s)
{
  s->state = (search_state){.remainder = INFINITY, .room = FIRST_ROOM};
  TRY(triplets_create(s->e, &s->found));
  TRY(equations_largest_column(s->e, &s->state.largest));
  TRY(look(s, 0));
  s->state.largest = fmax(s->state.largest, s->state.estimate);
  return OK;
}

/* A few more than are missing, so that a gap opens between the last one wanted and the remainder. */
static int64_t with_margin(int64_t missing)
{
  return min64(STAGE_LIMIT, missing + missing / 12 + 2);
}

static int64_t basis_size(int64_t wanted, int64_t room)
{
  return wanted + max64(room, wanted / 3);
}

static bool better_dense(int64_t m, int64_t n, int64_t count)
{
  return 2 * count >= min64(m, n);
}

double search_bytes(int64_t m, int64_t n, int64_t count, int processes)
{
  const double r = (double)(better_dense(m, n, count) ? min64(m, n) : count);
  const double stage = (double)n * (r + (double)basis_size(min64(count, STAGE_LIMIT), FIRST_ROOM));
  const double rayleigh_ritz = r * (3 * (double)m + 2 * (double)n + 3 * r);
  return sizeof(double) * fmax(stage, rayleigh_ritz) / processes;
}

/* Lanczos crawls through a cluster that its basis cannot hold, so a stage that tires doubles the room. */
static PetscErrorCode run_stage(search *s, int64_t wanted, double floor, stage_result *result)
{
  const int64_t basis = basis_size(wanted, s->state.room), patience = PATIENCE * basis;
  const stage_request request = {
      .wanted = wanted,
      .basis = basis,
      .top = s->state.estimate,
      .floor = floor,
      .tol = stage_tolerance(s),
      .max_products =
          s->d->max_iterations ? min64(patience, s->d->max_iterations - s->state.products) : patience,
      .stream = stream_of(s, "stage")};
  matrix *rest = matrix_share(s->e->A);
  TRY(operator_deflate(&rest, &s->found.V));
  const PetscErrorCode outcome = stage_run(rest, &request, result);
  TRY(tikho_matrix_destroy(&rest));
  s->state.stages++;
  s->state.products += result->products;
  if (result->products >= patience) s->state.room = 2 * (basis - wanted);
  return outcome;
}

/* The value that the remainder must get under; 0 if too few have been found to say. */
static double goal_level(const triplets *t, int64_t count, double cutoff)
{
  const double by_count = !count ? INFINITY : count <= t->count ? t->sigma[count - 1] : 0;
  return cutoff > 0 ? fmin(cutoff, by_count) : by_count;
}

PetscErrorCode search_advance(search *s, int64_t count, double cutoff)
{
  search_state *state = &s->state;
  const layout *rows = s->e->A->rows;
  const int64_t m = rows->size, n = s->e->A->columns->size, before = s->found.count;
  int64_t above = 0;
  while (above < before && s->found.sigma[above] >= state->estimate) above++;
  const bool cutting = cutoff > 0 && state->estimate > cutoff && count <= above;
  const int64_t missing = cutting ? max64(32, before) : max64(1, count - above),
                wanted = with_margin(missing);

  const double spare = ledger_spare(s->d->memory);
  const int64_t total = before + max64(wanted, missing);
  const bool unresolved = state->estimate < s->resolved;
  if ((unresolved || better_dense(m, n, total)) &&
      search_bytes(m, n, min64(m, n), rows->processes) <= spare) {
    state->remainder = state->estimate = 0;
    return triplets_complete(&s->found, s->e, s->d);
  }
  if (unresolved) {
    state->status = OUT_OF_DIGITS;
    return OK;
  }
  const double room_bytes = sizeof(double) * (double)n * (double)(state->room - FIRST_ROOM) / rows->processes;
  if (search_bytes(m, n, before + wanted, rows->processes) + room_bytes > spare) {
    state->status = OUT_OF_MEMORY;
    return OK;
  }

  const int64_t room = state->room;
  stage_result result = {0};
  TRY(run_stage(s, wanted, cutting ? 0.95 * cutoff : 0, &result));
  SCOPED(block_destroy) block more = result.vectors;
  const double estimate = state->estimate;
  if (more.width) {
    state->remainder = fmin(state->remainder, result.top);
    TRY(triplets_extend(&s->found, s->e, s->d, state->largest, &more));
    TRY(look(s, goal_level(&s->found, count, cutoff)));
  }
  const bool stalled = s->found.count <= before && state->estimate >= estimate && state->room == room;
  if (stalled || state->room > ROOM_LIMIT ||
      (s->d->max_iterations && state->products >= s->d->max_iterations))
    state->status = OUT_OF_ITERATIONS;
  return OK;
}
