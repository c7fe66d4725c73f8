/* What a rule needs to know of correlated noise, from products with U, which is never formed. */
#include "routes/colours.h"
#include "routes/dense/svd_fit.h"

enum { TARGET_BATCH = 64 };

PetscErrorCode svd_fit_lift_to_data(svd_fit *f, block *C, const block *free, block *Y)
{
  chain *c = &f->chain;
  if (!chain_forgets(c, LEFT)) {
    TRY(svd_lift(&c->svd, chain_inner_side(c, LEFT), C, Y));
    return free ? block_add_product(1, &c->form.free_image, free, NULL, Y) : OK;
  }
  SCRATCH_BLOCK(X, f->e->A->columns, C->width);
  block_divide_rows(C, c->svd.sigma);
  TRY(chain_lift(c, C, &X));
  if (free) TRY(block_add_product(1, &c->form.free_basis, free, NULL, &X));
  return matrix_product(f->e->A, PLAIN, &X, Y);
}

PetscErrorCode svd_fit_project_data(svd_fit *f, const block *Y, block *C, block *free)
{
  chain *c = &f->chain;
  if (!chain_forgets(c, LEFT)) {
    if (f->e->L) TRY(block_product(&c->form.free_image, TRANSPOSED, Y, NULL, free));
    return svd_project(&c->svd, chain_inner_side(c, LEFT), Y, C);
  }
  EMPTY_BLOCK(gradient);
  TRY(matrix_product(f->e->A, TRANSPOSED, Y, &gradient));
  return svd_fit_project_gradient(f, &gradient, C, free);
}

static int64_t outside_dimension(const svd_fit *f)
{
  return f->head.freedom - f->head.unpenalised - svd_count(&f->chain.svd);
}

static PetscErrorCode project_data(fit *head, const block *Y, block *C, block *free)
{
  return svd_fit_project_data((svd_fit *)head, Y, C, free);
}

static PetscErrorCode lift_data(fit *head, block *C, const block *free, block *Y)
{
  return svd_fit_lift_to_data((svd_fit *)head, C, free, Y);
}

PetscErrorCode svd_fit_colours(fit *head, const colouring **out)
{
  svd_fit *f = (svd_fit *)head;
  const svd *s = &f->chain.svd;
  *out = &f->colours;
  if (f->colours.bands) return OK;
  return colours_measure(head, f->e, (left_products){project_data, lift_data}, svd_count(s), s->sigma,
                         &f->colours);
}

PetscErrorCode svd_fit_outside_lags(fit *head, int64_t first, int64_t count, double *lags)
{
  svd_fit *f = (svd_fit *)head;
  for (int64_t t = 0; t < count; t++) lags[t] = NAN;
  for (int64_t done = 0; outside_dimension(f) > 0 && done < count; done += TARGET_BATCH) {
    const int64_t width = min64(TARGET_BATCH, count - done);
    EMPTY_BLOCK(C);
    EMPTY_BLOCK(free);
    EMPTY_BLOCK(R);
    TRY(block_columns(&f->beta, first + done, width, &C));
    if (f->e->L) TRY(block_columns(&f->free_data, first + done, width, &free));
    TRY(svd_fit_lift_to_data(f, &C, f->e->L ? &free : NULL, &R));
    TRY(colours_residual_lags(f->e, first + done, f->outside + first + done, &R, lags + done));
  }
  return OK;
}
