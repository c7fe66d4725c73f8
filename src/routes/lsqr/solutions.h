/* The three ways from a bidiagonalisation to x: carry a few solutions along, keep the basis while it fits a
 * budget, or make a second pass. */
#pragma once

#include "fit/fit.h"
#include "routes/lsqr/iterates.h"

/* The first lanes of g start from the columns of B. */
typedef struct {
  const golub_kahan *g;
  const block *B;
  const stopping *stop;
  int64_t budget; /* in steps */

  int64_t stored; /* every step so far, or none */
  block *basis;
  iterates carried;
} solutions;

/* Call after g has started, and after each of its steps. Not collective. */
PetscErrorCode solutions_record(solutions *s);
/* Gives up the basis, if there is one, for these points of every target. Not collective. */
PetscErrorCode solutions_carry(solutions *s, int64_t count, const tikho_point *points);
PetscErrorCode solutions_expand(const solutions *s, const selection *wanted, block *X, bool *converged);
PetscErrorCode solutions_checkpoint(solutions *s, store *file);
void solutions_destroy(solutions *s);
