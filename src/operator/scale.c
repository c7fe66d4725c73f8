#include "operator/operator.h"

enum { SCALED_INPUT, ROW_FACTORS }; /* workspaces */

typedef struct {
  const double *rows, *columns; /* local, or NULL */
  double uniform;               /* the factor of every row, if they share one; else 0 */
  double *own_rows;             /* what `rows` points at, if the factors are fixed */
  double *whole_columns;        /* the factors of all columns, if M has entries */
} scaled;

/* The factors of the rows join those of a step. A shift would have to come between the two. */
static PetscErrorCode apply(const matrix *self, const fused_step *step, const block *X, block *Y, block *Z)
{
  const scaled *s = self->data;
  if (step && step->shift && s->rows) return matrix_step_unfused(self, step, X, Y, Z);
  fused_step inner = step ? *step : (fused_step){0};
  block joined = {self->rows, 1, (double *)s->rows};
  if (s->rows && inner.row_scale) {
    TRY(matrix_work_block(self, ROW_FACTORS, self->rows, 1, &joined));
    for (int64_t i = 0; i < self->rows->count; i++) joined.values[i] = inner.row_scale[i] * s->rows[i];
  }
  if (s->rows) inner.row_scale = joined.values;

  /* In a transposed product, a uniform factor is applied to the result, which saves a copy of the input. */
  const double *factors = X ? s->columns : s->uniform ? NULL : s->rows;
  block input = X ? *X : *Y;
  if (factors) {
    TRY(matrix_work_block(self, SCALED_INPUT, input.rows, input.width, &input));
    block_copy_scaled(factors, X ? X : Y, &input);
  }
  TRY(X ? matrix_step(self->inner, step ? &inner : NULL, &input, Y, Z)
        : matrix_multiply_transposed(self->inner, &input, Z));
  if (!X && s->uniform) block_scale(Z, s->uniform);
  block_scale_rows(Z ? Z : Y, Z ? s->columns : s->rows);
  return OK;
}

/* A panel at a time, so that what M has written is still in cache. */
VECTORISED static PetscErrorCode get_rows(const matrix *self, int64_t first, int64_t count, double *buffer,
                                          const double **rows)
{
  const scaled *s = self->data;
  const int64_t n = self->columns->size, height = max64(1, CACHED_DOUBLES / n);
  for (int64_t top = 0; top < count; top += height) {
    const int64_t end = min64(top + height, count);
    TRY(matrix_get_rows(self->inner, first + top, end - top, buffer + top * n, rows));
    for (int64_t i = top; i < end; i++) {
      const double factor = s->rows[first + i], *from = *rows + (i - top) * n, *columns = s->whole_columns;
#pragma omp simd
      for (int64_t j = 0; j < n; j++) buffer[i * n + j] = factor * from[j] * columns[j];
    }
  }
  *rows = buffer;
  return OK;
}

typedef struct {
  const scaled *s;
  row_visitor visit;
  void *context;
  double *values;
} scaling_visitor;

static void scale_row(void *context, int64_t row, int64_t count, const int64_t *columns, const double *values)
{
  const scaling_visitor *v = context;
  for (int64_t k = 0; k < count; k++)
    v->values[k] = v->s->rows[row] * values[k] * v->s->whole_columns[columns ? columns[k] : k];
  v->visit(v->context, row, count, columns, v->values);
}

static PetscErrorCode visit_rows(const matrix *self, row_visitor visit, void *context)
{
  const scaled *s = self->data;
  SCRATCH(double, values, self->columns->size);
  return matrix_visit_rows(self->inner, scale_row, &(scaling_visitor){s, visit, context, values});
}

static PetscErrorCode destroy(void *data)
{
  scaled *s = data;
  FREE(s->own_rows);
  FREE(s->whole_columns);
  return PetscFree(s);
}

PetscErrorCode operator_scale_varying(matrix **M, const double *rows, const double *columns)
{
  scaled *s;
  NEW(s, 1);
  *s = (scaled){rows, .columns = columns};
  return matrix_wrap(&(matrix_kind){apply, .destroy = destroy}, s, M);
}

PetscErrorCode operator_scale(matrix **M, double scale, const double *rows, const double *columns)
{
  const matrix *inner = *M;
  const int64_t n = inner->columns->size;
  scaled *s;
  NEW(s, 1);
  NEW(s->own_rows, inner->rows->count + 1);
  for (int64_t i = 0; i < inner->rows->count; i++) s->own_rows[i] = scale * (rows ? rows[i] : 1);
  *s = (scaled){s->own_rows, columns, rows ? 0 : scale, .own_rows = s->own_rows};
  TRY(matrix_wrap(&(matrix_kind){apply, get_rows, visit_rows, destroy}, s, M));
  if (!matrix_has_entries(inner)) return OK;
  NEW(s->whole_columns, n);
  for (int64_t j = 0; j < n; j++) s->whole_columns[j] = 1;
  return columns ? block_gather(&(block){inner->columns, 1, (double *)columns}, 0, n, s->whole_columns) : OK;
}
