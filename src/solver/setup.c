#include "solver/setup.h"

#include "matrix/given.h"
#include "problem/whitening.h"

static PetscErrorCode make_equations(solver *s)
{
  return problem_create(&s->in, &s->in.weights, noise_columns(&s->options), s->options.seed, &s->problem);
}

/* Of the borrowed matrices that have none. */
static PetscErrorCode take_snapshots(solver *s)
{
  if (!s->snapshots) NEW(s->snapshots, given_count(&s->given));
  for (int i = 0; i < given_count(&s->given); i++) {
    const matrix *M = given_matrix(&s->given, i, NULL);
    if (M && M->borrowed && !s->snapshots[i].A) TRY(snapshot_take(M, &s->snapshots[i]));
  }
  return OK;
}

PetscErrorCode solver_set_up(solver *s)
{
  const tikho_problem *p = &s->given;
  const double start = MPI_Wtime();
  TRY(options_complete(&s->options, p->folds, names_nonsmooth_terms(p)));
  TRY(inputs_create(p, &s->in));
  TRY(weights_create(p, &s->in, &s->weights));
  TRY(inputs_whiten(p, &s->options, &s->in));
  if (!p->U != !p->sigma || !p->U != !p->V)
    return refuse("saved singular triplets need all of U, sigma and V");
  if (!strcmp(s->options.rule, "cv"))
    TRY(folds_create(&s->in, s->options.folds, s->options.shuffle, s->options.seed, &s->folds));
  const bool reweighted = is_reweighted(&s->options) || s->options.balance;
  if (reweighted && !s->in.weights.values) {
    TRY(block_create(p->A->rows, 1, &s->in.weights));
    block_fill(&s->in.weights, 1);
  }
  if (reweighted) TRY(block_duplicate(&s->in.weights, &s->given_weights));
  s->in.user_weights = &s->given_weights;
  TRY(make_equations(s));
  TRY(take_snapshots(s));
  s->setup_seconds = MPI_Wtime() - start;
  return OK;
}

PetscErrorCode solver_tear_down(solver *s)
{
  block *blocks[] = {&s->given_weights, &s->start, &s->solutions, &s->left_vectors, &s->sigma};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  sweep_destroy(&s->sweep);
  TRY(core_destroy(&s->core));
  folds_destroy(&s->folds);
  weights_destroy(&s->weights);
  kept_clear(&s->kept);
  TRY(problem_destroy(&s->problem));
  TRY(inputs_destroy(&s->in));
  for (int i = 0; s->snapshots && i < given_count(&s->given); i++) snapshot_destroy(&s->snapshots[i]);
  FREE(s->snapshots);
  FREE(s->grid_values);
  *s = (solver){s->comm, s->comm_holder, s->given, .options = s->options, .monitor = s->monitor};
  return OK;
}

PetscErrorCode solver_remake_equations(solver *s)
{
  kept_clear(&s->kept);
  TRY(core_destroy(&s->core));
  TRY(problem_destroy(&s->problem));
  return make_equations(s);
}

PetscErrorCode solver_lend_compression(solver *s, problem *p)
{
  p->e.kept = &s->kept;
  s->kept.B = &s->problem.e.B;
  return kept_follow(&s->kept, p->e.A, &p->column_factors, p->matrix_scale);
}

PetscErrorCode solver_set_weights(solver *s)
{
  TRY(core_destroy(&s->core));
  TRY(problem_destroy(&s->problem));
  TRY(weights_apply(&s->weights, &s->given, &s->in));
  TRY(make_equations(s));
  return solver_lend_compression(s, &s->problem);
}

PetscErrorCode solver_set_ar1(solver *s, double rho)
{
  TRY(core_destroy(&s->core));
  TRY(problem_destroy(&s->problem));
  return inputs_set_ar1(&s->in, rho);
}

/* Names a borrowed matrix that has changed since the set-up, or gives NULL. */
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

PetscErrorCode solver_follow_changes(solver *s)
{
  const char *changed = NULL;
  if (s->snapshots) TRY(find_change(s, &changed));
  if (s->snapshots && !changed) return OK;
  TRY(solver_tear_down(s));
  const PetscErrorCode outcome = solver_set_up(s);
  if (outcome == TIKHO_ERR_INPUT) TRY(solver_tear_down(s));
  return outcome;
}

