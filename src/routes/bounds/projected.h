/* The iteration for large problems: projected Newton steps (Bertsekas; More and Toraldo), each from conjugate
 * gradients on the free unknowns, scaled by the norms of the columns. It needs only products with A and L.
 *
 * Heavy rows are capped, and their full weight is restored by the method of multipliers (Hestenes; Powell).
 */
#pragma once

#include "parallel/groups.h"
#include "routes/bounds/task.h"

typedef struct {
  group group;         /* all of one size; each has A and L whole */
  const matrix *A, *L; /* L is NULL for the identity */
  matrix *copies[2];
  block caps;      /* the factor of each row, at most 1; without values if no row is heavy */
  block diagonals; /* of A^T A, capped, and of L^T L */

  int64_t max_products;
  double tol;
  double lowest, balance; /* the eigenvalues of A^T A + alpha L^T L exceed lowest min(1, alpha / balance) */
  bool even;              /* the rows and the columns are alike, so that this bounds the error */
  double cancellation;    /* how far centring raises the rounding level of a product */
  double least_alpha, most_alpha; /* beyond these, rounding errors hide a part of the gradient that matters */
} projected;

/* For at most `jobs` groups. A zeroed struct may be destroyed. */
PetscErrorCode projected_create(const equations *e, const demand *d, int64_t jobs, projected *out);
PetscErrorCode projected_destroy(projected *p);

/* Collective on the group. */
PetscErrorCode projected_solve(const projected *p, bounded_task *task);
