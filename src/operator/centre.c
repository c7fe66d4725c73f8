/* M - G C^T, where C holds the centres and G the multiples of them that each row loses. */
#include "operator/operator.h"

#include <float.h>

enum {
  SUMS,
  ONES,
  PANEL
}; /* workspaces; the first has a row for each centre, and a column for each vector */
enum { PANEL_DOUBLES = 1 << 11 };
static const double cancelled = 16 * DBL_EPSILON;

typedef struct {
  block centres;
  const block *multiples; /* NULL is one column of ones */
  bool clears;
  double *whole; /* all of C^T, if M has entries */
} centred;

static int64_t panel_height(int64_t width)
{
  return max64(16, PANEL_DOUBLES / width);
}

/* U <- U diag(keep) + diag(row_scale) G S, so that a step on M which keeps all of U subtracts G S too. */
VECTORISED static PetscErrorCode prepare_step(const matrix *self, const fused_step *step, const double *S,
                                              block *U)
{
  const block *G = ((const centred *)self->data)->multiples;
  const int64_t width = U->width, height = panel_height(width);
  double *shifts;
  TRY(matrix_workspace(self, PANEL, height * width, &shifts));
  for (int64_t top = 0; top < U->rows->count; top += height) {
    const int64_t rows = min64(height, U->rows->count - top);
    double *u = block_row(U, top);
    TRY(gemm(PLAIN, PLAIN, rows, width, G->width, 1, block_row(G, top), G->width, S, width, 0, shifts,
             width));
    for (int64_t t = 0; t < width; t++) {
      const double keep = step->keep ? step->keep[t] : 0;
      for (int64_t i = 0, k = t; i < rows; i++, k += width)
        u[k] = (keep != 0 ? keep * u[k] : 0) + (step->row_scale ? step->row_scale[top + i] : 1) * shifts[k];
    }
  }
  return OK;
}

/* Adds G^T diag(factors) Y over the local rows to the sums. NULL factors are ones. */
VECTORISED static PetscErrorCode add_sums(const matrix *self, const double *factors, const block *Y,
                                          double *sums)
{
  const block *G = ((const centred *)self->data)->multiples;
  const int64_t width = Y->width, height = panel_height(width), count = Y->rows->count;
  if (!G && factors)
    return gemm(TRANSPOSED, PLAIN, 1, width, count, 1, factors, 1, Y->values, width, 1, sums, width);
  for (int64_t i = 0; !G && i < count; i++) add_multiple(width, 1, block_row(Y, i), sums);
  if (!G) return OK;
  double *scaled;
  TRY(matrix_workspace(self, PANEL, height * width, &scaled));
  for (int64_t top = 0; top < count; top += height) {
    const int64_t rows = min64(height, count - top);
    for (int64_t t = 0; factors && t < width; t++)
      for (int64_t i = 0; i < rows; i++) scaled[i * width + t] = factors[top + i] * block_row(Y, top + i)[t];
    TRY(gemm(TRANSPOSED, PLAIN, G->width, width, rows, 1, block_row(G, top), G->width,
             factors ? scaled : block_row(Y, top), width, 1, sums, width));
  }
  return OK;
}

/* Z <- Z - C G^T diag(factors) Y */
static PetscErrorCode subtract_sums(const matrix *self, const double *factors, const block *Y, block *Z)
{
  const block *C = &((const centred *)self->data)->centres;
  const int64_t width = Y->width;
  double *sums;
  TRY(matrix_workspace(self, SUMS, C->width * width, &sums));
  TRY(PetscArrayzero(sums, C->width * width));
  TRY(add_sums(self, factors, Y, sums));
  TRY(sum_all(Y->rows->comm, C->width * width, sums));
  return gemm(PLAIN, PLAIN, Z->rows->count, width, C->width, -1, C->values, C->width, sums, width, 1,
              Z->values, width);
}