PetscErrorCode solver_plan(const solver *s, const tikho_grid *wanted, const route *settled, plan *out)
{
  const inputs *in = &s->in;
  tikho_outline outline = matrix_outline(s->given.A);
  outline.targets = in->B.width;
  if (in->noise.W) whiten_outline(&outline, in->noise.covariance_entries);
  outline.nonzeros = in->A->nonzeros;
  outline.intercept = in->intercept;
  outline.covariates = in->covariates.width + in->unpenalised.count;
  outline.standardize = in->standardize;
  outline.penalty = in->L || in->nonsmooth.D;
  outline.nonsmooth = has_nonsmooth_terms(&in->nonsmooth);
  outline.penalty_rows = in->L ? in->L->rows->size : 0;
  outline.penalty_nonzeros = in->L ? in->L->nonzeros : 0;
  outline.bounds = in->lower.values;
  outline.holdout = in->holdout_A;
  outline.svd = s->given.U;
  outline.folds = in->folds.values;
  outline.start = in->start.values;
  outline.chosen_weights = s->weights.chosen;
  outline.weight_nodes = s->weights.map.nodes;
  outline.column_groups = s->weights.groups.count;
  memcpy(outline.shape, in->shape, sizeof outline.shape);

  specification spec;
  TRY(specification_create(s->comm, &outline, &s->options, wanted, &spec));
  TRY(size_range_of(&s->problem.e, &spec.range));
  spec.alpha_factor = problem_alpha_factor(&s->problem);
  spec.saved = (saved_svd){s->given.U, s->given.sigma, s->given.V, s->problem.matrix_scale};
  spec.thorough = s->thorough;
  spec.mapping = s->weights.map.scored < s->weights.map.nodes;
  if (s->by_runs) specification_use_runs(&spec);
  return plan_create(&spec, settled, out);
}

static PetscErrorCode enter_start(solver *s)
{
  block_destroy(&s->start);
  if (!s->in.start.values) return OK;
  TRY(block_duplicate(&s->in.start, &s->start));
  problem_enter(&s->problem, &s->start);
  return OK;
}

PetscErrorCode solver_restart(solver *s, const plan *p)
{
  sweep_destroy(&s->sweep);
  TRY(core_destroy(&s->core));
  TRY(enter_start(s));
  if (is_auto(s->options.rule) && p->demand.quantities & SET(CV)) {
    folds_destroy(&s->folds);
    TRY(folds_create(&s->in, p->spec.options.folds, false, 0, &s->folds));
  }
  TRY(core_create(&s->problem, p, &s->start, &s->monitor, &s->core));
  s->core.open_to_rival = true;
  s->sweep = sweep_create(&s->core, &s->folds, s->round);
  return OK;
}

/* ---- Updates. After a refusal that leaves nothing set up, the next sweep starts from the old matrices ----
 */

static PetscErrorCode retarget_fit(solver *s)
{
  fit *f = s->core.fit;
  return f && fit_offers(f, NEW_TARGETS) ? f->methods->retarget(f) : core_destroy(&s->core);
}

PetscErrorCode solver_draw_noise(solver *s, double correlation)
{
  if (correlation == s->in.noise.drawn_correlation) return OK;
  s->in.noise.drawn_correlation = correlation;
  kept_clear(&s->kept);
  TRY(problem_set_targets(&s->problem, noise_columns(&s->options), s->options.seed));
  return retarget_fit(s);
}

static PetscErrorCode replace_targets(solver *s, const matrix *B)
{
  TRY(inputs_set_targets(&s->in, B));
  TRY(inputs_whiten_targets(&s->in));
  sweep_destroy(&s->sweep);
  const PetscErrorCode outcome =
      problem_set_targets(&s->problem, noise_columns(&s->options), s->options.seed);
  if (outcome == TIKHO_ERR_INPUT) TRY(solver_tear_down(s));
  TRY(outcome);
  for (int i = 0; i < given_count(&s->given); i++)
    if (s->snapshots[i].A == s->given.B) snapshot_destroy(&s->snapshots[i]);
  s->given.B = B;
  s->given.start = NULL;
  s->digest = 0;
  TRY(take_snapshots(s));
  TRY(enter_start(s));
  return retarget_fit(s);
}

static PetscErrorCode replace_matrix(solver *s, const matrix *A, const matrix *B)
{
  const tikho_problem old = s->given;
  if (A->rows->size != old.A->rows->size || A->columns->size != old.A->columns->size)
    return refuse("the new A is %" PRId64 " x %" PRId64 ", but the old one is %" PRId64 " x %" PRId64,
                  A->rows->size, A->columns->size, old.A->rows->size, old.A->columns->size);
  EMPTY_BLOCK(last);
  block_replace(&last, s->sweep.x.values ? &s->sweep.x : &s->in.start);
  TRY(solver_tear_down(s));
  s->given.A = A;
  s->given.B = B;
  s->given.start = s->given.U = s->given.sigma = s->given.V = NULL;
  const PetscErrorCode outcome = solver_set_up(s);
  if (outcome == TIKHO_ERR_INPUT) {
    TRY(solver_tear_down(s));
    s->given = old;
  }
  TRY(outcome);
  return last.width == 1 || last.width == s->in.B.width ? block_move(&last, A->columns, &s->in.start) : OK;
}

PetscErrorCode tikho_update(solver *s, const matrix *A, const matrix *B)
{
  if (!B) B = s->given.B;
  return A || !s->snapshots ? replace_matrix(s, A ? A : s->given.A, B) : replace_targets(s, B);
}
