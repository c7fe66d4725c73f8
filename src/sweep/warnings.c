#include "sweep/warnings.h"

#include "sweep/columns.h"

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
         "the solutions at some points fell short when they were formed, and are marked as not converged");
  *converged = 0;
}

static void warn_for_targets(sweep *w, int64_t count, const char *code, const char *text)
{
  const int64_t targets = w->result.targets;
  if (count && targets == 1)
    warn(w, code, "%s", text);
  else if (count)
    warn(w, code, "for %" PRId64 " of %" PRId64 " targets, %s", count, targets, text);
}

static void warn_of_failed_rule(sweep *w, int64_t count)
{
  const preference prefers = w->core->plan.rule ? w->core->plan.rule->prefers : LOWEST;
  if (prefers == WITHIN_ONE)
    warn_for_targets(w, count, "discrepancy_unreached",
                     "no point fits the data to within the stated noise, so the least regularised was taken; "
                     "the noise level may be too low");
  else if (prefers == CORNER)
    warn_for_targets(w, count, "no_corner",
                     "the L-curve has no corner on this grid, so the least regularised point was taken");
  else
    warn_for_targets(w, count, "no_minimum",
                     "the rule has no minimum inside this grid, so the least regularised point was taken");
}

static const char *remedy_for_failed_check(const sweep *w)
{
  if (w->core->problem->centring_error >= w->core->failed_check)
    return "rows differ widely both in weight and in size, which swamps the intercept: put it all in the "
           "weights";
  return fit_offers(w->core->fit, DIRECT) && !w->core->plan.demand.saved.U
             ? "rows or columns of very different sizes may need more memory or processes"
             : "the method svd can do more where rows or columns differ widely in size";
}

/* Of what was asked for beside x. */
static void warn_of_extras(sweep *w)
{
  static const struct {
    finding flag;
    const char *code, *text;
  } extras[] = {
      {ERROR_BARS_UNCONVERGED, "probes_unconverged",
       "the probes for the uncertainty did not converge, so it is likely too small"},
      {RECOVERY_UNCONVERGED, "recovery_unconverged", "the recovered model did not converge"},
      {ENSEMBLE_UNCONVERGED, "ensemble_unconverged", "a refit of the ensemble did not converge"},
  };
  if ((w->options->uncertainty || w->options->ensemble) && isnan(w->choices[0].noise_std))
    warn(w, "noise_unknown",
         "the fit leaves no residual to estimate the noise from, so there are no error bars; give "
         "--noise-std");
  for (int i = 0; i < LENGTH(extras); i++)
    for (int64_t t = 0; t < w->result.targets; t++)
      if (w->findings[t] & extras[i].flag)
        warn(w, extras[i].code, "%s; allow more iterations, a larger alpha or a looser tolerance",
             extras[i].text);
}

static void warn_of_choices(sweep *w)
{
  int64_t unconverged = 0, unsettled = 0, edge = 0, failed = 0, unscored = 0, exact = 0;
  for (int64_t t = 0; t < w->result.targets; t++) {
    const tikho_choice *c = &w->choices[t];
    unconverged += (w->findings[t] & X_UNCONVERGED) != 0;
    unsettled += c->converged && w->findings[t] & UNSETTLED;
    failed += (w->findings[t] & RULE_FAILED) != 0;
    unscored += (w->findings[t] & UNSCORED) != 0;
    exact +=
        is_auto(w->options->rule) && w->grid.count > 1 && c->dof > 0.95 * (double)w->core->problem->e.data;
    edge += c->at_edge && !(w->findings[t] & ~(NEAR_TOP | X_UNCONVERGED)) && c->residual_norm > 0;
  }
  if (w->core->failed_check > 0)
    warn(w, "failed_check",
         "a solution was tested against A and b, and is out by at least %.1g, which is more than the "
         "tolerance; %s",
         w->core->failed_check, remedy_for_failed_check(w));
  warn_for_targets(
      w, unconverged, "not_converged",
      w->core->failed_check > 0 ? "the solution is not right to the tolerance"
      : w->core->plan.demand.saved.U
          ? "the solution needs more singular triplets than were saved; truncate with --rank, or save more"
          : "the solution did not converge; allow more iterations, a larger alpha or a looser tolerance");
  warn_for_targets(w, unsettled, "unsettled",
                   "the search stopped at its limit while less regularisation still looked better");
  warn_for_targets(w, unscored, "unscored",
                   "the rule has no finite score on this grid, so the least regularised point was taken");
  warn_for_targets(w, edge, "at_edge",
                   grid_automatic(w->wanted)
                       ? "the best point is at the end of the range searched; if x is near zero, the rule "
                         "sees no signal in b"
                       : "the best point is at the edge of the grid; a wider grid may hold a better one");
  warn_of_failed_rule(w, failed);
  warn_for_targets(w, exact, "interpolates",
                   "no noise could be told from the signal, so the data are fitted almost exactly; if they "
                   "are noisy, give --noise-std");
}

