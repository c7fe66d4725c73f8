/* Solutions that take in the Golub-Kahan vectors one at a time, as they are made or from a stored basis. */
#pragma once

#include "routes/lsqr/damped.h"

typedef struct {
  int64_t lane;
  damped state;
  block xw; /* two columns: x, and the direction w */
} iterate;

typedef struct {
  int64_t count;
  iterate *items;
} iterates;

/* Not collective. After creation, start each one. */
PetscErrorCode iterates_create(const layout *columns, int64_t count, iterates *out);
void iterate_start(iterate *it, const golub_kahan *g, int64_t index, double alpha);
void iterates_destroy(iterates *set);

/* Brings every iterate that has not frozen to the given step. V is the block that g held after that step, or
 * its leading columns. Call it for steps 0, 1, 2, ... in turn. Not collective. */
PetscErrorCode iterates_absorb(iterates *set, const golub_kahan *g, const block *V, int64_t step,
                               const stopping *stop);

PetscErrorCode iterates_checkpoint(iterates *set, const layout *columns, store *s);
