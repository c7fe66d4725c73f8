#include "sweep/answer.h"

#include "problem/covariates.h"
#include "sweep/columns.h"
#include "sweep/path.h"

/* Between two points of the grid dof was interpolated; a model gives it exactly. */
static PetscErrorCode exact_dof(sweep *w)
{
  fit *f = w->core->fit;
  if (!fit_offers(f, SPECTRUM) || isnan(w->choices[0].dof) || !grid_alpha_automatic(w->wanted)) return OK;
  spectrum model;
  for (int64_t first = 0; first < w->result.targets; first += model.targets) {
    TRY(f->methods->describe(f, first, w->result.targets - first, &model));
    for (tikho_choice *c = w->choices + first; c < w->choices + first + model.targets; c++) {
      const tikho_point point = core_point(w->core, c->point);
      traces sums;
      model_traces(&model, f->freedom - f->unpenalised, 1, &point, &sums);
      c->dof = sums.dof + (double)(f->unpenalised + w->core->problem->e.eliminated);
    }
  }
  return OK;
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
static PetscErrorCode fitted_residual_squares(sweep *w, const tikho_point *points, double *squares)
{
  for (int64_t target = 0; target < w->result.targets; target++) {
    SCOPED(table_destroy) table t = {0};
    TRY(table_create(SET(RESIDUAL), target, 1, 1, &points[target], &t));
    TRY(fit_evaluate(w->core->fit, NULL, &t));
    const double known = t.values[RESIDUAL][0];
    const double interpolated = pow(w->choices[target].residual_norm / w->core->problem->data_scale, 2);
    if (!isnan(known) || !isnan(interpolated)) squares[target] = isnan(known) ? interpolated : known;
  }
  return OK;
}

/* Without weights, the residuals of the check are the user's but for their sign and unit. */
static PetscErrorCode find_residuals(sweep *w, const solutions *x, const bounded_outcome *outcomes,
                                     double *squares)
{
  const problem *p = w->core->problem;
  if (p->root_weights.values || p->e.reflectors.values)
    TRY(inputs_residuals(p->in, p->in->A, &p->in->B, x->targets, &w->x, w->coefficients, &w->residual));
  else
    block_scale(&w->residual, -p->data_scale);
  TRY(residual_squares(p, &w->residual, squares));
  if (!has_heavy_rows(&p->e.scales) && !p->e.reflectors.values && !w->core->fit->stiff) return OK;
  if (specification_has_own_alphas(&w->core->plan.spec)) return OK; /* the fit was not used */
  if (!is_bounded(w->core)) return fitted_residual_squares(w, x->points, squares);
  for (int64_t t = 0; t < x->count; t++) squares[t] = outcomes[t].residual;
  return OK;
}

/* Whether chi-squared for each degree of freedom is above 1 by a tenth, and by more than chance allows in 999
 * of 1000 cases. Its cube root is nearly normal (Wilson and Hilferty, 1931). */
static bool is_excessive(double chi_squared, double freedom)
{
  const double variance = 2 / (9 * freedom), quantile = 3.09;
  return chi_squared > 1.1 && cbrt(chi_squared) > 1 - variance + quantile * sqrt(variance);
}

/* |r|^2 / (m - dof) estimates the variance of a datum, unless the fit leaves next to nothing free. Where dof
 * is unknown, |r|^2 / m still bounds it from below. Correlated noise leaves a multiple of that in the
 * residual, and its sum of squares scatters as that of fewer independent rows. */
static PetscErrorCode find_noise(sweep *w, int64_t target, double norm, double dof)
{
  tikho_choice *c = &w->choices[target];
  const rule *r = w->core->plan.rule;
  const double stated = w->options->noise_std;
  const double freedom = (double)w->core->problem->e.data - (stated > 0 && isnan(dof) ? 0 : dof);
  noise_colours colours;
  TRY(noise_colours_of(w->core, target, c, &colours));
  const double estimate = freedom > 0.5 ? norm / sqrt(freedom * colours.residual) : NAN;
  const double rho = fmax(0, c->noise_correlation), independent = freedom * (1 - rho * rho) / (1 + rho * rho);
  /* The discrepancy principle sets the residual from the stated noise, so the one cannot test the other. */
  const bool imposed = r && r->prefers == WITHIN_ONE && !(w->findings[target] & RULE_FAILED);
  c->chi_squared = stated > 0 ? (estimate / stated) * (estimate / stated) : NAN;
  const bool excess = !imposed && is_excessive(c->chi_squared, independent);
  if (excess) w->findings[target] |= EXCESS_MISFIT;
  c->noise_std = stated == 0 || (excess && w->options->noise_may_rise) ? estimate : stated;
  return OK;
}

PetscErrorCode answer_describe(sweep *w, const solutions *x, const bounded_outcome *outcomes,
                               const double *penalty)
{
  core *c = w->core;
  const problem *p = c->problem;
  const int64_t count = p->targets;
  SCRATCH(double, figures, 2 * count);
  double *residual = figures, *error = figures + count;
  TRY(problem_leave(p, x->targets, true, &w->x));
  TRY(sweep_allocate_coefficients(w));
  TRY(covariates_fit(p, x->targets, &w->x, w->coefficients));
  TRY(find_residuals(w, x, outcomes, residual));
  TRY(relative_errors(&p->in->truth, x->targets, &w->x, error));
  double robust = 0; /* under a loss, outliers are no part of the noise */
  if (is_reweighted(w->options)) TRY(residual_deviation(&p->in->weights, &w->residual, &robust));

  for (int64_t t = 0; t < count; t++) {
    tikho_choice *choice = &w->choices[t];
    const double unbounded_dof = choice->dof;
    choice->residual_norm = p->data_scale * sqrt(residual[t]);
    choice->solution_norm = problem_penalty_unit(p) * sqrt(penalty[t]);
    choice->intercept = p->in->intercept ? w->coefficients[t] : NAN;
    choice->error = error[t];
    if (outcomes && is_bounded(c)) choice->dof = outcomes[t].dof + (double)p->e.eliminated;
    TRY(find_noise(w, t, robust > 0 ? robust * sqrt((double)p->e.data) : choice->residual_norm,
                   isnan(choice->dof) ? unbounded_dof : choice->dof));
    if (!x->converged[t] || w->findings[t] & IN_GAP) w->findings[t] |= X_UNCONVERGED;
  }
  return OK;
}

PetscErrorCode answer_choices(sweep *w)
{
  core *c = w->core;
  const problem *p = c->problem;
  const int64_t count = p->targets;
  SCRATCH_SOLUTIONS(x, c, count);
  SCRATCH_BLOCK(residuals, p->in->A->rows, count);
  SCRATCH(bounded_outcome, outcomes, count);
  for (int64_t t = 0; t < count; t++) {
    x.targets[t] = t;
    x.points[t] = core_point(c, w->choices[t].point);
  }
  x.residuals = &residuals;
  x.expanded = w->x.values;
  if (x.expanded) block_replace(&x.X, &w->x);
  TRY(solve_within_bounds(c, &x, outcomes));
  block_replace(&w->x, &x.X);
  block_replace(&w->residual, &residuals);
  SCRATCH(double, penalty, count);
  TRY(exact_dof(w));
  TRY(equations_penalty_squares(&p->e, &w->x, penalty));
  TRY(answer_describe(w, &x, outcomes, penalty));
  return columns_share(w);
}

PetscErrorCode answer_least_deviations(sweep *w)
{
  const inputs *in = w->core->problem->in;
  tikho_choice *choice = &w->choices[0];
  least_deviations found = {&w->x, &w->residual, w->coefficients, choice->solution_norm, true};
  TRY(minimise_deviations(w->core, choice->point.alpha, &found));
  COPIED_BLOCK(weighted, &w->residual);
  for (int64_t i = 0; i < weighted.rows->count; i++) weighted.values[i] *= sqrt(in->user_weights->values[i]);
  TRY(block_column_norms(&weighted, &choice->residual_norm));
  TRY(relative_errors(&in->truth, &(int64_t){0}, &w->x, &choice->error));
  choice->solution_norm = found.solution_norm;
  if (in->intercept) choice->intercept = w->coefficients[0];
  if (!found.converged) w->findings[0] |= X_UNCONVERGED;
  return columns_share(w);
}

/* No x is returned, but the figures of the sweep rest on the fit, which uneven sizes can mislead. So the
 * least regularised solution of the first target is checked for them all. */
PetscErrorCode answer_nothing(sweep *w)
{
  const scales *sizes = &w->core->problem->e.scales;
  if (is_bounded(w->core) || !(has_uneven_rows(sizes) || has_uneven_columns(sizes))) return OK;
  SCRATCH_SOLUTIONS(x, w->core, 1);
  x.points[0] = w->grid.points[w->grid.count - 1];
  TRY(solve_within_bounds(w->core, &x, NULL));
  w->last_point_failed = !x.converged[0];
  return OK;
}

PetscErrorCode answer_spectrum(sweep *w)
{
  const problem *p = w->core->problem;
  /* With a penalty, an iteration has only a quadrature on values of its own choosing. */
  if (!fit_offers(w->core->fit, w->core->problem->e.L ? TRIPLETS : SPECTRUM)) return OK;
  spectrum model;
  TRY(w->core->fit->methods->describe(w->core->fit, 0, 1, &model));
  NEW(w->spectrum, 3 * model.count + 1);
  double *sigma = w->spectrum, *beta = sigma + model.count, *filters = beta + model.count;
  for (int64_t i = 0; i < model.count; i++) {
    sigma[i] = model.sigma[i] * p->matrix_scale / p->in->penalty_scale;
    beta[i] = model.beta[i] * p->data_scale;
    if (w->choices)
      filters[i] =
          filter_at(core_point(w->core, w->choices[0].point), i, model.sigma[i], model.sigma[0]).kept;
  }
  w->result.spectrum.count = model.count;
  w->result.spectrum.ritz = model.ritz;
  w->result.spectrum.sigma = sigma;
  w->result.spectrum.beta = beta;
  w->result.spectrum.filter = w->choices ? filters : NULL;
  return OK;
}
