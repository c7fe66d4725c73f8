#include "sweep/search.h"

#include "sweep/score.h"
#include "sweep/small_columns.h"

enum { HEADROOM_STEP = 4, MAX_HEADROOM = 32 }; /* in points */
enum { FIRST_MARK = 256 };                     /* in iterations */

void search_destroy(search *s)
{
  free_scratch(&s->goal);
  errors_destroy(&s->validation);
}

/* For a new fit. */
static void start_over(search *s)
{
  search_destroy(s);
  *s = (search){.required_alpha = s->required_alpha};
}

/* The equations' singular values over the user's. */
static double sigma_factor(const problem *p)
{
  return p->in->penalty_scale / p->matrix_scale;
}

static fit_goal current_goal(const sweep *w)
{
  const search *s = &w->search;
  const tikho_axis *cutoffs = &w->wanted->cutoff;
  fit_goal goal = {s->goal_count, s->goal, .final = s->stage == COMPLETING};
  for (int64_t i = 0; i < cutoffs->count; i++) {
    const double cutoff = fmax(cutoffs->values[i] * sigma_factor(w->core->problem), 1e-300);
    goal.cutoff = i ? fmin(goal.cutoff, cutoff) : cutoff;
  }
  return goal;
}

static PetscErrorCode meet_goal(sweep *w)
{
  core *c = w->core;
  monitor_phase(c->monitor, "reduce");
  while (!w->search.goal_met) {
    const fit_goal goal = current_goal(w);
    bool reached;
    TRY(core_reach(c, &goal, &reached));
    w->search.goal_met = reached;
    if (!reached) start_over(&w->search);
    if (!reached) monitor_discard_sections(c->monitor);
    TRY(monitor_pause(c->monitor, c->fit->iterations, c->fit->progress));
  }
  return OK;
}

static PetscErrorCode lay_out_grid(sweep *w)
{
  const core *c = w->core;
  fit *f = c->fit;
  const bool modelled = fit_offers(f, SPECTRUM) && (grid_automatic(w->wanted) || w->wanted->cutoff.count);
  spectrum model;
  if (modelled) TRY(f->methods->describe(f, 0, 1, &model));
  const grid_basis basis = {.model = modelled ? &model : NULL,
                            .sigma_max = f->sigma_max,
                            .alpha_factor = problem_alpha_factor(c->problem),
                            .sigma_factor = sigma_factor(c->problem),
                            .headroom = w->search.headroom,
                            .fine = fit_offers(f, NONSMOOTH) &&
                                    !(fit_has_steep_cost(f) && c->plan.demand.quantities & SET(CV)),
                            .smallest = fit_offers(f, EQUILIBRATION) ? c->plan.spec.range.smallest : 0,
                            .positive = is_bounded(c) /* which alpha makes unique */};
  grid_destroy(&w->grid);
  TRY(grid_create(w->wanted, &basis, &w->grid));
  return grid_share(f->comm, &w->grid);
}

/* The goal becomes the first `reach` points of the grid. A reach beyond the grid asks for more ranks. */
static PetscErrorCode set_goal(sweep *w, search_stage stage, int64_t reach)
{
  search *s = &w->search;
  const grid *g = &w->grid;
  const int64_t count = min64(reach, g->count);
  search_destroy(s);
  *s = (search){.stage = stage,
                .goal_count = count + (reach > count),
                .iterations_before = w->core->fit->iterations,
                .headroom = s->headroom,
                .required_alpha = s->required_alpha};
  NEW(s->goal, count + 1);
  memcpy(s->goal, g->points, (size_t)count * sizeof *s->goal);
  s->goal[count] = g->points[g->count - 1];
  s->goal[count].rank = min64(2 * g->ranks + 8, min64(w->result.m, w->result.n));
  monitor_discard_sections(w->core->monitor);
  return OK;
}

static bool rule_needs(const sweep *w, quantity_set quantities)
{
  return w->core->plan.rule && w->core->plan.rule->needs & quantities;
}

/* Scores the points of the goal by their predictions, if the rule goes by those. */
static PetscErrorCode validate(sweep *w)
{
  search *s = &w->search;
  const core *c = w->core;
  const grid *g = &w->grid;
  if (!rule_needs(w, SET(CV) | SET(HOLDOUT))) return OK;
  monitor_phase(c->monitor, "validate");
  if (!s->validated) {
    const int64_t count = w->wanted->rank.automatic ? g->count : min64(s->goal_count, g->count);
    errors_destroy(&s->validation);
    TRY(errors_create(w->result.targets, count, &s->validation));
  }
  if (rule_needs(w, SET(CV))) return cross_validate(c, w->folds, g->points, &s->validated, &s->validation);
  const inputs *in = c->problem->in;
  const int64_t longer =
      1 + in->holdout_A->rows->size / (w->result.m + w->result.n); /* than a solution's vectors */
  const held_rows held = {in->holdout_A, &in->holdout_B, NULL, c->problem->data_scale,
                          max64(1, c->plan.batch / longer)};
  return errors_of_rows(c->problem, c->fit, g->points, held, c->monitor, &s->validated, &s->validation);
}

