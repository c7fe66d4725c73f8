#include "drivers/likelihood/form.h"

static const double least_ridge = 1e-13; /* a few hundred rounding errors */

PetscErrorCode form_factor(form *f, const double *alphas)
{
  const quadratic_terms *t = f->terms;
  TRY(PetscArraycpy(f->alphas, alphas, t->count));
  f->alphas[0] = f->with_data;
  if (!f->diagonal.rows) TRY(block_create(t->diagonals.rows, 1, &f->diagonal));
  for (int64_t i = 0; i < t->diagonals.rows->count; i++) {
    const double sum = dot_product(t->count, f->alphas, block_row(&t->diagonals, i));
    f->diagonal.values[i] = sum > 0 ? sum : 1;
  }
  f->ridge = least_ridge;
  for (bool definite = !f->methods->factor; !definite;) {
    ENSURE(f->ridge < 1, "a sum of squares is far from positive definite");
    TRY(f->methods->factor(f, &definite));
    if (!definite) f->ridge *= 100;
  }
  return OK;
}

PetscErrorCode form_destroy(form **f)
{
  if (!*f) return OK;
  if ((*f)->methods->destroy) TRY((*f)->methods->destroy(*f));
  block_destroy(&(*f)->diagonal);
  return PetscFree(*f);
}

/* ---- The diagonal form ---- */

static PetscErrorCode divide(form *f, double tol, block *X)
{
  (void)tol;
  for (int64_t i = 0; i < X->rows->count; i++)
    for (int64_t k = 0; k < X->width; k++) block_row(X, i)[k] /= f->diagonal.values[i];
  return OK;
}

static PetscErrorCode sum_shares(form *f, double *out)
{
  const block *diagonals = &f->terms->diagonals;
  TRY(PetscArrayzero(out, diagonals->width));
  for (int64_t i = 0; i < diagonals->rows->count; i++)
    for (int64_t j = 0; j < diagonals->width; j++)
      out[j] += f->alphas[j] * block_row(diagonals, i)[j] / f->diagonal.values[i];
  return sum_all(diagonals->rows->comm, diagonals->width, out);
}

PetscErrorCode diagonal_form_create(const quadratic_terms *t, form **out)
{
  static const form_methods methods = {.solve = divide, .traces = sum_shares};
  NEW(*out, 1);
  **out = (form){&methods, "diagonal", .terms = t};
  return OK;
}
