/* K-fold cross-validation (Stone, 1974). */
#include "drivers/drivers.h"
#include "parallel/groups.h"
#include "parallel/random.h"
#include "plan/footprint.h"

/* The processes that work on one fold at a time, and the inputs as they see them. */
typedef struct {
  group group;
  inputs in;
  block label;
  matrix *A; /* this and the copies are made only if there are several groups */
  block copies[7];
} workers;

typedef struct {
  problem problem;
  core core;
  int64_t predicted; /* pairs of target and point */
  prediction_errors errors;
} fold;

static PetscErrorCode workers_create(const core *c, const folds *f, workers *w)
{
  const inputs *in = c->problem->in;
  *w = (workers){.in = *in, .label = f->label};
  w->in.truth = w->in.model = (block){0};
  const int64_t groups = footprint_fold_groups(&c->plan.spec.outline, f->count, c->plan.beside_fit);
  TRY(group_create(matrix_comm(in->A), groups, &w->group));
  if (groups == 1) return OK;
  TRY(matrix_regroup(in->A, w->group.comm, &w->A));
  w->in.A = w->A;
  block *needed[] = {&w->in.prior,      &w->in.diagonal,   &w->in.B, &w->in.weights,
                     &w->in.covariates, &w->in.noise.ones, &w->label};
  for (int i = 0; i < LENGTH(needed); i++) {
    const bool of_unknowns = needed[i] == &w->in.prior || needed[i] == &w->in.diagonal;
    if (needed[i]->values)
      TRY(block_move(needed[i], of_unknowns ? w->A->columns : w->A->rows, &w->copies[i]));
    *needed[i] = w->copies[i];
  }
  return OK;
}

/* Solutions that did not converge in a fold spoil the score of their point. */
static PetscErrorCode spoil_unconverged(fit *f, const tikho_point *points, prediction_errors *e)
{
  SCOPED(table_destroy) table t = {0};
  TRY(table_create(SET(CONVERGED), 0, e->targets, e->count, points, &t));
  TRY(fit_evaluate(f, NULL, &t));
  for (int64_t i = 0; i < e->targets * e->count; i++)
    if (t.values[CONVERGED][i] != 1) e->sums[i].sum = NAN;
  return OK;
}

/* The plan for a fold: the same route, for converged points alone, and with no other to fall back on. */
static plan fold_plan(const core *whole)
{
  plan p = whole->plan;
  demand *d = &p.demand;
  p.fallback = p.equilibrated = NULL;
  d->quantities = SET(CONVERGED);
  d->vectors = d->uncertainty = false;
  d->saved = (saved_svd){0};
  d->memory = p.beside_fit;
  if (!whole->fit->complete) d->tol = fmax(d->tol, fmin(1e-4, 100 * d->tol)); /* a score needs fewer digits */
  return p;
}

static PetscErrorCode checkpoint_fold(void *state, store *file)
{
  fold *f = state;
  const prediction_errors *e = &f->errors;
  TRY(store_shared(file, "predicted", &f->predicted, sizeof f->predicted));
  TRY(store_shared(file, "errors", e->sums, (size_t)(e->targets * e->count) * sizeof *e->sums));
  return f->core.fit->methods->checkpoint(f->core.fit, file);
}

static PetscErrorCode score_fold(const core *whole, const workers *w, int64_t index,
                                 const tikho_point *points, fold *f)
{
  const layout *rows = w->in.A->rows;
  SCRATCH_BLOCK(training, rows, 1);
  SCRATCH_BLOCK(held, rows, 1);
  for (int64_t i = 0; i < rows->count; i++)
    (w->label.values[i] == (double)index ? held : training).values[i] =
        w->in.weights.values ? w->in.weights.values[i] : 1;
  TRY(problem_create(&w->in, &training, 0, 0, &f->problem));

  const double factor = problem_alpha_factor(&f->problem) / problem_alpha_factor(whole->problem);
  SCRATCH(tikho_point, own, f->errors.count);
  for (int64_t i = 0; i < f->errors.count; i++) {
    own[i] = points[i];
    own[i].alpha = scaled_alpha(points[i].alpha, factor);
  }
  const plan how = fold_plan(whole);
  TRY(core_create(&f->problem, &how, NULL, whole->monitor, &f->core));
  const double key[] = {(double)index, f->problem.matrix_scale, f->problem.data_scale};
  OPEN_SECTION(kept, whole->monitor, "fold", hash_numbers(0, LENGTH(key), key), checkpoint_fold, .state = f);
  TRY(core_reach(&f->core, &(fit_goal){f->errors.count, own, .final = true}, &(bool){0}));
  const held_rows rest = {w->in.A, &w->in.B, held.values, whole->problem->data_scale, whole->plan.batch};
  TRY(errors_of_rows(&f->problem, f->core.fit, own, rest, whole->monitor, &f->predicted, &f->errors));
  return spoil_unconverged(f->core.fit, own, &f->errors);
}

/* Adds each group's fold to the errors, as one part. */
static PetscErrorCode add_folds(const group *g, prediction_errors *own, prediction_errors *errors)
{
  const int64_t size = errors->targets * errors->count;
  const bool counts = g->leader && own->weight > 0;
  double totals[] = {counts ? own->weight : 0, counts};
  for (error_sums *e = own->sums; e < own->sums + size; e++)
    *e = counts ? (error_sums){e->sum, e->sum * e->sum / own->weight} : (error_sums){0};
  TRY(sum_all(g->parent, 2 * size, (double *)own->sums));
  TRY(sum_all(g->parent, 2, totals));
  for (int64_t i = 0; i < size; i++) {
    errors->sums[i].sum += own->sums[i].sum;
    errors->sums[i].square += own->sums[i].square;
  }
  errors->weight += totals[0];
  errors->parts += totals[1];
  return OK;
}

/* Each group scores one fold, from fold *done on. */
static PetscErrorCode score_round(const core *whole, const workers *w, int64_t count,
                                  const tikho_point *points, int64_t *done, prediction_errors *errors)
{
  const group *g = &w->group;
  const int64_t end = min64(count, *done + g->count);
  fold f = {0};
  OPEN_SECTION(round, whole->monitor, .name = "folds");
  section_parts(&round, *done, end - *done, count);
  TRY(errors_create(errors->targets, errors->count, &f.errors));
  if (g->count > 1) monitor_split(whole->monitor, g->comm);
  PetscErrorCode outcome = *done + g->index < end ? score_fold(whole, w, *done + g->index, points, &f) : OK;
  if (g->count > 1) outcome = monitor_join(whole->monitor, outcome);
  if (is_fault(outcome)) return outcome;
  TRY(core_destroy(&f.core));
  TRY(problem_destroy(&f.problem));
  outcome = agree(g->parent, outcome);
  if (!outcome) outcome = add_folds(g, &f.errors, errors);
  errors_destroy(&f.errors);
  TRY(outcome);
  *done = end;
  return monitor_pause(whole->monitor, whole->fit->iterations, 1);
}

PetscErrorCode cross_validate(const core *c, const folds *f, const tikho_point *points, int64_t *done,
                              prediction_errors *errors)
{
  if (*done == f->count) return OK;
  workers w;
  PetscErrorCode outcome = workers_create(c, f, &w);
  while (!outcome && *done < f->count) outcome = score_round(c, &w, f->count, points, done, errors);
  if (is_fault(outcome)) return outcome;
  for (int i = 0; i < LENGTH(w.copies); i++) block_destroy(&w.copies[i]);
  TRY(tikho_matrix_destroy(&w.A));
  TRY(group_destroy(&w.group));
  return outcome;
}
