/* Solves subproblems whose columns or rows differ greatly in size. One has converged when its error is within
 * tol both in the plain norm and with each unknown weighted by the norm of its column. */
#pragma once

#include "routes/stacked/conditioning.h"
#include "routes/stacked/stacked_lsqr.h"

/* Only S needs to be set, and need not be measured. The struct must stay where it is. Destroy `scaled`. */
typedef struct equilibrated {
  stacked_matrix *S;
  equilibration scaled;
  struct {
    conditioning_history conditioning;
    double too_slow; /* alphas under this are taken to run out of iterations, as one has */
  } known;
} equilibrated;

/* Makes `scaled`, unless that has been done. */
PetscErrorCode equilibrated_measure(equilibrated *q);
/* Solves a whole queue, under the monitor. Neighbours share passes if they share an alpha. A start is used
 * only where the solution is unique. */
PetscErrorCode equilibrated_solve(equilibrated *q, const subproblem_queue *queue);
/* How many subproblems can share passes. Not collective. */
int64_t equilibrated_width(const stacked_matrix *S);
