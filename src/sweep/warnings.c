#include "sweep/warnings.h"

#include "sweep/columns.h"
#include "sweep/residual_shape.h"

#include <stdarg.h>

void warn(sweep *w, const char *code, const char *format, ...)
{
  for (int i = 0; i < w->result.warning_count; i++)
    if (i == MAX_WARNINGS - 1 || !strcmp(w->warnings[i].code, code)) return;
  tikho_warning *next = &w->warnings[w->result.warning_count++];
  va_list arguments;
  va_start(arguments, format);
  next->code = code;
  vsnprintf(next->text, sizeof next->text, format, arguments);
  va_end(arguments);
}

void warn_of_point(sweep *w, int64_t target, int64_t point)
{
  double *converged = columns_converged(w) + target * w->grid.count + point;
  if (*converged == 1)
    warn(w, "solutions_unconverged",
         "the solutions at some points failed the final check; use only those that the sweep marks as "
         "converged");
  *converged = 0;
}

#define ITERATE_MORE "; allow more iterations, or use a larger alpha or a looser tolerance"
#define TOOK_LEAST ", so the least regularised point was taken; "

static int64_t count_findings(const sweep *w, unsigned flags)
{
  int64_t count = 0;
  for (int64_t t = 0; t < w->result.targets; t++) count += (w->findings[t] & flags) != 0;
  return count;
}

static const char *advice_for_failed_check(const core *c)
{
  const problem *p = c->problem;
  if (p->centring_error >= c->failed_check && p->basis.count == p->in->intercept && !p->in->noise.W)
    return "The rows differ widely both in weight and in size, which spoils the intercept. Scale the rows "
           "alike, and put the whole difference in the weights";
  if (p->centring_error >= c->failed_check)
    return "Removing the covariates has mixed very heavy rows into the others. Make the covariates columns "
           "of "
           "A instead, and leave them out of a penalty matrix";
  return fit_offers(c->fit, DIRECT) && !c->plan.demand.saved.U
             ? "If rows or columns differ widely in size, give the run more memory or processes"
             : "If rows or columns differ widely in size, use the method svd";
}

