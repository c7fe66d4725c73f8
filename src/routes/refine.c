#include "routes/refine.h"

#include "routes/stacked/equilibrated.h"

/* A chosen column of X. */
typedef struct {
  double alpha;
  int64_t column;
} place;

typedef struct {
  const equilibrated *q;
  const block *B;
  const selection *wanted;
  const place *places;
  block *X;
  bool *converged;
} refinement;

static PetscErrorCode prepare(void *context, int64_t number, job *out, block *b, block *d, block *x)
{
  (void)d;
  const refinement *r = context;
  const place at = r->places[number];
  *out = job_at(&r->q->scaled.plain, at.alpha, r->q->d->tol);
  const equations *e = r->q->scaled.plain.e;
  out->near_prior = e->prior.values && r->B == &e->B && r->wanted->targets[at.column] < e->prior_columns;
  block_copy_columns(r->B, r->wanted->targets[at.column], 1, b, 0);
  block_copy_columns(r->X, at.column, 1, x, 0);
  return OK;
}

static PetscErrorCode finish(void *context, const lane *done, const block *x)
{
  const refinement *r = context;
  const int64_t column = r->places[done->number].column;
  block_copy_columns(x, 0, 1, r->X, column);
  r->converged[column] = done->converged;
  return OK;
}

static int by_alpha(const void *left, const void *right)
{
  const place *a = left, *b = right;
  if (a->alpha != b->alpha) return a->alpha < b->alpha ? -1 : 1;
  return (a->column > b->column) - (a->column < b->column);
}

/* Jobs at one alpha share passes, and the survey at a small alpha serves the larger ones. */
PetscErrorCode refine_chosen(equilibrated *q, const block *B, const selection *wanted, const bool *chosen,
                             block *X, bool *converged)
{
  SCRATCH(place, places, wanted->count + 1);
  int64_t count = 0;
  for (int64_t j = 0; j < wanted->count; j++)
    if (chosen[j]) places[count++] = (place){wanted->points[j].alpha, j};
  qsort(places, (size_t)count, sizeof *places, by_alpha);
  return equilibrated_solve(
      q, &(job_queue){count, prepare, finish, &(refinement){q, B, wanted, places, X, converged}});
}

PetscErrorCode refine_solutions(const equations *e, const demand *d, const block *B, const selection *wanted,
                                const bool *chosen, block *X, bool *converged)
{
  equilibrated q = {0};
  PetscErrorCode outcome = equilibrated_create(e, d, &q);
  if (!outcome) outcome = refine_chosen(&q, B, wanted, chosen, X, converged);
  if (!is_fault(outcome)) TRY(equilibrated_destroy(&q));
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
