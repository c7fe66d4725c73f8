#include "routes/krylov/narrow.h"

#include "linalg/blas.h"

enum { SQUARE = MAX_NARROW * MAX_NARROW };

PetscErrorCode narrow_transform(block *Y, const double *T)
{
  enum { HEIGHT = 512 };
  const int64_t p = Y->width;
  double rows[HEIGHT * MAX_NARROW];
  for (int64_t first = 0; first < Y->rows->count; first += HEIGHT) {
    const int64_t count = min64(HEIGHT, Y->rows->count - first);
    memcpy(rows, block_row(Y, first), (size_t)(count * p) * sizeof *rows);
    TRY(gemm(PLAIN, PLAIN, count, p, p, 1, rows, p, T, p, 0, block_row(Y, first), p));
  }
  return OK;
}

/* C = X^T Y, on every process. */
static PetscErrorCode inner_products(const block *X, const block *Y, double *C)
{
  TRY(PetscArrayzero(C, X->width * Y->width));
  TRY(gemm(TRANSPOSED, PLAIN, X->width, Y->width, X->rows->count, 1, X->values, X->width, Y->values, Y->width,
           1, C, Y->width));
  return sum_all(X->rows->comm, X->width * Y->width, C);
}

PetscErrorCode narrow_add_outer(double scale, const block *left, const block *right, const block *Y, block *X)
{
  if (!left->width) return OK;
  SCRATCH(double, C, left->width * X->width);
  TRY(inner_products(right, Y, C));
  return gemm(PLAIN, PLAIN, X->rows->count, X->width, left->width, scale, left->values, left->width, C,
              X->width, 1, X->values, X->width);
}

/* Cholesky's factor R of G without the negligible pivots, and its inverse T. Both come as zeros. Gives the
 * independence. */
static double factor_gram(int64_t p, const double *G, double least, double *R, double *T)
{
  const double rounding = 1e-14;
  double independence = 1;
  for (int64_t j = 0; j < p; j++) {
    double left = G[j * p + j];
    for (int64_t i = 0; i < j; i++) {
      if (R[i * p + i] == 0) continue;
      double entry = G[i * p + j];
      for (int64_t k = 0; k < i; k++) entry -= R[k * p + i] * R[k * p + j];
      R[i * p + j] = entry / R[i * p + i];
      left -= R[i * p + j] * R[i * p + j];
    }
    if (!(left > fmax(rounding * G[j * p + j], least * least))) continue;
    R[j * p + j] = sqrt(left);
    independence = fmin(independence, sqrt(left / G[j * p + j]));
    for (int64_t row = 0; row <= j; row++) {
      double entry = row == j;
      for (int64_t i = row; i < j; i++) entry -= T[row * p + i] * R[i * p + j];
      T[row * p + j] = entry / R[j * p + j];
    }
  }
  return independence;
}

static PetscErrorCode cholesky_round(block *Y, block *companion, double least, double *R,
                                     double *independence)
{
  struct {
    double R[SQUARE], T[SQUARE], independence;
  } factor = {0};
  double G[SQUARE];
  TRY(inner_products(Y, Y, G));
  factor.independence = factor_gram(Y->width, G, least, factor.R, factor.T);
  TRY(broadcast_bytes(Y->rows->comm, &factor, sizeof factor));
  TRY(PetscArraycpy(R, factor.R, Y->width * Y->width));
  *independence = factor.independence;
  TRY(narrow_transform(Y, factor.T));
  return companion ? narrow_transform(companion, factor.T) : OK;
}

/* Cholesky QR loses orthogonality as the square of the condition number, which a second round restores. */
PetscErrorCode narrow_orthonormalise(block *Y, block *companion, double least, double *R,
                                     double *independence)
{
  const int64_t p = Y->width;
  double first[SQUARE], second[SQUARE];
  TRY(cholesky_round(Y, companion, least, R, independence));
  if (*independence > 0.3) return OK;
  TRY(PetscArraycpy(first, R, p * p));
  TRY(cholesky_round(Y, companion, 0, second, &(double){0}));
  return gemm(PLAIN, PLAIN, p, p, p, 1, second, p, first, p, 0, R, p);
}
