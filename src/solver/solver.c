/* The public life of a solver. */
#include "solver/solver.h"

#include "matrix/given.h"
#include "solver/consensus.h"

static PetscErrorCode set_up(solver *s)
{
  const tikho_problem *p = &s->given;
  TRY(options_check(&s->options));
  TRY(inputs_create(p, &s->in));
  if (!p->U != !p->sigma || !p->U != !p->V)
    return refuse("saved singular triplets need all of U, sigma and V");
  if (is_auto(s->options.rule) && (p->folds || s->options.folds || s->options.shuffle))
    s->options.rule = "cv";
  if (!is_auto(s->options.rule) && !strcmp(s->options.rule, "cv"))
    TRY(folds_create(&s->in, s->options.folds, s->options.shuffle, s->options.seed, &s->folds));
  TRY(problem_create(&s->in, &s->in.weights, s->options.ensemble, s->options.seed, &s->problem));
  NEW(s->snapshots, given_count(p));
  for (int i = 0; i < given_count(p); i++) {
    const matrix *M = given_matrix(p, i, NULL);
    if (M && M->borrowed) TRY(snapshot_take(M, &s->snapshots[i]));
  }
  return OK;
}

/* The caller's array of terms need not outlast tikho_create, and a later sweep may have to set up again. */
static PetscErrorCode copy_penalty(tikho_problem *p)
{
  const tikho_penalty *callers = p->penalty;
  tikho_penalty *terms = NULL;
  if (callers && p->penalty_terms > 0) NEW(terms, p->penalty_terms);
  for (int t = 0; terms && t < p->penalty_terms; t++) {
    char *name;
    TRY(PetscStrallocpy(callers[t].name, &name));
    terms[t] = (tikho_penalty){name, callers[t].L, callers[t].weight};
  }
  p->penalty = terms;
  return OK;
}

PetscErrorCode tikho_create(const tikho_problem *given, const tikho_options *options, solver **out)
{
  const double start = MPI_Wtime();
  *out = NULL;
  if (!given || !given->A || !given->B) return refuse("a problem needs both A and b");
  solver *s;
  NEW(s, 1);
  *s = (solver){
      .comm = matrix_comm(given->A), .given = *given, .options = options ? *options : (tikho_options){0}};
  s->comm_holder = given->A->comm_holder;
  TRY(PetscObjectReference((PetscObject)s->comm_holder));
  TRY(copy_penalty(&s->given));
  const PetscErrorCode outcome = set_up(s);
  if (outcome == TIKHO_ERR_INPUT) TRY(tikho_destroy(&s));
  TRY(outcome);
  s->setup_seconds = MPI_Wtime() - start;
  *out = s;
  return OK;
}

static PetscErrorCode sweep_destroy(sweep *w)
{
  block *blocks[] = {
      &w->x,          &w->residual,    &w->recovered,        &w->ensemble,  &w->ensemble_std, &w->x_std,
      &w->resolution, &w->x_std_error, &w->resolution_error, &w->solutions, &w->left_vectors, &w->sigma};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  search_destroy(&w->search);
  grid_destroy(&w->grid);
  columns_destroy(w);
  FREE(w->choices);
  FREE(w->findings);
  FREE(w->picks);
  FREE(w->spectrum);
  *w = (sweep){0};
  return OK;
}

/* Undoes set_up, however far it came, and everything since. */
static PetscErrorCode tear_down(solver *s)
{
  TRY(sweep_destroy(&s->sweep));
  TRY(fit_destroy(&s->fit));
  folds_destroy(&s->folds);
  TRY(problem_destroy(&s->problem));
  TRY(inputs_destroy(&s->in));
  for (int i = 0; s->snapshots && i < given_count(&s->given); i++) snapshot_destroy(&s->snapshots[i]);
  FREE(s->snapshots);
  *s = (solver){.comm = s->comm, .comm_holder = s->comm_holder, .given = s->given, .options = s->options};
  return OK;
}

PetscErrorCode tikho_destroy(solver **pointer)
{
  solver *s = *pointer;
  if (!s) return OK;
  TRY(tear_down(s));
  for (int t = 0; s->given.penalty && t < s->given.penalty_terms; t++)
    free_scratch((void *)&s->given.penalty[t].name);
  free_scratch((void *)&s->given.penalty);
  TRY(PetscContainerDestroy(&s->comm_holder));
  FREE(*pointer);
  return OK;
}

