/* Bounds regularise too, so a bounded problem often wants a smaller alpha than the same one without them.
 * From the rule's alpha, this steps down while Mallows's criterion |r|^2 / S^2 + price dof improves, where
 * dof counts the unknowns that are not at a bound (Meyer and Woodroofe, 2000). The usual price of 2 serves
 * prediction, and lets too much noise into x. bench/bounded.py measures the effect of the constants. */
#include "drivers/drivers.h"
#include "validate/neighbours.h"

enum { MAX_STEPS = 8, STEPS_A_DECADE = 2 };
static const double price = 4;  /* of a degree of freedom */
static const double hurdle = 6; /* the gain that is needed to leave the rule's alpha */

/* One target's steps. */
typedef struct {
  double residual, dof; /* at the last step */
  double gain;          /* since the first */
  int64_t taken;        /* the last step at which that was above the hurdle; or 0 */
  bool ended;
} descent;

/* Those of all targets, as a checkpoint holds them. */
typedef struct {
  int64_t step, count;
  descent *targets;
  block X; /* each target's last solution, which starts its next */
} descents;

static PetscErrorCode checkpoint(void *state, store *file)
{
  descents *d = state;
  TRY(store_shared(file, "step", &d->step, sizeof d->step));
  TRY(store_shared(file, "descents", d->targets, (size_t)d->count * sizeof *d->targets));
  return store_block(file, "last solutions", &d->X);
}

static tikho_point stepped(tikho_point point, int64_t steps)
{
  point.alpha *= pow(10, -(double)steps / STEPS_A_DECADE);
  return point;
}

/* The bounded fit may use no more degrees of freedom than the rule allowed the unbounded one. Noise whose
 * neighbours have a correlation c has (1 + c) / (1 - c) times the variance in smooth directions. */
static void judge_step(descent *d, int64_t step, bounded_outcome found, double correlation, double freedom,
                       double allowed)
{
  const double c = fmax(0, correlation);
  const double variance = found.residual / fmax(1, freedom - found.dof) * (1 + c) / (1 - c);
  const double gain = (d->residual - found.residual) / variance - price * fmax(0, found.dof - d->dof);
  d->ended = !found.converged || !(found.dof < allowed) || (step && !(gain > 0));
  if (step && !d->ended) d->gain += gain;
  if (!d->ended && d->gain > hurdle) d->taken = step;
  d->residual = found.residual;
  d->dof = found.dof;
}

/* For the `count` targets that have not ended. No solution here is returned, so the check's verdict on one
 * only ends its descent. */
static PetscErrorCode take_step(core *c, const tikho_choice *choices, int64_t count, descents *d)
{
  const equations *e = &c->problem->e;
  SCRATCH_SOLUTIONS(x, c, count);
  SCRATCH_BLOCK(residuals, e->A->rows, count);
  SCRATCH(bounded_outcome, outcomes, count);
  SCRATCH(neighbour_sums, sums, count);
  for (int64_t t = 0, j = 0; t < d->count; t++) {
    if (d->targets[t].ended) continue;
    x.targets[j] = t;
    x.points[j] = core_point(c, stepped(choices[t].point, d->step));
    block_copy_columns(&d->X, t, 1, &x.X, j++);
  }
  x.expanded = d->step > 0;
  x.residuals = &residuals;
  const core before = *c;
  TRY(solve_within_bounds(c, &x, outcomes));
  c->failed_check = before.failed_check;
  c->remedy = before.remedy;
  TRY(neighbour_sums_of(&residuals, sums));
  for (int64_t j = 0; j < count; j++) {
    const int64_t t = x.targets[j];
    outcomes[j].converged = x.converged[j];
    judge_step(&d->targets[t], d->step, outcomes[j], neighbour_correlation(sums[j]),
               (double)equations_freedom(e), choices[t].dof - e->centred);
    block_copy_columns(&x.X, j, 1, &d->X, t);
  }
  d->step++;
  return broadcast_bytes(c->fit->comm, d->targets, d->count * (int64_t)sizeof *d->targets);
}

PetscErrorCode choose_within_bounds(core *c, tikho_choice *choices)
{
  const int64_t count = c->problem->targets;
  SCRATCH(descent, targets, count);
  SCRATCH_BLOCK(X, c->problem->e.A->columns, count);
  descents d = {0, count, targets, X};
  for (int64_t t = 0; t < count; t++) targets[t].ended = choices[t].point.alpha == 0;
  OPEN_SECTION(kept, c->monitor, "descent", 0, checkpoint, .state = &d);
  while (d.step <= MAX_STEPS) {
    int64_t going = 0;
    for (int64_t t = 0; t < count; t++) going += !targets[t].ended;
    if (!going) break;
    section_parts(&kept, d.step, 1, MAX_STEPS + 1);
    TRY(take_step(c, choices, going, &d));
    TRY(monitor_pause(c->monitor, c->fit->iterations, 1));
  }
  for (int64_t t = 0; t < count; t++) choices[t].point = stepped(choices[t].point, targets[t].taken);
  return OK;
}
