/* Between the user's x and the solution y of the equations. */
#include "problem/covariates.h"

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
  for (int64_t u = 0; u < p->in->unpenalised.count; u++) { /* whose bounds are infinite, and stay so */
    double *y = listed_row(&p->in->unpenalised, u, X);
    for (int64_t t = 0; y && t < X->width; t++) y[t] = isinf(y[t]) ? y[t] : 0;
  }
}

void problem_enter_columns(const problem *p, block *b)
{
  block_scale_rows(b, p->column_factors.values);
  block_scale(b, 1 / p->matrix_scale);
}

PetscErrorCode problem_leave(const problem *p, const int64_t *targets, bool obeys_bounds, block *Y)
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
  return covariates_complete(p, targets, Y);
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
  SCRATCH(double, coefficients, p->basis.count * X->width + 1);
  TRY(covariates_fit(p, targets, X, coefficients));
  return inputs_residuals(p->in, A, B, targets, X, coefficients, R);
}
