/* The partial route: the spectral model of the leading triplets, which grows until it holds the goal. */
#include "fit/model.h"
#include "routes/colours.h"
#include "routes/machine.h"
#include "routes/partial/deflation.h"

enum {
  FIRST_BATCH = 16, /* triplets, when the goal does not say how many */
  TARGET_BATCH = 8,
};

typedef struct {
  fit head;
  deflation leading;
  double *beta; /* of the last model described, which leaves out the uncertain triplets */
  block U, V;   /* copies without them */
  colouring colours;
} partial;

static PetscErrorCode describe(fit *head, int64_t first, int64_t count, spectrum *out)
{
  partial *f = (partial *)head;
  const triplets *t = &f->leading.found;
  const int64_t certain = deflation_certain(&f->leading);
  FREE(f->beta);
  NEW(f->beta, count * (certain + 1));
  double *outside = f->beta + count * certain;
  for (int64_t k = 0; k < count; k++) {
    const double *beta = t->beta + (first + k) * t->count;
    TRY(PetscArraycpy(f->beta + k * certain, beta, certain));
    outside[k] = t->outside[first + k];
    for (int64_t i = certain; i < t->count; i++) outside[k] += beta[i] * beta[i];
  }
  *out =
      (spectrum){.count = certain, .targets = count, .sigma = t->sigma, .beta = f->beta, .outside = outside};
  return OK;
}

static bool converged(const partial *f, const spectrum *s, int64_t target, tikho_point point)
{
  if (f->head.complete) return true;
  if (point.rank != TIKHO_UNSET && point.rank <= s->count)
    return deflation_resolves(&f->leading, point.rank) || model_splits_tie(s, point.rank);
  return model_suffices(s, target, point, f->leading.state.remainder, f->leading.d.tol);
}

/* How many certain triplets to ask for next; 0 when the goal's points are met. One value past a truncation
 * shows whether it splits a tie. */
static PetscErrorCode triplets_needed(partial *f, const fit_goal *goal, int64_t *count)
{
  spectrum s;
  TRY(describe(&f->head, 0, f->leading.e->B.width, &s));
  *count = 0;
  for (const tikho_point *point = goal->points; point < goal->points + goal->count; point++) {
    const int64_t doubled = max64(FIRST_BATCH, 2 * s.count);
    if (point->rank != TIKHO_UNSET && point->rank >= s.count)
      *count = max64(*count, point->rank + 1);
    else if (point->rank != TIKHO_UNSET && !converged(f, &s, 0, *point))
      *count = max64(*count, s.count + s.count / 4 + 4);
    for (int64_t k = 0; point->rank == TIKHO_UNSET && *count < doubled && k < s.targets; k++)
      if (!converged(f, &s, k, *point)) *count = doubled;
  }
  return OK;
}

static void publish(partial *f)
{
  static const char *const lacking[BOUNDING + 1] = {
      [OUT_OF_ITERATIONS] = "iterations", [OUT_OF_MEMORY] = "memory", [OUT_OF_DIGITS] = "precision"};
  const deflation_state *state = &f->leading.state;
  f->head.complete = state->remainder == 0;
  f->head.sigma_max = fmax(f->leading.found.sigma[0], state->estimate);
  f->head.iterations = state->products;
  if (lacking[state->status])
    (void)snprintf(f->head.remark, sizeof f->head.remark, "the %s ran out after %" PRId64 " triplets",
                   lacking[state->status], deflation_certain(&f->leading));
}

static PetscErrorCode review(partial *f, const fit_goal *goal, int64_t *count, bool *finished)
{
  const deflation_state *state = &f->leading.state;
  publish(f);
  TRY(triplets_needed(f, goal, count));
  const bool met = f->head.complete || (!*count && (goal->cutoff <= 0 || state->remainder <= goal->cutoff));
  f->head.progress = met ? 1 : *count ? (double)deflation_certain(&f->leading) / (double)*count : NAN;
  *finished = state->status == READY ? met : state->status < RAYLEIGH_RITZ;
  return OK;
}

