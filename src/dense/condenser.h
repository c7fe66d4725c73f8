/* Condenses the long side of A away in one pass: to the triangle of its QR, or to its Gram matrix. Each
 * process keeps one square of the short side, however long A is. A wide A is taken as its transpose. */
#pragma once

#include "dense/feed.h"

typedef enum { TRIANGLE, GRAM_MATRIX } condensate;

typedef struct {
  condensate kind;
  feed feed;
  double *square;         /* its upper triangle */
  double *data, *outside; /* beside the triangle of a tall A: Q^T B, and the squares of the rest of B */
  double *strips;         /* the rows that are being folded into a triangle */
} condenser;

/* Not collective. B and occupied are as for a feed. */
PetscErrorCode condenser_create(condensate kind, const matrix *A, const block *B, const double *occupied,
                                condenser *out);
void condenser_destroy(condenser *c);

/* Takes in about a second's worth of A. Progress is 1 when all is in. */
PetscErrorCode condenser_advance(condenser *c, double *progress);

/* Starts a Gram matrix, and tells from that sample whether the whole may have `rank` eigenvalues above
 * `tolerance` times its largest. */
PetscErrorCode condenser_sample(condenser *c, int64_t rank, double tolerance, bool *promising);

/* Makes the square, dealt out evenly. Beside the triangle of a tall A, also makes Q^T B and fills outside. */
PetscErrorCode condenser_finish(condenser *c, block *square, block *data, double *outside);
