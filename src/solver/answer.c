/* The chosen solutions, their residuals, and the figures that describe them. */
#include "fit/model.h"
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

static PetscErrorCode penalty_squares(const matrix *L, const block *Y, double *squares)
{
  if (!L) return block_dots(Y, Y, squares);
  SCRATCH_BLOCK(image, L->rows, Y->width);
  TRY(matrix_multiply(L, Y, &image));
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
  SCRATCH(double, figures, 4 * count);
  double *penalty = figures, *residual = figures + count, *intercept = figures + 2 * count,
         *error = figures + 3 * count;
  for (int64_t t = 0; t < count; t++) targets[t] = t, points[t] = w->choices[t].point;
  const selection chosen = {count, targets, points};

  TRY(exact_dof(s));
  TRY(block_create(s->in.A->columns, count, &w->x));
  TRY(solver_expand(s, &chosen, &w->x));
  TRY(solver_bound(s, &p->e.B, &chosen, &w->x, outcomes));
  TRY(penalty_squares(p->e.L, &w->x, penalty));
  solver_leave(s, &w->x);
  TRY(block_create(s->in.A->rows, count, &w->residual));
  TRY(problem_residuals(p, s->in.A, &s->in.B, targets, &w->x, &w->residual));
  TRY(residual_squares(p, &w->residual, residual));
  TRY(problem_intercepts(p, targets, &w->x, intercept));
  TRY(solver_errors(s, targets, &w->x, error));

  for (int64_t t = 0; t < count; t++) {
    tikho_choice *c = &w->choices[t];
    const double unbounded_dof = c->dof;
    c->residual_norm = p->data_scale * sqrt(residual[t]);
    c->solution_norm = problem_penalty_unit(p) * sqrt(penalty[t]);
    c->intercept = s->in.intercept ? intercept[t] : NAN;
    c->error = error[t];
    if (solver_bounded(s)) c->converged = outcomes[t].converged, c->dof = outcomes[t].dof + s->in.intercept;
    c->noise_std = noise_of(s, c, isnan(c->dof) ? unbounded_dof : c->dof);
  }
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
