/* Dense Gram matrices for the exact forms. Each process adds the part that comes from its own share of a
 * matrix. */
#pragma once

#include "dense/kept_compression.h"
#include "problem/equations.h"

typedef struct {
  const layout *columns; /* of the slab */
  double scale, *G;
} gram_sum;

/* Adds scale M^T M to the upper triangle of a slab. What lies below the diagonal is then undefined. */
PetscErrorCode add_gram(const matrix *M, monitor *m, gram_sum s);
/* The same for A and a whole G. It goes by way of this kind of compression, which the equations then keep. */
PetscErrorCode add_data_gram(const equations *e, compression_kind kind, monitor *m, double *G);
/* Adds A_g A_g^T to the upper triangle of each group's whole kernel, for a wide A. `groups` has the group of
 * each local column. */
PetscErrorCode add_kernels(const matrix *A, int count, const int *groups, monitor *m, double *const *kernels);
