#include "sweep/score.h"

#include "choose/decay/decay.h"
#include "choose/decision.h"
#include "sweep/columns.h"
#include "sweep/general_decay.h"
#include "sweep/path.h"
#include "sweep/refit.h"

enum { TABLE_ENTRIES = 1 << 19 };

typedef struct {
  sweep *w;
  criteria criteria;
  double *scores;
  bool *tied;
  table mean; /* over all targets, when they share a choice */
  int64_t reach;
} scorer;

static void scorer_destroy(scorer *c)
{
  free_scratch(&c->scores);
  free_scratch(&c->tied);
  table_destroy(&c->mean);
}

static double noise_variance(const sweep *w)
{
  const double deviation = w->options->noise_std / w->core->problem->data_scale;
  return deviation * deviation;
}

/* What the deciding rule needs; for the targets that are shown, also whatever else the fit knows cheaply. */
static quantity_set quantities(const sweep *w, bool shown)
{
  quantity_set set = SET(RESIDUAL) | SET(PENALTY) | SET(CONVERGED) | SET(DOF) | SET(FREEDOM) |
                     (w->core->plan.rule ? w->core->plan.rule->needs : 0);
  const bool modelled = fit_offers(w->core->fit, SPECTRUM),
             traced = w->core->plan.demand.quantities & TRACES || fit_offers(w->core->fit, TRIPLETS);
  if (!traced) set &= ~TRACES;
  if (traced && uses_general_decay(w)) set |= SET(DOF_SQUARE);
  if (shown && traced) set |= SET(DOF_SQUARE) | (modelled ? SET(LOG_DET) : 0);
  if (shown && traced && modelled && !w->core->problem->e.L) set |= SET(RISK);
  if (shown && (traced || w->core->plan.rule)) set |= SET(BEND) | SET(CHANGE);
  if (fit_offers(w->core->fit, NONSMOOTH)) set &= ~LINEAR_ONLY;
  return set | (shown && w->core->problem->in->truth.values ? SET(ERROR) : 0);
}

bool score_models_correlation(const sweep *w)
{
  const rule *r = w->core->plan.rule;
  return r && r->needs & SET(RISK) && w->grid.count > 1 && fit_offers(w->core->fit, COLOURS | PATHS);
}

/* Fills what the fit knows, and the correlation of each target's noise if the rule `decay` models it. */
static PetscErrorCode evaluate_fit(sweep *w, table *t, double *correlation)
{
  fit *f = w->core->fit;
  SCRATCH(double, lags, t->targets);
  decay_context known = {(double)(f->freedom - f->unpenalised), noise_variance(w),
                         w->core->problem->e.scales.column_span, .lags = lags, .correlation = correlation};
  spectrum model = {0};
  bool coloured = score_models_correlation(w) && !w->search.presumes_white;
  if (coloured) TRY(f->methods->describe(f, 0, 1, &model));
  coloured = coloured && decay_allows_colours(&model, w->result.n - f->unpenalised, known.column_span);
  for (int64_t row = 0; row < t->targets; row++) correlation[row] = coloured ? 0 : NAN;
  if (coloured) {
    TRY(f->methods->outside_lags(f, t->first_target, t->targets, lags));
    TRY(f->methods->describe(f, 0, 1, &model));
    if (!decay_noise_is_white(&model, known.dimension, t->targets, lags))
      TRY(f->methods->colours(f, &known.colours));
  }
  TRY(fit_evaluate(f, &(spectral_quantity){RISK, decay_risk, &known}, t));
  return coloured ? reduce_all(f->comm, MPI_MAX, t->targets, correlation) : OK;
}

static PetscErrorCode evaluate(sweep *w, int64_t first, int64_t count, table *t)
{
  const grid *g = &w->grid;
  fit *f = w->core->fit;
  SCRATCH(double, correlation, count);
  TRY(table_create(quantities(w, first < w->result.swept_targets), first, count, g->count, g->points, t));
  TRY(uses_general_decay(w) ? general_decay_evaluate(w, noise_variance(w), t, correlation)
                            : evaluate_fit(w, t, correlation));
  for (int64_t row = 0; w->choices && row < count; row++)
    w->choices[first + row].noise_correlation = correlation[row];
  if (t->values[LOO]) TRY(leave_one_out(w->core->problem, f, g, w->core->monitor, t));
  if (t->values[CV]) errors_report(&w->search.validation, 0, CV, CV_SE, t);
  if (t->values[HOLDOUT]) errors_report(&w->search.validation, 0, HOLDOUT, HOLDOUT_SE, t);
  return OK;
}