static PetscErrorCode advance(fit *head, const fit_goal *goal, bool *finished)
{
  partial *f = (partial *)head;
  int64_t count;
  TRY(review(f, goal, &count, finished));
  if (*finished) return OK;
  f->colours.bands = 0;
  TRY(deflation_advance(&f->leading, count, goal->cutoff));
  /* A goal that may move is handed back whenever the model has grown as planned. */
  const bool grown = !goal->final && count && deflation_certain(&f->leading) >= count;
  TRY(review(f, goal, &count, finished));
  *finished = *finished || grown;
  return OK;
}

static PetscErrorCode certain_columns(const partial *f, const block *all, block *copy, const block **out)
{
  const int64_t certain = deflation_certain(&f->leading);
  ENSURE(certain <= all->width, "left vectors were not asked for");
  block_destroy(copy);
  *out = certain == all->width ? all : copy;
  return *out == all ? OK : block_columns(all, 0, certain, copy);
}

static PetscErrorCode left_vectors(fit *head, const block **U)
{
  partial *f = (partial *)head;
  return certain_columns(f, &f->leading.found.U, &f->U, U);
}

static PetscErrorCode right_vectors(fit *head, const block **V)
{
  partial *f = (partial *)head;
  return certain_columns(f, &f->leading.found.V, &f->V, V);
}

static PetscErrorCode project(fit *head, const block *Y, block *C, block *free)
{
  (void)free;
  const block *U = NULL;
  TRY(left_vectors(head, &U));
  return block_product(U, TRANSPOSED, Y, NULL, C);
}

static PetscErrorCode lift(fit *head, block *C, const block *free, block *Y)
{
  (void)free;
  const block *U = NULL;
  TRY(left_vectors(head, &U));
  return block_product(U, PLAIN, C, NULL, Y);
}

static PetscErrorCode colours(fit *head, const colouring **out)
{
  partial *f = (partial *)head;
  *out = &f->colours;
  if (f->colours.bands) return OK;
  return colours_measure(head, f->leading.e, (left_products){project, lift}, deflation_certain(&f->leading),
                         f->leading.found.sigma, &f->colours);
}

static PetscErrorCode outside_lags(fit *head, int64_t first, int64_t count, double *lags)
{
  const equations *e = ((partial *)head)->leading.e;
  const block *U = NULL;
  TRY(left_vectors(head, &U));
  for (int64_t done = 0; done < count; done += TARGET_BATCH) {
    spectrum s;
    TRY(describe(head, first + done, min64(TARGET_BATCH, count - done), &s));
    SCRATCH_BLOCK(fitted, U->rows, s.targets);
    TRY(gemm(PLAIN, TRANSPOSED, U->rows->count, s.targets, s.count, 1, U->values, U->width, s.beta, s.count,
             0, fitted.values, s.targets));
    TRY(colours_residual_lags(e, first + done, s.outside, &fitted, lags + done));
  }
  return OK;
}

static PetscErrorCode fill_errors(partial *f, const spectrum *s, table *t)
{
  const block *truth = &f->leading.e->truth, *V = NULL;
  const int64_t width = truth->width > 1 ? t->targets : 1;
  EMPTY_BLOCK(rest);
  SCRATCH(double, inside, s->count *width + 1);
  SCRATCH(double, beyond, width);
  TRY(block_columns(truth, truth->width > 1 ? t->first_target : 0, width, &rest));
  TRY(right_vectors(&f->head, &V));
  TRY(block_deflate_using(V, &rest, inside));
  TRY(block_dots(&rest, &rest, beyond));
  return model_errors(s, 0, (split_truth){width, inside, beyond}, t);
}

static PetscErrorCode evaluate(fit *head, table *t)
{
  partial *f = (partial *)head;
  spectrum s;
  TRY(describe(head, t->first_target, t->targets, &s));
  for (int64_t k = 0; t->values[CONVERGED] && k < t->targets; k++)
    for (int64_t i = 0; i < t->point_count; i++)
      table_row(t, CONVERGED, k)[i] = converged(f, &s, k, t->points[i]);
  return t->values[ERROR] && f->leading.e->truth.width ? fill_errors(f, &s, t) : OK;
}

