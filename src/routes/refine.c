#include "routes/refine.h"

#include "routes/stacked/equilibration.h"

typedef struct {
  const stacked_matrix *S;
  const block *B;
  const selection *wanted;
  const PetscInt *columns; /* the chosen ones, by ascending alpha */
  block *X;
  bool *converged;
} refinement;

static PetscErrorCode prepare(void *context, subproblem *p, subproblem_vectors *v)
{
  const refinement *r = context;
  const equations *e = r->S->e;
  const int64_t column = r->columns[p->number];
  p->alpha = r->wanted->points[column].alpha;
  p->tol = r->S->d->tol;
  p->near_prior = e->prior.values && r->B == &e->B && r->wanted->targets[column] < e->prior_columns;
  block_copy_columns(r->B, r->wanted->targets[column], 1, &v->b, 0);
  block_copy_columns(r->X, column, 1, &v->x, 0);
  return OK;
}

static PetscErrorCode finish(void *context, const subproblem *p, subproblem_vectors *solved)
{
  const refinement *r = context;
  const int64_t column = r->columns[p->number];
  block_copy_columns(&solved->x, 0, 1, r->X, column);
  r->converged[column] = p->converged;
  return OK;
}

static PetscErrorCode checkpoint(void *context, store *file)
{
  const refinement *r = context;
  TRY(store_shared(file, "converged", r->converged, (size_t)r->wanted->count * sizeof *r->converged));
  return store_block(file, "solutions", r->X);
}

/* Subproblems at one alpha share passes, and the lowest eigenvalue at a small alpha serves larger ones. */
PetscErrorCode refine_chosen(stacked_matrix *S, equilibration *q, const block *B, const selection *wanted,
                             const bool *chosen, block *X, bool *converged)
{
  SCRATCH(PetscInt, columns, wanted->count + 1);
  SCRATCH(double, alphas, wanted->count + 1);
  refinement r = {S, B, wanted, columns, X, converged};
  const uint64_t key = hash_numbers(selection_key(wanted), 1, &S->d->tol);
  subproblem_queue queue = {0, 0, prepare, finish, &r, "columns", key};
  for (PetscInt j = 0; j < wanted->count; j++) {
    if (!chosen[j]) continue;
    alphas[queue.end] = wanted->points[j].alpha;
    columns[queue.end++] = j;
    queue.key = random_bits(queue.key, j);
  }
  TRY(PetscSortRealWithArrayInt((PetscInt)queue.end, alphas, columns));
  OPEN_SECTION(kept, S->d->monitor, q ? "refinement" : "expansion", queue.key, checkpoint, .state = &r);
  return q ? equilibrated_solve(q, &queue) : stacked_lsqr_solve(S, &queue);
}

PetscErrorCode refine_solutions(const equations *e, const demand *d, const block *B, const selection *wanted,
                                const bool *chosen, block *X, bool *converged)
{
  stacked_matrix S;
  equilibration q = {.plain = &S};
  TRY(stacked_matrix_create(e, d, &S));
  const PetscErrorCode outcome = refine_chosen(&S, &q, B, wanted, chosen, X, converged);
  if (is_fault(outcome)) return outcome;
  TRY(equilibration_destroy(&q));
  TRY(stacked_matrix_destroy(&S));
  return outcome;
}

PetscErrorCode refine_outside(double least_alpha, double most_alpha, const equations *e, const demand *d,
                              const selection *wanted, block *X, bool *converged)
{
  SCRATCH(bool, chosen, wanted->count + 1);
  bool any = false;
  for (int64_t j = 0; j < wanted->count; j++)
    any |= chosen[j] = wanted->points[j].alpha < least_alpha || wanted->points[j].alpha > most_alpha;
  return any ? refine_solutions(e, d, &e->B, wanted, chosen, X, converged) : OK;
}

void distrust_below(double least_alpha, table *t)
{
  for (int64_t p = 0; t->values[CONVERGED] && p < t->point_count; p++)
    for (int64_t row = 0; t->points[p].alpha < least_alpha && row < t->targets; row++)
      table_row(t, CONVERGED, row)[p] = 0;
}