static curve curve_of(const sweep *w, const table *t, int64_t row)
{
  curve c = {.grid = &w->grid,
             .data = (double)w->core->problem->e.data,
             .eliminated = (double)w->core->problem->e.eliminated,
             .unpenalised = (double)w->core->fit->unpenalised,
             .noise_variance = noise_variance(w)};
  for (int q = 0; q < QUANTITIES; q++) c.values[q] = t->values[q] ? table_row(t, q, row) : NULL;
  return c;
}

static bool takes_part(const rule *r, const rule *decider)
{
  return r == decider || (decider && decider->pilot && r == rule_named(decider->pilot));
}

/* The columns of one target, and what each rule that the table can serve would pick for it. */
static PetscErrorCode show(scorer *s, const table *t, int64_t row)
{
  sweep *w = s->w;
  const curve c = curve_of(w, t, row);
  const int64_t target = t->first_target + row;
  tikho_pick *picks = w->picks + target * rule_count;
  TRY(columns_record_curve(w, target, &c));
  for (const rule *r = rules; r < rules + rule_count; r++) {
    tikho_point *picked = &picks[r - rules].point;
    picked->alpha = NAN;
    if (r->needs & ~t->wanted || !rule_defined(r, grid_axes(w->wanted)) ||
        (r->needs_noise && c.noise_variance == 0) || (r->on_request && !takes_part(r, w->core->plan.rule)))
      continue;
    const decision d =
        decide(&(criteria){r, s->tied, .open_alpha = s->criteria.open_alpha, .window = 1}, &c, s->scores);
    TRY(columns_record_scores(w, target, r, s->scores));
    if (r != w->core->plan.rule && c.grid->count > 1 && d.converged && !d.failed && !d.unscored && !d.reach)
      *picked = decision_point(&d, c.grid);
  }
  return OK;
}

/* Once the pilot has settled on a point. */
static PetscErrorCode score_against_refit(scorer *s, table *t, int64_t row)
{
  const curve c = curve_of(s->w, t, row);
  const decision d = decide(&s->criteria, &c, s->scores);
  int64_t pilot = d.converged && !d.reach && !d.unscored && c.grid->count > 1 ? d.index : -1;
  TRY(broadcast_bytes(s->w->core->fit->comm, &pilot, sizeof pilot));
  return pilot < 0 ? OK : refit_distances(s->w->core->fit, pilot, t, row);
}

