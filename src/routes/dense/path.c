/* The solutions of one right-hand side at several alphas. */
#include "parallel/random.h"
#include "routes/dense/svd_fit.h"

static PetscErrorCode probe_path(svd_fit *f, int64_t probe, const selection *wanted, block *z, block *X)
{
  const svd *s = &f->chain.svd;
  EMPTY_BLOCK(coordinates);
  EMPTY_BLOCK(free);
  EMPTY_BLOCK(repeated);
  SCRATCH_BLOCK(C, s->modes, wanted->count);
  random_fill(z, random_sign, random_stream(0, "paths"), probe);
  TRY(equations_project(f->e, z));
  TRY(svd_fit_project_data(f, z, &coordinates, &free));
  for (int64_t i = 0, mode = s->modes->first; i < s->modes->count; i++, mode++)
    for (int64_t j = 0; j < wanted->count; j++)
      block_row(&C, i)[j] =
          filter_of(f, wanted->points[j], mode).kept * coordinates.values[i] / s->sigma[mode];
  TRY(chain_lift(&f->chain, &C, X));
  if (!f->e->L) return OK;
  TRY(block_pick_columns(&free, wanted->count, wanted->targets, &repeated));
  return block_add_product(1, &f->chain.form.free_basis, &repeated, NULL, X);
}

PetscErrorCode svd_fit_path(fit *head, int64_t column, int64_t count, const tikho_point *points, block *b,
                            block *X)
{
  svd_fit *f = (svd_fit *)head;
  SCRATCH(int64_t, columns, count);
  const selection wanted = {count, columns, points};
  if (column < 0) return probe_path(f, -1 - column, &wanted, b, X);
  for (int64_t j = 0; j < count; j++) columns[j] = column;
  block_copy_columns(&f->e->B, column, 1, b, 0);
  return svd_fit_solve(f, &wanted, X);
}