static void warn_of_choices(sweep *w)
{
  const core *c = w->core;
  const int64_t targets = w->result.targets, failed = count_findings(w, RULE_FAILED);
  const preference prefers = c->plan.rule ? c->plan.rule->prefers : LOWEST;
  int64_t unsettled = 0, edge = 0, exact = 0;
  for (int64_t t = 0; t < targets; t++) {
    const tikho_choice *choice = &w->choices[t];
    unsettled += choice->converged && w->findings[t] & UNSETTLED;
    exact +=
        is_auto(w->options->rule) && w->grid.count > 1 && choice->dof > 0.95 * (double)c->problem->e.data;
    edge += choice->at_edge && !(w->findings[t] & ~(NEAR_TOP | X_UNCONVERGED | EXCESS_MISFIT)) &&
            choice->residual_norm > 0;
  }
  if ((w->options->uncertainty || w->options->ensemble) && isnan(w->choices[0].noise_std))
    warn(w, "noise_unknown",
         "there are no error bars, since the fit leaves no residual to estimate the noise from; give "
         "the noise level");
  if (c->failed_check > 0)
    warn(w, "failed_check",
         "a solution was tested against A and b, and its relative error is at least %.1g. %s",
         c->failed_check, advice_for_failed_check(c));

  const struct {
    int64_t count; /* of the targets that it concerns */
    const char *code, *text;
  } rows[] = {
      {count_findings(w, ERROR_BARS_UNCONVERGED), "probes_unconverged",
       "the solves behind the error bars did not converge, so the bars are probably too small" ITERATE_MORE},
      {count_findings(w, RECOVERY_UNCONVERGED), "recovery_unconverged",
       "the recovered model did not converge" ITERATE_MORE},
      {count_findings(w, ENSEMBLE_UNCONVERGED), "ensemble_unconverged",
       "a refit of the ensemble did not converge" ITERATE_MORE},
      {count_findings(w, X_UNCONVERGED), "not_converged",
       c->failed_check > 0 ? "the solution is not right to the tolerance, so do not rely on it"
       : c->plan.demand.saved.U
           ? "the solution needs more singular triplets than were saved; truncate to a rank, or save more"
           : "the solution did not converge" ITERATE_MORE},
      {unsettled, "unsettled",
       "the search stopped at its limit while less regularisation still looked better; allow more iterations "
       "or more memory"},
      {count_findings(w, UNSCORED), "unscored",
       "the rule has no finite score on this grid" TOOK_LEAST "try larger alphas, or another rule"},
      {edge, "at_edge",
       grid_automatic(w->wanted)
           ? "the best point is at the end of the range searched. If x is near zero, the rule found no "
             "signal "
             "in b; check that the rows of A and b belong together"
           : "the best point is at the edge of the grid; widen the grid, which may hold a better one"},
      {prefers == WITHIN_ONE ? failed : 0, "discrepancy_unreached",
       "no point fits the data to within the stated noise" TOOK_LEAST
       "check that the noise level is not too low"},
      {prefers == CORNER ? failed : 0, "no_corner",
       "the L-curve has no corner on this grid" TOOK_LEAST "widen the grid, or use the default rule"},
      {prefers != WITHIN_ONE && prefers != CORNER ? failed : 0, "no_minimum",
       "the rule has no minimum inside this grid" TOOK_LEAST "widen the grid, or use the default rule"},
      {exact, "interpolates",
       "the rule found no noise in the data, so they are fitted almost exactly; if they are noisy, give "
       "the noise level"},
      {count_findings(w, EXCESS_MISFIT), "excess_misfit",
       w->options->noise_may_rise
           ? "chi-squared shows more misfit than the stated deviations allow, so the noise level, and any "
             "error bars and ensemble, were taken from the residual. Give the noise level to keep it fixed"
           : "chi-squared shows more misfit than the stated noise level allows. Either alpha is too large, "
             "or the level is too low, and any error bars are then too narrow"},
  };
  for (int i = 0; i < LENGTH(rows); i++)
    if (rows[i].count && targets == 1)
      warn(w, rows[i].code, "%s", rows[i].text);
    else if (rows[i].count)
      warn(w, rows[i].code, "for %" PRId64 " of %" PRId64 " targets, %s", rows[i].count, targets,
           rows[i].text);
}

static void warn_of_grid(sweep *w)
{
  const double *converged = columns_converged(w);
  const int64_t points = w->result.swept_targets * w->grid.count;
  int64_t unconverged = 0;
  for (int64_t i = 0; i < points; i++) unconverged += converged[i] != 1;
  if (unconverged && w->grid.count > 1 && !(w->choices && grid_automatic(w->wanted)))
    warn(w, "points_unconverged",
         "%" PRId64 " of %" PRId64 " points did not converge, and could not be chosen" ITERATE_MORE,
         unconverged, points);
  if (w->ties && w->ties == w->grid.ranks)
    warn(
        w, "tied_ranks",
        "the truncation cuts between equal singular values, so the solution is one of many; take a rank that "
        "keeps all of them, or none");
  else if (w->ties && !w->wanted->rank.automatic)
    warn(w, "tied_ranks",
         "%" PRId64 " of the ranks cut between equal singular values, and were left out of the choice",
         w->ties);
}

