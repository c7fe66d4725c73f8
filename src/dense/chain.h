/* The SVD of A, or the generalised SVD of A and L, as a chain of stages. Each hands a smaller or simpler
 * matrix to the next, and a stage that a problem does not need passes everything through:
 *
 *   transposition   a wide A that is to be compressed goes on as its transpose;
 *   compression     a tall matrix goes on as the triangle of its QR, or as its Gram matrix;
 *   standard form   a matrix with a general L goes on as A Z, with L = I;
 *   SVD             factored; or explicit, if it came from a sketch, from pivoting, from Lanczos or a file.
 *
 * Data are projected down the chain, and coordinates on the triplets are lifted up it to solutions. */
#pragma once

#include "dense/compression.h"
#include "dense/standard_form.h"

typedef struct {
  const matrix *A;
  compression_kind compression;
  bool penalised; /* there is a standard form */
  standard_form form;
  svd svd;
} chain;

/* X <- X + V C, which overwrites C. Under a general L, V stands for Z V. */
PetscErrorCode chain_lift(chain *c, block *C, block *X);
/* Makes C = V^T X, for a chain that does not transpose. */
PetscErrorCode chain_project(chain *c, const block *X, block *C);

/* How many of so many vectors are lifted through a transposition at a time. */
static inline int64_t lift_batch(int64_t vectors)
{
  return min64(vectors, max64(128, vectors / 8));
}

static inline bool chain_transposes(const chain *c)
{
  return c->compression && c->A->rows->size < c->A->columns->size;
}

/* The side of the SVD stage that stands for a side of A. */
static inline side chain_inner_side(const chain *c, side s)
{
  return chain_transposes(c) ? opposite(s) : s;
}

/* Whether compression has forgotten the vectors of this side, which then come from products with A. */
static inline bool chain_forgets(const chain *c, side s)
{
  return c->compression && chain_inner_side(c, s) == LEFT;
}
