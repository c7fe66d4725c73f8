/* Folds and held-out rows for targets with their own alphas. A small route lets the usual drivers score them:
 * the alpha of its points is a factor on each target's alphas. */
#include "drivers/likelihood/banded.h"

enum { PAIRS_IN_A_ROUND = 16 }; /* for each process */

/* Half a decade apart. The likelihood errs towards small alphas where rows are not independent. */
static double scale_of(int64_t index)
{
  return pow(10, 3 - (double)index / 2);
}

typedef struct {
  const plan *plan;
  const banded_fit *fit;
} banded_context;

typedef struct {
  fit head;
  const equations *e;
  banded_context given;
  monitor *monitor;
  likelihood likelihood;
} scaled_fit;

static PetscErrorCode advance(fit *f, const fit_goal *goal, bool *finished)
{
  scaled_fit *s = (scaled_fit *)f;
  (void)goal;
  *finished = true;
  if (s->likelihood.method) return OK;
  TRY(likelihood_take_groups(s->given.fit->groups, &s->likelihood));
  return likelihood_create(s->e, s->given.plan, s->e->targets, s->monitor, &s->likelihood);
}

static PetscErrorCode evaluate(fit *f, table *t)
{
  (void)f;
  (void)t;
  return OK;
}

static PetscErrorCode expand(fit *f, const selection *wanted, block *X, bool *converged)
{
  scaled_fit *s = (scaled_fit *)f;
  EMPTY_BLOCK(found);
  TRY(solve_each_target(&s->likelihood, s->given.fit, wanted, false, &found, NULL));
  block_copy_columns(&found, 0, wanted->count, X, 0);
  for (int64_t j = 0; j < wanted->count; j++) converged[j] = !likelihood_is_inexact(&s->likelihood);
  return OK;
}

/* A resumed run makes the likelihood again. */
static PetscErrorCode checkpoint(fit *f, store *file)
{
  (void)f;
  (void)file;
  return OK;
}

static PetscErrorCode destroy(fit *f)
{
  TRY(likelihood_destroy(&((scaled_fit *)f)->likelihood));
  return PetscFree(f);
}

static PetscErrorCode create(const equations *e, const demand *d, fit **out);
static const route scaled_route = {"banded", "banded", .create = create};

static PetscErrorCode create(const equations *e, const demand *d, fit **out)
{
  static const fit_methods methods = {.advance = advance,
                                      .evaluate = evaluate,
                                      .expand = expand,
                                      .checkpoint = checkpoint,
                                      .destroy = destroy};
  scaled_fit *s;
  NEW(s, 1);
  s->head = fit_unstarted(&scaled_route, &methods, e);
  s->e = e;
  s->given = *(const banded_context *)d->context;
  s->monitor = d->monitor;
  *out = &s->head;
  return OK;
}

static PetscErrorCode score_held_out(core *c, const tikho_point *points, banded_fit *f)
{
  const problem *p = c->problem;
  const held_rows held = {p->in->holdout_A, &p->in->holdout_B, NULL, p->data_scale, c->plan.batch};
  TRY(c->fit->methods->advance(c->fit, NULL, &(bool){0}));
  return errors_of_rows(p, c->fit, points, held, c->monitor, &f->validated, &f->errors);
}

PetscErrorCode banded_validate(const core *c, const folds *by, banded_fit *f)
{
  tikho_point points[BANDED_SCALES];
  for (int i = 0; i < BANDED_SCALES; i++) points[i] = (tikho_point){scale_of(i), TIKHO_UNSET, TIKHO_UNSET};
  plan how = c->plan;
  how.route = &scaled_route;
  how.demand.context = &(banded_context){&c->plan, f};
  how.spec.outline.penalty = true; /* so that every fold stays on all processes */
  how.batch = min64(how.batch, PAIRS_IN_A_ROUND * (int64_t)how.spec.outline.processes);
  core scaled;
  TRY(core_create(c->problem, &how, NULL, c->monitor, &scaled));
  const PetscErrorCode outcome = c->plan.rule->source == CV
                                     ? cross_validate(&scaled, by, points, &f->validated, &f->errors)
                                     : score_held_out(&scaled, points, f);
  if (!is_fault(outcome)) TRY(core_destroy(&scaled));
  return outcome;
}

double banded_best_scale(const banded_fit *f, int64_t target)
{
  const error_sums *errors = f->errors.sums + target * BANDED_SCALES;
  int64_t best = 0;
  for (int64_t i = 1; i < BANDED_SCALES; i++)
    if (errors[i].sum < errors[best].sum) best = i;
  return scale_of(best);
}
