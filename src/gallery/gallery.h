/* Test problems with known solutions. Each process builds only its own rows, and a problem is the same on
 * any number of processes. */
#pragma once

#include "matrix/matrix.h"

typedef struct {
  const char *name; /* NAME, or NAME:key=value,... with the problem's own parameters */
  const char *size; /* N, or axes such as 256x256, 64x64x64 and 50000x1000; NULL for the default */
  uint64_t seed;
  bool stream; /* compute dense rows again on each pass instead of storing them */
} gallery_request;

typedef struct {
  matrix *A, *b, *x; /* b = A x, without noise */
  int64_t shape[3];  /* of x; unused axes are 0 */
} gallery_problem;

/* The problems, each with its parameters in the summary; the name is NULL past the last. */
tikho_entry gallery_entry(int index);

/* Fills m, n, targets, storage and (to a few percent) nonzeros. Not collective. */
PetscErrorCode gallery_outline(const gallery_request *request, tikho_outline *outline, int64_t shape[3]);
PetscErrorCode gallery_create(MPI_Comm comm, const gallery_request *request, gallery_problem *out);
PetscErrorCode gallery_destroy(gallery_problem *problem);

/* B plus Gaussian noise whose deviation, in each column, is level times that column's root mean square.
 * Neighbouring rows have the given correlation (AR(1)). *noise_std is the first column's deviation. */
PetscErrorCode gallery_add_noise(const matrix *B, double level, double correlation, uint64_t seed,
                                 matrix **out, double *noise_std);
