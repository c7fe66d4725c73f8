/* The only loop: set a goal, advance the fit to it, judge the grid, and go on while a choice could still
 * move. */
#include "solver/consensus.h"
#include "solver/small_columns.h"

enum { HEADROOM_STEP = 4, MAX_HEADROOM = 32 }; /* in points */

void search_destroy(search *s)
{
  free_scratch(&s->goal);
  free_scratch(&s->history[0]);
  free_scratch(&s->history[1]);
  errors_destroy(&s->validation);
}

static PetscErrorCode note_error(search *h, const fit *f)
{
  const int64_t count = h->state.history_count;
  if (!isfinite(f->error) || f->iterations <= (count ? (int64_t)h->history[0][count - 1] : 0)) return OK;
  for (int i = 0; i < 2; i++) TRY(PetscRealloc((size_t)(count + 1) * sizeof(double), &h->history[i]));
  h->history[0][count] = (double)f->iterations;
  h->history[1][count] = f->error;
  h->state.history_count++;
  return OK;
}

static PetscErrorCode start_over(solver *s, const method *m)
{
  const double required = s->sweep.search.required_alpha;
  search_destroy(&s->sweep.search);
  s->sweep.search = (search){.required_alpha = required};
  return solver_change_method(s, m);
}

/* The search starts over, on the direct route. */
static PetscErrorCode fall_back(solver *s)
{
  const char *abandoned = s->plan.shown.method;
  const int64_t iterations = s->fit->iterations;
  TRY(start_over(s, s->plan.fallback));
  snprintf(s->plan.shown.reason, sizeof s->plan.shown.reason,
           "%s had not finished after %" PRId64 " iterations", abandoned, iterations);
  return OK;
}

/* The search starts over, on a route that minds the sizes of columns and rows. A direct one keeps the rule.
 */
static PetscErrorCode mind_sizes(solver *s)
{
  TRY(start_over(s, s->plan.fallback ? s->plan.fallback : s->plan.for_small_alpha));
  snprintf(s->plan.shown.reason, sizeof s->plan.shown.reason, "%s%s",
           is_auto(s->options.method) ? "" : "as asked; ", "the columns or rows differ greatly in size");
  return OK;
}

static bool goal_is_below_plain_span(const solver *s)
{
  const search *h = &s->sweep.search;
  return h->state.count &&
         h->goal[h->state.count - 1].alpha < size_range_least_alpha(&s->plan.range, PLAIN_SPAN);
}

/* Among sizes that differ greatly, what plain lsqr takes for a shared null vector may only be a small one. */
static bool must_mind_sizes(const solver *s)
{
  if (s->plan.method != &methods[LSQR] || (!s->plan.for_small_alpha && !s->plan.fallback)) return false;
  return goal_is_below_plain_span(s) ||
         (s->fit->shared_null && size_range_exceeds(&s->plan.range, PLAIN_SPAN));
}

static fit_goal current_goal(const solver *s)
{
  const search *h = &s->sweep.search;
  const tikho_axis *cutoffs = &s->sweep.wanted->cutoff;
  fit_goal goal = {h->state.count, h->goal, .final = h->state.final};
  for (int64_t i = 0; i < cutoffs->count; i++) {
    const double cutoff = fmax(cutoffs->values[i] * s->in.penalty_scale / s->problem.matrix_scale, 1e-300);
    goal.cutoff = i ? fmin(goal.cutoff, cutoff) : cutoff;
  }
  return goal;
}

static PetscErrorCode meet_goal(solver *s)
{
  search *h = &s->sweep.search;
  while (!h->state.met || must_mind_sizes(s)) {
    if (must_mind_sizes(s)) TRY(mind_sizes(s));
    const fit_goal goal = current_goal(s);
    TRY(s->fit->methods->advance(s->fit, &goal, &h->state.met));
    TRY(share_progress(s));
    TRY(note_error(h, s->fit));
    if (!h->state.met && plan_gives_up(&s->plan, s->fit, goal.final)) TRY(fall_back(s));
    TRY(solver_pause(s, "reduce", s->fit->progress));
  }
  return OK;
}

static PetscErrorCode lay_out_grid(solver *s)
{
  fit *f = s->fit;
  const tikho_grid *wanted = s->sweep.wanted;
  const bool modelled = f->methods->describe && (grid_automatic(wanted) || wanted->cutoff.count);
  spectrum model;
  if (modelled) TRY(f->methods->describe(f, 0, 1, &model));
  const double smallest = s->plan.method == &equilibrated_method ? s->plan.range.smallest : 0;
  const grid_basis basis = {modelled ? &model : NULL,          f->sigma_max,
                            problem_alpha_factor(&s->problem), s->in.penalty_scale / s->problem.matrix_scale,
                            s->sweep.search.state.headroom,    smallest,
                            .positive = solver_bounded(s) /* which alpha makes unique */};
  grid_destroy(&s->sweep.grid);
  TRY(grid_create(wanted, &basis, &s->sweep.grid));
  return share_grid(s);
}

/* The goal becomes the first `reach` points of the grid. A reach beyond the grid asks for more ranks. */
static PetscErrorCode set_goal(solver *s, int64_t reach, bool final)
{
  search *h = &s->sweep.search;
  const grid *g = &s->sweep.grid;
  const int64_t count = min64(reach, g->count);
  FREE(h->goal);
  NEW(h->goal, count + 1);
  memcpy(h->goal, g->points, (size_t)count * sizeof *h->goal);
  h->goal[count] = g->points[g->count - 1];
  h->goal[count].rank = min64(2 * g->ranks + 8, min64(s->sweep.result.m, s->sweep.result.n));
  errors_destroy(&h->validation);
  h->state.round++;
  h->state.count = count + (reach > count);
  h->state.iterations_before = s->fit->iterations;
  h->state.folds_done = 0;
  h->state.final = final, h->state.met = false;
  return OK;
}

