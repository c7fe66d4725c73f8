/* The matrix [A; sqrt(alpha) L] for one alpha at a time, with each column divided by its norm, which is
 * within sqrt(n) of the best scaling (van der Sluis, 1969), and with heavy rows scaled down to a cap. Its
 * unknowns are y = D x, and the weight of its penalty is 1. */
#pragma once

#include "routes/stacked/stacked_matrix.h"

/* Columns whose norms at `alpha` lie from `low` to `high` get one scale. A zeroed struct names none. */
typedef struct {
  double alpha, low, high;
  bool partial; /* null vectors also involve larger columns */
} common_scale;

typedef struct {
  double light; /* in A, where no row counts for more than the median row */
  double whole; /* in A as it is */
  double penalty;
} column_norms;

typedef struct {
  const stacked_matrix *plain; /* as the equations have it */
  column_norms *norms;         /* of the local columns */
  double balance; /* the alpha at which L weighs as much as A without its few huge columns or rows */
  bool can_meet_heavy_rows; /* there are some, and no more than there are unknowns */

  block row_factors;          /* of A; without values, they are ones */
  block a_factors, l_factors; /* of the columns of A and of L */
  equations equations;        /* of the scaled A and L */
  stacked_matrix S;
  block scales; /* D. A column of zeros has 0, and its unknown stays 0 */

  double least_scale; /* of the columns that are not zero */
  double share_of_a;  /* the largest norm of a scaled column of A */
  double cancelled;   /* the same before centring, which sets the rounding level of a product */
  double row_cap;     /* the norm of a scaled row that has been capped; 0 if none is */
} equilibration;

/* `out` must stay where it is. A zeroed struct may be destroyed. */
PetscErrorCode equilibration_create(const stacked_matrix *plain, equilibration *out);
PetscErrorCode equilibration_destroy(equilibration *q);

/* Sets the scales. `cap` is the most that a heavy row may exceed the norm of the rest of S, or
 * INFINITY. */
PetscErrorCode equilibration_set(equilibration *q, double alpha, double cap, common_scale common);

/* Drops what a search for the lowest eigenvalue has found under these scales. Not collective. */
static inline void equilibration_forget(equilibration *q)
{
  q->S.known = (stacked_estimates){.norm_a = 1, .balance = 1, .uncentred = q->cancelled};
}

/* The factor of a local row. That of an empty row is 0: its datum, however large, has no say. */
static inline double equilibration_row_factor(const equilibration *q, int64_t i)
{
  return is_empty_row(&q->plain->e->scales, i) ? 0 : q->row_factors.values ? q->row_factors.values[i] : 1;
}
