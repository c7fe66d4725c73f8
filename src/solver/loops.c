#include "solver/loops.h"

#include "problem/centred.h"
#include "solver/checkpoint.h"
#include "solver/setup.h"
#include "solver/weighting.h"

/* Checkpoints name the grid, and may be written after the caller's has gone. */
static PetscErrorCode keep_grid(solver *s, tikho_grid *g)
{
  tikho_axis *axes[] = {&g->alpha, &g->rank, &g->cutoff, &g->steps};
  FREE(s->grid_values);
  NEW(s->grid_values, g->alpha.count + g->rank.count + g->cutoff.count + g->steps.count + 1);
  double *next = s->grid_values;
  for (int i = 0; i < LENGTH(axes); i++) {
    TRY(PetscArraycpy(next, axes[i]->values, axes[i]->count));
    axes[i]->values = next;
    next += axes[i]->count;
  }
  return OK;
}

/* An earlier fit serves if it was made for no less. */
static bool serves(const plan *old, const plan *new)
{
  const demand *had = &old->demand, *needs = &new->demand;
  if (old->route->offers & DIRECT) return !(needs->quantities & ~had->quantities & SET(LOO));
  if (old->route->offers & FACTOR && isnan(needs->least_alpha) != isnan(had->least_alpha)) return false;
  return old->route == new->route && !(needs->quantities & ~had->quantities) &&
         had->choosing <= needs->choosing && had->truncation >= needs->truncation &&
         had->steps >= needs->steps;
}

/* Keeps the route and the fit, for the next plan's grid and rule. */
static void reuse_fit(solver *s, const plan *next)
{
  plan *p = &s->core.plan;
  p->spec = next->spec;
  p->rule = next->rule;
  p->shown.rule = next->shown.rule;
  p->demand.quantities |= next->demand.quantities;
  if (!(p->route->offers & DIRECT)) {
    p->fallback = next->fallback;
    p->patience = next->patience;
    p->equilibrated = next->equilibrated;
  }
  s->core.history.count = 0;
  s->core.failed_check = 0;
  s->core.remedy = NO_REMEDY;
  sweep_destroy(&s->sweep);
  s->sweep = sweep_create(&s->core, &s->folds, s->round);
}

/* Data that the user has centred are a regression whose intercept is 0. The default rule fits it all the
 * same, since a row that is left out is otherwise known from the sum of the rest. */
static PetscErrorCode follow_centring(solver *s, plan *next)
{
  bool intercept = s->given.intercept;
  const bool fixed_rows = !is_reweighted(&s->options) && !s->options.balance && !s->in.noise.W;
  if (!intercept && is_auto(s->options.rule) && next->rule && !s->in.holdout_A && fixed_rows)
    TRY(inputs_are_centred(&s->in, &intercept));
  if (intercept == s->in.intercept) return OK;
  const tikho_grid wanted = next->spec.grid;
  s->in.intercept = intercept;
  TRY(solver_remake_equations(s));
  return solver_plan(s, &wanted, NULL, next);
}

PetscErrorCode solver_begin_sweep(solver *s, plan *next)
{
  TRY(solver_draw_noise(s, 0));
  TRY(follow_centring(s, next));
  TRY(keep_grid(s, &next->spec.grid));
  s->round = (loss_round){0};
  solver_unsettle_weights(s);
  if (s->in.prior_apart && !s->thorough) {
    s->in.prior_apart = false;
    TRY(solver_remake_equations(s));
  }
  if (s->core.fit && serves(&s->core.plan, next)) {
    reuse_fit(s, next);
    return OK;
  }
  TRY(solver_restart(s, next));
  return s->options.resume ? solver_resume(s) : OK;
}

/* Begins the sweep again, in the more careful way that the check has asked for. */
static PetscErrorCode apply_remedy(solver *s)
{
  const remedy how = s->core.remedy;
  const plan old = s->core.plan;
  const route *routes[] = {
      [PIVOTING] = old.route, [PRIOR_APART] = &equilibrated_route, [FALLBACK] = old.fallback};
  s->thorough = how == PIVOTING;
  if (how != FALLBACK && s->in.prior.values) {
    s->in.prior_apart = true;
    TRY(solver_remake_equations(s));
  }
  plan next;
  TRY(solver_plan(s, &old.spec.grid, routes[how], &next));
  if (how == FALLBACK)
    snprintf(next.shown.reason, sizeof next.shown.reason, "the answer of %s was not right to the tolerance",
             old.route->method);
  else
    snprintf(next.shown.reason, sizeof next.shown.reason, "%.130s; done again %s", old.shown.reason,
             how == PIVOTING ? "with pivoting, as the first answer lost digits"
                             : "without subtracting the prior, which lost digits");
  return solver_restart(s, &next);
}

