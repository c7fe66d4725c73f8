/* A reduction as a fit. */
#include "fit/model.h"
#include "routes/dense/reduction.h"

enum { DESCRIBED = 1 << 21 }; /* doubles of beta that every process holds at once */

static PetscErrorCode describe(fit *head, int64_t first, int64_t count, spectrum *out)
{
  reduction *r = (reduction *)head;
  const layout *modes = r->core.modes;
  const int64_t targets = min64(count, max64(1, DESCRIBED / (modes->size + 1)));
  FREE(r->described);
  NEW(r->described, targets * modes->size + 1);
  for (int64_t i = 0; i < modes->count; i++)
    for (int64_t t = 0; t < targets; t++)
      r->described[t * modes->size + modes->first + i] =
          block_row(&r->beta, i)[first + t] -
          r->core.sigma[modes->first + i] * prior_coordinate(r, first + t, i);
  *out = (spectrum){.count = modes->size,
                    .targets = targets,
                    .sigma = r->core.sigma,
                    .beta = r->described,
                    .outside = r->outside + first};
  return sum_all(head->comm, targets * modes->size, r->described);
}

/* Makes C = V^T X, and takes V C off X. */
static PetscErrorCode split_by_basis(reduction *r, block *X, block *C)
{
  if (condensed_wide(r)) {
    const block *V;
    TRY(reduction_right_vectors(&r->head, &V));
    return block_deflate(V, X, C);
  }
  EMPTY_BLOCK(inside);
  TRY(svd_project(&r->core, RIGHT, X, C));
  TRY(svd_combine(&r->core, RIGHT, C, &inside));
  block_add(-1, &inside, X);
  return OK;
}

static PetscErrorCode fill_errors(reduction *r, table *t)
{
  const block *truth = &r->e->truth;
  const int64_t width = truth->width > 1 ? t->targets : 1;
  EMPTY_BLOCK(rest);
  EMPTY_BLOCK(coordinates);
  SCRATCH(double, beyond, width);
  SCRATCH(double, inside, svd_count(&r->core) * width + 1);

  TRY(block_columns(truth, truth->width > 1 ? t->first_target : 0, width, &rest));
  TRY(split_by_basis(r, &rest, &coordinates));
  TRY(block_dots(&rest, &rest, beyond));
  TRY(block_gather(&coordinates, 0, svd_count(&r->core), inside));
  spectrum s;
  for (int64_t row = 0; row < t->targets; row += s.targets) {
    TRY(describe(&r->head, t->first_target + row, t->targets - row, &s));
    TRY(model_errors(&s, row, (split_truth){width, inside, beyond}, t));
  }
  return OK;
}

/* Under a general L, or where V is dearer than the solutions, the solver forms those instead. */
static bool knows_errors(const reduction *r, const table *t)
{
  return t->values[ERROR] && r->e->truth.width && !r->e->L &&
         (!condensed_wide(r) || t->targets * t->point_count > svd_count(&r->core));
}

static PetscErrorCode evaluate(fit *head, table *t)
{
  reduction *r = (reduction *)head;
  if (knows_errors(r, t)) TRY(fill_errors(r, t));
  spectrum s;
  for (int64_t row = 0; !head->complete && t->values[CONVERGED] && row < t->targets; row += s.targets) {
    TRY(describe(head, t->first_target + row, t->targets - row, &s));
    for (int64_t k = 0; k < s.targets; k++)
      for (int64_t i = 0; i < t->point_count; i++)
        table_row(t, CONVERGED, row + k)[i] = model_suffices(&s, k, t->points[i], r->remainder, r->d.tol);
  }
  return OK;
}

static PetscErrorCode expand(fit *head, const selection *wanted, block *X, bool *converged)
{
  reduction *r = (reduction *)head;
  for (int64_t j = 0; j < wanted->count; j++) {
    spectrum s;
    if (!head->complete) TRY(describe(head, wanted->targets[j], 1, &s));
    converged[j] = head->complete || model_suffices(&s, 0, wanted->points[j], r->remainder, r->d.tol);
  }
  return reduction_solve(r, wanted, X);
}

static PetscErrorCode destroy(fit *head)
{
  reduction *r = (reduction *)head;
  reduction_clear(r);
  block_destroy(&r->seen_data);
  FREE(r->norms);
  FREE(r->outside);
  FREE(r->described);
  FREE(r);
  return OK;
}

PetscErrorCode reduction_create(const equations *e, const demand *d, dense_path path, fit **out)
{
  static const fit_methods methods = {.advance = reduction_advance,
                                      .describe = describe,
                                      .evaluate = evaluate,
                                      .expand = expand,
                                      .left_vectors = reduction_left_vectors,
                                      .right_vectors = reduction_right_vectors,
                                      .uncertainty = reduction_spread,
                                      .checkpoint = reduction_checkpoint,
                                      .destroy = destroy};
  const int64_t m = e->A->rows->size, n = e->A->columns->size, freedom = equations_freedom(e);
  reduction *r;
  NEW(r, 1);
  *r = (reduction){.head = {.methods = &methods,
                            .offers = svd_route.offers,
                            .comm = matrix_comm(e->A),
                            .freedom = freedom,
                            .complete = true,
                            .error = NAN,
                            .method = path == PATH_GRAM ? "gram" : "svd"},
                   .e = e,
                   .d = *d,
                   .wide = m < n,
                   .path = path};
  *out = &r->head;
  NEW(r->outside, e->B.width + 1);
  TRY(set_aside_empty_rows(r));
  NEW(r->norms, n);
  r->origin =
      (pedigree){.rows = e->data, .columns = n, .most = max64(0, min64(freedom, n)), .norms = r->norms};
  return block_gather(&e->column_norms, 0, n, r->norms);
}