/* The rows are shifted by G C^T X. If G is a column of ones, that joins the shift of a step. */
static PetscErrorCode apply(const matrix *self, const fused_step *step, const block *X, block *Y, block *Z)
{
  const centred *c = self->data;
  const block *G = c->multiples;
  const int64_t width = Y->width, count = c->centres.width;
  fused_step inner = step ? *step : (fused_step){0};
  double *shifts = NULL, *ones;
  if (X) {
    TRY(matrix_workspace(self, SUMS, count * width, &shifts));
    TRY(gemm(TRANSPOSED, PLAIN, count, width, X->rows->count, 1, c->centres.values, count, X->values, width,
             0, shifts, width));
    TRY(sum_all(X->rows->comm, count * width, shifts));
  }
  if (step && G) {
    TRY(prepare_step(self, step, shifts, Y));
    TRY(matrix_workspace(self, ONES, width, &ones));
    for (int64_t t = 0; t < width; t++) ones[t] = 1;
    inner.keep = ones;
  } else if (step && X) {
    if (inner.shift) add_multiple(width, 1, inner.shift, shifts);
    inner.shift = shifts;
  }
  TRY(matrix_step(self->inner, step ? &inner : NULL, X, Y, Z));
  if (Z) return subtract_sums(self, inner.row_scale, Y, Z);
  if (G)
    return gemm(PLAIN, PLAIN, Y->rows->count, width, count, -1, G->values, count, shifts, width, 1, Y->values,
                width);
  for (int64_t i = 0; X && i < Y->rows->count; i++) add_multiple(width, -1, shifts, block_row(Y, i));
  return OK;
}

static PetscErrorCode subtract_and_clear(const centred *c, int64_t first, int64_t count, const double *rows,
                                         double *out)
{
  const int64_t n = c->centres.rows->size;
  SCRATCH(double, centre, n);
  for (int64_t i = 0; i < count; i++) {
    const double *multiples = block_row(c->multiples, first + i), *from = rows + i * n;
    TRY(PetscArrayzero(centre, n));
    for (int64_t q = 0; q < c->centres.width; q++)
      if (multiples[q] != 0) add_multiple(n, multiples[q], c->whole + q * n, centre);
    for (int64_t j = 0; j < n; j++) {
      const double left = from[j] - centre[j];
      out[i * n + j] = fabs(left) > cancelled * fabs(from[j]) ? left : 0;
    }
  }
  return OK;
}

/* The first centre goes by itself, since it may be a mean that is far larger than all the rest. */
VECTORISED static PetscErrorCode get_rows(const matrix *self, int64_t first, int64_t count, double *buffer,
                                          const double **rows)
{
  const centred *c = self->data;
  const block *G = c->multiples;
  const int64_t n = self->columns->size;
  const double *given;
  TRY(matrix_get_rows(self->inner, first, count, buffer, &given));
  *rows = buffer;
  if (c->clears) return subtract_and_clear(c, first, count, given, buffer);
  for (int64_t i = 0; i < count; i++) {
    const double *from = given + i * n, multiple = G ? block_row(G, first + i)[0] : 1;
#pragma omp simd
    for (int64_t j = 0; j < n; j++) buffer[i * n + j] = from[j] - multiple * c->whole[j];
  }
  if (!G || G->width == 1) return OK;
  return gemm(PLAIN, PLAIN, count, n, G->width - 1, -1, block_row(G, first) + 1, G->width, c->whole + n, n, 1,
              buffer, n);
}

static PetscErrorCode destroy(void *data)
{
  centred *c = data;
  FREE(c->whole);
  return PetscFree(c);
}

PetscErrorCode operator_centre(matrix **M, const block *centres, const block *multiples, bool clears)
{
  const int64_t n = centres->rows->size;
  centred *c;
  NEW(c, 1);
  *c = (centred){*centres, multiples, .clears = clears};
  if (matrix_has_entries(*M)) NEW(c->whole, n * centres->width);
  for (int64_t k = 0; c->whole && k < centres->width; k++) {
    EMPTY_BLOCK(centre);
    TRY(block_columns(centres, k, 1, &centre));
    TRY(block_gather(&centre, 0, n, c->whole + k * n));
  }
  return matrix_wrap(&(matrix_kind){.apply = apply, .get_rows = get_rows, .destroy = destroy}, c, M);
}
