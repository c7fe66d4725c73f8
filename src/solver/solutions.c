/* What can be asked of a solver after a sweep. */
#include "solver/setup.h"
#include "sweep/warnings.h"

static PetscErrorCode check_pairs(const solver *s, const selection *wanted)
{
  if (!s->core.fit || !s->sweep.result.points) return refuse("solutions come after a sweep");
  if (has_absolute_loss(&s->options)) return refuse("the loss l1 gives the chosen solution alone");
  if (specification_has_own_alphas(&s->core.plan.spec))
    return refuse("targets with their own alphas for groups of columns give the chosen solutions alone");
  if (wanted->count < 1) return refuse("at least one solution must be asked for");
  for (int64_t j = 0; j < wanted->count; j++) {
    const tikho_point p = wanted->points[j];
    const bool spectral = p.rank != TIKHO_UNSET || p.steps != TIKHO_UNSET;
    if (wanted->targets[j] < 0 || wanted->targets[j] >= s->problem.targets)
      return refuse("there is no target %" PRId64, wanted->targets[j]);
    if (!(p.alpha >= 0) || p.rank < TIKHO_UNSET || p.steps < TIKHO_UNSET)
      return refuse("alpha, the rank and the steps must not be negative");
    if (p.alpha == 0 && fit_offers(s->core.fit, NONSMOOTH))
      return refuse("the penalties tv and l1 need a positive alpha");
    if (spectral && (!fit_offers(s->core.fit, TRIPLETS) || is_bounded(&s->core)))
      return refuse("this sweep offers alpha alone: set the rank and the steps to TIKHO_UNSET");
  }
  return OK;
}

static bool same_point(tikho_point a, tikho_point b)
{
  return a.alpha == b.alpha && a.rank == b.rank && a.steps == b.steps;
}

/* Where the point stands among the grid's, in the user's order; -1 if it is not there. */
static int64_t place_of(const sweep *w, tikho_point point)
{
  for (int64_t i = 0; i < w->grid.count; i++)
    if (same_point(w->grid.shown[i], point)) return i;
  return -1;
}

static bool reported(const sweep *w, int64_t target, tikho_point point)
{
  return place_of(w, point) >= 0 || (w->choices && same_point(w->choices[target].point, point));
}

/* The result says whether its own points converged. Nothing would say so of others, so they must. The fit
 * stays on its route, which the result describes. */
static PetscErrorCode reach_new_points(solver *s, const selection *wanted)
{
  core *c = &s->core;
  SCRATCH(tikho_point, points, wanted->count);
  fit_goal goal = {.points = points, .final = true};
  for (int64_t j = 0; !c->fit->complete && j < wanted->count; j++)
    if (!reported(&s->sweep, wanted->targets[j], wanted->points[j]))
      points[goal.count++] = core_point(c, wanted->points[j]);
  c->plan.fallback = c->plan.equilibrated = c->plan.successor = NULL;
  return goal.count ? core_reach(c, &goal, &(bool){0}) : OK;
}

/* A solution may fall short where the sweep saw no sign of it, and the result is then corrected. */
static PetscErrorCode report_unconverged(solver *s, int64_t target, tikho_point point)
{
  sweep *w = &s->sweep;
  const int64_t place = place_of(w, point);
  const bool chosen = w->choices && same_point(w->choices[target].point, point);
  if (chosen) w->choices[target].converged = false;
  if (place >= 0 && target < w->result.swept_targets)
    warn_of_point(w, target, place);
  else if (!chosen)
    return refuse(
        "a point outside the sweep does not converge; put it in the grid to get its unconverged solution");
  return OK;
}

PetscErrorCode tikho_solutions(solver *s, int64_t count, const int64_t *targets, const tikho_point *points,
                               tikho_array *x)
{
  const selection wanted = {count, targets, points};
  TRY(check_pairs(s, &wanted));
  TRY(solver_require_unchanged(s));
  SCOPED(section_close) section kept = {0};
  TRY(sweep_keep_results(&s->sweep, &kept));
  monitor_phase(&s->monitor, "solutions");
  TRY(monitor_pause(&s->monitor, s->core.fit->iterations, 0));
  TRY(reach_new_points(s, &wanted));

  block_destroy(&s->solutions);
  SCRATCH_SOLUTIONS(found, &s->core, count);
  for (int64_t j = 0; j < count; j++) {
    found.targets[j] = targets[j];
    found.points[j] = core_point(&s->core, points[j]);
  }
  TRY(solve_within_bounds(&s->core, &found, NULL));
  s->core.remedy = NO_REMEDY; /* the sweep is over */
  for (int64_t j = 0; j < count; j++)
    if (!found.converged[j]) TRY(report_unconverged(s, targets[j], points[j]));
  TRY(problem_leave(&s->problem, found.targets, true, &found.X));
  block_replace(&s->solutions, &found.X);
  *x = block_as_array(&s->solutions);
  return OK;
}

PetscErrorCode tikho_svd(solver *s, tikho_array *U, tikho_array *sigma, tikho_array *V)
{
  fit *f = s->core.fit;
  if (!f || !s->sweep.result.points || !s->options.keep_svd)
    return refuse("singular vectors come after a sweep with the option keep_svd");
  TRY(solver_require_unchanged(s));
  const block *left, *right;
  spectrum model;
  TRY(f->methods->left_vectors(f, &left));
  if (s->problem.e.reflectors.values) {
    block_destroy(&s->left_vectors);
    TRY(block_duplicate(left, &s->left_vectors));
    TRY(equations_leave_rows(&s->problem.e, &s->left_vectors));
    left = &s->left_vectors;
  }
  TRY(f->methods->right_vectors(f, &right));
  TRY(f->methods->describe(f, 0, 1, &model));
  SCOPED(layout_destroy) layout *l = NULL;
  block *values = &s->sigma;
  block_destroy(values);
  TRY(layout_even(s->comm, model.count, &l));
  TRY(block_create(l, 1, values));
  for (int64_t i = 0; i < l->count; i++)
    values->values[i] = s->problem.matrix_scale * model.sigma[l->first + i];
  *U = block_as_array(left);
  *sigma = block_as_array(values);
  *V = block_as_array(right);
  return OK;
}
