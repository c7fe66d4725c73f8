/* The likelihood gives each target's alphas and its x. Bounds, error bars and most rules need more, so a
 * target is then refitted: it is solved again as a problem of its own, with the roots of its alphas as a
 * diagonal penalty. */
#include "solver/own_alphas.h"

#include "solver/loops.h"
#include "solver/setup.h"
#include "solver/weighing.h"
#include "sweep/each_target.h"

static PetscErrorCode search_alphas(solver *s, weighing *w, banded_fit *f)
{
  penalty_weights *p = &s->weights;
  TRY(banded_fit_create(&s->core, &s->folds, &w->likelihood, &p->groups, weighing_key(w), f));
  TRY(weighing_tabulate(s, w, p->values, f->components));
  TRY(weights_make_alphas(p, s->comm, f->X.width));
  p->state.converged = true;
  for (int64_t t = 0; t < f->X.width; t++) {
    p->state.converged &= f->outcomes[t].settled;
    for (int64_t g = 0, j = 1 + p->alphas.rows->first; g < p->alphas.rows->count; g++, j++)
      block_row(&p->alphas, g)[t] = f->components[t * f->terms + j].alpha / w->units[j];
  }
  return OK;
}

/* ---- Refits ---- */

/* How many of the leading targets need one. An ensemble is of the first alone. */
static int64_t refit_count(const solver *s)
{
  const bool all = specification_refits_scale(&s->core.plan.spec) || is_bounded(&s->core) ||
                   s->options.uncertainty || s->in.model.values;
  return all ? s->problem.targets : s->options.ensemble > 0;
}

/* What differs between the problems of two targets. */
enum { DATA, HELD_OUT_DATA, TRUTH, DIAGONAL, PARTS };

/* Leaves *out alone if the block has no values. A single column serves every target. */
static PetscErrorCode take_column(const block *b, int64_t target, matrix **out)
{
  EMPTY_BLOCK(column);
  if (!b->values) return OK;
  TRY(block_columns(b, target % b->width, 1, &column));
  return matrix_from_block(&column, out);
}

static PetscErrorCode make_parts(const solver *s, const block *B, int64_t target, matrix *parts[PARTS])
{
  const penalty_weights *p = &s->weights;
  double alphas[MOST_TERMS];
  EMPTY_BLOCK(own);
  SCRATCH_BLOCK(roots, s->in.A->columns, 1);
  TRY(block_columns(&p->alphas, target, 1, &own));
  TRY(block_gather(&own, 0, p->count, alphas));
  for (int64_t j = 0; j < roots.rows->count; j++) roots.values[j] = sqrt(alphas[label_index(&p->groups, j)]);
  TRY(take_column(B, target, &parts[DATA]));
  TRY(take_column(&s->in.holdout_B, target, &parts[HELD_OUT_DATA]));
  TRY(take_column(&s->in.truth, target, &parts[TRUTH]));
  return matrix_from_block(&roots, &parts[DIAGONAL]);
}

/* Its pauses reach the user's monitor, and write the checkpoint of the whole. */
static PetscErrorCode create_refit(solver *s, int64_t target, matrix *const parts[PARTS], solver **out)
{
  tikho_problem p = s->given;
  tikho_options o = s->options;
  p.intercept = s->in.intercept;
  p.B = parts[DATA];
  p.holdout_B = parts[HELD_OUT_DATA];
  p.truth = parts[TRUTH];
  p.penalty = &(tikho_penalty){.L = parts[DIAGONAL], .weight = 1};
  p.penalty_terms = 1;
  p.column_groups = p.start = NULL;
  p.weight_axes = NULL;
  o.rule = specification_refits_scale(&s->core.plan.spec) ? s->core.plan.rule->name : "none";
  o.checkpoint = NULL;
  o.resume = false;
  if (target) o.ensemble = 0;
  TRY(tikho_create(&p, &o, out));
  (*out)->monitor.save = s->monitor.save;
  (*out)->monitor.save_context = s->monitor.save_context;
  return OK;
}

/* The rule, or else the likelihood, gives the common scale of the target's alphas. */
static PetscErrorCode run_refit(solver *s, int64_t target, solver *one)
{
  const tikho_axis unit = {.count = 1, .values = &(double){1}}, automatic = {.automatic = true};
  const tikho_grid wanted = {.alpha = specification_refits_scale(&s->core.plan.spec) ? automatic : unit};
  plan next;
  TRY(solver_plan(one, &wanted, NULL, &next));
  TRY(solver_begin_sweep(one, &next));
  TRY(solver_sweep_until_done(one));
  block *alphas = &s->weights.alphas;
  for (int64_t g = 0; g < alphas->rows->count; g++)
    block_row(alphas, g)[target] *= one->sweep.choices[0].point.alpha;
  return sweep_take_target(&s->sweep, target, &one->sweep);
}

static PetscErrorCode refit(solver *s, const block *B, int64_t target)
{
  matrix *parts[PARTS] = {0};
  solver *one = NULL;
  TRY(make_parts(s, B, target, parts));
  PetscErrorCode outcome = create_refit(s, target, parts, &one);
  if (!outcome) outcome = run_refit(s, target, one);
  if (is_fault(outcome)) return outcome;
  TRY(tikho_destroy(&one));
  for (int i = 0; i < PARTS; i++) TRY(tikho_matrix_destroy(&parts[i]));
  return outcome;
}

typedef struct {
  int64_t done;
  block *alphas;
} refit_state;

static PetscErrorCode checkpoint_refits(void *state, store *file)
{
  refit_state *r = state;
  TRY(store_shared(file, "refitted", &r->done, sizeof r->done));
  return store_block(file, "alphas", r->alphas);
}

static PetscErrorCode refit_targets(solver *s, int64_t count)
{
  refit_state r = {.alphas = &s->weights.alphas};
  EMPTY_BLOCK(B); /* as the user gave it, since each refit whitens its own */
  TRY(matrix_to_block(s->given.B, NULL, &B));
  SCOPED(section_close) section results = {0};
  TRY(sweep_keep_results(&s->sweep, &results));
  OPEN_SECTION(kept, &s->monitor, "refits", (uint64_t)count, checkpoint_refits, .state = &r);
  for (; r.done < count; r.done++) TRY(refit(s, &B, r.done));
  return OK;
}

PetscErrorCode solver_fit_each_target(solver *s)
{
  SCOPED(banded_fit_destroy) banded_fit f = {0};
  weighing w = {0};
  PetscErrorCode outcome = weighing_create(s, s->weights.values, s->problem.targets, &w);
  if (!outcome) outcome = search_alphas(s, &w, &f);
  TRY(weighing_destroy(&w, outcome));
  const double start = MPI_Wtime();
  TRY(sweep_take_banded(&s->sweep, &f));
  if (refit_count(s)) TRY(refit_targets(s, refit_count(s)));
  TRY(sweep_finish_banded(&s->sweep, &f));
  s->sweep.result.seconds.expand = MPI_Wtime() - start;
  return OK;
}
