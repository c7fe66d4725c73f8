/* A reduced basis: the space spanned by one right-hand side's solutions so far. x moves smoothly with alpha,
 * so the best x in that space is an ever better start for the next alpha, and soon needs no iteration. */
#pragma once

#include "routes/stacked/stacked_matrix.h"

enum { MAX_BASIS = 32, BASIS_TRIANGLE = MAX_BASIS * (MAX_BASIS + 1) / 2 };

typedef struct {
  int64_t size;
  /* For the orthonormal basis V: the lower triangles of V^T A^T A V and V^T L^T L V by rows, and V^T A^T
   * b. */
  double gram_a[BASIS_TRIANGLE], gram_l[BASIS_TRIANGLE], right[MAX_BASIS];
  block vectors[MAX_BASIS];
} reduced_basis;

void reduced_basis_destroy(reduced_basis *v);

/* Takes in the part of x outside the span, unless it is below `negligible` times |x| or the size has reached
 * the capacity. *held: x now lies in the span, to some digits. */
PetscErrorCode reduced_basis_add(reduced_basis *v, const stacked_matrix *S, const block *b, const block *x,
                                 double negligible, int64_t capacity, bool *held);

/* The first adds the minimiser within the span to x, and the second differentiates it. Not collective. */
void reduced_basis_solve(const reduced_basis *v, double alpha, block *x);
void reduced_basis_derivatives(const reduced_basis *v, double alpha, double *change, double *bend);

PetscErrorCode reduced_basis_checkpoint(reduced_basis *v, const layout *columns, store *file);
