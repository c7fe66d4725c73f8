/* The sizes of the equations' columns. */
#include "problem/problem.h"

/* Makes the norms of the columns over the rows that the equations keep, as they are and about the centre.
 * With `sizes`, each row is first divided by its size, if that is above 1. */
static PetscErrorCode norms_of_kept_rows(const problem *p, const block *sizes, block *plain, block *centred)
{
  const layout *rows = p->in->A->rows;
  SCRATCH_BLOCK(weights, rows, 1);
  for (int64_t i = 0; i < rows->count; i++)
    weights.values[i] =
        pow((p->e.row_scale ? p->e.row_scale[i] : 1) / (sizes ? fmax(1, sizes->values[i]) : 1), 2);
  SCOPED(moments_destroy) moments m = {0};
  TRY(moments_along(p->in->A, weights.values, p->e.ones, p->in->intercept, &m));
  TRY(block_duplicate(m.spread.values ? &m.spread : &m.norm, centred));
  for (int64_t j = 0; m.mean.values && j < m.mean.rows->count; j++)
    centred->values[j] =
        hypot(centred->values[j], sqrt(m.weight) * (m.mean.values[j] - block_row(&p->centres, j)[0]));
  if (plain) block_replace(plain, &m.norm);
  return OK;
}

PetscErrorCode problem_measure_columns(problem *p, const moments *m)
{
  equations *e = &p->e;
  block *sizes = &e->scales.columns;
  if (e->reflectors.values) {
    TRY(norms_of_kept_rows(p, NULL, &e->column_norms, sizes));
  } else {
    TRY(block_duplicate(&m->norm, &e->column_norms));
    TRY(block_duplicate(p->in->intercept && m->spread.values ? &m->spread : &m->norm, sizes));
  }
  double smallest, largest = 0;
  for (int64_t j = 0; j < sizes->rows->count; j++) {
    e->column_norms.values[j] = fmax(e->column_norms.values[j], sizes->values[j]);
    largest = fmax(largest, (p->column_factors.values ? p->column_factors.values[j] : 1) * sizes->values[j]);
  }
  TRY(reduce_all(matrix_comm(p->in->A), MPI_MAX, 1, &largest));
  if (isinf(largest)) return refuse("the weighted values of A overflow; rescale A or the weights");
  p->matrix_scale = power_of_two_near(largest);

  if (has_heavy_rows(&e->scales)) {
    block_destroy(sizes);
    TRY(norms_of_kept_rows(p, &e->scales.rows, NULL, sizes));
  }
  problem_enter_columns(p, sizes);
  problem_enter_columns(p, &e->column_norms);
  if (p->in->intercept) {
    TRY(block_columns(&p->centres, 0, 1, &e->centre));
    problem_enter_columns(p, &e->centre);
  }
  TRY(positive_range(sizes->rows, sizes->values, &smallest, &largest));
  e->scales.column_span = largest / smallest;
  return OK;
}
