/* Checks of a caller's matrix: the adjoint test, and snapshots that show a change in it. Collective. */
#pragma once

#include "matrix/matrix.h"

/* Refuses a matrix whose products are not finite, or whose transposed product is not the adjoint of the
 * other. Columns and rows of any size count alike, and the products may be rounded to single precision. */
PetscErrorCode check_adjoint(const matrix *A, const char *name);

/* What a matrix looked like at one time: a digest of its entries, or else some of its products. */
typedef struct {
  const matrix *A;
  uint64_t digest;
  block images[2];   /* under A and under its transpose */
  double scatter[2]; /* the most by which an entry of each differed when it was computed again */
} snapshot;

/* Destroy *out after a refusal too. */
PetscErrorCode snapshot_take(const matrix *A, snapshot *out);
PetscErrorCode snapshot_compare(const snapshot *s, bool *changed);
void snapshot_destroy(snapshot *s);
