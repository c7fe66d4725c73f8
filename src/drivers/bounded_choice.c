/* Bounds regularise too, so a bounded problem often wants a smaller alpha than the same one without them.
 *
 * Let u be the solution without bounds, at the rule's alpha. The distance from u to a bounded solution x
 * shows how much error the bounds have removed. So alpha steps down for as long as the noise in x accounts
 * for only a small share of that distance. The noise is that of the linear fit on the face that x lies on.
 *
 * If the bounds raise the variance of the residual, they or the model do not suit the data. An error of the
 * model passes into x far more strongly than its residual shows, so the allowance then shrinks. Too large an
 * alpha raises the variance as well, so the first step's misfit alone does not end the descent.
 *
 * bench/bounded.py measures the effect of the constants. */
#include "drivers/drivers.h"
#include "validate/neighbours.h"

enum { STEPS = 5 };
static const double noise_share = 0.3; /* of the squared distance */
static const double misfit_power = 3;  /* of the rise in the variance, by which that share is divided */
static const double most_dof = 0.9;    /* of u's, which keeps x from interpolating a few data */
static const double least_free = 0.1;  /* the part of the data that u must leave, to show a variance */
static const double least_move = 0.1; /* of x in a step, squared, over its noise: a smaller one is the last */

/* How far below the rule's alpha a step lies, in half decades. */
static int64_t depth_of(int64_t step)
{
  return 2 * step + 1;
}

