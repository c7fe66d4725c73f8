#include "routes/stacked/span.h"

#include "linalg/blas.h"

#include <stddef.h>

void span_destroy(span *v)
{
  for (int k = 0; k < MAX_SPAN; k++) block_destroy(&v->basis[k]);
}

static int64_t at(int64_t i, int64_t j)
{
  return max64(i, j) * (max64(i, j) + 1) / 2 + min64(i, j);
}

/* y = V^T x */
static PetscErrorCode project(const span *v, const block *x, double *y)
{
  for (int64_t k = 0; k < v->size; k++) block_local_dots(&v->basis[k], x, &y[k]);
  return sum_all(x->rows->comm, v->size, y);
}

/* The row of a Gram matrix that belongs to the newest vector, whose image is left behind. */
static PetscErrorCode extend_gram(const span *v, const matrix *M, block *image, double *gram)
{
  double square;
  SCRATCH_BLOCK(back, M->columns, 1);
  TRY(normal_product(M, &v->basis[v->size - 1], image, &back, &square));
  return project(v, &back, gram + at(v->size - 1, 0));
}

PetscErrorCode span_add(span *v, const stack *s, const block *b, const block *x, double negligible,
                        int64_t capacity, bool *held)
{
  double whole, rest, coefficient;
  EMPTY_BLOCK(fresh);
  TRY(block_duplicate(x, &fresh));
  for (int round = 0; round < 2; round++) /* Gram-Schmidt needs a second round to reach orthogonality */
    for (int64_t k = 0; k < v->size; k++) TRY(block_deflate_using(&v->basis[k], &fresh, &coefficient));
  TRY(block_dots(x, x, &whole));
  TRY(block_dots(&fresh, &fresh, &rest));
  *held = v->size < capacity || rest <= 1e-8 * whole;
  if (v->size >= capacity || !(rest > negligible * negligible * whole)) return OK;

  block_scale(&fresh, 1 / sqrt(rest));
  v->basis[v->size++] = fresh;
  fresh = (block){0};
  SCRATCH_BLOCK(fitted, s->A->rows, 1);
  SCRATCH_BLOCK(rough, s->L->rows, 1);
  TRY(extend_gram(v, s->A, &fitted, v->gram_a));
  TRY(extend_gram(v, s->L, &rough, v->gram_l));
  return block_dots(&fitted, b, &v->right[v->size - 1]);
}

/* Solves (gram_a + alpha gram_l) y = y by Cholesky's method, leaving out each direction whose pivot is lost
 * in rounding. The factor's diagonal is kept inverted. */
static void solve(const span *v, double alpha, double *y)
{
  double factor[SPAN_TRIANGLE];
  for (int64_t i = 0; i < v->size; i++) {
    double *row = factor + at(i, 0);
    for (int64_t j = 0; j <= i; j++) {
      const double entry = v->gram_a[at(i, j)] + alpha * v->gram_l[at(i, j)];
      const double left = entry - dot_product(j, row, factor + at(j, 0));
      row[j] = j < i ? left * factor[at(j, j)] : left > 1e-12 * fabs(entry) ? 1 / sqrt(left) : 0;
    }
    y[i] = (y[i] - dot_product(i, row, y)) * row[i];
  }
  for (int64_t i = v->size - 1; i >= 0; i--) {
    y[i] *= factor[at(i, i)];
    for (int64_t j = 0; j < i; j++) y[j] -= factor[at(i, j)] * y[i];
  }
}

static void minimiser(const span *v, double alpha, double *y)
{
  memcpy(y, v->right, sizeof v->right);
  solve(v, alpha, y);
}

void span_guess(const span *v, double alpha, block *x)
{
  double y[MAX_SPAN];
  minimiser(v, alpha, y);
  for (int64_t k = 0; k < v->size; k++) block_add(y[k], &v->basis[k], x);
}

static void roughen(const span *v, const double *y, double *out)
{
  for (int64_t i = 0; i < v->size; i++) {
    out[i] = 0;
    for (int64_t j = 0; j < v->size; j++) out[i] += v->gram_l[at(i, j)] * y[j];
  }
}

/* dx/dalpha = -K^-1 L^T L x */
void span_slopes(const span *v, double alpha, double *change, double *bend)
{
  double y[MAX_SPAN], slope[MAX_SPAN] = {0}, rough_slope[MAX_SPAN] = {0};
  minimiser(v, alpha, y);
  roughen(v, y, slope);
  solve(v, alpha, slope);
  roughen(v, slope, rough_slope);
  *change = alpha * alpha * dot_product(v->size, slope, rough_slope);
  *bend = alpha * dot_product(v->size, y, rough_slope);
}

PetscErrorCode span_checkpoint(span *v, const layout *columns, store *s)
{
  TRY(store_shared(s, "span", v, offsetof(span, basis)));
  for (int64_t k = 0; k < v->size; k++) {
    if (store_reading(s)) TRY(block_create(columns, 1, &v->basis[k]));
    TRY(store_block(s, "basis", &v->basis[k]));
  }
  return OK;
}
