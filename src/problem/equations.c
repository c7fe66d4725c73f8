#include "problem/equations.h"

PetscErrorCode equations_project(const equations *e, block *Y)
{
  for (int64_t i = 0; e->row_scale && i < Y->rows->count; i++)
    for (int64_t j = 0; e->row_scale[i] == 0 && j < Y->width; j++) block_row(Y, i)[j] = 0;
  return e->basis.values && !e->reflectors.values ? block_deflate(&e->basis, Y, NULL) : OK;
}

static PetscErrorCode reflect(const equations *e, int64_t index, block *Y)
{
  EMPTY_BLOCK(v);
  TRY(block_columns(&e->reflectors, index, 1, &v));
  return block_reflect(&v, Y);
}

PetscErrorCode equations_enter_rows(const equations *e, block *Y)
{
  for (int64_t k = 0; k < e->reflectors.width; k++) TRY(reflect(e, k, Y));
  return equations_project(e, Y);
}

PetscErrorCode equations_leave_rows(const equations *e, block *Y)
{
  for (int64_t k = e->reflectors.width - 1; k >= 0; k--) TRY(reflect(e, k, Y));
  return OK;
}

PetscErrorCode equations_fill_unpenalised(const equations *e, block *Y)
{
  const int64_t count = e->unpenalised.count, width = Y->width;
  if (!count || !width) return OK;
  SCRATCH(double, rows, count *width);
  TRY(gemm(TRANSPOSED, PLAIN, count, width, Y->rows->count, 1, e->dependence.values, count, Y->values, width,
           0, rows, width));
  TRY(sum_all(Y->rows->comm, count * width, rows));
  for (int64_t u = 0; u < count; u++)
    if (listed_row(&e->unpenalised, u, Y))
      TRY(PetscArraycpy(listed_row(&e->unpenalised, u, Y), rows + u * width, width));
  return OK;
}

PetscErrorCode equations_departures(const equations *e, const int64_t *targets, const block *X, block *out)
{
  TRY(block_duplicate(X, out));
  for (int64_t j = 0; e->prior.values && j < X->rows->count; j++)
    for (int64_t t = 0; t < X->width; t++)
      if (!targets || targets[t] < e->prior_columns) block_row(out, j)[t] -= e->prior.values[j];
  return OK;
}

static PetscErrorCode quadratic_penalty(const equations *e, const block *Y, double *squares)
{
  EMPTY_BLOCK(departures);
  if (e->prior.values) TRY(equations_departures(e, NULL, Y, &departures));
  if (e->prior.values) Y = &departures;
  if (!e->L) return block_dots(Y, Y, squares);
  SCRATCH_BLOCK(image, e->L->rows, Y->width);
  TRY(matrix_multiply(e->L, Y, &image));
  return block_dots(&image, &image, squares);
}

PetscErrorCode equations_penalty_squares(const equations *e, const block *Y, double *squares)
{
  TRY(e->nonsmooth.alone ? PetscArrayzero(squares, Y->width) : quadratic_penalty(e, Y, squares));
  return has_nonsmooth_terms(&e->nonsmooth) ? nonsmooth_terms_add(&e->nonsmooth, Y, squares) : OK;
}
