/* The form on routes/factor/normal.h. Each term's part of the ridge is a further, diagonal term.
 *
 * In a shared search, the processes take the posterior and the prior in turn, so the two are factored and
 * inverted side by side. Those that hold the same one share out its right-hand sides. */
#include "drivers/likelihood/form.h"
#include "matrix/sparse.h"

typedef struct {
  form head;
  normal_equations *N;
  MPI_Comm comm;       /* of the processes that share the search */
  int holder, holders; /* which of those with this factor the process is, or -1; and their number */
} sparse_form;

static PetscErrorCode factor(form *f, bool *definite)
{
  sparse_form *s = (sparse_form *)f;
  const int count = f->terms->count;
  double alphas[2 * (1 + MOST_TERMS)];
  for (int j = 0; j < count; j++) {
    alphas[j] = f->alphas[j];
    alphas[count + j] = f->ridge * (j ? f->alphas[j] : 1);
  }
  *definite = true;
  if (s->holder >= 0) TRY(normal_factor(s->N, alphas + 1, definite));
  /* The first trace makes the selected inverse. Here that waits on no other process. */
  return f->terms->shared && s->holder == 0 && *definite ? normal_trace(s->N, 0, &(double){0}) : OK;
}

static PetscErrorCode solve(form *f, double tol, block *X)
{
  const sparse_form *s = (sparse_form *)f;
  (void)tol;
  if (!f->terms->shared) return normal_solve(s->N, X);
  const int64_t first = s->holder < 0 ? 0 : even_start(X->width, s->holders, s->holder);
  const int64_t count = s->holder < 0 ? 0 : even_start(X->width, s->holders, s->holder + 1) - first;
  EMPTY_BLOCK(own);
  if (count) TRY(block_columns(X, first, count, &own));
  if (count) TRY(normal_solve(s->N, &own));
  block_fill(X, 0);
  if (count) block_copy_columns(&own, 0, count, X, first);
  return sum_all(s->comm, block_local_size(X), X->values);
}

/* The others also learn the ridge that the factor took. */
static PetscErrorCode traces(form *f, double *out)
{
  const sparse_form *s = (sparse_form *)f;
  for (int j = 0; j < f->terms->count; j++) {
    out[j] = 0;
    if (s->holder == 0) TRY(normal_trace(s->N, j, &out[j]));
    out[j] *= f->alphas[j];
  }
  TRY(reduce_all(s->comm, MPI_MAX, 1, &f->ridge));
  return sum_all(s->comm, f->terms->count, out);
}

static PetscErrorCode destroy(form *f)
{
  return normal_destroy(&((sparse_form *)f)->N);
}

/* That of A also covers the unknowns that no term touches. */
static PetscErrorCode make_ridge(const quadratic_terms *t, bool with_data, int term, matrix **out)
{
  SCRATCH_BLOCK(roots, t->diagonals.rows, 1);
  for (int64_t i = 0; i < roots.rows->count; i++) {
    const double *row = block_row(&t->diagonals, i);
    bool touched = false;
    for (int j = !with_data; j < t->count; j++) touched |= row[j] > 0;
    roots.values[i] = !term && !touched ? 1 : term || with_data ? sqrt(row[term]) : 0;
  }
  return matrix_from_diagonal(&roots, out);
}

/* A diagonal prior has no factor, so every process then holds the posterior's. */
static void assign_holders(sparse_form *s)
{
  const quadratic_terms *t = s->head.terms;
  const layout *all = t->M[0]->rows;
  const int process = t->shared ? all->process : 0, processes = t->shared ? all->processes : 1;
  const int period = processes > 1 && !t->diagonal ? 2 : 1, turn = s->head.with_data ? 0 : period - 1;
  s->comm = t->shared ? all->comm : PETSC_COMM_SELF;
  s->holder = process % period == turn ? process / period : -1;
  s->holders = (processes - turn + period - 1) / period;
}

PetscErrorCode sparse_form_create(const quadratic_terms *t, bool with_data, normal_cost limit, form **out)
{
  static const form_methods methods = {factor, solve, traces, destroy};
  matrix *all[2 * (1 + MOST_TERMS)];
  for (int j = 0; j < t->count; j++) {
    all[j] = t->M[j];
    TRY(make_ridge(t, with_data, j, &all[t->count + j]));
  }
  SCRATCH_BLOCK(zeros, t->diagonals.rows, 1);
  equations without_data = {0};
  TRY(matrix_from_diagonal(&zeros, &without_data.A));
  normal_equations *N;
  TRY(normal_create(with_data ? t->e : &without_data, 2 * t->count - 1, (const matrix *const *)all + 1, limit,
                    &N));
  TRY(tikho_matrix_destroy(&without_data.A));
  for (int j = 0; j < t->count; j++) TRY(tikho_matrix_destroy(&all[t->count + j]));
  *out = NULL;
  if (!N) return OK;
  sparse_form *s;
  NEW(s, 1);
  *s = (sparse_form){{&methods, "factor", t, .with_data = with_data}, .N = N};
  assign_holders(s);
  *out = &s->head;
  return OK;
}
