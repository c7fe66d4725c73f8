/* The iteration for large problems: projected Newton steps (Bertsekas, 1982; More and Toraldo, 1991), each
 * from conjugate gradients on the free unknowns, scaled by the norms of the columns. It needs only products
 * with A and L.
 *
 * Heavy rows are capped, and their full weight is restored by the method of multipliers (Hestenes, 1969;
 * Powell, 1969). */
#pragma once

#include "parallel/groups.h"
#include "routes/bounds/pair.h"
#include "routes/stacked/stacked_matrix.h"

typedef struct {
  group group;                /* all of one size; each has A and L whole */
  matrix *A, *L;              /* A is capped, and L is NULL for the identity */
  block caps;                 /* the factor of each row, at most 1; without values if no row is heavy */
  block squares_a, squares_l; /* the diagonals of A^T A and of L^T L; the second has no values without L */

  double max_products, tol;
  uint64_t stream;                /* of the probes of a face */
  stacked_matrix whole;           /* on all processes, for its lowest eigenvalue */
  bool even;                      /* the rows and the columns are alike, so that this bounds the error */
  double cancellation;            /* how far centring raises the rounding level of a product */
  double least_alpha, most_alpha; /* beyond these, rounding errors hide a part of the gradient that matters */
} projected;

typedef struct {
  int groups;
  double bytes; /* on each process */
} grouping;

/* Not collective. */
grouping projected_grouping(const bounded_sizes *sizes, ledger memory);
/* A pair gets at most so many products. *p comes zeroed, but for the estimates that a checkpoint held. It may
 * be destroyed after a refusal or a stop too. */
PetscErrorCode projected_create(const equations *e, const demand *d, const bounded_sizes *sizes,
                                double products, projected *p);
PetscErrorCode projected_destroy(projected *p);

/* The context is a `projected`. Collective on its group. */
PetscErrorCode projected_solve(void *context, const bounded_pair *pair);
