/* The orthonormal cosine transform (DCT-II) of an image or a volume. It makes first differences diagonal, and
 * nearly so any operator that acts alike everywhere: second differences, a blur, A^T A in tomography. */
#pragma once

#include "parallel/block.h"

typedef struct {
  int axes; /* those longer than 1; none in a zeroed struct */
  int64_t length[3];
  double *basis[3];       /* for each axis, a row for each frequency */
  layout *planes, *cells; /* the first axis, and the unknowns in each process's planes */
  layout *lines;          /* the places in a plane, from each of which a line runs along the first axis */
  double *work[2];
} cosine;

/* What each process needs for a transform and two sets of coefficients. INFINITY without two axes, or with
 * one so long that the transform costs more than it can save. Not collective. */
double cosine_bytes(const int64_t shape[3], int processes);

PetscErrorCode cosine_create(MPI_Comm comm, const int64_t shape[3], cosine *out);
/* Room for the coefficients of `sets` vectors, which alternate in memory. These two are not collective. */
PetscErrorCode cosine_coefficients(const cosine *c, int64_t sets, block *out);
void cosine_destroy(cosine *c);

/* Between column j of X, under any layout, and one set of coefficients. */
PetscErrorCode cosine_forward(const cosine *c, const block *X, int64_t j, block *coefficients);
PetscErrorCode cosine_backward(const cosine *c, const block *coefficients, block *X, int64_t j);
