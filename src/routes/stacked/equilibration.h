/* The stack [A; sqrt(alpha) L] for one alpha at a time, with each column divided by its norm, which is within
 * sqrt(n) of the best scaling (van der Sluis, 1969), and with heavy rows scaled down to a cap. Its unknowns
 * are y = D x, and the weight of its penalty is 1. */
#pragma once

#include "routes/stacked/stack.h"

/* Columns whose norms at `alpha` lie from `low` to `high` share one scale. A zeroed struct names none. */
typedef struct {
  double alpha, low, high;
  bool partial; /* null vectors also involve larger columns */
} shared_scale;

typedef struct {
  double light; /* in A, where no row counts for more than the median row */
  double whole; /* in A as it is */
  double penalty;
} column_norms;

typedef struct {
  stack plain;         /* as the equations have it, without its facts */
  column_norms *norms; /* of the local columns */
  double balance; /* the alpha at which L weighs as much as A without the few columns or rows that tower over
                     it */

  struct {
    block rows, columns; /* without values, they are ones */
  } a, l;                /* the factors of A and of L */
  equations equations;   /* of the scaled A and L */
  stack stack;
  block scales; /* D. A column of zeros has 0, and its unknown stays 0 */

  double least_scale; /* of the columns that are not zero */
  double share_of_a;  /* the largest norm of a scaled column of A */
  double cancelled;   /* the same before centring, which sets the rounding level of a product */
  double row_cap;     /* the norm of a scaled row that has been capped; 0 if none is */
} equilibration;

/* `out` must stay where it is. A zeroed struct may be destroyed. */
PetscErrorCode equilibration_create(const equations *e, const demand *d, equilibration *out);
PetscErrorCode equilibration_destroy(equilibration *q);

/* Sets the scales. `cap` is the most that a heavy row may exceed the norm of the rest of the stack, or
 * INFINITY. */
PetscErrorCode equilibration_set(equilibration *q, double alpha, double cap, shared_scale shared);

/* The factor of a local row. That of an empty row is 0: its datum, however large, has no say. */
static inline double equilibration_row_factor(const equilibration *q, int64_t i)
{
  return is_empty_row(&q->plain.e->scales, i) ? 0 : q->a.rows.values ? q->a.rows.values[i] : 1;
}