/* Brings the model of the noise that the residual suggests into the inputs. */
static PetscErrorCode update_noise_model(solver *s)
{
  noise_model *n = &s->in.noise;
  SCRATCH(double, factors, n->groups.count + 1);
  noise_step step = {.factors = factors};
  TRY(estimate_noise(&s->core, s->sweep.choices[0].point, &s->sweep.residual, &step));
  for (int64_t g = 0; s->options.balance && g < n->groups.count; g++) n->group_weights[g] *= factors[g];
  for (int64_t i = 0; s->options.balance && i < s->in.weights.rows->count; i++)
    s->in.weights.values[i] = s->given_weights.values[i] * n->group_weights[label_index(&n->groups, i)];
  return s->options.estimate_ar1 ? solver_set_ar1(s, step.ar1) : OK;
}

/* Begins the sweep again from its x, with the weights or the noise that follow from its residual. */
static PetscErrorCode begin_round(solver *s)
{
  const plan old = s->core.plan;
  TRY(estimates_noise_model(&s->options)
          ? update_noise_model(s)
          : reweight(&s->options, old.rule && !s->sweep.round.held, &s->sweep.residual, &s->in));
  block_replace(&s->in.start, &s->sweep.x);
  s->round = s->sweep.round;
  solver_review_weights(s);
  s->in.noise.drawn_correlation = 0;
  TRY(solver_remake_equations(s));
  const bool may_start_warm = old.route == &lsqr_route && !old.rule;
  plan next;
  TRY(solver_plan(s, &old.spec.grid, may_start_warm ? NULL : old.route, &next));
  memcpy(next.shown.reason, old.shown.reason, sizeof next.shown.reason);
  return solver_restart(s, &next);
}

/* Begins the sweep again on the same route, to choose by folds of consecutive rows. */
static PetscErrorCode begin_runs(solver *s)
{
  const plan old = s->core.plan;
  plan next;
  s->by_runs = true;
  if (s->weights.map.nodes) solver_unsettle_weights(s); /* the map needs one rule throughout */
  TRY(solver_plan(s, &old.spec.grid, old.route, &next));
  memcpy(next.shown.reason, old.shown.reason, sizeof next.shown.reason);
  monitor_discard_sections(&s->monitor);
  return solver_restart(s, &next);
}

/* Begins the sweep again, with the ensemble's noise correlated as the first target's is. */
static PetscErrorCode colour_ensemble(solver *s)
{
  const plan same = s->core.plan;
  monitor_discard_sections(&s->monitor);
  TRY(solver_draw_noise(s, s->sweep.choices[0].noise_correlation));
  if (!s->core.fit) return solver_restart(s, &same);
  reuse_fit(s, &same);
  return OK;
}

/* Keeps the scores at these weights of the penalty, and moves on to the next. */
static PetscErrorCode begin_node(solver *s)
{
  s->weights.state.settled = false;
  return weight_map_add(&s->weights.map, s->weights.values, &s->sweep);
}

/* The outer loops: how the next sweep begins, for each reason that the last can give for another. */
static PetscErrorCode (*const next_sweep[])(solver *s) = {
    [PIVOTING] = apply_remedy,          [PRIOR_APART] = apply_remedy, [FALLBACK] = apply_remedy,
    [NEXT_NODE] = begin_node,           [NEW_WEIGHTS] = begin_round,  [WHOLE_RUNS] = begin_runs,
    [COLOURED_NOISE] = colour_ensemble,
};

PetscErrorCode solver_sweep_until_done(solver *s)
{
  for (;;) {
    TRY(solver_settle_weights(s));
    TRY(sweep_run(&s->sweep));
    if (!s->core.remedy) return OK;
    TRY(next_sweep[s->core.remedy](s));
  }
}
