/* Finds K's lowest nonzero eigenvalue at the balance, and whether K is singular. No residual shows a small
 * eigenvalue that the right-hand side barely touches. So this solves K x = 0 from a random start, where the
 * error is x itself and holds every eigenvector (Avron, Druinsky and Toledo, 2019). If x vanishes, K is
 * definite, and x's least Rayleigh quotient on the way is about its lowest eigenvalue. If not, x is a null
 * vector, and a second solve starts from the rest. */
#pragma once

#include "routes/stacked/stacked_lsqr.h"

/* Singular values of S below this fraction of its norm count as zero. */
#define NULL_LEVEL 1e-12

/* Only lsqr.S needs to be set. The findings go into that matrix. */
typedef struct {
  stacked_lsqr lsqr;
  int64_t solves;    /* 0 until the matrix has been measured */
  block null_vector; /* a random one; without values if there is none */
} eigenvalue_search;

static inline bool eigenvalue_search_done(const eigenvalue_search *s)
{
  return s->solves && (s->lsqr.S->known.definite || s->lsqr.finished == s->solves);
}

/* Measures the matrix, or else makes at most `passes` passes. */
PetscErrorCode eigenvalue_search_advance(eigenvalue_search *s, int64_t passes);
/* All the rest, in a section of the monitor. */
PetscErrorCode eigenvalue_search_finish(eigenvalue_search *s, const char *name, uint64_t key);
/* With all that is known of the matrix. */
PetscErrorCode eigenvalue_search_checkpoint(void *search, store *file);
void eigenvalue_search_destroy(eigenvalue_search *s);

/* A whole search, on a new matrix. */
PetscErrorCode find_lowest_eigenvalue(stacked_matrix *S);
