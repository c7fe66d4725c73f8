/* The three ways from a bidiagonalisation to x: carry a few solutions along, keep the basis while it fits a
 * budget, or make a second pass. */
#pragma once

#include "routes/lsqr/basis.h"
#include "routes/lsqr/damped.h"
#include "routes/route.h"

/* Solutions that take in the vectors v one at a time. */
typedef struct {
  int64_t count;
  struct iterate *items;
  golub_kahan own; /* only in a second pass */
} iterates;

/* The first columns of g start from those of B. */
typedef struct {
  const golub_kahan *g;
  const block *B;
  const stopping *stop;
  monitor *monitor;
  int64_t budget; /* in steps */

  krylov_basis basis; /* every step so far, or none */
  iterates carried;
} expansion;

/* Call after g has started, and after each of its steps. Not collective. */
PetscErrorCode expansion_record(expansion *s);
/* Gives up the basis, if there is one, for these points of every target. Not collective. */
PetscErrorCode expansion_carry(expansion *s, int64_t count, const tikho_point *points);
PetscErrorCode expansion_expand(const expansion *s, const selection *wanted, block *X, bool *converged);
PetscErrorCode expansion_checkpoint(expansion *s, store *file);
void expansion_destroy(expansion *s);
