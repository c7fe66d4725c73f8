/* The form on routes/factor/normal.h. Each term's part of the ridge is a further, diagonal term. */
#include "drivers/likelihood/form.h"
#include "matrix/sparse.h"

typedef struct {
  form head;
  normal_equations *N;
} sparse_form;

static PetscErrorCode factor(form *f, bool *definite)
{
  const int count = f->terms->count;
  double alphas[2 * (1 + MOST_TERMS)];
  for (int j = 0; j < count; j++) {
    alphas[j] = f->alphas[j];
    alphas[count + j] = f->ridge * (j ? f->alphas[j] : 1);
  }
  return normal_factor(((sparse_form *)f)->N, alphas + 1, definite);
}

static PetscErrorCode solve(form *f, double tol, block *X)
{
  (void)tol;
  return normal_solve(((sparse_form *)f)->N, X);
}

static PetscErrorCode traces(form *f, double *out)
{
  for (int j = 0; j < f->terms->count; j++) {
    TRY(normal_trace(((sparse_form *)f)->N, j, &out[j]));
    out[j] *= f->alphas[j];
  }
  return OK;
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
  *s = (sparse_form){{&methods, "factor", t, .with_data = with_data}, N};
  *out = &s->head;
  return OK;
}
