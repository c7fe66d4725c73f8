/* Projections and orthonormal bases that keep the digits of tiny entries. Where a matrix is graded, such an
 * entry meets a huge row or column, and one rounding unit in it would be as large as the result. */
#pragma once

#include "dense/blocks.h"

/* Y <- Y - Q Q^T Y, for orthonormal Q. Makes the coefficients Q^T Y, unless they are NULL. */
PetscErrorCode project_out(const block *Q, block *Y, block *coefficients);

/* Makes nearly orthonormal columns orthonormal. Each is corrected by those after it. */
PetscErrorCode orthonormalise_backwards(block *Q, monitor *m);

/* The same by Cholesky QR, in which each is corrected by those before it. */
PetscErrorCode cholesky_qr(block *Q, monitor *m);

/* Replaces independent columns by orthonormal combinations of them. */
PetscErrorCode orthonormalise_span(block *Y, monitor *m);

/* Makes an orthonormal basis of all that the orthonormal Q leaves out. */
PetscErrorCode orthogonal_complement(const block *Q, monitor *m, block *out);

/* Where unit vectors go before they are projected, and how accurate the basis is there. */
typedef struct {
  PetscErrorCode (*enter)(const void *context, block *Y); /* maps them into the space of Q; or NULL */
  const void *context;
  const double *sizes; /* of the local rows, if Q is accurate relative to each; or NULL */
} share_space;

/* shares[i] is about |(I - Q Q^T) e_i|^2 for each local row, found by a subtraction. Those that are small
 * have lost their digits, and are found again from the projected vector itself: as 0, if that is all
 * rounding. */
PetscErrorCode refine_small_shares(const block *Q, const share_space *space, double *shares);

/* The level below which such a subtraction leaves a rounding error. Not collective. */
static inline double share_rounding(int64_t vectors)
{
  return 16 * PETSC_MACHINE_EPSILON * (4 + sqrt((double)vectors));
}
