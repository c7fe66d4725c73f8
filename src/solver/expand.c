/* From points to the user's solutions. */
#include "solver/solver.h"

static void convert_points(const solver *s, const selection *wanted, tikho_point *points)
{
  for (int64_t j = 0; j < wanted->count; j++) points[j] = solver_point(s, wanted->points[j]);
}

PetscErrorCode solver_expand(solver *s, const selection *wanted, block *Y, bool *converged)
{
  SCRATCH(tikho_point, points, wanted->count);
  convert_points(s, wanted, points);
  return s->fit->methods->expand(s->fit, &(selection){wanted->count, wanted->targets, points}, Y, converged);
}

static PetscErrorCode enter_bound(const solver *s, const block *bound, block *out)
{
  TRY(block_duplicate(bound, out));
  problem_enter(&s->problem, out);
  return OK;
}

PetscErrorCode solver_finish(solver *s, const block *B, const selection *wanted, block *Y, bool *converged,
                             bounded_outcome *outcomes, block *residuals)
{
  SCRATCH(tikho_point, points, wanted->count);
  convert_points(s, wanted, points);
  solutions x = {B, .pairs = {wanted->count, wanted->targets, points}, Y, residuals};
  if (!solver_bounded(s)) return solver_verify(s, &x, converged);

  SCRATCH(bounded_outcome, unwanted, wanted->count);
  EMPTY_BLOCK(lower);
  EMPTY_BLOCK(upper);
  TRY(enter_bound(s, &s->in.lower, &lower));
  TRY(enter_bound(s, &s->in.upper, &upper));
  x.lower = &lower, x.upper = &upper;
  if (!outcomes) outcomes = unwanted;
  TRY(bounded_solve(&s->problem.e, B, &lower, &upper, &s->plan.demand, &x.pairs, Y, outcomes));
  for (int64_t j = 0; j < wanted->count; j++) converged[j] = outcomes[j].converged;
  return solver_verify(s, &x, converged);
}

PetscErrorCode solver_solve(solver *s, const selection *wanted, block *Y, bool *converged,
                            bounded_outcome *outcomes, block *residuals)
{
  TRY(solver_expand(s, wanted, Y, converged));
  return solver_finish(s, &s->problem.e.B, wanted, Y, converged, outcomes, residuals);
}

void solver_leave(const solver *s, block *Y)
{
  (solver_bounded(s) ? problem_leave_bounded : problem_leave)(&s->problem, Y);
}

PetscErrorCode solver_errors(const solver *s, const int64_t *targets, const block *X, double *errors)
{
  const block *truth = &s->in.truth;
  SCRATCH(double, sums, 2 * X->width);
  for (int64_t j = 0; truth->values && j < X->rows->count; j++)
    for (int64_t t = 0; t < X->width; t++) {
      const double expected = block_row(truth, j)[truth->width > 1 ? targets[t] : 0],
                   difference = block_row(X, j)[t] - expected;
      sums[2 * t] += difference * difference;
      sums[2 * t + 1] += expected * expected;
    }
  TRY(sum_all(s->comm, 2 * X->width, sums));
  for (int64_t t = 0; t < X->width; t++)
    errors[t] = sums[2 * t + 1] > 0 ? sqrt(sums[2 * t] / sums[2 * t + 1]) : NAN;
  return OK;
}

static PetscErrorCode check_pairs(const solver *s, const selection *wanted)
{
  if (!s->fit || !s->sweep.result.points) return refuse("solutions come after a sweep");
  if (wanted->count < 1) return refuse("at least one solution must be asked for");
  for (int64_t j = 0; j < wanted->count; j++) {
    const tikho_point p = wanted->points[j];
    const bool spectral = p.rank != TIKHO_UNSET || p.steps != TIKHO_UNSET;
    if (wanted->targets[j] < 0 || wanted->targets[j] >= s->problem.targets)
      return refuse("there is no target %" PRId64, wanted->targets[j]);
    if (!(p.alpha >= 0) || p.rank < TIKHO_UNSET || p.steps < TIKHO_UNSET)
      return refuse("alpha, the rank and the steps must not be negative");
    if (spectral && (!s->fit->methods->left_vectors || solver_bounded(s)))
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

/* The result says whether its own points converged. Nothing would say so of others, so they must. */
static PetscErrorCode reach_new_points(solver *s, const selection *wanted)
{
  SCRATCH(tikho_point, points, wanted->count);
  fit_goal goal = {.points = points};
  for (int64_t j = 0; !s->fit->complete && j < wanted->count; j++)
    if (!reported(&s->sweep, wanted->targets[j], wanted->points[j]))
      points[goal.count++] = solver_point(s, wanted->points[j]);
  if (!goal.count) return OK;
  goal.final = true;
  for (bool finished = false; !finished;) TRY(s->fit->methods->advance(s->fit, &goal, &finished));
  return OK;
}

/* A solution may fall short where the sweep saw no sign of it, and the result is then corrected. */
static PetscErrorCode report_unconverged(solver *s, int64_t target, tikho_point point)
{
  sweep *w = &s->sweep;
  const int64_t place = place_of(w, point);
  const bool chosen = w->choices && same_point(w->choices[target].point, point);
  if (chosen) w->choices[target].converged = false;
  if (place >= 0 && target < w->result.swept_targets)
    columns_mark_unconverged(s, target, place);
  else if (!chosen)
    return refuse("a point outside the sweep does not converge; sweep over it to get what there is");
  return OK;
}

PetscErrorCode tikho_solutions(solver *s, int64_t count, const int64_t *targets, const tikho_point *points,
                               tikho_array *x)
{
  const selection wanted = {count, targets, points};
  block *X = &s->sweep.solutions;
  TRY(check_pairs(s, &wanted));
  TRY(solver_require_unchanged(s));
  TRY(reach_new_points(s, &wanted));
  block_destroy(X);
  TRY(block_create(s->in.A->columns, count, X));
  SCRATCH(bool, converged, count);
  TRY(solver_solve(s, &wanted, X, converged, NULL, NULL));
  for (int64_t j = 0; j < count; j++)
    if (!converged[j]) TRY(report_unconverged(s, targets[j], points[j]));
  solver_leave(s, X);
  *x = block_as_array(X);
  return OK;
}

PetscErrorCode tikho_svd(solver *s, tikho_array *U, tikho_array *sigma, tikho_array *V)
{
  fit *f = s->fit;
  if (!f || !s->sweep.result.points || !s->options.keep_svd)
    return refuse("singular vectors come after a sweep with the option keep_svd");
  TRY(solver_require_unchanged(s));
  const block *left, *right;
  spectrum model;
  TRY(f->methods->left_vectors(f, &left));
  if (s->problem.e.reflectors.values) {
    block_destroy(&s->sweep.left_vectors);
    TRY(block_duplicate(left, &s->sweep.left_vectors));
    TRY(equations_leave_rows(&s->problem.e, &s->sweep.left_vectors));
    left = &s->sweep.left_vectors;
  }
  TRY(f->methods->right_vectors(f, &right));
  TRY(f->methods->describe(f, 0, 1, &model));
  SCOPED(layout_destroy) layout *l = NULL;
  block *values = &s->sweep.sigma;
  block_destroy(values);
  TRY(layout_even(s->comm, model.count, &l));
  TRY(block_create(l, 1, values));
  for (int64_t i = 0; i < l->count; i++)
    values->values[i] = s->problem.matrix_scale * model.sigma[l->first + i];
  *U = block_as_array(left), *sigma = block_as_array(values), *V = block_as_array(right);
  return OK;
}
