#include "problem/operand.h"

#include "linalg/blas.h"

typedef struct {
  const matrix *A;
  double scale;
  bool weighted;
  double *row_scale;                 /* with the scale inside */
  const double *mean, *column_scale; /* local, or NULL */
  double *whole_mean, *whole_scale;  /* of all n columns, for rows that are handed out */
} operand;

static void scale_rows(const double *scale, block *b)
{
  for (int64_t i = 0; scale && i < b->rows->count; i++)
    for (int64_t j = 0; j < b->width; j++) block_row(b, i)[j] *= scale[i];
}

/* Points *X at D_c X, kept in `scaled` if that differs, and sets shift = mean^T D_c X. */
static PetscErrorCode enter(const operand *o, const block **X, block *scaled, double *shift)
{
  if (o->column_scale) {
    TRY(block_duplicate(*X, scaled));
    scale_rows(o->column_scale, scaled);
    *X = scaled;
  }
  const block *x = *X;
  if (!o->mean) return OK;
  TRY(gemm(PLAIN, PLAIN, 1, x->width, x->rows->count, 1, o->mean, x->rows->count, x->values, x->width, 0,
           shift, x->width));
  return sum_all(x->rows->comm, x->width, shift);
}

/* Turns Z = A^T D_r Y into D_c (A - 1 mean^T)^T D_r Y. */
static PetscErrorCode leave(const operand *o, const block *Y, block *Z)
{
  if (o->mean) {
    const int64_t width = Y->width, count = Y->rows->count;
    SCRATCH(double, sums, width);
    TRY(gemm(PLAIN, PLAIN, 1, width, count, 1, o->row_scale, count, Y->values, width, 0, sums, width));
    TRY(sum_all(Y->rows->comm, width, sums));
    TRY(gemm(PLAIN, PLAIN, Z->rows->count, width, 1, -1, o->mean, 1, sums, width, 1, Z->values, width));
  }
  scale_rows(o->column_scale, Z);
  return OK;
}

static PetscErrorCode multiply(const matrix *self, const block *X, block *Y)
{
  const operand *o = self->data;
  EMPTY_BLOCK(scaled);
  SCRATCH(double, shift, X->width);
  TRY(enter(o, &X, &scaled, shift));
  TRY(matrix_multiply(o->A, X, Y));
  for (int64_t i = 0; i < Y->rows->count; i++)
    for (int64_t j = 0; j < Y->width; j++)
      block_row(Y, i)[j] = o->row_scale[i] * (block_row(Y, i)[j] - shift[j]);
  return OK;
}

static PetscErrorCode multiply_transposed(const matrix *self, const block *Y, block *X)
{
  const operand *o = self->data;
  EMPTY_BLOCK(weighted);
  if (o->weighted) {
    TRY(block_duplicate(Y, &weighted));
    scale_rows(o->row_scale, &weighted);
  }
  TRY(matrix_multiply_transposed(o->A, o->weighted ? &weighted : Y, X));
  if (!o->weighted) block_scale(X, o->scale);
  return leave(o, Y, X);
}

static PetscErrorCode fused(const matrix *self, const fused_step *step, const block *V, block *U, block *Z)
{
  const operand *o = self->data;
  ENSURE(!step->row_scale && !step->shift, "an operand has its own scaling and centring");
  EMPTY_BLOCK(scaled);
  SCRATCH(double, shift, V->width);
  TRY(enter(o, &V, &scaled, shift));
  const fused_step inner = {.row_scale = o->row_scale,
                            .shift = o->mean ? shift : NULL,
                            .keep = step->keep,
                            .squares = step->squares};
  TRY(matrix_step(o->A, &inner, V, U, Z));
  return leave(o, U, Z);
}

VECTORISED static void transform_row(int64_t n, double scale, const double *mean, const double *column_scale,
                                     const double *from, double *to)
{
#pragma omp simd
  for (int64_t j = 0; j < n; j++) to[j] = scale * (from[j] - mean[j]) * column_scale[j];
}

static PetscErrorCode get_rows(const matrix *self, int64_t first, int64_t count, double *buffer,
                               const double **rows)
{
  const operand *o = self->data;
  const int64_t n = self->columns->size;
  const double *plain;
  TRY(matrix_get_rows(o->A, first, count, buffer, &plain));
  for (int64_t i = 0; i < count; i++)
    transform_row(n, o->row_scale[first + i], o->whole_mean, o->whole_scale, plain + i * n, buffer + i * n);
  *rows = buffer;
  return OK;
}

typedef struct {
  const operand *o;
  row_visitor visit;
  void *context;
  double *values;
} relay;

static void relay_row(void *context, int64_t row, int64_t count, const int64_t *columns, const double *values)
{
  const relay *r = context;
  for (int64_t k = 0; k < count; k++)
    r->values[k] = r->o->row_scale[row] * values[k] * r->o->whole_scale[columns ? columns[k] : k];
  r->visit(r->context, row, count, columns, r->values);
}

static PetscErrorCode visit_rows(const matrix *self, row_visitor visit, void *context)
{
  const operand *o = self->data;
  SCRATCH(double, values, self->columns->size);
  return matrix_visit_rows(o->A, relay_row, &(relay){o, visit, context, values});
}

static PetscErrorCode destroy(void *data)
{
  operand *o = data;
  FREE(o->row_scale);
  FREE(o->whole_mean);
  FREE(o->whole_scale);
  FREE(o);
  return OK;
}

static PetscErrorCode replicate(const block *b, int64_t n, double absent, double **whole)
{
  NEW(*whole, n);
  for (int64_t j = 0; j < n; j++) (*whole)[j] = absent;
  return b->values ? block_gather(b, 0, n, *whole) : OK;
}

PetscErrorCode operand_create(operand_parts parts, matrix **out)
{
  /* Centred rows are dense, and are visited as such. */
  static const matrix_kind dense_rows = {multiply, multiply_transposed, fused, get_rows, NULL, destroy};
  static const matrix_kind sparse_rows = {multiply, multiply_transposed, fused,
                                          get_rows, visit_rows,          destroy};
  const matrix *A = parts.A;
  operand *o;
  NEW(o, 1);
  *o = (operand){.A = A,
                 .scale = parts.scale,
                 .weighted = parts.row_scale,
                 .mean = parts.mean->values,
                 .column_scale = parts.column_scale->values};
  NEW(o->row_scale, max64(1, A->rows->count));
  for (int64_t i = 0; i < A->rows->count; i++)
    o->row_scale[i] = parts.scale * (parts.row_scale ? parts.row_scale[i] : 1);
  if (A->storage != TIKHO_MATRIX_FREE) {
    TRY(replicate(parts.mean, A->columns->size, 0, &o->whole_mean));
    TRY(replicate(parts.column_scale, A->columns->size, 1, &o->whole_scale));
  }
  const bool sparse = A->storage == TIKHO_SPARSE && !o->mean;
  return matrix_create(sparse ? &sparse_rows : &dense_rows, A->storage, A->rows, A->columns, 0, A->nonzeros,
                       o, out);
}
