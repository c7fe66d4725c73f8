#include "problem/covariate_basis.h"

#include <float.h>

/* A column is dependent if what is left of it is this small beside the terms that cancelled. Whitening leaves
 * errors of nearly this size. */
static const double rounding = 1e-12;

PetscErrorCode covariate_loadings(const covariate_basis *b, const double *roots, const block *Y,
                                  double *loadings)
{
  const int64_t width = Y->width, height = max64(1, CACHED_DOUBLES / width);
  SCRATCH(double, panel, roots ? min64(height, Y->rows->count) * width : 0);
  TRY(PetscArrayzero(loadings, b->rank * width));
  for (int64_t top = 0; top < Y->rows->count; top += height) {
    const int64_t rows = min64(height, Y->rows->count - top);
    for (int64_t i = 0; roots && i < rows; i++)
      for (int64_t t = 0; t < width; t++)
        panel[i * width + t] = roots[top + i] * roots[top + i] * block_row(Y, top + i)[t];
    TRY(gemm(TRANSPOSED, PLAIN, b->rank, width, rows, 1, block_row(&b->G, top), b->G.width,
             roots ? panel : block_row(Y, top), width, 1, loadings, width));
  }
  TRY(sum_all(Y->rows->comm, b->rank * width, loadings));
  for (int64_t k = 0; k < b->rank * width; k++) loadings[k] /= b->squares[k / width];
  return OK;
}

/* The second pass removes the rounding errors of the first, such as those of a large mean. */
PetscErrorCode covariate_basis_remove(const covariate_basis *b, const double *roots, block *Y,
                                      double *loadings)
{
  const int64_t size = b->rank * Y->width;
  SCRATCH(double, step, size);
  TRY(PetscArrayzero(loadings, size));
  for (int pass = 0; size && pass < 2; pass++) {
    TRY(covariate_loadings(b, roots, Y, step));
    TRY(gemm(PLAIN, PLAIN, Y->rows->count, Y->width, b->rank, -1, b->G.values, b->G.width, step, Y->width, 1,
             Y->values, Y->width));
    add_multiple(size, 1, step, loadings);
  }
  return OK;
}

static PetscErrorCode weighted_square(const block *z, const double *roots, double *square)
{
  *square = 0;
  for (int64_t i = 0; i < z->rows->count; i++)
    *square += (roots ? roots[i] * roots[i] : 1) * z->values[i] * z->values[i];
  return sum_all(z->rows->comm, 1, square);
}

/* While the basis grows, G holds the columns of Z that are still to come, and T is square. Each column is
 * scaled by a power of two, so that its square can neither overflow nor vanish. */
static PetscErrorCode add_column(covariate_basis *b, const double *roots, int64_t column, double *norms)
{
  EMPTY_BLOCK(z);
  SCRATCH(double, loadings, b->count);
  SCRATCH(double, terms, b->count);
  double largest, square, level = 0;
  TRY(block_columns(&b->G, column, 1, &z));
  TRY(block_largest(&z, &largest));
  if (largest < DBL_MIN) return OK;
  const double scale = ldexp(1, -ilogb(largest));
  block_scale(&z, scale);
  TRY(weighted_square(&z, roots, &square));
  norms[column] = sqrt(square) / scale;
  TRY(covariate_basis_remove(b, roots, &z, loadings));
  TRY(weighted_square(&z, roots, &square));
  for (int64_t l = 0; l <= column; l++) {
    terms[l] = l < column ? -dot_product(b->rank, b->T + l * b->count, loadings) : scale;
    level += fabs(terms[l]) * norms[l];
  }
  bool independent = sqrt(square) > rounding * level;
  TRY(broadcast_bytes(z.rows->comm, &independent, sizeof independent));
  if (!independent) return OK;
  for (int64_t l = 0; l <= column; l++) b->T[l * b->count + b->rank] = terms[l];
  block_copy_columns(&z, 0, 1, &b->G, b->rank);
  b->squares[b->rank++] = square;
  return OK;
}

PetscErrorCode covariate_basis_create(block *Z, const double *roots, covariate_basis *out)
{
  const int64_t count = Z->width;
  SCRATCH(double, norms, count);
  *out = (covariate_basis){.count = count};
  block_replace(&out->G, Z);
  NEW(out->squares, count);
  NEW(out->T, count * count);
  for (int64_t column = 0; column < count; column++) TRY(add_column(out, roots, column, norms));
  if (out->rank == count) return OK;
  for (int64_t l = 0; l < count; l++)
    memmove(out->T + l * out->rank, out->T + l * count, (size_t)out->rank * sizeof *out->T);
  EMPTY_BLOCK(kept);
  TRY(block_columns(&out->G, 0, out->rank, &kept));
  block_replace(&out->G, &kept);
  return OK;
}

void covariate_basis_destroy(covariate_basis *b)
{
  block_destroy(&b->G);
  free_scratch(&b->squares);
  free_scratch(&b->T);
}

bool covariate_basis_uses(const covariate_basis *b, int64_t column)
{
  for (int64_t q = 0; q < b->rank; q++)
    if (b->T[column * b->rank + q] != 0) return true;
  return false;
}
