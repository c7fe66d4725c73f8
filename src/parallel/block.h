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

/* These are not collective. A new block is zero, and a zeroed struct may be destroyed. */
PetscErrorCode block_create(const layout *rows, int64_t width, block *out);
PetscErrorCode block_duplicate(const block *from, block *out);
void block_destroy(block *b);
void block_scale(block *b, double factor);
/* There is a factor for each local row. NULL factors are ones. */
void block_scale_rows(block *b, const double *factors);
/* Columns [from_first, from_first + count) into as many from to_first, on the same layout. */
void block_copy_columns(const block *from, int64_t from_first, int64_t count, block *to, int64_t to_first);
/* Y <- Y + scale X */
void block_add(double scale, const block *X, block *Y);
/* Makes a copy of some columns. */
PetscErrorCode block_columns(const block *b, int64_t first, int64_t count, block *out);
/* The same for the listed columns, which may repeat. */
PetscErrorCode block_pick_columns(const block *b, int64_t count, const int64_t *columns, block *out);
/* Makes columns [first, first + count) of the identity. */
PetscErrorCode block_identity(const layout *rows, int64_t first, int64_t count, block *out);
/* Destroys *to, and hands it *from. */
void block_replace(block *to, block *from);
tikho_array block_as_array(const block *b);

/* The same rows under another layout. */
PetscErrorCode block_move(const block *from, const layout *rows, block *out);
/* The transpose, whose rows (from's columns) follow the given layout. */
PetscErrorCode block_transpose(const block *from, const layout *rows, block *out);
/* Rows [first, first + count), on every process. */
PetscErrorCode block_gather(const block *b, int64_t first, int64_t count, double *rows);
/* dots[j] = X(:, j) . Y(:, j), on every process. */
PetscErrorCode block_dots(const block *X, const block *Y, double *dots);

static inline double *block_row(const block *b, int64_t local_row)
{
  return b->values + local_row * b->width;
}

static inline int64_t block_local_size(const block *b)
{
  return b->rows->count * b->width;
}
