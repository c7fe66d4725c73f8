/* M - G C^T, where C holds the centres and row i of G has a 1, or its multiple, in the column of its group.
 */
#include "operator/operator.h"

enum { SUMS }; /* the workspace: a row for each group, and a column for each vector */

typedef struct {
  block centres;
  const int *groups;
  const double *multiples; /* of a single centre; NULL means ones */
  double *whole;           /* all of C^T, if M has entries */
} centred;

static int64_t group_of(const centred *c, int64_t row)
{
  return c->groups ? c->groups[row] : 0;
}

static double multiple_of(const centred *c, int64_t row)
{
  return c->multiples ? c->multiples[row] : 1;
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
      add_multiple(width, multiple_of(c, i), block_row(Y, i), sums + group_of(c, i) * width);
  TRY(sum_all(Y->rows->comm, groups * width, sums));
  return gemm(PLAIN, PLAIN, Z->rows->count, width, groups, -1, c->centres.values, groups, sums, width, 1,
              Z->values, width);
}

/* Each group's rows are shifted by its row of C^T X. With a single centre, that joins the shift of a step. */
static PetscErrorCode apply(const matrix *self, const fused_step *step, const block *X, block *Y, block *Z)
{
  const centred *c = self->data;
  if (step && (c->centres.width > 1 || c->multiples)) return matrix_step_unfused(self, step, X, Y, Z);
  fused_step inner = step ? *step : (fused_step){0};
  double *shifts = NULL;
  if (X) {
    const int64_t groups = c->centres.width, width = X->width;
    TRY(matrix_workspace(self, SUMS, groups * width, &shifts));
    TRY(gemm(TRANSPOSED, PLAIN, groups, width, X->rows->count, 1, c->centres.values, groups, X->values, width,
             0, shifts, width));
    TRY(sum_all(X->rows->comm, groups * width, shifts));
    if (inner.shift) add_multiple(width, 1, inner.shift, shifts);
  }
  inner.shift = shifts;
  TRY(matrix_step(self->inner, step ? &inner : NULL, X, Y, Z));
  if (Z) return subtract_sums(self, inner.row_scale, Y, Z);
  for (int64_t i = 0; X && i < Y->rows->count; i++)
    add_multiple(Y->width, -multiple_of(c, i), shifts + group_of(c, i) * Y->width, block_row(Y, i));
  return OK;
}

VECTORISED static PetscErrorCode get_rows(const matrix *self, int64_t first, int64_t count, double *buffer,
                                          const double **rows)
{
  const centred *c = self->data;
  const int64_t n = self->columns->size;
  TRY(matrix_get_rows(self->inner, first, count, buffer, rows));
  for (int64_t i = 0; i < count; i++) {
    const double *from = *rows + i * n, *centre = c->whole + group_of(c, first + i) * n;
    const double multiple = multiple_of(c, first + i);
#pragma omp simd
    for (int64_t j = 0; j < n; j++) buffer[i * n + j] = from[j] - multiple * centre[j];
  }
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
  *c = (centred){*centres, .groups = groups};
  if (matrix_has_entries(*M)) NEW(c->whole, n * centres->width);
  for (int64_t k = 0; c->whole && k < centres->width; k++) {
    EMPTY_BLOCK(centre);
    TRY(block_columns(centres, k, 1, &centre));
    TRY(block_gather(&centre, 0, n, c->whole + k * n));
  }
  return matrix_wrap(&(matrix_kind){.apply = apply, .get_rows = get_rows, .destroy = destroy}, c, M);
}

PetscErrorCode operator_centre_along(matrix **M, const block *centre, const double *multiples)
{
  TRY(operator_centre(M, centre, NULL));
  ((centred *)(*M)->data)->multiples = multiples;
  return OK;
}
