/* Compresses the long side of A away in one pass: to the triangle of its QR (TSQR: Demmel, Grigori, Hoemmen
 * and Langou, 2012), or to its Gram matrix. Each process keeps one square of the short side, however long A
 * is. A wide A is taken as its transpose. */
#pragma once

#include "dense/row_reader.h"

/* Checkpoints hold these values. */
typedef enum { UNCOMPRESSED, TRIANGLE, GRAM_MATRIX } compression_kind;

/* The processes' squares together always stand for the rows that have been read. */
typedef struct {
  row_reader reader;
  int64_t targets;
  double *square;         /* its upper triangle. The next two follow it in memory */
  double *data, *outside; /* beside the triangle of a tall A: Q^T B, and the squares of the rest of B */
  double *strips;         /* the rows that are being folded into a triangle; NULL for a Gram matrix */
  int64_t merged;         /* turns in which triangles have been passed up the tree */
} compression;

/* B goes with a triangle, and may be NULL. `occupied` is as for a row reader. These are not collective. */
PetscErrorCode compression_create(compression_kind kind, const matrix *A, const block *B,
                                  const double *occupied, compression *out);
void compression_destroy(compression *c);
/* At any poll. Any number of processes can read it into a new compression, and go on. */
PetscErrorCode compression_store(compression *c, store *s);

/* Makes R, dealt out evenly. For a tall A, also makes Q^T B and sets `outside` to the squares of the rest of
 * B. */
PetscErrorCode compress_to_triangle(compression *c, monitor *m, block *R, block *data, double *outside);

/* Makes G likewise, unless a sample shows that it will not have `rank` eigenvalues above `tolerance` times
 * its largest. */
PetscErrorCode compress_to_gram(compression *c, int64_t rank, double tolerance, monitor *m, block *G);
