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

/* Numbers of entries that are too many. */
typedef struct {
  double most;
  double scattered; /* if a sample shows that the pattern is no band */
} gram_limits;

/* Whether so few zeros lie between the first entries of the rows and the diagonal, where all the fill is,
 * that a new order of the unknowns would gain nothing. */
static inline bool is_band(double entries, double envelope)
{
  return envelope <= 1.5 * entries;
}

/* The rows of each term must be sorted. */
PetscErrorCode gram_create(int64_t n, int terms, const sparse_rows *rows, gram_limits limits, gram *out,
                           bool *fits);
void gram_destroy(gram *G);
void lower_pattern_destroy(lower_pattern *p);