/* Names a borrowed matrix that has changed since set_up, or gives NULL. */
static PetscErrorCode find_change(const solver *s, const char **name)
{
  bool changed = false;
  *name = NULL;
  for (int i = 0; !changed && i < given_count(&s->given); i++) {
    if (s->snapshots[i].A) TRY(snapshot_compare(&s->snapshots[i], &changed));
    if (changed) given_matrix(&s->given, i, name);
  }
  return OK;
}

PetscErrorCode solver_require_unchanged(const solver *s)
{
  const char *changed;
  TRY(find_change(s, &changed));
  return changed ? refuse("%s has changed since the last sweep; sweep again first", changed) : OK;
}

/* Nothing that was computed from the old values is kept. If the new ones are refused, the next sweep tries
 * again. */
static PetscErrorCode follow_changes(solver *s)
{
  const double start = MPI_Wtime();
  const char *changed = NULL;
  if (s->snapshots) TRY(find_change(s, &changed));
  if (s->snapshots && !changed) return OK;
  TRY(tear_down(s));
  const PetscErrorCode outcome = set_up(s);
  if (outcome == TIKHO_ERR_INPUT) TRY(tear_down(s));
  s->setup_seconds = MPI_Wtime() - start;
  return outcome;
}

static tikho_outline outline_of(const solver *s)
{
  const matrix *A = s->in.A;
  return (tikho_outline){.m = A->rows->size,
                         .n = A->columns->size,
                         .targets = s->in.B.width,
                         .nonzeros = A->nonzeros,
                         .storage = A->storage,
                         .processes = A->rows->processes,
                         .intercept = s->in.intercept,
                         .standardize = s->in.standardize,
                         .penalty = s->in.L,
                         .bounds = solver_bounded(s),
                         .holdout = s->in.holdout_A,
                         .svd = s->given.U};
}

/* An earlier fit serves if it was made for no less. */
static bool serves(const plan *old, const plan *new)
{
  const demand *had = &old->demand, *needs = &new->demand;
  if (old->method->direct) return !(needs->quantities & ~had->quantities & SET(LOO));
  return old->route == new->route && !(needs->quantities & ~had->quantities) &&
         had->truncation >= needs->truncation && had->steps >= needs->steps;
}

static PetscErrorCode make_plan(const solver *s, const tikho_grid *wanted, const method *settled, plan *out)
{
  const tikho_outline outline = outline_of(s);
  TRY(plan_create(s->comm, &outline, &s->problem, &s->options, wanted, settled, out));
  out->demand.U = s->given.U, out->demand.sigma = s->given.sigma, out->demand.V = s->given.V;
  out->demand.svd_scale = s->problem.matrix_scale;
  out->demand.thorough = s->thorough;
  return OK;
}

static PetscErrorCode start_fit(solver *s, const plan *p)
{
  TRY(fit_destroy(&s->fit));
  s->plan = *p;
  return p->route->create(&s->problem.e, &p->demand, &s->fit);
}

PetscErrorCode solver_change_method(solver *s, const method *m)
{
  plan next;
  TRY(make_plan(s, s->sweep.wanted, m, &next));
  return start_fit(s, &next);
}

/* Changes nothing, so that a refused grid leaves the fit and the last result as they were. */
static PetscErrorCode plan_sweep(const solver *s, const tikho_grid *wanted, plan *out)
{
  TRY(make_plan(s, wanted, NULL, out));
  if (s->in.model.values && !out->rule && (out->demand.points > 1 || grid_automatic(wanted)))
    return refuse("recovering a model needs a chosen point, and the rule none chooses nothing");
  return OK;
}

/* Makes the equations again, with the prior in the penalty or subtracted from x. */
static PetscErrorCode place_prior(solver *s, bool apart)
{
  TRY(fit_destroy(&s->fit));
  TRY(problem_destroy(&s->problem));
  s->in.prior_apart = apart;
  return problem_create(&s->in, &s->in.weights, s->options.ensemble, s->options.seed, &s->problem);
}

static PetscErrorCode prepare_fit(solver *s, const plan *next)
{
  if (s->in.prior_apart && !s->thorough) TRY(place_prior(s, false));
  if (s->fit && serves(&s->plan, next)) {
    s->plan.rule = next->rule, s->plan.shown.rule = next->shown.rule;
    s->plan.demand.quantities |= next->demand.quantities;
    if (!s->plan.method->direct) s->plan.fallback = next->fallback, s->plan.patience = next->patience;
    return OK;
  }
  TRY(start_fit(s, next));
  return s->options.resume ? solver_resume(s) : OK;
}

