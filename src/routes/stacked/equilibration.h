/* Subproblems whose columns or rows differ greatly in size. For one alpha at a time, each column of
 * [A; sqrt(alpha) L] is divided by its norm, which is within sqrt(n) of the best scaling (van der Sluis,
 * 1969), and heavy rows are scaled down to a cap. The unknowns are y = D x, and the penalty's weight is 1. */
#pragma once

#include "routes/stacked/stacked_lsqr.h"

/* Columns whose norms at `alpha` lie from `low` to `high` get one scale. A zeroed struct names none. */
typedef struct {
  double alpha, low, high;
  bool partial; /* null vectors also involve larger columns */
} common_scale;

/* The lowest eigenvalue of the scaled K turns a gradient into a bound on the error. */
typedef struct {
  double alpha, cap;
  double lowest; /* of those that are not zero; 0 if the search for it did not converge */
  bool singular; /* to working precision */
  /* If singular: the common scale that keeps the least norm, and `lowest` under it, or 0 if none serves. */
  common_scale common;
  double common_lowest;
} conditioning;

/* Only `plain` needs to be set, and need not be measured. The struct must stay where it is. */
typedef struct equilibration {
  stacked_matrix *plain; /* as the equations have it */
  block light, whole; /* the norms of A's columns: where no row counts for more than the median; as it is */
  block penalty;      /* those of L's */
  double balance;     /* the alpha at which L weighs as much as A without its few huge columns or rows */
  bool can_meet_heavy_rows; /* there are some, and no more than there are unknowns */

  block row_factors;          /* of A; without values, they are ones */
  block a_factors, l_factors; /* of the columns of A and of L */
  equations equations;        /* of the scaled A and L */
  stacked_matrix S;
  block scales;       /* D. A column of zeros has 0, and its unknown stays 0 */
  double least_scale; /* of the columns that are not zero */
  double share_of_a;  /* the largest norm of a scaled column of A */
  double cancelled;   /* the same before centring, which sets the rounding level of a product */
  double row_cap;     /* the norm of a scaled row that has been capped; 0 if none is */

  struct {
    conditioning latest[64];
    int64_t searches;
    bool shared_null; /* A and L are known to share a null vector */
    double too_slow;  /* alphas under this are taken to run out of iterations, as one has */
  } known;
} equilibration;

/* Finds the norms and the balance, unless that has been done. */
PetscErrorCode equilibration_measure(equilibration *q);
PetscErrorCode equilibration_destroy(equilibration *q);

/* Sets the scales. `cap` is the most that a heavy row may exceed the norm of the rest of S, or INFINITY. */
PetscErrorCode equilibration_set(equilibration *q, double alpha, double cap, common_scale common);
/* Infers the conditioning from earlier searches, or else searches, which changes the scales. */
PetscErrorCode find_conditioning(equilibration *q, double alpha, double cap, conditioning *out);

/* Solves a whole queue, under the monitor. A subproblem has converged when its error is within tol both in
 * the plain norm and with each unknown weighted by the norm of its column. Up to S.max_width neighbours share
 * passes if they share an alpha. A start is used only where the solution is unique. */
PetscErrorCode equilibrated_solve(equilibration *q, const subproblem_queue *queue);