/* One target's steps. */
typedef struct {
  double excess; /* the logarithm of the noise over its allowance, at the last step */
  int64_t depth; /* that has been accepted */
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

static tikho_point lowered(tikho_point point, int64_t depth)
{
  point.alpha *= pow(10, -0.5 * (double)depth);
  return point;
}

/* The share of the squared distance that may be noise, for the variance that a bounded solution leaves and
 * the choice without bounds. */
static double allowed_share(const problem *p, const tikho_choice *choice, double variance)
{
  const double data = (double)p->e.data, freedom = data - choice->dof;
  const double rise = variance * freedom / pow(choice->residual_norm / p->data_scale, 2);
  return freedom > least_free * data && rise > 1 ? noise_share / pow(rise, misfit_power) : noise_share;
}

/* Noise whose neighbours have a correlation c has (1 + c) / (1 - c) times the variance in smooth directions.
 */
static double smooth_colour(neighbour_sums residual)
{
  const double c = fmax(0, neighbour_correlation(residual));
  return (1 + c) / (1 - c);
}

/* A bounded solution. All but the share and the colour are squares. */
typedef struct {
  double noise; /* in x, if that of the data is white; NaN refuses the step */
  double colour, share;
  double distance, move; /* from the solution without bounds, and from the last step's */
} step_sizes;

/* The depth stays a whole number, so that the
 * errors of the rough solves seldom change it. Between two steps it is interpolated, and leans towards the
 * larger alpha. */
static void judge_step(descent *d, int64_t step, step_sizes x)
{
  const double noise = x.noise * x.colour, excess = log(noise / (x.share * x.distance));
  d->ended = step ? !(excess <= 0) || x.move <= least_move * noise : !(x.noise <= noise_share * x.distance);
  if (excess <= 0)
    d->depth = depth_of(step);
  else if (d->depth && excess > 0)
    d->depth += (int64_t)floor(2 * d->excess / (d->excess - excess) + 0.2);
  d->excess = fmax(excess, -100);
}

/* Between each solution and its target's column of Y. */
static PetscErrorCode squared_distances(const solutions *x, const block *Y, double *squares)
{
  EMPTY_BLOCK(differences);
  TRY(block_pick_columns(Y, x->count, x->targets, &differences));
  block_add(-1, &x->X, &differences);
  return block_dots(&differences, &differences, squares);
}

/* For the `count` targets that have not ended. */
static PetscErrorCode take_step(core *c, const tikho_choice *choices, const block *unbounded, int64_t count,
                                descents *d)
{
  const equations *e = &c->problem->e;
  SCRATCH_SOLUTIONS(x, c, count);
  SCRATCH(bounded_outcome, outcomes, count);
  for (int64_t t = 0, j = 0; t < d->count; t++) {
    if (d->targets[t].ended) continue;
    x.targets[j] = t;
    x.points[j] = core_point(c, lowered(choices[t].point, depth_of(d->step)));
    block_copy_columns(&d->X, t, 1, &x.X, j++);
  }
  TRY(approximate_within_bounds(c, &x, outcomes));

  EMPTY_BLOCK(residuals);
  SCRATCH(neighbour_sums, sums, count);
  SCRATCH(double, distances, count);
  SCRATCH(double, moves, count);
  TRY(matrix_product(e->A, PLAIN, &x.X, &residuals));
  for (int64_t i = 0; i < residuals.rows->count; i++)
    for (int64_t j = 0; j < count; j++) block_row(&residuals, i)[j] -= block_row(&e->B, i)[x.targets[j]];
  TRY(neighbour_sums_of(&residuals, sums));
  TRY(squared_distances(&x, unbounded, distances));
  TRY(squared_distances(&x, &d->X, moves));
  for (int64_t j = 0; j < count; j++) {
    const int64_t t = x.targets[j];
    const double freedom = (double)equations_freedom(e) - outcomes[j].dof;
    const double variance = sums[j].squares / fmax(1, freedom);
    const bool usable = outcomes[j].converged && !((double)e->data - freedom > most_dof * choices[t].dof);
    const step_sizes sizes = {usable ? variance * outcomes[j].variance : NAN, smooth_colour(sums[j]),
                              allowed_share(c->problem, &choices[t], variance), distances[j], moves[j]};
    judge_step(&d->targets[t], d->step, sizes);
    block_copy_columns(&x.X, j, 1, &d->X, t);
  }
  d->step++;
  return broadcast_bytes(c->fit->comm, d->targets, d->count * (int64_t)sizeof *d->targets);
}

/* A solution that obeys the bounds already keeps its alpha. */
static PetscErrorCode begin_descents(const problem *p, const solutions *unbounded, descents *d)
{
  COPIED_BLOCK(X, &unbounded->X);
  SCRATCH(double, violations, d->count);
  TRY(problem_leave(p, unbounded->targets, false, &X));
  for (int64_t j = 0; j < X.rows->count; j++)
    for (int64_t t = 0; t < d->count; t++)
      violations[t] +=
          block_row(&X, j)[t] < p->in->lower.values[j] || block_row(&X, j)[t] > p->in->upper.values[j];
  TRY(sum_all(X.rows->comm, d->count, violations));
  for (int64_t t = 0; t < d->count; t++)
    d->targets[t].ended = violations[t] == 0 || unbounded->points[t].alpha == 0 || !unbounded->converged[t];
  block_copy_columns(&unbounded->X, 0, d->count, &d->X, 0);
  return OK;
}

PetscErrorCode choose_within_bounds(core *c, tikho_choice *choices, block *guesses)
{
  const int64_t count = c->problem->targets;
  SCRATCH_SOLUTIONS(unbounded, c, count);
  for (int64_t t = 0; t < count; t++) {
    unbounded.targets[t] = t;
    unbounded.points[t] = core_point(c, choices[t].point);
  }
  SCOPED(section_close) section expanded = {0};
  TRY(core_expand(c, &unbounded, &expanded));

  SCRATCH(descent, targets, count);
  SCRATCH_BLOCK(X, unbounded.X.rows, count);
  descents d = {0, count, targets, X};
  TRY(begin_descents(c->problem, &unbounded, &d));
  OPEN_SECTION(kept, c->monitor, "descent", 0, checkpoint, .state = &d);
  while (d.step < STEPS) {
    int64_t going = 0;
    for (int64_t t = 0; t < count; t++) going += !targets[t].ended;
    if (!going) break;
    section_parts(&kept, d.step, 1, STEPS);
    TRY(take_step(c, choices, &unbounded.X, going, &d));
    TRY(monitor_pause(c->monitor, c->fit->iterations, 1));
  }
  for (int64_t t = 0; t < count; t++) choices[t].point = lowered(choices[t].point, targets[t].depth);
  block_replace(guesses, &X);
  return OK;
}