static PetscErrorCode expand(fit *head, const selection *wanted, block *X, bool *met)
{
  const partial *f = (partial *)head;
  const block *V = &f->leading.found.V;
  const int64_t certain = deflation_certain(&f->leading);
  SCRATCH(double, coordinates, wanted->count *certain + 1);
  for (int64_t i = 0; i < wanted->count; i++) {
    spectrum s;
    TRY(describe(head, wanted->targets[i], 1, &s));
    for (int64_t k = 0; k < s.count; k++)
      coordinates[i * certain + k] = spectrum_coordinate(&s, 0, wanted->points[i], k);
    met[i] = converged(f, &s, 0, wanted->points[i]);
  }
  return gemm(PLAIN, TRANSPOSED, V->rows->count, wanted->count, certain, 1, V->values, V->width, coordinates,
              certain, 0, X->values, X->width);
}

static PetscErrorCode checkpoint(fit *head, store *s)
{
  partial *f = (partial *)head;
  deflation_state *state = &f->leading.state;
  bool started = true;
  TRY(store_shared(s, "started", &started, sizeof started));
  if (!started) return OK;
  TRY(store_shared(s, "search", state, sizeof *state));
  TRY(triplets_checkpoint(&f->leading.found, f->leading.e, s));
  if (store_reading(s) && f->leading.d.vectors) TRY(triplets_restore_left(&f->leading.found, f->leading.e));
  if (state->estimate > 0) /* the dense route did not finish it */
    state->remainder = fmax(state->remainder, f->leading.resolved);
  publish(f);
  return OK;
}

static PetscErrorCode destroy(fit *head)
{
  partial *f = (partial *)head;
  triplets_destroy(&f->leading.found);
  TRY(tikho_matrix_destroy(&f->leading.rest));
  block_destroy(&f->U);
  block_destroy(&f->V);
  FREE(f->beta);
  FREE(f);
  return OK;
}

static PetscErrorCode create(const equations *e, const demand *d, fit **out)
{
  static const fit_methods methods = {.advance = advance,
                                      .describe = describe,
                                      .evaluate = evaluate,
                                      .expand = expand,
                                      .left_vectors = left_vectors,
                                      .right_vectors = right_vectors,
                                      .colours = colours,
                                      .outside_lags = outside_lags,
                                      .checkpoint = checkpoint,
                                      .destroy = destroy};
  partial *f;
  NEW(f, 1);
  f->head = fit_unstarted(&partial_route, &methods, e);
  *out = &f->head;
  return deflation_create(e, d, &f->leading);
}

/* About three products for each triplet, each orthogonalised against the basis. Without a named rank the
 * route starts small, stops when the memory is full, and may go a long way. */
static route_cost cost(const tikho_outline *o, const demand *d)
{
  const int64_t most = min64(o->m, o->n), first = min64(most, d->max_rank ? d->max_rank + 1 : FIRST_BATCH);
  const double count = (double)(d->max_rank ? first : min64(most, 1000)), products = 3 * count + 100;
  const double orthogonalise = 1e-9 * (double)o->n * count / o->processes;
  const double rayleigh_ritz =
      1e-10 * (double)(o->m + o->n) * count * count * ceil(count / 256) / o->processes;
  route_cost c = {.bytes = deflation_bytes(o, d, first, FIRST_ROOM),
                  .seconds = products * (machine_pass_seconds(o, 1) + orthogonalise) + rayleigh_ritz,
                  .grid_rows = o->processes,
                  .grid_columns = 1,
                  .iterations = products};
  c.kept = c.bytes;
  return c;
}

const route partial_route = {"partial", "partial", SPECTRUM | TRIPLETS | COLOURS | LEVERAGES, cost, create};
