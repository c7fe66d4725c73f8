#include "routes/partial/deflation.h"

#include "operator/operator.h"
#include "parallel/random.h"
#include "routes/lsqr/quadrature.h"
#include "routes/size_range.h"

enum {
  BOUND_STRIDE = 8, /* steps between two bounds on the remainder */
  BOUND_LIMIT = 160,
  BATCH_LIMIT = 256, /* triplets; bounds the work that a stop can lose */
  ROOM_LIMIT = 1536,
};
static const double tie = 1e-9;         /* values this close may come in either order */
static const double miss_chance = 1e-6; /* that the bound on the remainder is too low */
/* Lanczos on A^T A loses eps (top / sigma)^2 in a vector, so a batch goes down only to this share of its top.
 * What lies below is left to the next, where deflation has removed the large values and their rounding. */
static const double window = 1e-2;

int64_t deflation_certain(const deflation *s)
{
  int64_t count = 0;
  const double level = s->state.remainder * (1 - tie) - 16 * DBL_EPSILON * s->state.largest;
  while (count < s->found.count && s->found.sigma[count] >= level) count++;
  return count;
}

/* Rayleigh-Ritz sorts out the vectors that were found. Those that were not leak in by residual over gap. */
bool deflation_resolves(const deflation *s, int64_t rank)
{
  const double ratio = rank ? s->state.remainder / s->found.sigma[rank - 1] : 0;
  return s->residual_tol <= fmax(s->d.tol, 1e-11) * (1 - ratio * ratio);
}

/* After k Lanczos steps from a random vector, the largest Ritz value falls short of the largest eigenvalue by
 * a fraction over f with probability at most 1.648 sqrt(m) exp(-(2 k - 1) sqrt(f)) (Kuczynski and
 * Wozniakowski, 1992). */
static double upper_bound(double estimate, int64_t steps, int64_t m)
{
  const double root = log(1.648 * sqrt((double)m) / miss_chance) / (double)(2 * steps - 1);
  return root < 1 ? estimate / sqrt(1 - root * root) : INFINITY;
}

/* Bidiagonalises the rest of A from a fresh vector, until its norm is known to be under or over the goal. */
static PetscErrorCode bound_remainder(deflation *s, int64_t count, double cutoff)
{
  const double by_count = !count ? INFINITY : count <= s->found.count ? s->found.sigma[count - 1] : 0;
  const double goal = cutoff > 0 ? fmin(cutoff, by_count) : by_count;
  const int64_t m = s->rest->rows->size;
  deflation_state next = s->state;
  SCOPED(golub_kahan_destroy) golub_kahan g = {0};
  SCRATCH_BLOCK(start, s->rest->rows, 1);
  random_fill(&start, random_normal, random_bits(random_stream(s->d.seed, "look"), next.batches), 0);
  TRY(golub_kahan_start(s->rest, NULL, &start, &g));
  do {
    for (int i = 0; i < BOUND_STRIDE; i++) {
      TRY(golub_kahan_step(&g));
      TRY(monitor_step(s->d.monitor, ++next.products, next.batches ? 1 : NAN));
    }
    double sigma[BOUND_LIMIT + 1], beta[BOUND_LIMIT + 1];
    TRY(quadrature_rule(golub_kahan_bidiagonal(&g, 0), 0, sigma, beta));
    next.estimate = sigma[0];
    next.remainder = fmax(sigma[0], fmin(next.remainder, upper_bound(sigma[0], g.steps, m)));
  } while (g.steps < BOUND_LIMIT && next.remainder > goal * (1 + tie) &&
           upper_bound(next.estimate, BOUND_LIMIT, m) < goal);

  if (!next.batches) next.largest = fmax(next.largest, next.estimate);
  const double null_level = 2 * (64 + (double)s->found.count + sqrt((double)s->e->data)) * DBL_EPSILON;
  next.remainder = fmax(next.estimate <= null_level * next.largest ? 0 : next.remainder, s->resolved);
  next.status = READY;
  s->state = next;
  return OK;
}

static bool needs_left_vectors(const demand *d)
{
  return d->vectors || d->quantities & (SET(RISK) | SET(LOO));
}

/* A product's errors are relative to the largest column. Where the sizes are alike, what lies under them is
 * null. Where they are not, it may be well determined, and only the dense route can find it. */
PetscErrorCode deflation_create(const equations *e, const demand *d, deflation *out)
{
  *out = (deflation){
      .e = e, .d = *d, .residual_tol = fmax(1e-14, fmin(1e-3 * d->tol, 1e-9)), .rest = matrix_share(e->A)};
  out->d.vectors = needs_left_vectors(d);
  size_range range;
  TRY(size_range_of(e, &range));
  out->state = (deflation_state){INFINITY, .largest = range.largest, .room = FIRST_ROOM, .status = BOUNDING};
  if (size_range_exceeds(&range, PLAIN_SPAN))
    out->resolved = range.largest * fmin(1 / PLAIN_SPAN, 1e3 * DBL_EPSILON / d->tol);
  TRY(triplets_create(e, 0, false, &out->found));
  TRY(block_dots(&e->B, &e->B, out->found.outside));
  return operator_deflate(&out->rest, &out->found.V);
}