static PetscErrorCode make_fold_fit(void *context, const equations *e, fit **out)
{
  const solver *s = context;
  demand d = s->plan.demand;
  d.quantities = SET(CONVERGED);
  d.vectors = d.spread = false;
  d.memory /= 2;
  if (!s->fit->complete) d.tol = fmax(d.tol, fmin(1e-4, 100 * d.tol)); /* a score needs fewer digits than x */
  return (s->plan.route == &saved_route ? &svd_route : s->plan.route)->create(e, &d, out);
}

static PetscErrorCode pause_folds(void *context, double fraction)
{
  return solver_pause(context, "validate", fraction);
}

static bool goes_by_predictions(const solver *s)
{
  return s->plan.rule && s->plan.rule->needs & (SET(CV) | SET(HOLDOUT));
}

/* Scores the points of the goal by their predictions, if the rule goes by those. */
static PetscErrorCode validate(solver *s)
{
  search *h = &s->sweep.search;
  const grid *g = &s->sweep.grid;
  if (!goes_by_predictions(s)) return OK;
  /* Restored sums over folds go on from folds_done. The held-out set is always scored whole. */
  if (s->plan.rule->needs & SET(HOLDOUT)) errors_destroy(&h->validation);
  if (!h->validation.sums)
    TRY(errors_create(s->problem.targets,
                      s->sweep.wanted->rank.automatic ? g->count : min64(h->state.count, g->count),
                      &h->validation));
  if (s->plan.rule->needs & SET(CV))
    return folds_validate(&s->folds, &s->problem,
                          &(fit_maker){make_fold_fit, pause_folds, s, s->plan.demand.memory}, g->points,
                          &h->state.folds_done, &h->validation);
  return errors_of_rows(&s->problem, s->fit, g->points,
                        (held_rows){s->in.holdout_A, &s->in.holdout_B, NULL, s->problem.data_scale},
                        &h->validation);
}

/* A fit without a model can only guess where the filters saturate. */
static bool needs_headroom(const solver *s)
{
  const sweep *w = &s->sweep;
  bool near_top = false;
  for (int64_t t = 0; w->findings && t < w->result.targets; t++) near_top |= w->findings[t] & NEAR_TOP;
  return near_top && !s->fit->methods->describe && w->search.state.headroom < MAX_HEADROOM;
}

/* Before an automatic search for alpha stops, small columns may send it further. */
static PetscErrorCode judge_with_small_columns(solver *s, int64_t *reach)
{
  sweep *w = &s->sweep;
  search *h = &w->search;
  TRY(judge_grid(s, reach));
  TRY(share_choices(s, reach));
  if (*reach || s->fit->complete || !w->choices || !grid_alpha_automatic(w->wanted) ||
      !size_range_exceeds(&s->plan.range, UNEVEN))
    return OK;
  double needed;
  TRY(small_columns_need(s, fmin(h->required_alpha, h->goal[h->state.count - 1].alpha), &needed));
  if (isinf(needed)) return OK;
  h->required_alpha = needed;
  TRY(judge_grid(s, reach));
  return share_choices(s, reach);
}

/* *settled: every point that matters has converged. */
static PetscErrorCode search_on_this_route(solver *s, bool *settled)
{
  sweep *w = &s->sweep;
  search *h = &w->search;
  for (;;) {
    TRY(meet_goal(s));
    TRY(lay_out_grid(s));
    const bool closed = !grid_automatic(w->wanted) || s->fit->complete;
    if (closed ? !h->state.final : h->state.round == 0) {
      TRY(set_goal(s, closed ? w->grid.count : w->grid.ranks, closed));
      continue;
    }
    const bool advanced = s->fit->iterations > h->state.iterations_before;
    if (!closed && advanced && goes_by_predictions(s) && s->fit->error > s->plan.demand.tol) {
      TRY(set_goal(s, h->state.count, false)); /* refits are too dear to spend on points that are not ready */
      continue;
    }
    const double start = MPI_Wtime();
    int64_t reach;
    TRY(validate(s));
    TRY(judge_with_small_columns(s, &reach));
    *settled = !reach;
    w->result.seconds.sweep += MPI_Wtime() - start;
    const bool stalled = !advanced && reach <= h->state.count;
    if (closed || !reach || stalled) {
      if (!needs_headroom(s)) return OK;
      h->state.headroom += HEADROOM_STEP;
      reach = h->state.count + HEADROOM_STEP;
      TRY(lay_out_grid(s));
    }
    TRY(set_goal(s, reach, false));
  }
}

/* An iteration that ends unsettled hands over to a route that can do better, unless the user's limit ended
 * it. If there is none, a choice among sizes that differ greatly may be anywhere on a plateau, and is no
 * answer. */
PetscErrorCode search_run(solver *s)
{
  sweep *w = &s->sweep;
  w->search.required_alpha = plan_required_alpha(&s->plan.range);
  for (;;) {
    bool settled;
    TRY(search_on_this_route(s, &settled));
    for (int64_t t = 0; w->choices && t < w->result.targets; t++) settled &= w->choices[t].converged;
    if (settled || s->plan.method->direct) return OK;
    if (s->options.max_iterations || (!s->plan.fallback && !s->plan.for_small_alpha)) break;
    TRY(s->plan.fallback ? fall_back(s) : mind_sizes(s));
  }
  const bool in_gap = isfinite(w->search.required_alpha) || goal_is_below_plain_span(s);
  for (int64_t t = 0; in_gap && w->choices && t < w->result.targets; t++)
    if (w->findings[t] & UNSETTLED && grid_automatic(w->wanted)) w->findings[t] |= IN_GAP;
  return OK;
}
