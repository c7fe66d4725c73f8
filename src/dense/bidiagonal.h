/* The last step of the SVD: that of an upper bidiagonal by divide and conquer (Gu and Eisenstat, 1995). It is
 * kept as the tree of its merges: O(n log n) doubles, the same on every process. */
#pragma once

#include "dense/blocks.h"

typedef struct {
  int n, levels;
  size_t bytes;    /* of the one allocation, which starts at sigma and holds all that follows */
  double *sigma;   /* in the order of the vectors, which is not sorted */
  double *leaves;  /* U^T and V of each leaf */
  double *doubles; /* of the merges, for each level and row */
  struct merge_head *heads;
  int *integers;
} bidiagonal;

/* Not collective. */
PetscErrorCode bidiagonal_create(int64_t n, bidiagonal *out);
void bidiagonal_destroy(bidiagonal *b);

/* d and e have n values each. */
PetscErrorCode bidiagonal_factor(MPI_Comm comm, bidiagonal *b, const double *d, const double *e);

/* X <- op(U) X or op(V) X. Not collective. */
PetscErrorCode bidiagonal_apply(const bidiagonal *b, side s, orientation op, local_vectors X);
