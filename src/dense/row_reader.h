/* The rows of a tall A, or of the transpose of a wide one, a bounded piece at a time. A wide A is transposed
 * in slabs of many pieces, since each slab takes a pass over it. */
#pragma once

#include "dense/blocks.h"

enum { PIECE_HEIGHT = 384 }; /* the most rows in a piece */

typedef struct {
  const matrix *A;
  const block *B;         /* goes along with a tall A; may be NULL */
  const double *occupied; /* rows of a tall A where it is zero are left out; may be NULL */
  bool wide;
  int64_t width;               /* the short side */
  int64_t slabs, pieces, next; /* the same on every process; the last two count over all slabs */
  int64_t slab_rows;
  double *slab;

  int64_t count; /* the rows of the current piece, row-major, which the caller may overwrite */
  double *rows, *data;
} row_reader;

/* The most rows in a slab, when a process holds at most `share` of the long side. Not collective. */
int64_t slab_height(int64_t share, int64_t width, bool wide);

/* Not collective. */
PetscErrorCode row_reader_create(const matrix *A, const block *B, const double *occupied, row_reader *out);
void row_reader_destroy(row_reader *r);

/* Collective for a wide A only. For a tall one, a refusal is local. */
PetscErrorCode row_reader_next(row_reader *r);
