/* The Gram matrices M^T M of several sparse matrices, on the one pattern that holds them all. Not
 * collective. */
#pragma once

#include "matrix/sparse.h"

/* A lower triangle by rows. Each row ascends, and ends with its diagonal entry. */
typedef struct {
  int64_t n, *offsets;
  int32_t *columns;
} lower_pattern;

typedef struct {
  lower_pattern pattern;
  int terms;
  double *values; /* for each entry, one of each term */
} gram;

/* The rows of each term must be sorted. *fits is false if there would be more than `most` entries. */
PetscErrorCode gram_create(int64_t n, int terms, const sparse_rows *rows, double most, gram *out, bool *fits);
void gram_destroy(gram *G);
void lower_pattern_destroy(lower_pattern *p);
