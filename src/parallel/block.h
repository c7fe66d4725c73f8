/* A block of vectors, or a dense matrix: rows dealt out by a layout, each row contiguous. */
#pragma once

#include "parallel/layout.h"

typedef struct {
  layout *rows;
  int64_t width;
  double *values; /* rows->count x width, row-major */
} block;

/* Declares an empty block, for a call to make, that lasts to the end of its scope. */
#define EMPTY_BLOCK(name) SCOPED(block_destroy) block name = {0}

/* Declares a block that lasts to the end of its scope. */
#define SCRATCH_BLOCK(name, rows, width) \
  EMPTY_BLOCK(name);                     \
  TRY(block_create(rows, width, &name))

/* The same for a copy of another. */
#define COPIED_BLOCK(name, from) \
  EMPTY_BLOCK(name);             \
  TRY(block_duplicate(from, &name))

/* ---- Making and copying. Not collective ---- */

/* A new block is zero, and a zeroed struct may be destroyed. */
PetscErrorCode block_create(const layout *rows, int64_t width, block *out);
PetscErrorCode block_duplicate(const block *from, block *out);
void block_destroy(block *b);
/* Destroys *to, and hands it *from. */
void block_replace(block *to, block *from);
/* Columns [from_first, from_first + count) into as many from to_first, on the same layout. */
void block_copy_columns(const block *from, int64_t from_first, int64_t count, block *to, int64_t to_first);
/* Makes a copy of some columns. */
PetscErrorCode block_columns(const block *b, int64_t first, int64_t count, block *out);
/* The same for the listed columns, which may repeat. */
PetscErrorCode block_pick_columns(const block *b, int64_t count, const int64_t *columns, block *out);
/* Makes columns [first, first + count) of the identity. */
PetscErrorCode block_identity(const layout *rows, int64_t first, int64_t count, block *out);
tikho_array block_as_array(const block *b);

/* ---- Moving. Collective ---- */

/* The same rows under another layout. If that is on a group of the processes, each group gets a copy. */
PetscErrorCode block_move(const block *from, const layout *rows, block *out);
/* The transpose, whose rows (from's columns) follow the given layout. */
PetscErrorCode block_transpose(const block *from, const layout *rows, block *out);
/* Rows [first, first + count), on every process. */
PetscErrorCode block_gather(const block *b, int64_t first, int64_t count, double *rows);

/* ---- Arithmetic on the local rows. Not collective, and nothing is allocated ---- */

void block_fill(block *b, double value);
void block_scale(block *b, double factor);
/* Y <- diag(factors) X, with a factor for each local row. Y may be X. */
void block_copy_scaled(const double *factors, const block *X, block *Y);
/* The same in place, where NULL factors are ones. */
void block_scale_rows(block *b, const double *factors);
/* There is a divisor for each global row. */
void block_divide_rows(block *b, const double *divisors);
void block_scale_columns(block *b, const double *factors);
/* Y <- Y + scale X */
void block_add(double scale, const block *X, block *Y);
/* Y <- X diag(a) + Y diag(b), and squares[j] = |Y(:, j)|^2, in one pass. */
void block_combine(const double *a, const block *X, const double *b, block *Y, double *squares);
/* dots[j] = X(:, j) . Y(:, j) */
void block_local_dots(const block *X, const block *Y, double *dots);
/* Adds the sum of the squares in each row, times the scale, to a single column. */
void block_add_row_squares(double scale, const block *b, block *sums);

/* ---- Arithmetic with results on every process. Collective, and only the last two allocate ---- */

PetscErrorCode block_dots(const block *X, const block *Y, double *dots);
PetscErrorCode block_column_norms(const block *b, double *norms);
/* The largest magnitude, leaving out NaN. */
PetscErrorCode block_largest(const block *b, double *largest);
/* Y <- Y - Q Q^T Y, for orthonormal Q. Sets the row-major coefficients Q^T Y. */
PetscErrorCode block_deflate_using(const block *Q, block *Y, double *coefficients);
/* The same for blocks of any width. Makes the coefficients, dealt out evenly, unless they are NULL. */
PetscErrorCode block_deflate(const block *Q, block *Y, block *coefficients);
/* Y <- (I - 2 v v^T) Y, for a single column v of norm 1: a Householder reflection. */
PetscErrorCode block_reflect(const block *v, block *Y);

static inline double *block_row(const block *b, int64_t local_row)
{
  return b->values + local_row * b->width;
}

static inline int64_t block_local_size(const block *b)
{
  return b->rows->count * b->width;
}
