/* The lsqr route. The Krylov space of A^T A + alpha does not depend on alpha, so one bidiagonalisation serves
 * every point: norms and convergence follow from its bidiagonal, at any time and for any alpha. */
#include "matrix/probes.h"
#include "routes/lsqr/colours.h"
#include "routes/lsqr/exact_spectrum.h"
#include "routes/lsqr/left_rows.h"
#include "routes/lsqr/quadrature.h"
#include "routes/machine.h"
#include "routes/refine.h"
#include "routes/size_range.h"

#include <float.h>
#include <stddef.h>

enum {
  WARM_UP = 6,            /* steps that estimate sigma_max */
  FEW_POINTS = 4,         /* so many solutions cost less to carry along than the basis does to write */
  MAX_ITERATIONS = 20000, /* unless the user says */
};

typedef struct {
  fit head;
  const equations *e;
  demand d;
  size_range range;
  golub_kahan g;
  expansion expansion;
  left_rows left; /* only for leave-one-out */
  quadrature quadrature;
  stopping stop;  /* fixed after the warm-up */
  int64_t review; /* the step at which a goal that may move is handed back */
  colouring colours;
  int64_t coloured; /* the step at which those were measured */
  bool small;       /* a dense fit takes the place of the probes, the quadrature and the colours */
  fit *dense;
} lsqr;

/* The noise in b disturbs a rule as much as one probe does, so a few suffice, and each makes a pass dearer.
 * They scatter most where the degrees of freedom are few. With one target, these counts fill the kernels. */
static int64_t probe_count(int64_t m, int64_t n, const demand *d)
{
  if (!(d->quantities & (TRACES | SET(RISK) | SET(LOO)))) return 0;
  if (m < 1 << 7 || (m < 1 << 9 && n < 1 << 12)) return min64(m, 127);
  if (m >= 1 << 20) return n < 1 << 20 ? 3 : 1;
  if (m < 1 << 11 || n < 1 << 7) return 31;
  return min64(m, n) < 1 << 15 ? 7 : 3;
}

static int64_t iteration_limit(const demand *d)
{
  return d->max_iterations ? d->max_iterations : MAX_ITERATIONS;
}

/* The bytes on each process, and the steps of each basis for which they leave room. */
typedef struct {
  double iteration, forming, each_step, each_left_step;
  double decomposing; /* 0 unless the spectrum is to be exact */
  int64_t steps, left_steps;
} memory_use;

static memory_use memory_of(const tikho_outline *o, const demand *d)
{
  const double targets = (double)o->targets, width = targets + (double)probe_count(o->m, o->n, d);
  const double m = 8 * (double)o->m / o->processes, n = 8 * (double)o->n / o->processes;
  const double touched = o->storage == TIKHO_SPARSE ? fmin(8 * (double)o->n, 2 * n) : 8 * (double)o->n;
  const double products = o->storage == TIKHO_MATRIX_FREE ? m * width : 2 * touched * fmin(8, width);
  memory_use use = {width * (m + 2 * n) + products, targets * (m + 4 * n), .each_step = n * targets + 64};
  if (d->quantities & SET(RISK)) use.forming = fmax(use.forming, (COLOUR_VECTORS + 1) * m + 2 * n);
  const ledger rest = ledger_holding(d->memory, use.iteration + use.forming);
  demand beside = *d;
  beside.memory = rest;
  use.decomposing = exact_spectrum_bytes(o, &beside, probe_count(o->m, o->n, d));
  const double most = (double)iteration_limit(d) + 1;
  use.steps = (int64_t)fmin(ledger_allowance(rest, FOR_BASIS) / use.each_step, most);
  use.each_left_step = width * row_sample_bytes(o) + 64;
  if (d->quantities & SET(LOO))
    use.left_steps = (int64_t)fmin(ledger_allowance(rest, FOR_LEVERAGES) / use.each_left_step, most);
  return use;
}

static PetscErrorCode record(lsqr *f)
{
  TRY(left_rows_record(&f->left));
  return expansion_record(&f->expansion);
}

