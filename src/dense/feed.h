/* The rows of a tall A, or of the transpose of a wide one, a bounded piece at a time. */
#pragma once

#include "dense/blocks.h"
#include "matrix/matrix.h"

typedef struct {
  const matrix *A;
  const block *B;         /* goes along with a tall A; may be NULL */
  const double *occupied; /* rows of a tall A where it is zero are left out; may be NULL */
  bool wide;
  int64_t width;        /* the short side */
  int64_t height;       /* no piece has more rows */
  int64_t pieces, next; /* the same on every process */

  int64_t count; /* the rows of the current piece, row-major, which the reader may overwrite */
  double *rows, *data;
} feed;

enum { FEED_HEIGHT = 384 }; /* rows of a tall A in one piece */

/* The most rows in a piece, when a process holds at most `share` of the long side. Not collective. */
int64_t feed_height(int64_t share, int64_t width, bool wide);

/* Not collective. */
PetscErrorCode feed_create(const matrix *A, const block *B, const double *occupied, feed *out);
void feed_destroy(feed *f);

/* Collective for a wide A only. For a tall one, a refusal is local. */
PetscErrorCode feed_next(feed *f);
