/* Tikhonov solutions under bounds. */
#pragma once

#include "routes/route.h"

typedef struct {
  enum { BLOCK_PIVOTING, MONOTONE } mode;
  int setbacks;   /* rounds of block pivoting that had no fewer candidates */
  int64_t fewest; /* than this */
  int64_t block;  /* how many unknowns to free; 0 until the method starts */
} active_set_strategy;

/* A checkpoint holds this, with x. */
typedef struct {
  double residual, penalty; /* squared norms, which the driver fills in */
  double dof; /* of the free variables; the iteration gives NaN, or an estimate with the variance */
  double
      variance; /* the expected |dx|^2 on the face, for unit white noise; only for a demand of uncertainty */
  int64_t iterations; /* products of the projected iteration, and rounds of the active-set method */
  bool converged;     /* the optimality conditions hold to the tolerance */
  enum { PAIR_WAITING, PAIR_UNDER_WAY, PAIR_FINISHED } status;
  active_set_strategy strategy;
} bounded_outcome;

/* All that decides the method of a bounded solve, and its memory. */
typedef struct {
  tikho_outline outline;
  int64_t pairs;
  bool penalised; /* some alpha is positive */

  /* What only the equations can tell. A plan leaves these zero. */
  int64_t reduced_rows; /* of A, for the active-set method */
  double balance;       /* the alpha at which the penalty weighs as much as A in a typical column */
  bool uneven_rows, uneven_columns, heavy_penalty, prior, matrix_free_penalty;
} bounded_sizes;

/* What each process takes beside what the demand's ledger holds, X and the bounds included. Not collective.
 */
double bounded_bytes(bounded_sizes sizes, const demand *d);

/* For each pair, minimises |A x - b|^2 + alpha |L x|^2 over lower <= x <= upper, where b is that target's
 * column of B. The bounds are single columns and may be infinite. Outcomes are the same on every process.
 * X holds a guess for each pair on entry, which may be anything. */
PetscErrorCode bounded_solve(const equations *e, const block *B, const block *lower, const block *upper,
                             const demand *d, const selection *wanted, block *X, bounded_outcome *outcomes);
