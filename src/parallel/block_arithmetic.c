/* The loops over the values of blocks. */
#include "linalg/blas.h"
#include "parallel/block.h"

/* The rows of a narrow block are too short for vector instructions. So a loop takes several rows at once, as
 * one run of values, and whatever belongs to a column is repeated along the run. */
enum { RUN = 128 };
enum { REPLICATED = 1 << 21 }; /* the most coefficients that block_deflate holds on every process */

static int64_t run_length(int64_t width)
{
  return width > 0 && width < RUN ? RUN / width * width : width;
}

static const double *repeated(int64_t width, const double *factors, double room[RUN])
{
  if (width >= RUN) return factors;
  for (int64_t j = 0, run = run_length(width); j < run; j++)
    room[j] = j < width ? factors[j] : room[j - width];
  return room;
}

/* Zeroes the sums, and says where a run is to add to them. `room` is zero. */
static double *begin_sums(int64_t width, double *sums, double room[RUN])
{
  for (int64_t j = 0; j < width; j++) sums[j] = 0;
  return width < RUN ? room : sums;
}

static void end_sums(int64_t width, double *sums, const double room[RUN])
{
  for (int64_t at = 0; width > 0 && width < RUN && at + width <= RUN; at += width)
    add_multiple(width, 1, room + at, sums);
}

void block_fill(block *b, double value)
{
  for (int64_t k = 0, size = block_local_size(b); k < size; k++) b->values[k] = value;
}

void block_scale(block *b, double factor)
{
  for (int64_t k = 0, size = block_local_size(b); k < size; k++) b->values[k] *= factor;
}

VECTORISED void block_copy_scaled(const double *factors, const block *X, block *Y)
{
  const int64_t count = X->rows->count, width = X->width;
  if (width == 1)
    for (int64_t i = 0; i < count; i++) Y->values[i] = factors[i] * X->values[i];
  else
    for (int64_t i = 0; i < count; i++)
      for (int64_t j = i * width; j < (i + 1) * width; j++) Y->values[j] = factors[i] * X->values[j];
}

void block_scale_rows(block *b, const double *factors)
{
  if (factors) block_copy_scaled(factors, b, b);
}

void block_divide_rows(block *b, const double *divisors)
{
  for (int64_t i = 0; i < b->rows->count; i++)
    for (int64_t j = 0; j < b->width; j++) block_row(b, i)[j] /= divisors[b->rows->first + i];
}

void block_scale_columns(block *b, const double *factors)
{
  for (int64_t i = 0; i < b->rows->count; i++)
    for (int64_t j = 0; j < b->width; j++) block_row(b, i)[j] *= factors[j];
}

VECTORISED void block_add(double scale, const block *X, block *Y)
{
  add_multiple(block_local_size(Y), scale, X->values, Y->values);
}

VECTORISED void block_combine(const double *a, const block *X, const double *b, block *Y, double *squares)
{
  const int64_t size = block_local_size(Y), run = run_length(Y->width);
  double a_room[RUN], b_room[RUN], room[RUN] = {0}, *sums = begin_sums(Y->width, squares, room);
  a = repeated(Y->width, a, a_room);
  b = repeated(Y->width, b, b_room);
  for (int64_t at = 0; at < size; at += run) {
    const int64_t count = min64(run, size - at);
    double *x = X->values + at, *y = Y->values + at;
#pragma omp simd
    for (int64_t j = 0; j < count; j++) {
      y[j] = a[j] * x[j] + b[j] * y[j];
      sums[j] += y[j] * y[j];
    }
  }
  end_sums(Y->width, squares, room);
}

VECTORISED void block_local_dots(const block *X, const block *Y, double *dots)
{
  const int64_t size = block_local_size(X), run = run_length(X->width);
  double room[RUN] = {0}, *sums = begin_sums(X->width, dots, room);
  for (int64_t at = 0; at < size; at += run) {
    const int64_t count = min64(run, size - at);
    const double *x = X->values + at, *y = Y->values + at;
#pragma omp simd
    for (int64_t j = 0; j < count; j++) sums[j] += x[j] * y[j];
  }
  end_sums(X->width, dots, room);
}

void block_add_row_squares(double scale, const block *b, block *sums)
{
  for (int64_t i = 0; i < b->rows->count; i++)
    for (int64_t j = 0; j < b->width; j++) sums->values[i] += scale * block_row(b, i)[j] * block_row(b, i)[j];
}

PetscErrorCode block_dots(const block *X, const block *Y, double *dots)
{
  block_local_dots(X, Y, dots);
  return sum_all(X->rows->comm, X->width, dots);
}

PetscErrorCode block_column_norms(const block *b, double *norms)
{
  TRY(block_dots(b, b, norms));
  for (int64_t j = 0; j < b->width; j++) norms[j] = sqrt(norms[j]);
  return OK;
}

PetscErrorCode block_largest(const block *b, double *largest)
{
  double own = 0;
  for (int64_t k = 0, size = block_local_size(b); k < size; k++)
    if (fabs(b->values[k]) > own) own = fabs(b->values[k]);
  *largest = own;
  return reduce_all(b->rows->comm, MPI_MAX, 1, largest);
}

/* For `count` columns of Y from `first`: C = Q^T Y, then Y <- Y - factor Q C. */
static PetscErrorCode subtract_projection(double factor, const block *Q, block *Y, int64_t first,
                                          int64_t count, double *C)
{
  const int64_t height = Q->rows->count, rank = Q->width;
  for (int64_t k = 0; k < rank * count; k++) C[k] = 0;
  for (int64_t i = 0; rank && i < height; i += GEMM_TALLEST)
    TRY(gemm(TRANSPOSED, PLAIN, rank, count, min64(GEMM_TALLEST, height - i), 1, block_row(Q, i), rank,
             block_row(Y, i) + first, Y->width, 1, C, count));
  TRY(sum_all(Q->rows->comm, rank * count, C));
  for (int64_t i = 0; rank && i < height; i += GEMM_TALLEST)
    TRY(gemm(PLAIN, PLAIN, min64(GEMM_TALLEST, height - i), count, rank, -factor, block_row(Q, i), rank, C,
             count, 1, block_row(Y, i) + first, Y->width));
  return OK;
}

PetscErrorCode block_deflate_using(const block *Q, block *Y, double *coefficients)
{
  return subtract_projection(1, Q, Y, 0, Y->width, coefficients);
}

PetscErrorCode block_deflate(const block *Q, block *Y, block *coefficients)
{
  const int64_t batch = min64(Y->width, max64(32, REPLICATED / max64(1, Q->width)));
  EVEN_LAYOUT(even, Q->rows->comm, Q->width);
  SCRATCH(double, C, Q->width *batch + 1);
  if (coefficients) TRY(block_create(even, Y->width, coefficients));
  for (int64_t first = 0; first < Y->width; first += batch) {
    const int64_t count = min64(batch, Y->width - first);
    TRY(subtract_projection(1, Q, Y, first, count, C));
    if (coefficients)
      block_copy_columns(&(block){even, count, C + even->first * count}, 0, count, coefficients, first);
  }
  return OK;
}

PetscErrorCode block_reflect(const block *v, block *Y)
{
  SCRATCH(double, dots, Y->width + 1);
  return subtract_projection(2, v, Y, 0, Y->width, dots);
}
