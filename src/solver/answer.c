/* The chosen solutions, their residuals, and the figures that describe them. */
#include "fit/model.h"
#include "problem/intercept.h"
#include "solver/solver.h"

/* Between two points of the grid dof was interpolated; a model gives it exactly. */
static PetscErrorCode exact_dof(solver *s)
{
  fit *f = s->fit;
  sweep *w = &s->sweep;
  if (!f->methods->describe || isnan(w->choices[0].dof) || !grid_alpha_automatic(w->wanted)) return OK;
  spectrum model;
  for (int64_t first = 0; first < w->result.targets; first += model.targets) {
    TRY(f->methods->describe(f, first, w->result.targets - first, &model));
    for (tikho_choice *c = w->choices + first; c < w->choices + first + model.targets; c++) {
      const tikho_point point = solver_point(s, c->point);
      traces sums;
      model_traces(&model, f->freedom - f->unpenalised, 1, &point, &sums);
      c->dof = sums.dof + (double)f->unpenalised + s->in.intercept;
    }
  }
  return OK;
}

static PetscErrorCode penalty_squares(const equations *e, const block *Y, double *squares)
{
  EMPTY_BLOCK(departures);
  if (e->prior.values) TRY(equations_departures(e, NULL, Y, &departures));
  if (e->prior.values) Y = &departures;
  if (!e->L) return block_dots(Y, Y, squares);
  SCRATCH_BLOCK(image, e->L->rows, Y->width);
  TRY(matrix_multiply(e->L, Y, &image));
  return block_dots(&image, &image, squares);
}

static PetscErrorCode residual_squares(const problem *p, const block *R, double *squares)
{
  for (int64_t i = 0; i < R->rows->count; i++) {
    const double scale = (p->root_weights.values ? p->root_weights.values[i] : 1) / p->data_scale;
    for (int64_t t = 0; t < R->width; t++)
      squares[t] += (scale * block_row(R, i)[t]) * (scale * block_row(R, i)[t]);
  }
  return sum_all(R->rows->comm, R->width, squares);
}

/* The residual of a pinned row is the rounding error of x, which its weight would raise above all the others.
 * The fit knows the norm without that, or did at the points beside the choice. */
static PetscErrorCode fitted_residual_squares(solver *s, const tikho_point *points, double *squares)
{
  for (int64_t target = 0; target < s->problem.targets; target++) {
    const tikho_point point = solver_point(s, points[target]);
    SCOPED(table_destroy) table t = {0};
    TRY(table_create(SET(RESIDUAL), target, 1, 1, &point, &t));
    TRY(fit_evaluate(s->fit, &t));
    const double known = t.values[RESIDUAL][0];
    const double interpolated = pow(s->sweep.choices[target].residual_norm / s->problem.data_scale, 2);
    if (!isnan(known) || !isnan(interpolated)) squares[target] = isnan(known) ? interpolated : known;
  }
  return OK;
}

/* Without weights, the residuals of the check are the user's but for their sign and unit. */
static PetscErrorCode find_residuals(solver *s, const selection *chosen, const bounded_outcome *outcomes,
                                     double *squares)
{
  sweep *w = &s->sweep;
  const problem *p = &s->problem;
  if (p->e.row_scale)
    TRY(problem_residuals(p, s->in.A, &s->in.B, chosen->targets, &w->x, &w->residual));
  else
    block_scale(&w->residual, -p->data_scale);
  TRY(residual_squares(p, &w->residual, squares));
  if (!has_heavy_rows(&p->e.scales) && !p->e.reflectors.values && !s->fit->stiff) return OK;
  for (int64_t t = 0; solver_bounded(s) && t < chosen->count; t++) squares[t] = outcomes[t].residual;
  return solver_bounded(s) ? OK : fitted_residual_squares(s, chosen->points, squares);
}

