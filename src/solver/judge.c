/* Evaluates the grid for a batch of targets at a time, and turns scores into choices. */
#include "fit/model.h"
#include "solver/solver.h"
#include "solver/verdict.h"
#include "validate/leave_one_out.h"

enum { TABLE_ENTRIES = 1 << 19 };

typedef struct {
  solver *s;
  terms terms;
  double *scores;
  bool *allowed, *tied;
  table mean; /* over all targets, when they share a choice */
  int64_t reach;
} court;

static void court_destroy(court *c)
{
  free_scratch(&c->scores);
  free_scratch(&c->allowed);
  free_scratch(&c->tied);
  table_destroy(&c->mean);
}

static double noise_variance(const solver *s)
{
  const double deviation = s->options.noise_std / s->problem.data_scale;
  return deviation * deviation;
}

/* What the deciding rule needs; for the targets that are shown, also whatever else the fit knows cheaply. */
static quantity_set quantities(const solver *s, bool shown)
{
  quantity_set set = SET(RESIDUAL) | SET(PENALTY) | SET(CONVERGED) | SET(DOF) | SET(FREEDOM) |
                     (s->plan.rule ? s->plan.rule->needs : 0);
  const bool modelled = s->fit->methods->describe,
             traced = s->plan.demand.quantities & TRACES || s->fit->methods->left_vectors;
  if (!traced) set &= ~TRACES;
  if (shown && traced) set |= SET(DOF_SQUARE) | (modelled ? SET(LOG_DET) | SET(RISK) : 0);
  if (shown && (traced || s->plan.rule)) set |= SET(BEND) | SET(CHANGE);
  return set | (shown && s->in.truth.values ? SET(ERROR) : 0);
}

static PetscErrorCode evaluate(solver *s, int64_t first, int64_t count, table *t)
{
  const grid *g = &s->sweep.grid;
  TRY(table_create(quantities(s, first < s->sweep.result.swept_targets), first, count, g->count, g->points,
                   t));
  t->noise_variance = noise_variance(s);
  t->column_span = s->problem.e.scales.column_span;
  TRY(fit_evaluate(s->fit, t));
  if (t->values[LOO]) TRY(leave_one_out(&s->problem, s->fit, g, t));
  if (t->values[CV]) errors_report(&s->sweep.search.validation, 0, CV, CV_SE, t);
  if (t->values[HOLDOUT]) errors_report(&s->sweep.search.validation, 0, HOLDOUT, HOLDOUT_SE, t);
  return OK;
}

static curve curve_of(const solver *s, const table *t, int64_t row)
{
  curve c = {.grid = &s->sweep.grid,
             .data = (double)s->problem.e.data,
             .intercept = s->problem.e.centred,
             .unpenalised = (double)s->fit->unpenalised,
             .noise_variance = noise_variance(s)};
  for (int q = 0; q < QUANTITIES; q++) c.values[q] = t->values[q] ? table_row(t, q, row) : NULL;
  return c;
}

/* The columns of one target, and what each rule that the table can serve would pick for it. */
static PetscErrorCode show(court *j, const table *t, int64_t row)
{
  solver *s = j->s;
  const curve c = curve_of(s, t, row);
  const int64_t target = t->first_target + row;
  tikho_pick *picks = s->sweep.picks + target * TIKHO_MAX_PICKS;
  int count = 0;
  TRY(columns_record_curve(s, target, &c));
  for (const rule *r = rules; r < rules + rule_count; r++) {
    if (r->needs & ~t->wanted || !rule_defined(r, grid_axes(s->sweep.wanted)) ||
        (r->needs_noise && c.noise_variance == 0))
      continue;
    const verdict v = verdict_reach(&(terms){r, j->tied, .open_alpha = j->terms.open_alpha, .window = 1}, &c,
                                    j->scores, j->allowed);
    TRY(columns_record_scores(s, target, r, j->scores));
    if (r != s->plan.rule && c.grid->count > 1 && v.converged && !v.failed && !v.unscored && !v.reach)
      picks[count++] = (tikho_pick){r->name, verdict_point(&v, c.grid)};
  }
  if (s->sweep.choices) s->sweep.choices[target].picks = picks, s->sweep.choices[target].pick_count = count;
  return OK;
}

static void decide(court *j, const table *t, int64_t row, int64_t first, int64_t end)
{
  sweep *w = &j->s->sweep;
  const curve c = curve_of(j->s, t, row);
  const verdict v = verdict_reach(&j->terms, &c, j->scores, j->allowed);
  j->reach = max64(j->reach, v.reach);
  for (int64_t target = first; target < end; target++) {
    tikho_choice *choice = &w->choices[target];
    choice->point = verdict_point(&v, c.grid);
    choice->dof = c.values[DOF] ? verdict_value(&v, c.grid, c.values[DOF]) + c.intercept : NAN;
    choice->residual_norm = j->s->problem.data_scale * sqrt(verdict_value(&v, c.grid, c.values[RESIDUAL]));
    choice->converged = v.converged, choice->at_edge = v.at_edge;
    w->findings[target] = (v.reach ? UNSETTLED : 0) | (v.failed ? RULE_FAILED : 0) |
                          (v.unscored ? UNSCORED : 0) | (v.near_top ? NEAR_TOP : 0);
  }
}

