/* M - G C^T, where C holds the centres and G the multiples of them that each row loses. */
#include "operator/operator.h"

#include <float.h>

enum { SUMS, ONES }; /* workspaces; the first has a row for each centre, and a column for each vector */
enum {
  HEIGHT = 64,
  LANES = 8
}; /* rows that stay in cache while their columns take turns, so many at a time */
static const double cancelled = 16 * DBL_EPSILON;

typedef struct {
  block centres;
  const block *multiples; /* NULL is one column of ones */
  bool clears;
  double *whole; /* all of C^T, if M has entries */
} centred;

/* Some rows of a block of vectors, with their multiples G and factors D. BLAS would spend most of its time
 * on copying such narrow blocks. */
typedef struct {
  const block *G;
  const double *factors; /* NULL means ones */
  block *Y;
  int64_t top, end;
} panel;

/* Y <- Y diag(keep) + D G S, in some columns. A NULL `keep` is zeros. */
static inline void shift_lanes(const panel *p, int64_t first, int lanes, const double *keep, const double *S)
{
  double kept[LANES];
  for (int t = 0; t < lanes; t++) kept[t] = keep ? keep[first + t] : 0;
  const int64_t count = p->G->width, width = p->Y->width;
  for (int64_t i = p->top; i < p->end; i++) {
    const double *g = block_row(p->G, i), factor = p->factors ? p->factors[i] : 1;
    double shift[LANES], *y = block_row(p->Y, i) + first;
#pragma omp simd
    for (int t = 0; t < lanes; t++) shift[t] = g[0] * S[first + t];
    for (int64_t q = 1; q < count; q++) add_multiple(lanes, g[q], S + q * width + first, shift);
#pragma omp simd
    for (int t = 0; t < lanes; t++) y[t] = kept[t] * (kept[t] != 0 ? y[t] : 0) + factor * shift[t];
  }
}

/* S <- S + G^T D Y, in some columns. */
static inline void sum_lanes(const panel *p, int64_t first, int lanes, double *S)
{
  for (int64_t i = p->top; i < p->end; i++) {
    const double *g = block_row(p->G, i), *y = block_row(p->Y, i) + first,
                 factor = p->factors ? p->factors[i] : 1;
    double scaled[LANES];
#pragma omp simd
    for (int t = 0; t < lanes; t++) scaled[t] = factor * y[t];
    for (int64_t q = 0; q < p->G->width; q++) add_multiple(lanes, g[q], scaled, S + q * p->Y->width + first);
  }
}

VECTORISED static void add_shifts(panel p, const double *keep, const double *S)
{
  for (; p.top < p.Y->rows->count; p.top += HEIGHT) {
    p.end = min64(p.top + HEIGHT, p.Y->rows->count);
    int64_t t = 0;
    for (; t + LANES <= p.Y->width; t += LANES) shift_lanes(&p, t, LANES, keep, S);
    for (; t + 2 <= p.Y->width; t += 2) shift_lanes(&p, t, 2, keep, S);
    if (t < p.Y->width) shift_lanes(&p, t, 1, keep, S);
  }
}

VECTORISED static void add_sums(panel p, double *S)
{
  for (; p.top < p.Y->rows->count; p.top += HEIGHT) {
    p.end = min64(p.top + HEIGHT, p.Y->rows->count);
    int64_t t = 0;
    for (; t + LANES <= p.Y->width; t += LANES) sum_lanes(&p, t, LANES, S);
    for (; t + 2 <= p.Y->width; t += 2) sum_lanes(&p, t, 2, S);
    if (t < p.Y->width) sum_lanes(&p, t, 1, S);
  }
}

/* Z <- Z - C G^T diag(factors) Y */
static PetscErrorCode subtract_sums(const matrix *self, const double *factors, const block *Y, block *Z)
{
  const centred *c = self->data;
  const block *C = &c->centres;
  const int64_t width = Y->width;
  double *sums;
  TRY(matrix_workspace(self, SUMS, C->width * width, &sums));
  TRY(PetscArrayzero(sums, C->width * width));
  if (c->multiples)
    add_sums((panel){c->multiples, factors, .Y = (block *)Y}, sums);
  else if (factors)
    TRY(gemm(TRANSPOSED, PLAIN, 1, width, Y->rows->count, 1, factors, 1, Y->values, width, 0, sums, width));
  else
    for (int64_t i = 0; i < Y->rows->count; i++) add_multiple(width, 1, block_row(Y, i), sums);
  TRY(sum_all(Y->rows->comm, C->width * width, sums));
  return gemm(PLAIN, PLAIN, Z->rows->count, width, C->width, -1, C->values, C->width, sums, width, 1,
              Z->values, width);
}

/* The rows are shifted by G C^T X. In a step, that joins the part of Y which is subtracted; or its shift, if
 * G is a column of ones. */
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
    add_shifts((panel){G, step->row_scale, .Y = Y}, step->keep, shifts);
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