/* Before an automatic search for alpha stops, small columns may send it further. */
static PetscErrorCode score_with_small_columns(sweep *w, int64_t *reach)
{
  search *s = &w->search;
  monitor_phase(w->core->monitor, "sweep");
  TRY(score_grid(w, reach));
  if (*reach || w->core->fit->complete || !w->choices || !grid_alpha_automatic(w->wanted) ||
      fit_offers(w->core->fit, NONSMOOTH) || !size_range_exceeds(&w->core->plan.spec.range, UNEVEN))
    return OK;
  double needed;
  TRY(small_columns_need(w, fmin(s->required_alpha, s->goal[s->goal_count - 1].alpha), &needed));
  if (isinf(needed)) return OK;
  s->required_alpha = needed;
  return score_grid(w, reach);
}

/* Whether a search that asks for this reach can get no further. */
static bool has_stalled(const sweep *w, int64_t reach)
{
  return w->core->fit->iterations == w->search.iterations_before && reach <= w->search.goal_count;
}

/* Whether this reach would hand the sweep to another route, for the sizes of the columns or rows. */
static bool leaves_route(const sweep *w, int64_t reach)
{
  const fit_goal goal = {.count = min64(reach, w->grid.count), .points = w->grid.points};
  return fit_offers(w->core->fit, SPECTRUM) && core_sizes_mislead(w->core, &goal);
}

/* Whether the iterations towards the goal have passed 256, 1024, 4096, ... */
static bool has_passed_a_mark(const sweep *w)
{
  int64_t mark = FIRST_MARK;
  while (mark <= w->search.iterations_before) mark *= 4;
  return w->core->fit->iterations >= mark && fit_offers(w->core->fit, SPECTRUM) &&
         !fit_offers(w->core->fit, TRIPLETS);
}

/* Whether the iteration has converged two decades below every choice. */
static PetscErrorCode test_margin(sweep *w, bool *ample)
{
  tikho_point below = w->choices[0].point;
  for (int64_t t = 0; t < w->result.targets; t++)
    below.alpha = fmin(below.alpha, w->choices[t].point.alpha / 100);
  below = core_point(w->core, below);
  SCOPED(table_destroy) table t = {0};
  TRY(table_create(SET(CONVERGED), 0, w->result.targets, 1, &below, &t));
  TRY(fit_evaluate(w->core->fit, NULL, &t));
  *ample = true;
  for (int64_t row = 0; row < t.targets; row++) *ample &= t.values[CONVERGED][row] == 1;
  return OK;
}

/* A fit without a model can only guess where the filters saturate. */
static bool needs_headroom(const sweep *w)
{
  bool near_top = false;
  for (int64_t t = 0; w->findings && t < w->result.targets; t++) near_top |= w->findings[t] & NEAR_TOP;
  return near_top && !fit_offers(w->core->fit, SPECTRUM) && w->search.headroom < MAX_HEADROOM;
}

/* Signal that an iteration has yet to reach is smooth, and would pass for correlated noise. So an iteration
 * goes as far as white noise would take it before the colours are measured. Correlated noise can make that a
 * long way, so they are also measured at a few marks, where a choice ends the search if it has an ample
 * margin. */
static PetscErrorCode score_in_stages(sweep *w, int64_t *reach)
{
  search *s = &w->search;
  s->presumes_white = s->stage == EXPLORING && !fit_offers(w->core->fit, DIRECT | WHOLE_SPECTRUM) &&
                      score_models_correlation(w);
  TRY(score_with_small_columns(w, reach));
  if (!s->presumes_white) return OK;
  const bool goes_on = *reach && !has_stalled(w, *reach) && !leaves_route(w, *reach);
  if (goes_on && !has_passed_a_mark(w)) return OK;
  /* A few more factors cost less than those scores. */
  if (fit_offers(w->core->fit, FACTOR) && needs_headroom(w)) return OK;
  s->presumes_white = false;
  if (!goes_on) return score_grid(w, reach);

  int64_t coloured_reach;
  bool ample = false;
  TRY(score_grid(w, &coloured_reach));
  if (!coloured_reach) TRY(test_margin(w, &ample));
  if (ample) *reach = 0;
  return OK;
}

/* Given a fit that has met the goal: sets the next one, or leaves this one met if the search is over.
 * *settled: every point that matters has converged. */
static PetscErrorCode review_goal(sweep *w, bool *settled)
{
  search *s = &w->search;
  const fit *f = w->core->fit;
  TRY(lay_out_grid(w));
  const bool fixed = !grid_automatic(w->wanted) || f->complete;
  if (fixed && s->stage != COMPLETING) return set_goal(w, COMPLETING, w->grid.count);
  if (s->stage == ESTIMATING) return set_goal(w, EXPLORING, w->grid.ranks);

  /* Predictions cost too much to spend on points that are still converging. */
  const bool advanced = f->iterations > s->iterations_before;
  if (!fixed && advanced && rule_needs(w, SET(CV) | SET(HOLDOUT)) && f->error > w->options->tol)
    return set_goal(w, EXPLORING, s->goal_count);

  const double start = MPI_Wtime();
  int64_t reach;
  TRY(validate(w));
  TRY(score_in_stages(w, &reach));
  w->result.seconds.sweep += MPI_Wtime() - start;
  *settled = !reach;
  if (!fixed && !*settled && !has_stalled(w, reach)) return set_goal(w, EXPLORING, reach);
  if (!needs_headroom(w)) return OK;

  const int64_t step = fit_has_steep_cost(f) ? 1 : HEADROOM_STEP;
  s->headroom += step;
  TRY(lay_out_grid(w));
  return set_goal(w, EXPLORING, s->goal_count + step);
}

