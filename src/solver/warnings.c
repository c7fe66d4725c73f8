/* What a user should know before trusting the answer. */
#include "solver/solver.h"

#include <stdarg.h>

void warn(solver *s, const char *code, const char *format, ...)
{
  for (int i = 0; i < s->sweep.result.warning_count; i++)
    if (i == MAX_WARNINGS - 1 || !strcmp(s->sweep.warnings[i].code, code)) return;
  tikho_warning *w = &s->sweep.warnings[s->sweep.result.warning_count++];
  va_list arguments;
  va_start(arguments, format);
  w->code = code;
  vsnprintf(w->text, sizeof w->text, format, arguments);
  va_end(arguments);
}

static void warn_for_targets(solver *s, int64_t count, const char *code, const char *text)
{
  const int64_t targets = s->sweep.result.targets;
  if (count && targets == 1)
    warn(s, code, "%s", text);
  else if (count)
    warn(s, code, "for %" PRId64 " of %" PRId64 " targets, %s", count, targets, text);
}

static void warn_of_failed_rule(solver *s, int64_t count)
{
  const preference prefers = s->plan.rule ? s->plan.rule->prefers : LOWEST;
  if (prefers == WITHIN_ONE)
    warn_for_targets(s, count, "discrepancy_unreached",
                     "no point fits the data to within the stated noise, so the least regularised was taken; "
                     "the noise level may be too low");
  else if (prefers == CORNER)
    warn_for_targets(s, count, "no_corner",
                     "the L-curve has no corner on this grid, so the least regularised point was taken");
  else
    warn_for_targets(s, count, "no_minimum",
                     "the rule has no minimum inside this grid, so the least regularised point was taken");
}

static const char *remedy_for_failed_check(const solver *s)
{
  if (s->problem.centring_error >= s->sweep.failed_check)
    return "rows differ widely both in weight and in size, which swamps the intercept: put it all in the "
           "weights";
  return s->plan.method->direct && !s->given.U
             ? "rows or columns of very different sizes may need more memory or processes"
             : "the method svd can do more where rows or columns differ widely in size";
}

static void warn_of_choices(solver *s)
{
  const sweep *w = &s->sweep;
  int64_t unconverged = 0, unsettled = 0, edge = 0, failed = 0, unscored = 0, exact = 0;
  for (int64_t t = 0; t < w->result.targets; t++) {
    const tikho_choice *c = &w->choices[t];
    unconverged += !c->converged && !(w->findings[t] & EXTRA_UNCONVERGED);
    unsettled += c->converged && w->findings[t] & UNSETTLED;
    failed += (w->findings[t] & RULE_FAILED) != 0;
    unscored += (w->findings[t] & UNSCORED) != 0;
    exact += is_auto(s->options.rule) && w->grid.count > 1 && c->dof > 0.95 * (double)s->problem.e.data;
    edge += c->at_edge && !(w->findings[t] & ~NEAR_TOP) && c->residual_norm > 0;
  }
  if (w->failed_check > 0)
    warn(s, "failed_check",
         "a solution was tested against A and b, and is out by at least %.1g, which is more than the "
         "tolerance; %s",
         w->failed_check, remedy_for_failed_check(s));
  warn_for_targets(
      s, unconverged, "not_converged",
      w->failed_check > 0 ? "the solution is not right to the tolerance"
      : s->given.U
          ? "the solution needs more singular triplets than were saved; truncate with --rank, or save more"
          : "the solution did not converge; allow more iterations, a larger alpha or a looser tolerance");
  warn_for_targets(s, unsettled, "unsettled",
                   "the search stopped at its limit while less regularisation still looked better");
  warn_for_targets(s, unscored, "unscored",
                   "the rule has no finite score on this grid, so the least regularised point was taken");
  warn_for_targets(s, edge, "at_edge",
                   grid_automatic(w->wanted)
                       ? "the best point is at the end of the range searched; if x is near zero, the rule "
                         "sees no signal in b"
                       : "the best point is at the edge of the grid; a wider grid may hold a better one");
  warn_of_failed_rule(s, failed);
  warn_for_targets(s, exact, "interpolates",
                   "no noise could be told from the signal, so the data are fitted almost exactly; if they "
                   "are noisy, give --noise-std");
}

static void warn_of_grid(solver *s)
{
  const sweep *w = &s->sweep;
  const tikho_column *c = w->columns;
  int64_t unconverged = 0;
  while (strcmp(c->name, "converged") != 0) c++;
  for (int64_t i = 0; i < w->result.swept_targets * w->grid.count; i++) unconverged += c->values[i] != 1;
  if (unconverged && w->grid.count > 1 && !(w->choices && grid_automatic(w->wanted)))
    warn(s, "points_unconverged",
         "%" PRId64 " of %" PRId64 " points did not converge, and could not be chosen", unconverged,
         w->result.swept_targets * w->grid.count);
  if (w->ties && w->ties == w->grid.ranks)
    warn(s, "tied_ranks",
         "the truncation splits equal singular values, so the solution is one of many; keep them all, or "
         "none");
  else if (w->ties && !w->wanted->rank.automatic)
    warn(s, "tied_ranks", "%" PRId64 " of the ranks split equal singular values, and could not be chosen",
         w->ties);
}

/* Neighbours in the first target's weighted residual. Pairs that straddle two processes count too. */
static PetscErrorCode residual_correlation(const solver *s, double *correlation)
{
  const block *R = &s->sweep.residual;
  const layout *l = R->rows;
  const double *row_scale = s->problem.root_weights.values;
  SCRATCH(double, ends, 2 + 2 * (int64_t)l->processes);
  double *sums = ends + 2 * (int64_t)l->processes, previous = 0;
  for (int64_t i = 0; i < l->count; i++) {
    const double r = (row_scale ? row_scale[i] : 1) * block_row(R, i)[0] / s->problem.data_scale;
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

PetscErrorCode warnings_collect(solver *s)
{
  const problem *p = &s->problem;
  const bool chose = s->plan.rule && s->sweep.grid.count > 1;
  if (s->sweep.choices) warn_of_choices(s);
  warn_of_grid(s);
  double correlation = 0;
  if (chose && s->sweep.choices[0].converged) TRY(residual_correlation(s, &correlation));
  /* The fit itself colours what it leaves of white noise, the more so the more of the data it uses up. */
  const double m = (double)p->e.data, used = chose ? fmax(0, s->sweep.choices[0].dof / m) : 0;
  if (correlation > fmax(0.25, 4 / sqrt(m)) + used / 2)
    warn(s, "correlated_residual",
         "neighbouring residuals are correlated (%.2f): either the noise is, and alpha may be too small, "
         "or signal was left in them, and it is too large. Compare --select quasi",
         correlation);
  if (chose && solver_bounded(s))
    warn(s, "chosen_without_bounds",
         "alpha was chosen on the problem without its bounds, which the sweep describes; x obeys them");
  if (p->untouched)
    warn(s, "untouched",
         "no datum touches %" PRId64 " of the %" PRId64 " unknowns: the penalty and the prior alone set them",
         p->untouched, s->sweep.result.n);
  if (p->constant)
    warn(s, "constant_columns", "the intercept accounts for %" PRId64 " constant column%s", p->constant,
         p->constant > 1 ? "s" : "");
  if (s->fit->shared_null)
    warn(s, "shared_null_space",
         "A and the penalty share a null vector, so x is the solution of minimum norm");
  return OK;
}