static PetscErrorCode start(lsqr *f)
{
  const equations *e = f->e;
  const int64_t probes = f->small ? 0 : probe_count(e->A->rows->size, e->A->columns->size, &f->d);
  if (f->small) TRY(exact_spectrum_create(e, &f->d, &f->dense));
  if (f->small) f->head.offers |= WHOLE_SPECTRUM;
  SCRATCH_BLOCK(vectors, e->A->rows, e->B.width + probes);
  const probe_set signs = {random_stream(f->d.seed, "probes"), random_sign, probes, .interleaved = true};
  if (probes) probes_fill(signs, -e->B.width, 0, &vectors); /* after the targets */
  if (probes) TRY(equations_enter_rows(e, &vectors));
  block_copy_columns(&e->B, 0, e->B.width, &vectors, 0);
  TRY(golub_kahan_start(e->A, e->truth.width ? &e->truth : NULL, &vectors, &f->g));
  f->left.probes = signs;
  if (f->d.quantities & SET(LOO)) TRY(row_sample_create(e, &f->left.sample));
  return record(f);
}

static PetscErrorCode step(lsqr *f)
{
  TRY(golub_kahan_step(&f->g));
  f->head.iterations = f->g.steps;
  return record(f);
}

static PetscErrorCode warm_up(lsqr *f)
{
  TRY(start(f));
  while (f->g.steps < min64(WARM_UP, iteration_limit(&f->d))) TRY(step(f));
  double sigma_max = 0; /* the longest column of any bidiagonal: at least 0.7 of the largest Ritz value */
  for (int64_t at = 0; at < f->g.steps * f->g.width; at++)
    sigma_max = fmax(sigma_max, hypot(f->g.entries[at].norm_v, f->g.entries[at + f->g.width].norm_u));
  if (f->dense) sigma_max = f->dense->sigma_max;
  f->head.sigma_max = f->stop.sigma_max = sigma_max;
  f->stop.rounding = 64 * DBL_EPSILON * fmax(f->range.largest, sigma_max);
  return OK;
}

/* Brings `each` iterates of every column up to date, and gives the largest error. Leverages need more of a
 * probe than traces do. */
static double worst_error(const lsqr *f, int64_t each, damped *watched)
{
  double worst = 0;
  for (int64_t i = 0; i < each * f->g.width; i++) {
    const bidiagonal l = golub_kahan_bidiagonal(&f->g, i / each);
    damped *d = &watched[i];
    damped_catch_up(d, l, &f->stop);
    const bool in_full = i / each < f->e->B.width || f->left.sample.layout;
    worst = fmax(worst, in_full ? damped_error(d, &f->stop) : damped_probe_error(d, &f->stop));
  }
  return worst;
}

/* Where stopping is strict, the bound falls as alpha grows, so only the smallest such alpha is watched. */
static PetscErrorCode iterate_towards(lsqr *f, const fit_goal *goal, bool *finished)
{
  SCRATCH(double, alphas, goal->count);
  int64_t each = 0;
  double smallest = INFINITY;
  for (const tikho_point *p = goal->points; p < goal->points + goal->count; p++)
    if (stopping_is_strict(&f->stop, p->alpha))
      smallest = fmin(smallest, p->alpha);
    else
      alphas[each++] = p->alpha;
  if (smallest < INFINITY) alphas[each++] = smallest;
  SCRATCH(damped, watched, each * f->g.width);
  for (int64_t i = 0; i < each * f->g.width; i++)
    watched[i] = damped_start(f->g.entries[i / each], alphas[i % each]);

  if (f->review <= f->g.steps) f->review = f->g.steps + f->g.steps / 2 + WARM_UP;
  const int64_t limit = goal->final ? iteration_limit(&f->d) : min64(iteration_limit(&f->d), f->review);
  const tikho_outline outline = matrix_outline(f->e->A);
  const double half_second = 0.5 / machine_pass_seconds(&outline, f->g.width);
  const int64_t pause = f->g.steps + 1 + min64((int64_t)half_second, f->g.steps / 4 + WARM_UP);
  for (;;) {
    f->head.error = worst_error(f, each, watched);
    f->head.progress = fmin(1, fmax(0, log(f->head.error) / log(f->stop.tol)));
    *finished = f->head.error <= f->stop.tol || f->g.steps >= limit;
    if (*finished || f->g.steps == pause) return OK;
    if (f->g.steps % POLL_STEPS == 0) TRY(monitor_poll(f->d.monitor, f->g.steps, f->head.progress));
    TRY(step(f));
  }
}