static PetscErrorCode warn_of_residual(sweep *w, bool chose)
{
  residual_shape shape;
  if (!w->choices[0].converged) return OK;
  TRY(residual_shape_of(w, chose, &shape));
  if (shape.mean != 0)
    warn(w, "residual_mean",
         "the residual has a mean of %.3g. If the data may have an offset, fit an intercept", shape.mean);
  if (shape.outliers)
    warn(w, "outliers",
         "%" PRId64 " of the %" PRId64 " rows %s, with a residual beyond %.1f robust deviations. "
         "Use the loss huber, or give weights if some rows are known to be noisier",
         shape.outliers, w->core->problem->e.data,
         shape.outliers > 1 ? "look like outliers" : "looks like an outlier", shape.threshold);
  if (shape.correlation != 0 && !w->core->plan.spec.by_runs)
    warn(w, "correlated_residual",
         "neighbouring residuals are correlated (%.2f). %s Look at the residuals in the report, and at the "
         "solutions for other alphas",
         shape.correlation,
         w->choices[0].noise_correlation > 0 ? "The rule took that for correlated noise, and allowed for it. "
                                               "If it is signal, alpha is too large."
                                             : "If the noise is correlated, alpha may be too small. If "
                                               "signal was left unfitted, alpha is too large.");
  return OK;
}

static void warn_of_covariates(sweep *w)
{
  const problem *p = w->core->problem;
  const inputs *in = p->in;
  const bool further = p->basis.count > in->intercept;
  if (p->absorbed && !further)
    warn(w, "constant_columns", "%" PRId64 " constant column%s nothing to the intercept, and can be dropped",
         p->absorbed, p->absorbed > 1 ? "s add" : " adds");
  else if (p->absorbed)
    warn(w, "constant_columns",
         "%" PRId64 " penalised column%s nothing to the covariates, and can be dropped", p->absorbed,
         p->absorbed > 1 ? "s add" : " adds");
  if (p->basis.rank == p->basis.count) return;
  int64_t first = 0;
  while (covariate_basis_uses(&p->basis, first)) first++;
  const int64_t column = first - inputs_first_unpenalised(in);
  warn(w, "dependent_covariates",
       "%" PRId64 " of the covariates and unpenalised columns repeat those before them, and have the "
       "coefficient 0. The first is "
       "%s %" PRId64 ", counting from 1. The fit is right, but the other coefficients are relative to these",
       p->basis.count - p->basis.rank, column < 0 ? "covariate" : "column",
       1 + (column < 0 ? first - in->intercept : in->unpenalised.indices[column]));
}

PetscErrorCode warnings_collect(sweep *w)
{
  const problem *p = w->core->problem;
  const bool chose = w->core->plan.rule && w->grid.count > 1;
  if (w->choices) warn_of_choices(w);
  warn_of_grid(w);
  if (w->core->plan.spec.by_runs)
    warn(w, "validated_by_runs",
         "neighbouring rows are alike in their features and their errors, so leave-one-out would overfit. "
         "The choice was "
         "made by holding out %d runs of consecutive rows in turn. If the rows fall into groups, give those "
         "as the folds",
         w->options->folds);
  if (w->choices) TRY(warn_of_residual(w, chose));
  const bool own_alphas = specification_has_own_alphas(&w->core->plan.spec);
  if ((chose || own_alphas) && is_bounded(w->core) &&
      !specification_chooses_within_bounds(&w->core->plan.spec))
    warn(w, "chosen_without_bounds",
         own_alphas ? "x obeys the bounds, but the alphas were chosen without them"
                    : "x obeys the bounds, but alpha was chosen without them, and the sweep shows the "
                      "unbounded solutions. "
                      "To compare bounded ones, give a list of alphas and the rule none");
  if (p->untouched)
    warn(w, "untouched",
         "the data say nothing about %" PRId64 " of the %" PRId64
         " unknowns, whose columns are zero. Their values come from the penalty and the prior, so do not "
         "interpret them",
         p->untouched, w->result.n);
  warn_of_covariates(w);
  if (w->core->fit->shared_null)
    warn(w, "shared_null_space",
         "neither A nor the penalty determines some part of x, so the solution of least norm was taken; add "
         "the "
         "identity as a penalty term to settle that part");
  return OK;
}