static void warn_of_grid(sweep *w)
{
  const double *converged = columns_converged(w);
  int64_t unconverged = 0;
  for (int64_t i = 0; i < w->result.swept_targets * w->grid.count; i++) unconverged += converged[i] != 1;
  if (unconverged && w->grid.count > 1 && !(w->choices && grid_automatic(w->wanted)))
    warn(w, "points_unconverged",
         "%" PRId64 " of %" PRId64 " points did not converge, and could not be chosen", unconverged,
         w->result.swept_targets * w->grid.count);
  if (w->ties && w->ties == w->grid.ranks)
    warn(w, "tied_ranks",
         "the truncation splits equal singular values, so the solution is one of many; keep them all, or "
         "none");
  else if (w->ties && !w->wanted->rank.automatic)
    warn(w, "tied_ranks", "%" PRId64 " of the ranks split equal singular values, and could not be chosen",
         w->ties);
}

/* Neighbours in the first target's weighted residual. Pairs that straddle two processes count too. */
static PetscErrorCode residual_correlation(const sweep *w, double *correlation)
{
  const block *R = &w->residual;
  const layout *l = R->rows;
  const double *row_scale = w->core->problem->root_weights.values;
  SCRATCH(double, ends, 2 + 2 * (int64_t)l->processes);
  double *sums = ends + 2 * (int64_t)l->processes, previous = 0;
  for (int64_t i = 0; i < l->count; i++) {
    const double r = (row_scale ? row_scale[i] : 1) * block_row(R, i)[0] / w->core->problem->data_scale;
    sums[0] += r * previous, sums[1] += r * r;
    if (i == 0) ends[2 * (int64_t)l->process] = r;
    ends[2 * l->process + 1] = previous = r;
  }
  TRY(sum_all(l->comm, 2 + 2 * (int64_t)l->processes, ends));
  for (int64_t p = 1; p < l->processes; p++)
    if (l->starts[p] > 0 && l->starts[p] < l->starts[p + 1])
      sums[0] += ends[2 * p] * ends[2 * layout_owner(l, l->starts[p] - 1) + 1];
  *correlation = sums[1] > 1e-14 * (double)l->size ? sums[0] / sums[1] : 0;
  return OK;
}

PetscErrorCode warnings_collect(sweep *w)
{
  const problem *p = w->core->problem;
  const bool chose = w->core->plan.rule && w->grid.count > 1;
  if (w->choices) warn_of_extras(w);
  if (w->choices) warn_of_choices(w);
  warn_of_grid(w);
  double correlation = 0;
  if (chose && w->choices[0].converged) TRY(residual_correlation(w, &correlation));
  /* The fit itself colours what it leaves of white noise, the more so the more of the data it uses up. */
  const double m = (double)p->e.data, used = chose ? fmax(0, w->choices[0].dof / m) : 0;
  if (correlation > fmax(0.25, 4 / sqrt(m)) + used / 2)
    warn(w, "correlated_residual",
         "neighbouring residuals are correlated (%.2f): either the noise is, and alpha may be too small, "
         "or signal was left in them, and it is too large. Compare --select quasi",
         correlation);
  if (chose && is_bounded(w->core))
    warn(w, "chosen_without_bounds",
         "alpha was chosen on the problem without its bounds, which the sweep describes; x obeys them");
  if (p->untouched)
    warn(w, "untouched",
         "no datum touches %" PRId64 " of the %" PRId64 " unknowns: the penalty and the prior alone set them",
         p->untouched, w->result.n);
  if (p->constant)
    warn(w, "constant_columns", "the intercept accounts for %" PRId64 " constant column%s", p->constant,
         p->constant > 1 ? "s" : "");
  if (w->core->fit->shared_null)
    warn(w, "shared_null_space",
         "A and the penalty share a null vector, so x is the solution of minimum norm");
  return OK;
}
