/* The method pdhg: all processes iterate on one pair of target and alpha at a time. */
#include "routes/machine.h"
#include "routes/nonsmooth/nonsmooth.h"
#include "routes/nonsmooth/reweighted.h"
#include "routes/nonsmooth/sizes.h"

enum { MOST_STEPS = 50000 }; /* for one solution, unless the user sets a limit */

typedef struct {
  nonsmooth_fit common;
  primal_dual_setup setup;
  step_sizes first_sizes;
  primal_dual latest; /* which goes on if the same problem is asked for again */
} primal_dual_fit;

/* From the target's nearest solution, or else the user's start. */
static PetscErrorCode begin_iteration(primal_dual_fit *own, int64_t target, double alpha, bool probed)
{
  const nonsmooth_fit *f = &own->common;
  const record *near = records_nearest(&f->found[target], alpha);
  const block *guess = f->d.start;
  EMPTY_BLOCK(x);
  if (!near && guess && guess->values && target < f->e->targets)
    TRY(block_columns(guess, target % guess->width, 1, &x));
  if (own->first_sizes.A_bound == 0) TRY(primal_dual_first_steps(&own->setup, f->d.seed, &own->first_sizes));
  const primal_dual_start start = near ? (primal_dual_start){&near->X, &near->P, near->alpha, near->sizes}
                                       : (primal_dual_start){&x, NULL, alpha, own->first_sizes};
  primal_dual_destroy(&own->latest);
  return primal_dual_begin(&own->setup, target, alpha, probed, start, &own->latest);
}

static PetscErrorCode solve_pair(primal_dual_fit *own, const request *q, int64_t j)
{
  nonsmooth_fit *f = &own->common;
  primal_dual *it = &own->latest;
  const int64_t target = q->pairs.targets[j], limit = f->d.max_iterations ? f->d.max_iterations : MOST_STEPS;
  const double alpha = q->pairs.points[j].alpha;
  const bool under_way = it->X.values && it->now.target == target &&
                         fabs(it->now.alpha - alpha) <= 1e-12 * alpha && (it->X.width > 1) == q->traces;
  if (!under_way) TRY(begin_iteration(own, target, alpha, q->traces));
  SCOPED(record_drop_vectors) record solved = {.asked = q->tol};
  for (double fraction = 0;;) {
    const bool last = it->now.steps + 1 >= limit;
    TRY(primal_dual_step(it, last, &solved.found));
    f->head.iterations++;
    if (last || is_within(solved.found, q->tol)) break;
    const double digits = log(solved.found.stationarity) / log(q->tol.stationarity);
    fraction = clamp(digits, fraction, 1);
    TRY(monitor_step(f->d.monitor, f->head.iterations, fraction));
  }
  solved.sizes = it->now.sizes;
  TRY(primal_dual_measure(it, &solved.figures));
  TRY(block_duplicate(&it->feasible_X, &solved.X));
  if (it->P.values) TRY(block_duplicate(&it->feasible_P, &solved.P));
  return nonsmooth_keep(f, q, j, &solved);
}

static PetscErrorCode solve(nonsmooth_fit *f, const request *q, int64_t count, const int64_t *listed)
{
  for (int64_t k = 0; k < count; k++) TRY(solve_pair((primal_dual_fit *)f, q, listed[k]));
  return OK;
}

static PetscErrorCode refit(nonsmooth_fit *f, int64_t target, const record *from, double variance, block *x)
{
  return reweighted_refit(f->e, target, from->alpha, variance, f->d.monitor, x);
}

static PetscErrorCode checkpoint(nonsmooth_fit *f, store *file)
{
  primal_dual_fit *own = (primal_dual_fit *)f;
  return primal_dual_checkpoint(&own->setup, &own->latest, file);
}

static void destroy(nonsmooth_fit *f)
{
  primal_dual_fit *own = (primal_dual_fit *)f;
  primal_dual_destroy(&own->latest);
  block_destroy(&own->setup.metric);
}

static PetscErrorCode create(const equations *e, const demand *d, fit **out)
{
  static const pair_solver solver = {true, solve, refit, checkpoint, destroy};
  TRY(nonsmooth_create(&primal_dual_route, &solver, sizeof(primal_dual_fit), e, d, out));
  primal_dual_fit *own = (primal_dual_fit *)*out;
  return primal_dual_setup_create(e, &own->common.probes, &own->setup);
}

static route_cost cost(const tikho_outline *o, const demand *d)
{
  const int64_t width = 1 + nonsmooth_probes(o, d, true);
  const double axes = nonsmooth_axes(o), steps = 500 + 250 * nonsmooth_solves(o, d);
  const double each =
      ((double)o->n * (16 + 4 * axes) + 2 * (double)o->m + (double)o->penalty_rows) / o->processes;
  const double vectors = sizeof(double) * (each * (double)width + (double)o->n * (6 + axes) / o->processes);
  const double refit = d->quantities & SET(DISTANCE) ? reweighted_bytes(o, axes) : 0;
  const double bytes =
      refit + nonsmooth_common_bytes(o, d, true) + vectors + nonsmooth_solution_bytes(o, d, true);
  const double seconds = steps * (machine_pass_seconds(o, width) + 2 * vectors / machine.bandwidth);
  return (route_cost){bytes, bytes, seconds, o->processes, 1, .iterations = steps};
}

const route primal_dual_route = {"pdhg", "pdhg", NONSMOOTH_OFFERS | WARM_START, cost, create};
