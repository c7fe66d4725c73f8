/* The orthonormal cosine transform (DCT-II) of an image or a volume. It makes first differences diagonal, and
 * nearly so any operator that acts alike everywhere: second differences, a blur, A^T A in tomography. */
#pragma once

#include "parallel/redistribute.h"

typedef struct {
  int axes; /* those longer than 1; none in a zeroed struct */
  int64_t length[3];
  int64_t plane, share;   /* the cells in a plane, and the most that a process holds in planes or in lines */
  double *basis[3];       /* for each axis, a row for each frequency */
  layout *planes, *cells; /* the first axis, and the unknowns in each process's planes */
  layout *lines;          /* the places in a plane, from each of which a line runs along the first axis */
  int64_t count;          /* of the local coefficients, which lie in work[0] */
  double *work[2];
  transfer_room *room;
} cosine;

/* What each process needs for a transform and two sets of coefficients. INFINITY without two axes, or with
 * one so long that the transform costs more than it can save. Not collective. */
double cosine_bytes(const int64_t shape[3], int processes);

PetscErrorCode cosine_create(const layout *unknowns, const int64_t shape[3], cosine *out);
void cosine_destroy(cosine *c);

/* Between column j of X and the coefficients. */
PetscErrorCode cosine_forward(const cosine *c, const block *X, int64_t j);
PetscErrorCode cosine_backward(const cosine *c, block *X, int64_t j);