static PetscErrorCode advance(fit *head, const fit_goal *goal, bool *finished)
{
  lsqr *f = (lsqr *)head;
  if (!f->g.width) TRY(warm_up(f));
  *finished = true;
  if (!goal->count) return OK;
  if (goal->final && goal->count <= FEW_POINTS && f->g.steps <= WARM_UP)
    TRY(expansion_carry(&f->expansion, goal->count, goal->points));
  return iterate_towards(f, goal, finished);
}

static PetscErrorCode describe(fit *head, int64_t first, int64_t count, spectrum *out)
{
  lsqr *f = (lsqr *)head;
  if (f->dense) return f->dense->methods->describe(f->dense, first, count, out);
  return quadrature_describe(&f->quadrature, f->e, &f->g, f->stop.rounding, first, count, out);
}

static PetscErrorCode evaluate(fit *head, table *t)
{
  const lsqr *f = (lsqr *)head;
  const block *truth = &f->e->truth;
  const layout *l = f->g.V.rows;
  SCRATCH(double, truth_squares, truth->width + 1);
  if (truth->width && t->values[ERROR]) TRY(block_dots(truth, truth, truth_squares));

  const quantity known[] = {RESIDUAL, PENALTY, CONVERGED, ERROR};
  const int64_t size = t->targets * t->point_count;
  SCRATCH(double, values, LENGTH(known) * size + 1);
  for (int64_t at = l->process; at < size; at += l->processes) {
    const int64_t target = t->first_target + at / t->point_count;
    const damped d =
        damped_replay(golub_kahan_bidiagonal(&f->g, target), t->points[at % t->point_count].alpha, &f->stop);
    const double distance = d.x.xx - 2 * d.x_truth + truth_squares[truth->width > 1 ? target : 0];
    values[at] = damped_residual(&d);
    values[size + at] = d.x.xx;
    values[2 * size + at] = damped_error(&d, &f->stop) <= f->stop.tol;
    values[3 * size + at] = truth->width ? fmax(0, distance) : NAN;
  }
  TRY(sum_all(head->comm, LENGTH(known) * size, values));
  for (int q = 0; q < LENGTH(known); q++)
    if (t->values[known[q]]) memcpy(t->values[known[q]], values + q * size, (size_t)size * sizeof *values);
  distrust_below(size_range_least_alpha(&f->range, trusted_span(f->d.tol)), t);
  return OK;
}

static PetscErrorCode expand(fit *head, const selection *wanted, block *X, bool *converged)
{
  const lsqr *f = (lsqr *)head;
  TRY(expansion_expand(&f->expansion, wanted, X, converged));
  return refine_outside(size_range_least_alpha(&f->range, PLAIN_SPAN), INFINITY, f->e, &f->d, wanted, X,
                        converged);
}

/* A pass with one vector costs about 5 / (width + 2) of one with the whole block. The colours get the steps
 * that add a tenth to the iteration, and never more than it took. */
static int64_t colour_steps(const golub_kahan *g)
{
  const int64_t least = 24;
  return min64(g->steps, max64(least, g->steps * (g->width + 2) / 50));
}

static PetscErrorCode colours(fit *head, const colouring **out)
{
  lsqr *f = (lsqr *)head;
  if (f->dense) return f->dense->methods->colours(f->dense, out);
  *out = &f->colours;
  if (f->coloured == f->g.steps) return OK;
  tikho_outline outline = matrix_outline(f->e->A);
  outline.targets = f->e->B.width;
  const memory_use use = memory_of(&outline, &f->d);
  const ledger memory = ledger_holding(f->d.memory, use.iteration + use.forming);
  const colour_budget budget = {colour_steps(&f->g), ledger_allowance(memory, FOR_WIDE_BLOCKS), f->d.monitor};
  spectrum s;
  f->coloured = 0;
  TRY(describe(head, 0, 1, &s));
  TRY(colouring_create_ritz(&s, f->g.width - f->e->B.width, &f->colours));
  TRY(broadcast_bytes(head->comm, &f->colours, sizeof f->colours));
  TRY(lsqr_measure_colours(f->e, f->stop.rounding, budget, &f->colours));
  f->coloured = f->g.steps;
  return OK;
}

static PetscErrorCode outside_lags(fit *head, int64_t first, int64_t count, double *lags)
{
  const lsqr *f = (lsqr *)head;
  if (f->dense) return f->dense->methods->outside_lags(f->dense, first, count, lags);
  return lsqr_outside_lags(f->e, &f->expansion, first, count, lags);
}

