#include "problem/equations.h"

#include "linalg/reflection.h"

/* Removes from each column its part along the intercept. */
static PetscErrorCode centre(const equations *e, block *Y)
{
  const int64_t width = Y->width;
  SCRATCH(double, sums, width + 1);
  for (int64_t i = 0; i < Y->rows->count; i++) {
    const double root = e->row_scale ? e->row_scale[i] : 1;
    for (int64_t j = 0; j < width; j++) sums[j] += root * block_row(Y, i)[j];
    sums[width] += root * root;
  }
  TRY(sum_all(Y->rows->comm, width + 1, sums));
  for (int64_t j = 0; j < width; j++) sums[j] /= sums[width];
  for (int64_t i = 0; i < Y->rows->count; i++)
    for (int64_t j = 0; j < width; j++) block_row(Y, i)[j] -= (e->row_scale ? e->row_scale[i] : 1) * sums[j];
  return OK;
}

PetscErrorCode equations_project(const equations *e, block *Y)
{
  for (int64_t i = 0; e->row_scale && i < Y->rows->count; i++)
    for (int64_t j = 0; e->row_scale[i] == 0 && j < Y->width; j++) block_row(Y, i)[j] = 0;
  return e->centred && !e->reflector.values ? centre(e, Y) : OK;
}

PetscErrorCode equations_reflect(const equations *e, block *Y)
{
  return e->reflector.values ? block_reflect(&e->reflector, Y) : OK;
}

PetscErrorCode equations_largest_column(const equations *e, double *norm)
{
  *norm = 0;
  for (int64_t j = 0; j < e->column_norms.rows->count; j++) *norm = fmax(*norm, e->column_norms.values[j]);
  return reduce_all(matrix_comm(e->A), MPI_MAX, 1, norm);
}
