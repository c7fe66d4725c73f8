#include "validate/folds.h"

#include "fit/grid.h"
#include "parallel/groups.h"

/* Below this many entries of A for each process, a reduction waits on messages, and groups pay. */
static const double small_share = 2e6;

/* The processes that work on one fold at a time, with their copy of the inputs. */
typedef struct {
  group group;
  inputs in;
  matrix *A; /* the copy, if one was needed */
  block label;
  problem fold;
  fit *fit;
} team;

static bool groups_pay(const inputs *in, int64_t count, double memory)
{
  const matrix *A = in->A;
  const double groups = (double)min64(count, A->rows->processes),
               share = (double)A->nonzeros / A->rows->processes;
  const double side = (double)min64(A->rows->size, A->columns->size);
  const bool copyable = !in->L && (A->storage == TIKHO_DENSE || A->storage == TIKHO_SPARSE);
  return copyable && groups > 1 && share < small_share &&
         64 * groups * (share + side * side / A->rows->processes) < memory;
}

static PetscErrorCode copy_to_group(const block *b, const layout *l, block *out)
{
  *out = (block){0};
  return b->values ? block_regroup(b, l, out) : OK;
}

static PetscErrorCode team_create(const folds *f, const inputs *in, double memory, team *t)
{
  const bool split = groups_pay(in, f->count, memory);
  TRY(group_create(matrix_comm(in->A), split ? f->count : 1, &t->group));
  t->in = (inputs){in->A,
                   in->B,
                   in->weights,
                   in->L,
                   in->penalty_scale,
                   in->intercept,
                   in->standardize,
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

static PetscErrorCode team_destroy(team *t)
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
  TRY(fit_evaluate(f, &t));
  for (int64_t i = 0; i < e->targets * e->count; i++)
    if (t.values[CONVERGED][i] != 1) e->sums[i].sum = NAN;
  return OK;
}

static PetscErrorCode score_fold(team *t, int64_t fold, double fraction, const problem *whole,
                                 const fit_maker *maker, const tikho_point *points, prediction_errors *e)
{
  const layout *rows = t->in.A->rows;
  SCRATCH_BLOCK(training, rows, 1);
  SCRATCH_BLOCK(held, rows, 1);
  for (int64_t i = 0; i < rows->count; i++)
    (t->label.values[i] == (double)fold ? held : training).values[i] =
        t->in.weights.values ? t->in.weights.values[i] : 1;
  TRY(problem_create(&t->in, &training, 0, 0, &t->fold));

  SCRATCH(tikho_point, own, e->count);
  for (int64_t i = 0; i < e->count; i++) {
    own[i] = points[i];
    own[i].alpha =
        scaled_alpha(points[i].alpha, problem_alpha_factor(&t->fold) / problem_alpha_factor(whole));
  }
  TRY(maker->create(maker->context, &t->fold.e, &t->fit));
  for (bool finished = false; !finished;) {
    TRY(t->fit->methods->advance(t->fit, &(fit_goal){e->count, own, .final = true}, &finished));
    if (t->group.count == 1) TRY(maker->pause(maker->context, fraction));
  }
  TRY(errors_of_rows(&t->fold, t->fit, own, (held_rows){t->in.A, &t->in.B, held.values, whole->data_scale},
                     e));
  return spoil_unconverged(t->fit, own, e);
}

/* Each group scores one fold, and the folds are added to the errors as parts. */
static PetscErrorCode score_round(team *t, const folds *f, int64_t first, const problem *p,
                                  const fit_maker *maker, const tikho_point *points,
                                  prediction_errors *errors)
{
  const int64_t fold = first + t->group.index, size = errors->targets * errors->count;
  SCOPED(errors_destroy) prediction_errors e = {0};
  TRY(errors_create(errors->targets, errors->count, &e));
  const PetscErrorCode outcome =
      fold < f->count ? score_fold(t, fold, (double)first / (double)f->count, p, maker, points, &e) : OK;
  if (is_fault(outcome)) return outcome;
  TRY(fit_destroy(&t->fit));
  TRY(problem_destroy(&t->fold));
  TRY(agree(t->group.parent, outcome));

  const bool counts = t->group.leader && e.weight > 0;
  double totals[] = {counts ? e.weight : 0, counts};
  for (int64_t i = 0; i < size; i++)
    e.sums[i] =
        counts ? (error_sums){e.sums[i].sum, e.sums[i].sum * e.sums[i].sum / e.weight} : (error_sums){0};
  TRY(sum_all(t->group.parent, 2 * size, (double *)e.sums));
  TRY(sum_all(t->group.parent, 2, totals));
  for (int64_t i = 0; i < size; i++)
    errors->sums[i].sum += e.sums[i].sum, errors->sums[i].square += e.sums[i].square;
  errors->weight += totals[0], errors->parts += totals[1];
  return OK;
}

static PetscErrorCode score_rounds(team *t, const folds *f, const problem *p, const fit_maker *maker,
                                   const tikho_point *points, int64_t *done, prediction_errors *errors)
{
  TRY(team_create(f, p->in, maker->memory, t));
  while (*done < f->count) {
    TRY(score_round(t, f, *done, p, maker, points, errors));
    *done = min64(f->count, *done + t->group.count);
    TRY(maker->pause(maker->context, (double)*done / (double)f->count));
  }
  return OK;
}

PetscErrorCode folds_validate(const folds *f, const problem *p, const fit_maker *maker,
                              const tikho_point *points, int64_t *done, prediction_errors *errors)
{
  team t = {0};
  const PetscErrorCode outcome = score_rounds(&t, f, p, maker, points, done, errors);
  if (!is_fault(outcome)) TRY(team_destroy(&t));
  return outcome;
}