/* |r|^2 / (m - dof) estimates the variance of a datum, unless the fit leaves next to nothing free. */
static double noise_of(const solver *s, const tikho_choice *c, double dof)
{
  const double freedom = (double)s->problem.e.data - dof;
  return s->options.noise_std > 0 ? s->options.noise_std
         : freedom > 0.5          ? c->residual_norm / sqrt(freedom)
                                  : NAN;
}

PetscErrorCode answer_choices(solver *s)
{
  sweep *w = &s->sweep;
  const problem *p = &s->problem;
  const int64_t count = p->targets;
  SCRATCH(int64_t, targets, count);
  SCRATCH(tikho_point, points, count);
  SCRATCH(bounded_outcome, outcomes, count);
  SCRATCH(bool, converged, count);
  SCRATCH(double, figures, 4 * count);
  double *penalty = figures, *residual = figures + count, *intercept = figures + 2 * count,
         *error = figures + 3 * count;
  for (int64_t t = 0; t < count; t++) targets[t] = t, points[t] = w->choices[t].point;
  const selection chosen = {count, targets, points};

  TRY(exact_dof(s));
  TRY(block_create(s->in.A->columns, count, &w->x));
  TRY(block_create(s->in.A->rows, count, &w->residual));
  TRY(solver_solve(s, &chosen, &w->x, converged, outcomes, &w->residual));
  TRY(penalty_squares(&p->e, &w->x, penalty));
  solver_leave(s, &w->x);
  TRY(find_residuals(s, &chosen, outcomes, residual));
  TRY(intercept_values(p, targets, &w->x, intercept));
  TRY(solver_errors(s, targets, &w->x, error));

  for (int64_t t = 0; t < count; t++) {
    tikho_choice *c = &w->choices[t];
    const double unbounded_dof = c->dof;
    c->residual_norm = p->data_scale * sqrt(residual[t]);
    c->solution_norm = problem_penalty_unit(p) * sqrt(penalty[t]);
    c->intercept = s->in.intercept ? intercept[t] : NAN;
    c->error = error[t];
    c->converged = converged[t] && !(w->findings[t] & IN_GAP);
    if (solver_bounded(s)) c->dof = outcomes[t].dof + s->in.intercept;
    c->noise_std = noise_of(s, c, isnan(c->dof) ? unbounded_dof : c->dof);
  }
  return OK;
}

/* No x is returned, but the figures of the sweep rest on the fit, which uneven sizes can mislead. So the
 * least regularised solution of the first target is checked for them all. */
PetscErrorCode answer_nothing(solver *s)
{
  const scales *sizes = &s->problem.e.scales;
  const grid *g = &s->sweep.grid;
  if (solver_bounded(s) || !(has_uneven_rows(sizes) || has_uneven_columns(sizes))) return OK;
  const int64_t place = g->place[g->count - 1];
  bool converged;
  SCRATCH_BLOCK(Y, s->in.A->columns, 1);
  TRY(solver_solve(s, &(selection){1, &(int64_t){0}, &g->shown[place]}, &Y, &converged, NULL, NULL));
  if (!converged) columns_mark_unconverged(s, 0, place);
  return OK;
}

PetscErrorCode answer_spectrum(solver *s)
{
  sweep *w = &s->sweep;
  if (!s->fit->methods->describe) return OK;
  spectrum model;
  TRY(s->fit->methods->describe(s->fit, 0, 1, &model));
  NEW(w->spectrum, 3 * model.count + 1);
  double *sigma = w->spectrum, *beta = sigma + model.count, *filters = beta + model.count;
  for (int64_t i = 0; i < model.count; i++) {
    sigma[i] = model.sigma[i] * s->problem.matrix_scale / s->in.penalty_scale;
    beta[i] = model.beta[i] * s->problem.data_scale;
    if (w->choices)
      filters[i] = filter_at(solver_point(s, w->choices[0].point), i, model.sigma[i], model.sigma[0]).kept;
  }
  w->result.spectrum.count = model.count, w->result.spectrum.ritz = model.ritz;
  w->result.spectrum.sigma = sigma, w->result.spectrum.beta = beta,
  w->result.spectrum.filter = w->choices ? filters : NULL;
  return OK;
}