/* A point has converged if it has for every target. Standard errors add in squares. */
static void add_to_mean(const table *t, int64_t row, double targets, table *mean)
{
  for (int q = 0; q < QUANTITIES; q++)
    for (int64_t i = 0; mean->values[q] && i < t->point_count; i++) {
      const double value = table_row(t, q, row)[i],
                   before = t->first_target + row ? mean->values[q][i] : q == CONVERGED;
      const bool error = q == LOO_SE || q == CV_SE || q == HOLDOUT_SE;
      mean->values[q][i] = q == CONVERGED ? before * value
                           : error        ? hypot(before, value / targets)
                                          : before + value / targets;
    }
}

static PetscErrorCode judge_batch(court *j, int64_t first, int64_t count)
{
  solver *s = j->s;
  SCOPED(table_destroy) table t = {0};
  TRY(evaluate(s, first, count, &t));
  for (int64_t row = 0; row < count; row++) {
    if (first < s->sweep.result.swept_targets) TRY(show(j, &t, row));
    if (j->mean.wanted)
      add_to_mean(&t, row, (double)s->problem.targets, &j->mean);
    else if (s->sweep.choices)
      decide(j, &t, row, first + row, first + row + 1);
    const bool all_wanted = !s->sweep.choices || !grid_automatic(s->sweep.wanted);
    for (int64_t i = 0; all_wanted && i < t.point_count; i++)
      if (table_row(&t, CONVERGED, row)[i] != 1 || (t.values[CV] && isnan(table_row(&t, CV, row)[i])))
        j->reach = t.point_count;
  }
  return t.values[ERROR] ? columns_record_errors(s, &t) : OK;
}

static PetscErrorCode find_ties(court *j)
{
  sweep *w = &j->s->sweep;
  fit *f = j->s->fit;
  NEW(j->tied, w->grid.ranks);
  j->terms.tied = j->tied;
  j->terms.known_ranks = min64(w->result.m, w->result.n);
  w->ties = 0;
  if (!(grid_axes(w->wanted) & RANK_AXIS)) return OK;
  spectrum model;
  TRY(f->methods->describe(f, 0, 1, &model));
  if (f->complete) j->terms.known_ranks = model.count;
  for (int64_t r = 0; r < w->grid.ranks; r++)
    w->ties += j->tied[r] = model_splits_tie(&model, w->grid.points[r].rank);
  return OK;
}

/* The first point of an automatic grid at or below the required alpha, or else the last. */
static int64_t required_point(const sweep *w)
{
  if (!grid_alpha_automatic(w->wanted)) return 0;
  int64_t i = 0;
  while (i + w->grid.ranks < w->grid.count && w->grid.points[i].alpha > w->search.required_alpha)
    i += w->grid.ranks;
  return i;
}

static PetscErrorCode open_court(solver *s, court *j)
{
  sweep *w = &s->sweep;
  const rule *r = s->plan.rule;
  j->s = s;
  j->terms = (terms){.rule = r,
                     .one_se = s->options.one_se && r && r->standard_error,
                     .cautious = is_auto(s->options.rule) && r && r->needs & SET(FREEDOM),
                     .open_alpha = grid_alpha_automatic(w->wanted),
                     .saturated = s->fit->methods->describe &&
                                  (w->wanted->steps.automatic || grid_alpha_automatic(w->wanted)),
                     .more_ranks = w->wanted->rank.automatic && !s->fit->complete,
                     .dear = !s->fit->methods->describe,
                     .required = required_point(w),
                     .window = r && r->standard_error ? 10.1 : 101};
  NEW(j->scores, w->grid.count);
  NEW(j->allowed, w->grid.count);
  columns_destroy(w);
  if (!w->picks) NEW(w->picks, w->result.swept_targets * TIKHO_MAX_PICKS);
  if (!w->choices && (r || (w->grid.count == 1 && !grid_automatic(w->wanted)) || is_auto(s->options.rule))) {
    NEW(w->choices, w->result.targets);
    NEW(w->findings, w->result.targets);
  }
  if (s->options.shared && w->choices)
    TRY(table_create(quantities(s, false), 0, 1, w->grid.count, w->grid.points, &j->mean));
  return find_ties(j);
}

PetscErrorCode judge_grid(solver *s, int64_t *reach)
{
  const tikho_result *r = &s->sweep.result;
  SCOPED(court_destroy) court j = {0};
  TRY(open_court(s, &j));
  const int64_t batch = max64(1, TABLE_ENTRIES / s->sweep.grid.count),
                end = s->sweep.choices ? r->targets : r->swept_targets;
  for (int64_t first = 0, count; first < end; first += count) {
    count = min64(batch, (first < r->swept_targets ? r->swept_targets : end) - first);
    TRY(judge_batch(&j, first, count));
    if (first + count < end) TRY(solver_pause(s, "sweep", (double)(first + count) / (double)end));
  }
  if (j.mean.wanted) decide(&j, &j.mean, 0, 0, r->targets);
  *reach = j.reach;
  return OK;
}
