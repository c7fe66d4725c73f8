#include "routes/refine.h"

#include "routes/stacked/equilibrated.h"

/* A chosen column of X. */
typedef struct {
  double alpha;
  int64_t column;
} place;

typedef struct {
  const stacked_matrix *S;
  const block *B;
  const selection *wanted;
  const place *places;
  block *X;
  bool *converged;
} refinement;

static PetscErrorCode prepare(void *context, subproblem *p, subproblem_vectors *v)
{
  const refinement *r = context;
  const equations *e = r->S->e;
  const place at = r->places[p->number];
  p->alpha = at.alpha;
  p->tol = r->S->d->tol;
  p->near_prior = e->prior.values && r->B == &e->B && r->wanted->targets[at.column] < e->prior_columns;
  block_copy_columns(r->B, r->wanted->targets[at.column], 1, &v->b, 0);
  block_copy_columns(r->X, at.column, 1, &v->x, 0);
  return OK;
}

static PetscErrorCode finish(void *context, const subproblem *p, const subproblem_vectors *solved)
{
  const refinement *r = context;
  const int64_t column = r->places[p->number].column;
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

static int by_alpha(const void *left, const void *right)
{
  const place *a = left, *b = right;
  if (a->alpha != b->alpha) return a->alpha < b->alpha ? -1 : 1;
  return (a->column > b->column) - (a->column < b->column);
}

/* Subproblems at one alpha share passes, and the lowest eigenvalue at a small alpha serves the larger ones.
 */
PetscErrorCode refine_chosen(stacked_matrix *S, equilibrated *q, const block *B, const selection *wanted,
                             const bool *chosen, block *X, bool *converged)
{
  SCRATCH(place, places, wanted->count + 1);
  refinement r = {S, B, wanted, places, X, converged};
  subproblem_queue queue = {
      0, 0, prepare, finish, &r, q ? "refinement" : "expansion", selection_key(wanted), checkpoint};
  for (int64_t j = 0; j < wanted->count; j++) {
    if (chosen[j]) places[queue.end++] = (place){wanted->points[j].alpha, j};
    queue.key = random_bits(queue.key, chosen[j]);
  }
  queue.key = hash_numbers(queue.key, 1, &S->d->tol);
  qsort(places, (size_t)queue.end, sizeof *places, by_alpha);
  return q ? equilibrated_solve(q, &queue) : stacked_lsqr_solve(S, &queue);
}

PetscErrorCode refine_solutions(const equations *e, const demand *d, const block *B, const selection *wanted,
                                const bool *chosen, block *X, bool *converged)
{
  stacked_matrix S;
  equilibrated q = {.S = &S};
  TRY(stacked_matrix_create(e, d, &S));
  const PetscErrorCode outcome = refine_chosen(&S, &q, B, wanted, chosen, X, converged);
  if (is_fault(outcome)) return outcome;
  TRY(equilibration_destroy(&q.scaled));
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
