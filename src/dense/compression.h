/* Compresses the long side of A away in one pass: to the triangle of its QR (TSQR: Demmel, Grigori, Hoemmen
 * and Langou, 2012), or to its Gram matrix. Each process keeps one square of the short side, however long A
 * is. A wide A is taken as its transpose. */
#pragma once

#include "dense/row_reader.h"

/* Checkpoints hold these values. */
typedef enum { UNCOMPRESSED, TRIANGLE, GRAM_MATRIX } compression_kind;

/* Makes R, dealt out evenly. For a tall A, also makes Q^T B and sets `outside` to the squares of the rest of
 * B. `occupied` is as for a row reader. */
PetscErrorCode compress_to_triangle(const matrix *A, const block *B, const double *occupied, monitor *m,
                                    block *R, block *data, double *outside);

/* Makes G likewise, unless a sample shows that it will not have `rank` eigenvalues above `tolerance` times
 * its largest. */
PetscErrorCode compress_to_gram(const matrix *A, const double *occupied, int64_t rank, double tolerance,
                                monitor *m, block *G);