/* A few more than are missing, so that a gap opens between the last one wanted and the remainder. */
static int64_t batch_size(int64_t missing)
{
  return min64(BATCH_LIMIT, missing + missing / 12 + 2);
}

static int64_t basis_size(int64_t wanted, int64_t room)
{
  return wanted + max64(room, wanted / 3);
}

/* Lanczos finds a few more than it is asked for. Beside its basis, or the dense route with A V and the old V,
 * a product takes up to 16 vectors. */
double deflation_bytes(const tikho_outline *o, const demand *d, int64_t count, int64_t room)
{
  const demand exact = {
      .points = 1, .truncation = true, .vectors = needs_left_vectors(d), .memory = d->memory};
  const double m = 8 * (double)o->m / o->processes, n = 8 * (double)o->n / o->processes;
  const double triplet = n + (needs_left_vectors(d) ? m : 0);
  const int64_t most = min64(o->m, o->n), last = batch_size(count), all = max64(count, last) + room / 4;
  if (2 * count >= most) return svd_route.cost(o, &exact).bytes + (double)most * (triplet + n);
  const tikho_outline image = {
      .m = o->m, .n = all, .targets = o->targets, .storage = TIKHO_DENSE, .processes = o->processes};
  const double in_dense = svd_route.cost(&image, &exact).bytes + (double)all * (m + n);
  return (double)all * triplet + 16 * n + fmax(n * (double)basis_size(last, room), in_dense);
}

static bool has_memory_for(const deflation *s, int64_t count)
{
  const tikho_outline o = matrix_outline(s->e->A);
  return deflation_bytes(&o, &s->d, count, s->state.room) <= ledger_spare(s->d.memory);
}

/* Appends Lanczos vectors to V. */
static PetscErrorCode find_vectors(deflation *s, int64_t wanted, double floor)
{
  deflation_state *state = &s->state;
  const int64_t basis = basis_size(wanted, state->room);
  const batch_sizes sizes = {wanted, basis, has_memory_for(s, s->found.count + basis) ? basis : wanted};
  EMPTY_BLOCK(more);
  double top;
  TRY(lanczos_vectors(s, sizes, fmax(floor, window * state->estimate), &top, &more));
  if (!more.width) return OK;

  block *V = &s->found.V;
  SCRATCH_BLOCK(both, V->rows, V->width + more.width);
  TRY(block_deflate(V, &more, NULL));
  block_copy_columns(V, 0, V->width, &both, 0);
  block_copy_columns(&more, 0, more.width, &both, V->width);
  block_replace(V, &both);
  state->remainder = fmin(state->remainder, top);
  state->status = RAYLEIGH_RITZ;
  return OK;
}

static PetscErrorCode begin_batch(deflation *s, int64_t count, double cutoff)
{
  deflation_state *state = &s->state;
  const int64_t most = min64(s->rest->rows->size, s->rest->columns->size), found = s->found.count;
  int64_t above = 0;
  while (above < found && s->found.sigma[above] >= state->estimate) above++;
  const bool cutting = cutoff > 0 && state->estimate > cutoff && count <= above;
  const int64_t missing = cutting ? max64(32, found) : max64(1, count - above);
  const int64_t wanted = batch_size(missing);

  const bool unresolved = state->estimate < s->resolved;
  if ((unresolved || 2 * (found + max64(wanted, missing)) >= most) && has_memory_for(s, most)) {
    TRY(triplets_decompose(s, s->e));
    state->remainder = state->estimate = 0;
  } else if (unresolved)
    state->status = OUT_OF_DIGITS;
  else if (!has_memory_for(s, found + wanted))
    state->status = OUT_OF_MEMORY;
  else
    TRY(find_vectors(s, wanted, cutting ? 0.95 * cutoff : 0));
  return OK;
}

PetscErrorCode deflation_advance(deflation *s, int64_t count, double cutoff)
{
  deflation_state *state = &s->state;
  const deflation_state before = *state;
  const int64_t found = s->found.count, certain = deflation_certain(s);
  OPEN_SECTION(batch, s->d.monitor, .name = "batch");
  if (count > certain) section_parts(&batch, certain, min64(count - certain, BATCH_LIMIT), count);
  if (state->status == READY) TRY(begin_batch(s, count, cutoff));
  if (state->status == RAYLEIGH_RITZ) {
    TRY(triplets_rayleigh_ritz(s));
    state->status = BOUNDING;
  }
  if (state->status == BOUNDING) TRY(bound_remainder(s, count, cutoff));
  if (state->status != READY || !state->batches || state->remainder == 0) return OK;

  const bool stalled = before.status == READY && s->found.count <= found &&
                       state->estimate >= before.estimate && state->room == before.room;
  if (stalled || state->room > ROOM_LIMIT || (s->d.max_iterations && state->products >= s->d.max_iterations))
    state->status = OUT_OF_ITERATIONS;
  return OK;
}
