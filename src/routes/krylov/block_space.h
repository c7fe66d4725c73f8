/* The block bidiagonalisation of Golub, Luk and Overton (1981) for the standard form A Z, from p vectors.
 * After k steps A Z V = U B, where V has k p columns, and B has p more rows and p diagonals below its main
 * one.
 *
 * The singular values of A Z fall steeply, so the large ones converge at once, and an iteration that forgets
 * V spends most of its steps on finding them again. So V is kept, and kept orthogonal. That suffices for U
 * too (Simon and Zha, 2000). All p vectors gain from each singular value that one of them finds. */
#pragma once

#include "routes/krylov/narrow.h"
#include "routes/krylov/separable.h"

enum { SPACE_PANEL = 32 }; /* columns of V that are stored together */

typedef struct {
  const separable_form *form;
  int64_t width, steps;
  double start[MAX_NARROW * MAX_NARROW]; /* the starting vectors are U's first block times this */
  double (*band)[MAX_NARROW + 1];        /* B from the diagonal down, in k p columns and the next p */
  double largest;                        /* of its entries */
  block *panels;                         /* V, with the next block */
  int64_t panel_count;
  block U, V; /* the latest blocks */
  block X, Z; /* work, on A's columns */
} block_space;

/* Takes over the starting vectors, which are on A's rows, and zeroes the caller's struct. */
PetscErrorCode space_start(const separable_form *form, block *start, block_space *out);
/* One pass over A. */
PetscErrorCode space_step(block_space *s);
/* Reads into a space that has been started. */
PetscErrorCode space_checkpoint(block_space *s, store *file);
void space_destroy(block_space *s);

/* X = Z V C, where C is row-major with a row for each column of V. */
PetscErrorCode space_lift(const block_space *s, const double *C, block *X);

static inline int64_t space_size(const block_space *s)
{
  return s->steps * s->width;
}
