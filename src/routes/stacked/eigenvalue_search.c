#include "routes/stacked/eigenvalue_search.h"

/* The start has a standard normal part along each eigenvector, so this is also the chance of missing one. */
static const double vanished = 1e-4;

void eigenvalue_search_destroy(eigenvalue_search *s)
{
  stacked_lsqr_destroy(&s->lsqr);
  block_destroy(&s->null_vector);
}

static PetscErrorCode prepare(void *context, subproblem *p, subproblem_vectors *v)
{
  const eigenvalue_search *s = context;
  p->alpha = s->lsqr.S->known.balance;
  p->negligible = vanished;
  p->rounding = NULL_LEVEL;
  p->max_iterations = 4 * min64(p->max_iterations, INT64_MAX / 4);
  random_fill(&v->x, random_normal, random_stream(s->lsqr.S->d->seed, "survey"), 0);
  if (p->number) block_add(-1, &s->null_vector, &v->x);
  return OK;
}

static PetscErrorCode finish(void *context, const subproblem *p, const subproblem_vectors *solved)
{
  eigenvalue_search *s = context;
  stacked_matrix *S = s->lsqr.S;
  if (p->x_norm < vanished) {
    S->known.lowest = isfinite(p->least_quotient) ? p->least_quotient : 0;
    S->known.definite = !S->known.shared_null;
  } else if (p->converged && p->number == 0) {
    S->known.shared_null = true;
    s->solves++;
    TRY(block_duplicate(&solved->x, &s->null_vector));
  }
  return OK;
}

PetscErrorCode eigenvalue_search_advance(eigenvalue_search *s, int64_t passes)
{
  const subproblem_queue queue = {0, s->solves, prepare, finish, .context = s};
  if (s->solves) return stacked_lsqr_advance(&s->lsqr, &queue, passes);
  TRY(stacked_matrix_measure(s->lsqr.S));
  s->solves = 1;
  return OK;
}

PetscErrorCode eigenvalue_search_checkpoint(void *search, store *file)
{
  eigenvalue_search *s = search;
  TRY(stacked_matrix_checkpoint(s->lsqr.S, file));
  TRY(store_shared(file, "surveys", &s->solves, sizeof s->solves));
  TRY(stacked_lsqr_checkpoint(&s->lsqr, file));
  if (s->solves < 2) return OK;
  if (store_reading(file)) TRY(block_create(s->lsqr.S->A->columns, 1, &s->null_vector));
  return store_version(file) == 1 && s->lsqr.started == 2 ? OK
                                                          : store_block(file, "null part", &s->null_vector);
}

PetscErrorCode eigenvalue_search_finish(eigenvalue_search *s, const char *name, uint64_t key)
{
  const stacked_matrix *S = s->lsqr.S;
  OPEN_SECTION(searching, S->d->monitor, name, key, eigenvalue_search_checkpoint, .state = s);
  while (!eigenvalue_search_done(s)) {
    TRY(eigenvalue_search_advance(s, 1));
    TRY(monitor_step(S->d->monitor, S->passes, NAN));
  }
  return OK;
}

PetscErrorCode find_lowest_eigenvalue(stacked_matrix *S)
{
  SCOPED(eigenvalue_search_destroy) eigenvalue_search s = {.lsqr.S = S};
  return eigenvalue_search_finish(&s, "lowest eigenvalue", 0);
}
