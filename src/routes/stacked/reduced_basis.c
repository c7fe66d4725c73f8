#include "routes/stacked/reduced_basis.h"

void reduced_basis_destroy(reduced_basis *v)
{
  for (int k = 0; k < MAX_BASIS; k++) block_destroy(&v->vectors[k]);
}

static int64_t at(int64_t i, int64_t j)
{
  return max64(i, j) * (max64(i, j) + 1) / 2 + min64(i, j);
}

/* The row of a Gram matrix that belongs to the newest vector, whose image is left behind. */
static PetscErrorCode extend_gram(const reduced_basis *v, const matrix *M, block *image, double *gram)
{
  double square;
  SCRATCH_BLOCK(back, M->columns, 1);
  TRY(normal_product(M, &v->vectors[v->size - 1], image, &back, &square));
  double *row = gram + at(v->size - 1, 0);
  for (int64_t k = 0; k < v->size; k++) block_local_dots(&v->vectors[k], &back, &row[k]);
  return sum_all(back.rows->comm, v->size, row);
}

PetscErrorCode reduced_basis_add(reduced_basis *v, const stacked_matrix *S, const block *b, const block *x,
                                 double negligible, int64_t capacity, bool *held)
{
  double whole, rest, coefficient;
  COPIED_BLOCK(fresh, x);
  for (int round = 0; round < 2; round++) /* Gram-Schmidt needs a second round to reach orthogonality */
    for (int64_t k = 0; k < v->size; k++) TRY(block_deflate_using(&v->vectors[k], &fresh, &coefficient));
  TRY(block_dots(x, x, &whole));
  TRY(block_dots(&fresh, &fresh, &rest));
  *held = v->size < capacity || rest <= 1e-8 * whole;
  if (v->size >= capacity || !(rest > negligible * negligible * whole)) return OK;

  block_scale(&fresh, 1 / sqrt(rest));
  block_replace(&v->vectors[v->size++], &fresh);
  SCRATCH_BLOCK(fitted, S->A->rows, 1);
  SCRATCH_BLOCK(rough, S->L->rows, 1);
  TRY(extend_gram(v, S->A, &fitted, v->gram_a));
  TRY(extend_gram(v, S->L, &rough, v->gram_l));
  return block_dots(&fitted, b, &v->right[v->size - 1]);
}

/* Solves (gram_a + alpha gram_l) y = right by Cholesky's method, leaving out each direction whose pivot is
 * lost in rounding. The factor's diagonal is kept inverted. */
static void solve(const reduced_basis *v, double alpha, const double *right, double *y)
{
  double factor[BASIS_TRIANGLE];
  for (int64_t i = 0; i < v->size; i++) {
    double *row = factor + at(i, 0);
    for (int64_t j = 0; j <= i; j++) {
      const double entry = v->gram_a[at(i, j)] + alpha * v->gram_l[at(i, j)];
      const double left = entry - dot_product(j, row, factor + at(j, 0));
      row[j] = j < i ? left * factor[at(j, j)] : left > 1e-12 * fabs(entry) ? 1 / sqrt(left) : 0;
    }
    y[i] = (right[i] - dot_product(i, row, y)) * row[i];
  }
  for (int64_t i = v->size - 1; i >= 0; i--) {
    y[i] *= factor[at(i, i)];
    for (int64_t j = 0; j < i; j++) y[j] -= factor[at(i, j)] * y[i];
  }
}

void reduced_basis_solve(const reduced_basis *v, double alpha, block *x)
{
  double y[MAX_BASIS];
  solve(v, alpha, v->right, y);
  for (int64_t k = 0; k < v->size; k++) block_add(y[k], &v->vectors[k], x);
}

static void roughen(const reduced_basis *v, const double *y, double *out)
{
  for (int64_t i = 0; i < v->size; i++) {
    out[i] = 0;
    for (int64_t j = 0; j < v->size; j++) out[i] += v->gram_l[at(i, j)] * y[j];
  }
}

/* dx/dalpha = -K^-1 L^T L x */
void reduced_basis_derivatives(const reduced_basis *v, double alpha, double *change, double *bend)
{
  double y[MAX_BASIS], slope[MAX_BASIS] = {0}, rough_slope[MAX_BASIS] = {0};
  solve(v, alpha, v->right, y);
  roughen(v, y, slope);
  solve(v, alpha, slope, slope);
  roughen(v, slope, rough_slope);
  *change = alpha * alpha * dot_product(v->size, slope, rough_slope);
  *bend = alpha * dot_product(v->size, y, rough_slope);
}

PetscErrorCode reduced_basis_checkpoint(reduced_basis *v, const layout *columns, store *file)
{
  TRY(store_shared(file, "span", v, offsetof(reduced_basis, vectors)));
  for (int64_t k = 0; k < v->size; k++) {
    if (store_reading(file)) TRY(block_create(columns, 1, &v->vectors[k]));
    TRY(store_block(file, "basis", &v->vectors[k]));
  }
  return OK;
}
