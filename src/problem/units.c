/* Between the user's x and the solution y of the equations. */
#include "problem/problem.h"

static double unit(const problem *p, int64_t j)
{
  return p->data_scale / p->matrix_scale * (p->column_scale.values ? p->column_scale.values[j] : 1);
}

static double prior(const problem *p, int64_t j)
{
  return p->in->prior.values ? p->in->prior.values[j] : 0;
}

void problem_enter(const problem *p, block *X)
{
  for (int64_t j = 0; j < X->rows->count; j++) {
    const double scale = unit(p, j), origin = prior(p, j);
    double *x = block_row(X, j);
    for (int64_t t = 0; t < X->width; t++) x[t] = (x[t] - origin) / scale;
  }
}

void problem_leave(const problem *p, block *Y)
{
  for (int64_t j = 0; j < Y->rows->count; j++) {
    const double scale = unit(p, j), origin = prior(p, j);
    double *y = block_row(Y, j);
    for (int64_t t = 0; t < Y->width; t++) y[t] = origin + scale * y[t];
  }
}

PetscErrorCode problem_intercepts(const problem *p, const int64_t *targets, const block *X,
                                  double *intercepts)
{
  for (int64_t t = 0; t < X->width; t++) intercepts[t] = 0;
  if (!p->in->intercept) return OK;
  for (int64_t j = 0; j < X->rows->count; j++)
    for (int64_t t = 0; t < X->width; t++)
      intercepts[t] -= p->mean.values[j] * (block_row(X, j)[t] - prior(p, j));
  TRY(sum_all(X->rows->comm, X->width, intercepts));
  for (int64_t t = 0; t < X->width; t++) intercepts[t] += p->target_means[targets[t]];
  return OK;
}

PetscErrorCode problem_residuals(const problem *p, const matrix *A, const block *B, const int64_t *targets,
                                 const block *X, block *R)
{
  SCRATCH(double, intercepts, X->width);
  TRY(problem_intercepts(p, targets, X, intercepts));
  EMPTY_BLOCK(moved);
  if (!layout_equal(X->rows, A->columns)) TRY(block_move(X, A->columns, &moved));
  TRY(matrix_multiply(A, moved.values ? &moved : X, R));
  for (int64_t i = 0; i < R->rows->count; i++)
    for (int64_t t = 0; t < R->width; t++)
      block_row(R, i)[t] = block_row(B, i)[targets[t]] - (block_row(R, i)[t] + intercepts[t]);
  return OK;
}
