/* Between the user's x and the solution y of the equations. */
#include "problem/intercept.h"

static double unit(const problem *p, int64_t j)
{
  return p->data_scale / p->matrix_scale * (p->column_scale.values ? p->column_scale.values[j] : 1);
}

void problem_enter(const problem *p, block *X)
{
  for (int64_t j = 0; j < X->rows->count; j++) {
    const double scale = unit(p, j), origin = problem_origin(p, j);
    double *x = block_row(X, j);
    for (int64_t t = 0; t < X->width; t++) x[t] = (x[t] - origin) / scale;
  }
}

void problem_enter_columns(const problem *p, block *b)
{
  block_scale_rows(b, p->column_factors.values);
  block_scale(b, 1 / p->matrix_scale);
}

void problem_leave(const problem *p, bool obeys_bounds, block *Y)
{
  const bool bounded = obeys_bounds && p->in->lower.values;
  for (int64_t j = 0; j < Y->rows->count; j++) {
    const double scale = unit(p, j), origin = problem_origin(p, j);
    const double lower = bounded ? p->in->lower.values[j] : 0, upper = bounded ? p->in->upper.values[j] : 0;
    double *y = block_row(Y, j);
    for (int64_t t = 0; t < Y->width; t++) {
      const double x = origin + scale * y[t];
      y[t] = !bounded                           ? x
             : y[t] <= (lower - origin) / scale ? lower
             : y[t] >= (upper - origin) / scale ? upper
                                                : fmin(fmax(x, lower), upper);
    }
  }
}

/* The larger of |y| / |x|, plainly and with each unknown scaled by its column. */
PetscErrorCode problem_cancellation(const problem *p, const block *Y, double *factors)
{
  const block *sizes = has_heavy_rows(&p->e.scales) ? &p->e.scales.columns : &p->e.column_norms;
  for (int64_t t = 0; t < Y->width; t++) factors[t] = 1;
  for (int scaled = 0; problem_is_shifted(p) && scaled < 2; scaled++) {
    SCRATCH(double, squares, 2 * Y->width); /* of y, then of x */
    for (int64_t j = 0; j < Y->rows->count; j++)
      for (int64_t t = 0; t < Y->width; t++) {
        const double y = block_row(Y, j)[t], size = scaled ? sizes->values[j] : 1;
        squares[t] += pow(size * y, 2);
        squares[Y->width + t] += pow(size * (y + problem_origin(p, j) / unit(p, j)), 2);
      }
    TRY(sum_all(Y->rows->comm, 2 * Y->width, squares));
    for (int64_t t = 0; t < Y->width; t++)
      if (squares[Y->width + t] > 0) factors[t] = fmax(factors[t], sqrt(squares[t] / squares[Y->width + t]));
  }
  return OK;
}

PetscErrorCode problem_residuals(const problem *p, const matrix *A, const block *B, const int64_t *targets,
                                 const block *X, block *R)
{
  SCRATCH(double, intercepts, X->width);
  TRY(intercept_values(p, targets, X, intercepts));
  EMPTY_BLOCK(moved);
  if (!layout_equal(X->rows, A->columns)) TRY(block_move(X, A->columns, &moved));
  TRY(matrix_multiply(A, moved.values ? &moved : X, R));
  for (int64_t i = 0; i < R->rows->count; i++)
    for (int64_t t = 0; t < R->width; t++)
      block_row(R, i)[t] = block_row(B, i)[targets[t]] -
                           (block_row(R, i)[t] + (A == p->in->A ? whitened_one(p, i) : 1) * intercepts[t]);
  return OK;
}
