/* What a route solves:  minimise |A x - b|^2 + alpha |L x|^2  for each column b of B.
 *
 * Weights, centring, column scaling and the prior are already inside A and B. A, B and L are each scaled by
 * a power of two, to norms near 1. Rows of weight zero are zero in both A and B. */
#pragma once

#include "problem/scales.h"

typedef struct {
  matrix *A;
  block B;          /* on A's rows */
  int64_t targets;  /* the leading columns of B; the others are wanted only at the points chosen for these */
  matrix *L;        /* on A's columns; NULL is the identity */
  int64_t shape[3]; /* of the unknowns, with 0 for an unused axis */

  int64_t data;       /* rows of positive weight */
  bool centred;       /* an intercept has taken one degree of freedom from them */
  double *row_scale;  /* the root of each local row's weight; NULL means ones */
  block column_norms; /* of A before centring, which set the rounding level of each column; estimates
                         when A is matrix-free */
  block truth;        /* when known and errors in x are errors in the user's units: 1 or B.width columns */
  scales scales;

  /* Under uneven weights, subtracting the mean would leave the heaviest row as a rounding error that
   * outweighs the light rows. The intercept is then eliminated by the Householder reflection that takes its
   * column to that row, and the row is dropped: its row_scale is 0. Every other row keeps its own accuracy.
   */
  block reflector; /* a unit vector on A's rows; without values if the mean is subtracted */
  block centre;    /* what was subtracted from each row before it was weighted, either way; in A's units */
} equations;

/* Projects vectors of data onto the space that B lives in: zero where the weight is, and centred. */
PetscErrorCode equations_project(const equations *e, block *Y);

/* Takes vectors of data from the user's rows to those of the equations, or back. They differ only if there is
 * a reflector. */
PetscErrorCode equations_reflect(const equations *e, block *Y);

/* The largest of the column norms. Centring cancels, and leaves products with rounding errors of this
 * size. */
PetscErrorCode equations_largest_column(const equations *e, double *norm);

/* The dimension of the space that B lives in. */
static inline int64_t equations_freedom(const equations *e)
{
  return e->data - e->centred;
}
