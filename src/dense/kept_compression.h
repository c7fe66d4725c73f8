/* A compression that outlives its fit. New weights for the penalty make new equations, whose A is the old one
 * but for the units of its columns. So one pass over A serves the search for the weights, each node of their
 * map, and the final sweep. */
#pragma once

#include "dense/compression.h"

/* It starts zeroed. */
typedef struct kept_compression {
  const matrix *A; /* the present one; it serves no other */
  const block *B;
  double *units; /* the factor on each of that A's columns, on every process */
  block gram;    /* each of these two may be without values */
  block triangle, data;
  double *outside;
} kept_compression;

/* Forgets everything. Not collective. */
void kept_clear(kept_compression *k);
/* Makes A the present matrix. It is the first one's, with its columns times factors / scale instead. Factors
 * without values are ones. */
PetscErrorCode kept_follow(kept_compression *k, const matrix *A, const block *factors, double scale);
/* Takes over the Gram matrix of a wide A whose columns have these further factors. It serves a later A that
 * has them too. */
PetscErrorCode kept_take_wide_gram(kept_compression *k, const block *factors, block *G);

/* As compress_to_triangle and compress_to_gram, but from what is kept, and keeping what is new. k may be
 * NULL. */
PetscErrorCode kept_triangle(kept_compression *k, compression *c, monitor *m, block *R, block *data,
                             double *outside);
PetscErrorCode kept_gram(kept_compression *k, compression *c, int64_t rank, double tolerance, monitor *m,
                         block *G);
