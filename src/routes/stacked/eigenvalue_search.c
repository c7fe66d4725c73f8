#include "routes/stacked/eigenvalue_search.h"

/* The start has a standard normal part along each eigenvector, so this is also the chance of missing one. */
static const double vanished = 1e-4;

static PetscErrorCode prepare(void *context, subproblem *p, subproblem_vectors *v)
{
  const stacked_matrix *S = context;
  p->alpha = S->known.balance;
  p->negligible = vanished;
  p->rounding = NULL_LEVEL;
  p->max_iterations = 4 * min64(p->max_iterations, INT64_MAX / 4);
  random_fill(&v->x, random_normal, random_stream(S->d->seed, "survey"), 0);
  if (p->number) block_add(-1, &S->null_vector, &v->x);
  return OK;
}

static PetscErrorCode finish(void *context, const subproblem *p, subproblem_vectors *solved)
{
  stacked_matrix *S = context;
  if (p->x_norm < vanished) {
    S->known.lowest = isfinite(p->least_quotient) ? p->least_quotient : 0;
    S->known.definite = !S->known.shared_null;
  } else if (p->converged && p->number == 0) {
    S->known.shared_null = true;
    block_replace(&S->null_vector, &solved->x);
  }
  return OK;
}

PetscErrorCode eigenvalue_search_advance(stacked_lsqr *l, int64_t passes)
{
  const subproblem_queue queue = {0, 1 + l->S->known.shared_null, prepare, finish, .context = l->S};
  return l->S->known.balance > 0 ? stacked_lsqr_advance(l, &queue, passes) : stacked_matrix_measure(l->S);
}

bool eigenvalue_search_done(const stacked_lsqr *l)
{
  return l->S->known.definite || l->finished == 1 + l->S->known.shared_null;
}

/* Format 1 counts the solves, and drops the null vector once the second has started. */
PetscErrorCode eigenvalue_search_checkpoint(void *lsqr, store *file)
{
  stacked_lsqr *l = lsqr;
  const bool first_format = store_version(file) == 1;
  TRY(stacked_matrix_checkpoint(l->S, file));
  if (first_format) TRY(store_shared(file, "surveys", &(int64_t){0}, sizeof(int64_t)));
  TRY(stacked_lsqr_checkpoint(l, file));
  if (!l->S->known.shared_null) return OK;
  if (!l->S->null_vector.values) TRY(block_create(l->S->A->columns, 1, &l->S->null_vector));
  return first_format && l->started == 2 ? OK : store_block(file, "null part", &l->S->null_vector);
}

PetscErrorCode find_lowest_eigenvalue(stacked_matrix *S, const char *name, uint64_t key)
{
  SCOPED(stacked_lsqr_destroy) stacked_lsqr l = {.S = S};
  OPEN_SECTION(searching, S->d->monitor, name, key, eigenvalue_search_checkpoint, .state = &l);
  while (!eigenvalue_search_done(&l)) {
    TRY(eigenvalue_search_advance(&l, 1));
    TRY(monitor_step(S->d->monitor, S->passes, NAN));
  }
  return OK;
}
