/* Finds K's lowest nonzero eigenvalue at the balance, and whether K is singular. No residual shows a small
 * eigenvalue that the right-hand side barely touches. So this solves K x = 0 from a random start, where the
 * error is x itself and holds every eigenvector (Avron, Druinsky and Toledo, 2019). If x vanishes, K is
 * definite, and x's least Rayleigh quotient on the way is about its lowest eigenvalue. If not, x is a null
 * vector, and a second solve starts from the rest. The findings go into the matrix. */
#pragma once

#include "routes/stacked/stacked_lsqr.h"

/* Singular values of S below this fraction of its norm count as zero. */
#define NULL_LEVEL 1e-12

/* A whole search, in a section of the monitor with this name and key. */
PetscErrorCode find_lowest_eigenvalue(stacked_matrix *S, const char *name, uint64_t key);

/* The same in steps, on a stacked_lsqr of its own. The checkpoint has all that is known of the matrix. */
PetscErrorCode eigenvalue_search_advance(stacked_lsqr *l, int64_t passes);
bool eigenvalue_search_done(const stacked_lsqr *l);
PetscErrorCode eigenvalue_search_checkpoint(void *lsqr, store *file);
