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
  block taken; /* after a checkpoint: 1 for each row that came before it, and is left out */

  int64_t count; /* the rows of the current piece, row-major, which the caller may overwrite */
  double *rows, *data;
} row_reader;

/* The most rows in a slab, when a process holds at most `share` of the long side. Not collective. */
int64_t slab_height(int64_t share, int64_t width, bool wide);

/* Not collective. */
PetscErrorCode row_reader_create(const matrix *A, const block *B, const double *occupied, row_reader *out);
/* One that has given out all its rows can still be stored after this. */
void row_reader_destroy(row_reader *r);

/* Collective for a wide A only. For a tall one, a refusal is local. */
PetscErrorCode row_reader_next(row_reader *r);

/* Writes which rows have been given out, or reads that into a new reader, on any number of processes. */
PetscErrorCode row_reader_store(row_reader *r, store *s);