static void publish(solver *s)
{
  sweep *w = &s->sweep;
  tikho_result *r = &w->result;
  r->iterations = s->fit->iterations;
  r->plan = s->plan.shown;
  if (s->fit->method) r->plan.method = s->fit->method;
  const size_t used = strlen(r->plan.reason);
  if (*s->fit->remark) snprintf(r->plan.reason + used, sizeof r->plan.reason - used, "; %s", s->fit->remark);
  r->point_count = w->grid.count, r->points = w->grid.shown;
  r->columns = w->columns, r->choices = w->choices, r->warnings = w->warnings;
  r->score = s->plan.rule && !columns_show_bounds(s) ? s->plan.rule->name : NULL;
  r->x = block_as_array(&w->x), r->residual = block_as_array(&w->residual);
  r->x_std = block_as_array(&w->x_std), r->x_std_error = block_as_array(&w->x_std_error);
  r->resolution = block_as_array(&w->resolution), r->resolution_error = block_as_array(&w->resolution_error);
  r->recovered = block_as_array(&w->recovered);
  r->ensemble = block_as_array(&w->ensemble), r->ensemble_std = block_as_array(&w->ensemble_std);
  r->history.count = w->search.state.history_count;
  r->history.iteration = w->search.history[0], r->history.error = w->search.history[1];
}

/* One try at a sweep, on the present fit. It ends early if the check asks for a retry. */
static PetscErrorCode attempt_sweep(solver *s)
{
  sweep *w = &s->sweep;
  tikho_result *r = &w->result;
  *r = (tikho_result){.m = s->in.A->rows->size, .n = s->in.A->columns->size, .targets = s->in.B.width};
  r->swept_targets = s->options.all_targets ? r->targets : min64(r->targets, SWEPT_BY_DEFAULT);
  TRY(search_run(s));
  const double searched = MPI_Wtime();
  TRY(solver_pause(s, "expand", 0));
  TRY(w->choices ? answer_choices(s) : answer_nothing(s));
  if (w->retry) return OK;
  if (columns_show_bounds(s)) TRY(columns_apply_bounds(s));
  TRY(answer_spectrum(s));
  TRY(extras_compute(s));
  TRY(share_choices(s, NULL));
  TRY(warnings_collect(s));
  r->seconds.expand = MPI_Wtime() - searched;
  return OK;
}

static PetscErrorCode prepare_retry(solver *s)
{
  const tikho_grid *wanted = s->sweep.wanted;
  const method *next = s->sweep.retry;
  char reason[sizeof s->plan.shown.reason];
  s->thorough = s->plan.method->direct;
  if (s->thorough)
    snprintf(reason, sizeof reason, "%.130s; done again with pivoting, as the first answer lost digits",
             s->plan.shown.reason);
  else if (!next->direct)
    snprintf(reason, sizeof reason, "%.130s; done again without subtracting the prior, which lost digits",
             s->plan.shown.reason);
  else
    snprintf(reason, sizeof reason, "the answer of %s was not right to the tolerance", s->plan.method->name);
  TRY(sweep_destroy(&s->sweep));
  s->sweep.wanted = wanted;
  if ((s->thorough || !next->direct) && s->in.prior.values) TRY(place_prior(s, true));
  TRY(solver_change_method(s, next));
  memcpy(s->plan.shown.reason, reason, sizeof reason);
  return OK;
}

static PetscErrorCode run_sweep(solver *s, const plan *next)
{
  tikho_result *r = &s->sweep.result;
  const double start = MPI_Wtime();
  TRY(prepare_fit(s, next));
  TRY(attempt_sweep(s));
  while (s->sweep.retry) {
    TRY(prepare_retry(s));
    TRY(attempt_sweep(s));
  }
  r->seconds.reduce = s->setup_seconds + MPI_Wtime() - start - r->seconds.sweep - r->seconds.expand;
  s->setup_seconds = 0;
  publish(s);
  TRY_MPI(MPI_Bcast(&r->seconds, sizeof r->seconds, MPI_BYTE, 0, s->comm));
  return OK;
}

PetscErrorCode tikho_sweep(solver *s, const tikho_grid *wanted, const tikho_result **result)
{
  static const tikho_grid automatic = {.alpha.automatic = true};
  *result = NULL;
  if (!wanted) wanted = &automatic;
  plan next;
  TRY(follow_changes(s));
  TRY(plan_sweep(s, wanted, &next));
  TRY(sweep_destroy(&s->sweep));
  s->sweep.wanted = wanted;
  const PetscErrorCode outcome = run_sweep(s, &next);
  s->sweep.wanted = NULL;
  if (outcome == TIKHO_ERR_INPUT) TRY(fit_destroy(&s->fit));
  TRY(outcome);
  *result = &s->sweep.result;
  return OK;
}
