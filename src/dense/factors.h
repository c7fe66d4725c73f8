/* The factored SVD of a matrix that is no wider than tall:
 *
 *   U = Q_band Q_chase U_bidiagonal,    and V likewise.
 *
 * The vectors are never formed: a product with k of them costs O(m n k). */
#pragma once

#include "dense/bidiagonal.h"
#include "dense/chase.h"

typedef struct factors {
  band band;
  chase chase;
  bidiagonal tree;
  int *order; /* of the bidiagonal's vectors, by descending value */
} factors;

/* The matrix then goes to band_input.  */
PetscErrorCode factors_create(MPI_Comm comm, int64_t m, int64_t n, factors *out);
void factors_destroy(factors *f);

/* Works for about a second. When progress reaches 1, sigma has all n values, descending. */
PetscErrorCode factors_advance(factors *f, double *sigma, double *progress);

/* to <- op(U) from or op(V) from. A view of coordinates may stop short of n rows. */
PetscErrorCode factors_apply(const factors *f, side s, orientation op, view from, view to);

/* Finished factors, on as many processes. */
PetscErrorCode factors_store(factors *f, store *s);