static void choose(scorer *s, const table *t, int64_t row, int64_t first, int64_t end)
{
  sweep *w = s->w;
  const curve c = curve_of(w, t, row);
  const decision d = decide(&s->criteria, &c, s->scores);
  s->reach = max64(s->reach, d.reach);
  for (int64_t target = first; target < end; target++) {
    tikho_choice *choice = &w->choices[target];
    choice->point = decision_point(&d, c.grid);
    choice->dof = c.values[DOF] ? decision_value(&d, c.grid, c.values[DOF]) + c.eliminated : NAN;
    choice->residual_norm =
        w->core->problem->data_scale * sqrt(decision_value(&d, c.grid, c.values[RESIDUAL]));
    choice->converged = d.converged;
    choice->at_edge = d.at_edge;
    w->findings[target] = (d.reach ? UNSETTLED : 0) | (d.failed ? RULE_FAILED : 0) |
                          (d.unscored ? UNSCORED : 0) | (d.near_top ? NEAR_TOP : 0);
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

static PetscErrorCode score_batch(scorer *s, int64_t first, int64_t count)
{
  sweep *w = s->w;
  SCOPED(table_destroy) table t = {0};
  TRY(evaluate(w, first, count, &t));
  for (int64_t row = 0; row < count; row++) {
    if (t.values[DISTANCE]) TRY(score_against_refit(s, &t, row));
    if (first < w->result.swept_targets) TRY(show(s, &t, row));
    if (s->mean.wanted)
      add_to_mean(&t, row, (double)w->core->problem->targets, &s->mean);
    else if (w->choices)
      choose(s, &t, row, first + row, first + row + 1);
    const bool all_wanted = !w->choices || !grid_automatic(w->wanted);
    for (int64_t i = 0; all_wanted && i < t.point_count; i++)
      if (table_row(&t, CONVERGED, row)[i] != 1 || (t.values[CV] && isnan(table_row(&t, CV, row)[i])))
        s->reach = t.point_count;
  }
  return t.values[ERROR] && !w->search.presumes_white ? path_record_errors(w, &t) : OK;
}

static PetscErrorCode find_ties(scorer *s)
{
  sweep *w = s->w;
  fit *f = w->core->fit;
  NEW(s->tied, w->grid.ranks);
  s->criteria.tied = s->tied;
  s->criteria.known_ranks = min64(w->result.m, w->result.n);
  w->ties = 0;
  if (!(grid_axes(w->wanted) & RANK_AXIS)) return OK;
  spectrum model;
  TRY(f->methods->describe(f, 0, 1, &model));
  if (f->complete) s->criteria.known_ranks = model.count;
  for (int64_t r = 0; r < w->grid.ranks; r++)
    w->ties += s->tied[r] = model_splits_tie(&model, w->grid.points[r].rank);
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

static PetscErrorCode scorer_create(sweep *w, scorer *s)
{
  const rule *r = w->core->plan.rule;
  s->w = w;
  s->criteria = (criteria){.rule = r,
                           .one_se = w->options->one_se && r && r->standard_error,
                           .cautious = is_auto(w->options->rule) && r && r->needs & SET(FREEDOM),
                           .first_minimum = is_auto(w->options->rule) && r && r->source == LOO &&
                                            grid_alpha_automatic(w->wanted) && w->grid.ranks == 1,
                           .open_alpha = grid_alpha_automatic(w->wanted),
                           .saturated = fit_offers(w->core->fit, SPECTRUM) &&
                                        (w->wanted->steps.automatic || grid_alpha_automatic(w->wanted)),
                           .more_ranks = w->wanted->rank.automatic && !w->core->fit->complete,
                           .solved_singly = !fit_offers(w->core->fit, SPECTRUM),
                           .needs_head = uses_general_decay(w),
                           .required = required_point(w),
                           .window = r && r->needs & (SET(CV) | SET(HOLDOUT)) ? 10.1 : 101};
  /* Without a model the grid has no alpha of 0, and decay takes its last point for least squares. */
  s->criteria.saturated |= s->criteria.open_alpha && uses_general_decay(w) && !w->core->problem->e.L;
  s->criteria.open_ended = fit_offers(w->core->fit, NONSMOOTH);
  s->criteria.steep_cost = fit_has_steep_cost(w->core->fit);
  NEW(s->scores, w->grid.count);
  columns_destroy(w);
  if (!w->picks) NEW(w->picks, w->result.swept_targets * rule_count);
  if (!w->choices && (r || (w->grid.count == 1 && !grid_automatic(w->wanted)) || is_auto(w->options->rule))) {
    NEW(w->choices, w->result.targets);
    NEW(w->findings, w->result.targets);
  }
  if (w->options->shared && w->choices)
    TRY(table_create(quantities(w, false), 0, 1, w->grid.count, w->grid.points, &s->mean));
  return find_ties(s);
}

PetscErrorCode score_grid(sweep *w, int64_t *reach)
{
  const tikho_result *r = &w->result;
  SCOPED(scorer_destroy) scorer s = {0};
  TRY(scorer_create(w, &s));
  const int64_t batch = max64(1, TABLE_ENTRIES / w->grid.count),
                end = w->choices ? r->targets : r->swept_targets;
  OPEN_SECTION(batches, w->core->monitor, .name = "scores");
  for (int64_t first = 0, count; first < end; first += count) {
    count = min64(batch, (first < r->swept_targets ? r->swept_targets : end) - first);
    section_parts(&batches, first, count, end);
    TRY(score_batch(&s, first, count));
    if (first + count < end) TRY(monitor_pause(w->core->monitor, w->core->fit->iterations, 1));
  }
  if (s.mean.wanted) choose(&s, &s.mean, 0, 0, r->targets);
  *reach = s.reach;
  TRY(broadcast_bytes(w->core->fit->comm, reach, sizeof *reach));
  return columns_share(w);
}
