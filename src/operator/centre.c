/* M - G C^T, where C holds the centres and row i of G has a 1 in the column of its group. */
#include "operator/operator.h"

enum { SUMS }; /* the workspace: a row for each group, and a column for each vector */

typedef struct {
  matrix_kind kind;
  block centres;
  const int *groups;
  double *whole; /* all of C^T, if M has entries */
} centred;

static int64_t group_of(const centred *c, int64_t row)
{
  return c->groups ? c->groups[row] : 0;
}

/* *shifts = C^T X */
static PetscErrorCode find_shifts(const matrix *self, const block *X, double **shifts)
{
  const block *C = &((const centred *)self->data)->centres;
  TRY(matrix_workspace(self, SUMS, C->width * X->width, shifts));
  TRY(gemm(TRANSPOSED, PLAIN, C->width, X->width, X->rows->count, 1, C->values, C->width, X->values, X->width,
           0, *shifts, X->width));
  return sum_all(X->rows->comm, C->width * X->width, *shifts);
}

/* Z <- Z - C G^T diag(factors) Y. Only a single group may have factors, and NULL ones are ones. */
static PetscErrorCode subtract_sums(const matrix *self, const double *factors, const block *Y, block *Z)
{
  const centred *c = self->data;
  const int64_t width = Y->width, groups = c->centres.width;
  double *sums;
  TRY(matrix_workspace(self, SUMS, groups * width, &sums));
  TRY(PetscArrayzero(sums, groups * width));
  if (factors)
    TRY(gemm(TRANSPOSED, PLAIN, 1, width, Y->rows->count, 1, factors, 1, Y->values, width, 0, sums, width));
  else
    for (int64_t i = 0; i < Y->rows->count; i++)
      add_multiple(width, 1, block_row(Y, i), sums + group_of(c, i) * width);
  TRY(sum_all(Y->rows->comm, groups * width, sums));
  return gemm(PLAIN, PLAIN, Z->rows->count, width, groups, -1, c->centres.values, groups, sums, width, 1,
              Z->values, width);
}

static PetscErrorCode multiply(const matrix *self, const block *X, block *Y)
{
  const centred *c = self->data;
  double *shifts;
  TRY(find_shifts(self, X, &shifts));
  TRY(matrix_multiply(self->inner, X, Y));
  for (int64_t i = 0; i < Y->rows->count; i++)
    add_multiple(Y->width, -1, shifts + group_of(c, i) * Y->width, block_row(Y, i));
  return OK;
}

static PetscErrorCode multiply_transposed(const matrix *self, const block *Y, block *X)
{
  TRY(matrix_multiply_transposed(self->inner, Y, X));
  return subtract_sums(self, NULL, Y, X);
}

static PetscErrorCode fused(const matrix *self, const fused_step *step, const block *V, block *U, block *Z)
{
  double *shifts;
  TRY(find_shifts(self, V, &shifts));
  if (step->shift) add_multiple(V->width, 1, step->shift, shifts);
  fused_step inner = *step;
  inner.shift = shifts;
  TRY(matrix_step(self->inner, &inner, V, U, Z));
  return subtract_sums(self, step->row_scale, U, Z);
}

VECTORISED static void centre_entries(const centred *c, int64_t first, int64_t count, const double *from,
                                      double *to)
{
  const int64_t n = c->centres.rows->size;
  for (int64_t i = 0; i < count; i++) {
    const double *centre = c->whole + group_of(c, first + i) * n;
#pragma omp simd
    for (int64_t j = 0; j < n; j++) to[i * n + j] = from[i * n + j] - centre[j];
  }
}

static PetscErrorCode get_rows(const matrix *self, int64_t first, int64_t count, double *buffer,
                               const double **rows)
{
  const centred *c = self->data;
  TRY(matrix_get_rows(self->inner, first, count, buffer, rows));
  centre_entries(c, first, count, *rows, buffer);
  *rows = buffer;
  return OK;
}

static PetscErrorCode destroy(void *data)
{
  centred *c = data;
  FREE(c->whole);
  return PetscFree(c);
}

PetscErrorCode operator_centre(matrix **M, const block *centres, const int *groups)
{
  const int64_t n = centres->rows->size;
  centred *c;
  NEW(c, 1);
  *c = (centred){{multiply, multiply_transposed, .destroy = destroy}, *centres, .groups = groups};
  if (centres->width == 1) c->kind.step = fused;
  if (matrix_has_entries(*M)) {
    c->kind.get_rows = get_rows;
    NEW(c->whole, n * centres->width);
  }
  for (int64_t k = 0; c->whole && k < centres->width; k++) {
    EMPTY_BLOCK(centre);
    TRY(block_columns(centres, k, 1, &centre));
    TRY(block_gather(&centre, 0, n, c->whole + k * n));
  }
  return matrix_wrap(&c->kind, c, M);
}