/* A choice among sizes that differ greatly may be anywhere on a plateau, and is then no answer. */
static void mark_choices_in_gap(sweep *w)
{
  const fit_goal goal = current_goal(w);
  const bool in_gap = isfinite(w->search.required_alpha) || core_goal_is_uneven(w->core, &goal);
  for (int64_t t = 0; in_gap && w->choices && t < w->result.targets; t++)
    if (w->findings[t] & UNSETTLED && grid_automatic(w->wanted)) w->findings[t] |= IN_GAP;
}

/* Asks for folds of whole runs if the rule was misled by neighbouring rows, and there is room for them. */
PetscErrorCode search_test_neighbours(sweep *w)
{
  core *c = w->core;
  specification spec = c->plan.spec;
  if (w->round.number || !specification_may_use_runs(&spec, c->plan.rule)) return OK;
  if (2 * c->problem->e.data < spec.outline.m)
    return OK; /* most rows weigh nothing, and so might most folds */
  bool leak;
  TRY(neighbours_leak(c, w->choices, &leak));
  if (!leak) return OK;
  plan with_folds;
  specification_use_runs(&spec);
  if (plan_create(&spec, c->plan.route, &with_folds) == OK) c->remedy = WHOLE_RUNS;
  return OK;
}

/* An iteration that ends unsettled hands over to a route that can do better, unless the user's limit ended
 * it. */
PetscErrorCode search_run(sweep *w)
{
  core *c = w->core;
  w->search.required_alpha =
      fit_offers(c->fit, NONSMOOTH) ? c->fit->required_alpha : plan_required_alpha(&c->plan.spec.range);
  if (w->round.held)
    w->search.required_alpha = fmin(w->search.required_alpha, core_point(c, w->round.point).alpha);
  for (;;) {
    bool settled = false;
    do {
      TRY(meet_goal(w));
      TRY(review_goal(w, &settled));
    } while (!w->search.goal_met);

    for (int64_t t = 0; w->choices && t < w->result.targets; t++) settled &= w->choices[t].converged;
    if (settled || fit_offers(c->fit, DIRECT)) return OK;
    if (w->options->max_iterations || (!c->plan.fallback && !c->plan.equilibrated)) break;
    TRY(core_escalate(c));
    start_over(&w->search);
  }
  mark_choices_in_gap(w);
  return OK;
}

PetscErrorCode search_checkpoint(sweep *w, store *file)
{
  search *s = &w->search;
  core *c = w->core;
  prediction_errors *v = &s->validation;
  struct { /* the same in every version of the format */
    int64_t begun, goal_count, iterations_before, headroom, validated, history_count;
    bool final, met, padding[6];
  } state = {s->stage != ESTIMATING, s->goal_count,          s->iterations_before, s->headroom, s->validated,
             c->history.count,       s->stage == COMPLETING, s->goal_met,          {0}};
  double scored[] = {(double)v->count, v->weight, v->parts};
  TRY(store_shared(file, "search", &state, sizeof state));
  TRY(store_shared(file, "scored", scored, sizeof scored));
  if (store_reading(file)) {
    *s = (search){.stage = state.final   ? COMPLETING
                           : state.begun ? EXPLORING
                                         : ESTIMATING,
                  .goal_count = state.goal_count,
                  .iterations_before = state.iterations_before,
                  .headroom = state.headroom,
                  .validated = state.validated};
    NEW(s->goal, s->goal_count + 1);
    c->history.count = state.history_count;
    NEW(c->history.iterations, c->history.count + 1);
    NEW(c->history.errors, c->history.count + 1);
    if (scored[0] > 0) TRY(errors_create(w->result.targets, (int64_t)scored[0], v));
    v->weight = scored[1];
    v->parts = scored[2];
  }
  TRY(store_shared(file, "goal", s->goal, (size_t)s->goal_count * sizeof *s->goal));
  TRY(store_shared(file, "history", c->history.iterations, (size_t)c->history.count * sizeof(double)));
  TRY(store_shared(file, "history", c->history.errors, (size_t)c->history.count * sizeof(double)));
  TRY(store_shared(file, "validation", v->sums, (size_t)(v->targets * v->count) * sizeof *v->sums));
  TRY(c->fit->methods->checkpoint(c->fit, file));
  /* A fit that could not use its record has no spectrum yet, and must meet the goal again. */
  if (store_reading(file)) s->goal_met = state.met && c->fit->sigma_max > 0;
  return OK;
}
