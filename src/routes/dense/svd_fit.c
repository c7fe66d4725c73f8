#include "routes/dense/svd_fit.h"

enum { DESCRIBED = 1 << 21 }; /* doubles of beta that every process holds at once */

static PetscErrorCode describe(fit *head, int64_t first, int64_t count, spectrum *out)
{
  svd_fit *f = (svd_fit *)head;
  const layout *modes = f->chain.svd.modes;
  const double *sigma = f->chain.svd.sigma;
  const int64_t targets = min64(count, max64(1, DESCRIBED / (modes->size + 1)));
  FREE(f->described);
  NEW(f->described, targets * modes->size + 1);
  for (int64_t i = 0; i < modes->count; i++)
    for (int64_t t = 0; t < targets; t++)
      f->described[t * modes->size + modes->first + i] =
          block_row(&f->beta, i)[first + t] - sigma[modes->first + i] * prior_coordinate(f, first + t, i);
  *out = (spectrum){.count = modes->size,
                    .targets = targets,
                    .sigma = sigma,
                    .beta = f->described,
                    .outside = f->outside + first};
  return sum_all(head->comm, targets * modes->size, f->described);
}

/* Makes C = V^T X, and takes V C off X. A forgotten V is orthonormal only once it is formed. */
static PetscErrorCode deflate_right(svd_fit *f, block *X, block *C)
{
  if (!chain_forgets(&f->chain, RIGHT)) return svd_deflate(&f->chain.svd, RIGHT, X, C);
  const block *V;
  TRY(svd_fit_vectors(f, RIGHT, &V));
  return block_deflate(V, X, C);
}

/* Under a general L, or where V costs more than the solutions, the sweep finds the errors from those. */
static PetscErrorCode fill_errors(svd_fit *f, table *t)
{
  const block *truth = &f->e->truth;
  const int64_t width = truth->width > 1 ? t->targets : 1, count = svd_count(&f->chain.svd);
  if (f->e->L || (chain_forgets(&f->chain, RIGHT) && t->targets * t->point_count <= count)) return OK;
  EMPTY_BLOCK(rest);
  EMPTY_BLOCK(coordinates);
  SCRATCH(double, beyond, width);
  SCRATCH(double, inside, count *width + 1);
  TRY(block_columns(truth, truth->width > 1 ? t->first_target : 0, width, &rest));
  TRY(deflate_right(f, &rest, &coordinates));
  TRY(block_dots(&rest, &rest, beyond));
  TRY(block_gather(&coordinates, 0, count, inside));
  spectrum s;
  for (int64_t row = 0; row < t->targets; row += s.targets) {
    TRY(describe(&f->head, t->first_target + row, t->targets - row, &s));
    TRY(model_errors(&s, row, (split_truth){width, inside, beyond}, t));
  }
  return OK;
}

static PetscErrorCode evaluate(fit *head, table *t)
{
  svd_fit *f = (svd_fit *)head;
  if (t->values[ERROR] && f->e->truth.width) TRY(fill_errors(f, t));
  spectrum s;
  for (int64_t row = 0; !head->complete && t->values[CONVERGED] && row < t->targets; row += s.targets) {
    TRY(describe(head, t->first_target + row, t->targets - row, &s));
    for (int64_t k = 0; k < s.targets; k++)
      for (int64_t i = 0; i < t->point_count; i++)
        table_row(t, CONVERGED, row + k)[i] = model_suffices(&s, k, t->points[i], f->remainder, f->d.tol);
  }
  return OK;
}

static PetscErrorCode expand(fit *head, const selection *wanted, block *X, bool *converged)
{
  svd_fit *f = (svd_fit *)head;
  for (int64_t j = 0; j < wanted->count; j++) {
    spectrum s;
    if (!head->complete) TRY(describe(head, wanted->targets[j], 1, &s));
    converged[j] = head->complete || model_suffices(&s, 0, wanted->points[j], f->remainder, f->d.tol);
  }
  return wanted->count ? svd_fit_solve(f, wanted, X) : OK;
}

static PetscErrorCode left_vectors(fit *head, const block **U)
{
  return svd_fit_vectors((svd_fit *)head, LEFT, U);
}

static PetscErrorCode right_vectors(fit *head, const block **V)
{
  return svd_fit_vectors((svd_fit *)head, RIGHT, V);
}

/* The next advance projects the new B. */
static PetscErrorCode retarget(fit *head)
{
  svd_fit *f = (svd_fit *)head;
  f->projected = false;
  FREE(f->outside);
  NEW(f->outside, f->e->B.width + 1);
  return OK;
}

void svd_fit_clear(svd_fit *f)
{
  block *blocks[] = {&f->vectors[LEFT], &f->vectors[RIGHT],    &f->beta,
                     &f->free_data,     &f->prior_coordinates, &f->prior_rest};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  standard_form_destroy(&f->chain.form);
  svd_destroy(&f->chain.svd);
  f->chain = (chain){.A = f->e->A};
  f->colours.bands = 0;
  f->projected = false;
}

PetscErrorCode svd_fit_destroy(fit *head)
{
  svd_fit *f = (svd_fit *)head;
  svd_fit_clear(f);
  FREE(f->rounding.norms);
  FREE(f->outside);
  FREE(f->described);
  FREE(f);
  return OK;
}

PetscErrorCode svd_fit_create(const route *r, const equations *e, const demand *d, size_t size, fit **out)
{
  const int64_t n = e->A->columns->size;
  svd_fit *f;
  TRY(PetscCalloc(size, &f));
  *f =
      (svd_fit){.head = fit_unstarted(r, &f->methods, e),
                .methods = {.describe = describe,
                            .evaluate = evaluate,
                            .expand = expand,
                            .left_vectors = left_vectors,
                            .right_vectors = right_vectors,
                            .uncertainty = svd_fit_uncertainty,
                            .colours = svd_fit_colours,
                            .outside_lags = svd_fit_outside_lags,
                            .path = svd_fit_path,
                            .retarget = retarget,
                            .destroy = svd_fit_destroy},
                .e = e,
                .d = *d,
                .rounding = {.rows = e->data, .columns = n, .most = max64(0, min64(equations_freedom(e), n))},
                .chain.A = e->A};
  *out = &f->head;
  f->head.complete = true;
  f->head.progress = 0;
  NEW(f->rounding.norms, n);
  TRY(block_gather(&e->column_norms, 0, n, f->rounding.norms));
  return retarget(&f->head);
}
