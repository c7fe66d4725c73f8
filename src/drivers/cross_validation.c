/* K-fold cross-validation (Stone, 1974). */
#include "drivers/drivers.h"
#include "parallel/groups.h"
#include "parallel/random.h"

/* Below this many entries of A for each process, a reduction waits on messages, and groups pay. */
static const double small_share = 2e6;

/* The processes that work on one fold at a time, with their copy of the inputs. */
typedef struct {
  group group;
  inputs in;
  matrix *A; /* the copy, if one was needed */
  block label;
} workers;

typedef struct {
  problem problem;
  core core;
  int64_t predicted; /* pairs of target and point */
  prediction_errors errors;
} fold;

static bool groups_pay(const inputs *in, int64_t count, ledger memory)
{
  const matrix *A = in->A;
  const double groups = (double)min64(count, A->rows->processes),
               share = (double)A->nonzeros / A->rows->processes;
  const double side = (double)min64(A->rows->size, A->columns->size);
  const bool copyable = !in->L && (A->storage == TIKHO_DENSE || A->storage == TIKHO_SPARSE);
  return copyable && groups > 1 && share < small_share &&
         16 * groups * (share + side * side / A->rows->processes) < ledger_allowance(memory, FOR_COPIES);
}

static PetscErrorCode copy_to_group(const block *b, const layout *l, block *out)
{
  *out = (block){0};
  return b->values ? block_move(b, l, out) : OK;
}

static PetscErrorCode workers_create(const folds *f, const inputs *in, ledger memory, workers *t)
{
  const bool split = groups_pay(in, f->count, memory);
  TRY(group_create(matrix_comm(in->A), split ? f->count : 1, &t->group));
  t->in = (inputs){.A = in->A,
                   .B = in->B,
                   .weights = in->weights,
                   .L = in->L,
                   .penalty_scale = in->penalty_scale,
                   .terms = in->terms,
                   .intercept = in->intercept,
                   .standardize = in->standardize,
                   .prior = in->prior,
                   .prior_apart = in->prior_apart};
  memcpy(t->in.shape, in->shape, sizeof in->shape);
  t->label = f->label;
  if (!split) return OK;
  TRY(matrix_regroup(in->A, t->group.comm, &t->A));
  t->in.A = t->A;
  TRY(copy_to_group(&in->B, t->A->rows, &t->in.B));
  TRY(copy_to_group(&in->weights, t->A->rows, &t->in.weights));
  TRY(copy_to_group(&in->prior, t->A->columns, &t->in.prior));
  return copy_to_group(&f->label, t->A->rows, &t->label);
}

static PetscErrorCode workers_destroy(workers *t)
{
  if (t->A) {
    block_destroy(&t->label);
    TRY(inputs_destroy(&t->in));
    TRY(tikho_matrix_destroy(&t->A));
  }
  return group_destroy(&t->group);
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

static PetscErrorCode score_fold(const core *whole, const workers *t, int64_t index,
                                 const tikho_point *points, fold *f)
{
  const layout *rows = t->in.A->rows;
  SCRATCH_BLOCK(training, rows, 1);
  SCRATCH_BLOCK(held, rows, 1);
  for (int64_t i = 0; i < rows->count; i++)
    (t->label.values[i] == (double)index ? held : training).values[i] =
        t->in.weights.values ? t->in.weights.values[i] : 1;
  TRY(problem_create(&t->in, &training, 0, 0, &f->problem));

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
  const held_rows rest = {t->in.A, &t->in.B, held.values, whole->problem->data_scale, whole->plan.batch};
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

/* Each group scores one fold, from the first. */
static PetscErrorCode score_round(const core *whole, const workers *t, int64_t first, int64_t end,
                                  const tikho_point *points, prediction_errors *errors)
{
  const group *g = &t->group;
  fold f = {0};
  TRY(errors_create(errors->targets, errors->count, &f.errors));
  if (g->count > 1) monitor_split(whole->monitor, g->comm);
  PetscErrorCode outcome = first + g->index < end ? score_fold(whole, t, first + g->index, points, &f) : OK;
  if (g->count > 1) outcome = monitor_join(whole->monitor, outcome);
  if (is_fault(outcome)) return outcome;
  TRY(core_destroy(&f.core));
  TRY(problem_destroy(&f.problem));
  outcome = agree(g->parent, outcome);
  if (!outcome) outcome = add_folds(g, &f.errors, errors);
  errors_destroy(&f.errors);
  return outcome;
}

static PetscErrorCode score_rounds(const core *whole, const workers *t, int64_t count,
                                   const tikho_point *points, int64_t *done, prediction_errors *errors)
{
  OPEN_SECTION(rounds, whole->monitor, .name = "folds");
  while (*done < count) {
    const int64_t end = min64(count, *done + t->group.count);
    section_parts(&rounds, *done, end - *done, count);
    TRY(score_round(whole, t, *done, end, points, errors));
    *done = end;
    TRY(monitor_pause(whole->monitor, whole->fit->iterations, 1));
  }
  return OK;
}

PetscErrorCode cross_validate(const core *c, const folds *f, const tikho_point *points, int64_t *done,
                              prediction_errors *errors)
{
  if (*done == f->count) return OK;
  workers t = {0};
  PetscErrorCode outcome = workers_create(f, c->problem->in, c->plan.beside_fit, &t);
  if (!outcome) outcome = score_rounds(c, &t, f->count, points, done, errors);
  if (!is_fault(outcome)) TRY(workers_destroy(&t));
  return outcome;
}
