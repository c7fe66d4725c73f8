/* Splits the unknowns into the directions that L penalises and its null space. With D the scales of A's
 * columns and L D^-1 = U S V^T, the split is orthogonal in the scaled unknowns D x, so that it mixes no large
 * column of A into a small one (Drmac, 1998). */
#pragma once

#include "dense/svd.h"

typedef struct {
  block basis, dual; /* D^-1 V S^-1, and D V S */
  block null_space;  /* D^-1 W, for an orthonormal W */
  double norm;       /* of L D^-1 */
  double condition;  /* of L with its columns equilibrated */
} penalty_split;

/* The blocks follow `columns`. There is a scale for each global column, or NULL if A's are alike. */
PetscErrorCode penalty_split_create(const matrix *L, const layout *columns, const double *scales,
                                    penalty_split *out);
void penalty_split_destroy(penalty_split *s);