static PetscErrorCode slacks(fit *head, int64_t count, const tikho_point *points, sampled_slacks *out)
{
  const lsqr *f = (lsqr *)head;
  if (!f->left.basis.count) remark_on_lost_sample(head);
  return left_rows_slacks(&f->left, count, points, out);
}

static PetscErrorCode residuals(fit *head, int64_t target, const tikho_point *points, block *R)
{
  return left_rows_residuals(&((lsqr *)head)->left, target, points, R);
}

static PetscErrorCode checkpoint(fit *head, store *s)
{
  lsqr *f = (lsqr *)head;
  bool started = f->g.width;
  TRY(store_shared(s, "started", &started, sizeof started));
  if (!started) return OK;
  if (store_version(s) == 1)
    f->small = false;
  else
    TRY(store_shared(s, "small", &f->small, sizeof f->small));
  if (store_reading(s)) TRY(start(f));
  TRY(store_shared(s, "stopping", &f->stop, offsetof(stopping, uneven)));
  TRY(store_shared(s, "review", &f->review, sizeof f->review));
  TRY(golub_kahan_checkpoint(&f->g, s));
  head->sigma_max = f->stop.sigma_max;
  head->iterations = f->g.steps;
  TRY(left_rows_checkpoint(&f->left, s));
  return expansion_checkpoint(&f->expansion, s);
}

static PetscErrorCode destroy(fit *head)
{
  lsqr *f = (lsqr *)head;
  TRY(fit_destroy(&f->dense));
  FREE(f->quadrature.targets.sigma);
  FREE(f->quadrature.probes.sigma);
  expansion_destroy(&f->expansion);
  left_rows_destroy(&f->left);
  golub_kahan_destroy(&f->g);
  FREE(f);
  return OK;
}

static PetscErrorCode create(const equations *e, const demand *d, fit **out)
{
  static const fit_methods methods = {.advance = advance,
                                      .describe = describe,
                                      .evaluate = evaluate,
                                      .expand = expand,
                                      .colours = colours,
                                      .outside_lags = outside_lags,
                                      .slacks = slacks,
                                      .residuals = residuals,
                                      .checkpoint = checkpoint,
                                      .destroy = destroy};
  lsqr *f;
  NEW(f, 1);
  f->head = fit_unstarted(&lsqr_route, &methods, e);
  f->e = e;
  f->d = *d;
  tikho_outline outline = matrix_outline(e->A);
  outline.targets = e->B.width;
  const memory_use use = memory_of(&outline, d);
  f->small = use.decomposing > 0;
  f->expansion = (expansion){&f->g, &e->B, &f->stop, d->monitor, .budget = use.steps};
  f->left = (left_rows){e, &f->g, .budget = use.left_steps};
  *out = &f->head;
  TRY(size_range_of(e, &f->range));
  f->stop = (stopping){.tol = d->tol, .uneven = size_range_exceeds(&f->range, UNEVEN)};
  return OK;
}

/* The number of steps depends on a spectrum that nobody knows yet. The time errs on the long side. A point
 * that is carried takes the room of two steps, and the basis of the warm-up makes way for the forming. */
static route_cost cost(const tikho_outline *o, const demand *d)
{
  const memory_use use = memory_of(o, d);
  const int64_t steps = min64(iteration_limit(d), min64(1000, 10 * min64(o->m, o->n)));
  const bool carried = d->points <= FEW_POINTS && use.steps > WARM_UP;
  const int64_t usual = carried ? 2 * d->points + 2 : min64(use.steps, min64(200, 2 * min64(o->m, o->n)));
  const double usual_left =
      (double)min64(use.left_steps, min64(200, 2 * min64(o->m, o->n))) * use.each_left_step;
  const double held = use.iteration + use.decomposing;
  return (route_cost){.bytes = held + use.forming + (double)usual * use.each_step + usual_left,
                      .kept = held + (double)(carried ? 2 * d->points : use.steps) * use.each_step +
                              (double)use.left_steps * use.each_left_step,
                      .seconds =
                          (double)steps * machine_pass_seconds(o, o->targets + probe_count(o->m, o->n, d)),
                      .grid_rows = o->processes,
                      .grid_columns = 1,
                      .iterations = (double)steps};
}

const route lsqr_route = {"lsqr", "lsqr", SPECTRUM | COLOURS | LEVERAGES, cost, create};
