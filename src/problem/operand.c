#include "problem/operand.h"

#include "linalg/blas.h"

typedef struct {
  const matrix *A;
  double scale;
  bool weighted;
  double *row_scale;                    /* with the scale inside */
  const double *centres, *column_scale; /* local, or NULL */
  int64_t group_count;                  /* 1 without centres too */
  const int *groups;
  double *grouped_scale;               /* row_scale, with each row's in the column of its group */
  double *whole_centres, *whole_scale; /* of all n columns, for rows that are handed out */
} operand;

static int64_t group_of(const operand *o, int64_t row)
{
  return o->groups ? o->groups[row] : 0;
}

/* Points *X at D_c X, kept in `scaled` if that differs, and sets shift = centres^T D_c X. */
static PetscErrorCode enter(const operand *o, const block **X, block *scaled, double *shift)
{
  if (o->column_scale) {
    TRY(block_duplicate(*X, scaled));
    block_scale_rows(scaled, o->column_scale);
    *X = scaled;
  }
  const block *x = *X;
  if (!o->centres) return OK;
  TRY(gemm(TRANSPOSED, PLAIN, o->group_count, x->width, x->rows->count, 1, o->centres, o->group_count,
           x->values, x->width, 0, shift, x->width));
  return sum_all(x->rows->comm, o->group_count * x->width, shift);
}

/* Turns Z = A^T D_r Y into D_c (A - centres)^T D_r Y. */
static PetscErrorCode leave(const operand *o, const block *Y, block *Z)
{
  if (o->centres) {
    const int64_t width = Y->width, groups = o->group_count;
    SCRATCH(double, sums, groups *width);
    TRY(gemm(TRANSPOSED, PLAIN, groups, width, Y->rows->count, 1,
             groups > 1 ? o->grouped_scale : o->row_scale, groups, Y->values, width, 0, sums, width));
    TRY(sum_all(Y->rows->comm, groups * width, sums));
    TRY(gemm(PLAIN, PLAIN, Z->rows->count, width, groups, -1, o->centres, groups, sums, width, 1, Z->values,
             width));
  }
  block_scale_rows(Z, o->column_scale);
  return OK;
}

static PetscErrorCode multiply(const matrix *self, const block *X, block *Y)
{
  const operand *o = self->data;
  EMPTY_BLOCK(scaled);
  SCRATCH(double, shift, o->group_count * X->width);
  TRY(enter(o, &X, &scaled, shift));
  TRY(matrix_multiply(o->A, X, Y));
  for (int64_t i = 0; i < Y->rows->count; i++)
    for (int64_t j = 0; j < Y->width; j++)
      block_row(Y, i)[j] = o->row_scale[i] * (block_row(Y, i)[j] - shift[group_of(o, i) * Y->width + j]);
  return OK;
}

static PetscErrorCode multiply_transposed(const matrix *self, const block *Y, block *X)
{
  const operand *o = self->data;
  EMPTY_BLOCK(weighted);
  if (o->weighted) {
    TRY(block_duplicate(Y, &weighted));
    block_scale_rows(&weighted, o->row_scale);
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
                            .shift = o->centres ? shift : NULL,
                            .keep = step->keep,
                            .squares = step->squares};
  TRY(matrix_step(o->A, &inner, V, U, Z));
  return leave(o, U, Z);
}

VECTORISED static void transform_row(int64_t n, double scale, const double *centre,
                                     const double *column_scale, const double *from, double *to)
{
#pragma omp simd
  for (int64_t j = 0; j < n; j++) to[j] = scale * (from[j] - centre[j]) * column_scale[j];
}

static PetscErrorCode get_rows(const matrix *self, int64_t first, int64_t count, double *buffer,
                               const double **rows)
{
  const operand *o = self->data;
  const int64_t n = self->columns->size;
  const double *plain;
  TRY(matrix_get_rows(o->A, first, count, buffer, &plain));
  for (int64_t i = 0; i < count; i++)
    transform_row(n, o->row_scale[first + i], o->whole_centres + group_of(o, first + i) * n, o->whole_scale,
                  plain + i * n, buffer + i * n);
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
  FREE(o->grouped_scale);
  FREE(o->whole_centres);
  FREE(o->whole_scale);
  FREE(o);
  return OK;
}

/* Makes each column of b whole, one after the other. */
static PetscErrorCode replicate(const block *b, int64_t n, double absent, double **whole)
{
  NEW(*whole, n * max64(1, b->width));
  for (int64_t j = 0; j < n; j++) (*whole)[j] = absent;
  for (int64_t k = 0; k < b->width; k++) {
    EMPTY_BLOCK(column);
    TRY(block_columns(b, k, 1, &column));
    TRY(block_gather(&column, 0, n, *whole + k * n));
  }
  return OK;
}

PetscErrorCode operand_create(operand_parts parts, matrix **out)
{
  /* Centred rows are dense, and are visited as such. A fused pass subtracts one centre from all of them. */
  static const matrix_kind dense_rows = {multiply, multiply_transposed, fused, get_rows, NULL, destroy};
  static const matrix_kind grouped_rows = {multiply, multiply_transposed, NULL, get_rows, NULL, destroy};
  static const matrix_kind sparse_rows = {multiply, multiply_transposed, fused,
                                          get_rows, visit_rows,          destroy};
  const matrix *A = parts.A;
  const int64_t groups = max64(1, parts.centres->width);
  operand *o;
  NEW(o, 1);
  *o = (operand){.A = A,
                 .scale = parts.scale,
                 .weighted = parts.row_scale,
                 .centres = parts.centres->values,
                 .column_scale = parts.column_scale->values,
                 .group_count = groups,
                 .groups = parts.groups};
  NEW(o->row_scale, max64(1, A->rows->count));
  if (groups > 1) NEW(o->grouped_scale, A->rows->count * groups + 1);
  for (int64_t i = 0; i < A->rows->count; i++) {
    o->row_scale[i] = parts.scale * (parts.row_scale ? parts.row_scale[i] : 1);
    if (groups > 1) o->grouped_scale[i * groups + parts.groups[i]] = o->row_scale[i];
  }
  if (A->storage != TIKHO_MATRIX_FREE) {
    TRY(replicate(parts.centres, A->columns->size, 0, &o->whole_centres));
    TRY(replicate(parts.column_scale, A->columns->size, 1, &o->whole_scale));
  }
  const bool sparse = A->storage == TIKHO_SPARSE && !o->centres;
  const matrix_kind *kind = sparse ? &sparse_rows : groups > 1 ? &grouped_rows : &dense_rows;
  return matrix_create(kind, A->storage, A->rows, A->columns, 0, A->nonzeros, o, out);
}
