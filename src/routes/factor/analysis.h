/* The symbolic analysis of a sparse Cholesky factorisation: an order of the unknowns that keeps the fill
 * small, and where the factor's entries then lie. Not collective. */
#pragma once

#include "routes/factor/gram.h"

/* Consecutive columns of the factor, which are stored as one dense row-major panel: a square on the diagonal,
 * then each row below it in which any of them has an entry. Indices are in the new order. */
typedef struct {
  int32_t first, width, height;
  int32_t *rows; /* the `height` rows below the square, ascending */
  int64_t at;    /* where the panel starts among the factor's values */
} supernode;

typedef struct {
  int64_t n, count;
  int32_t *position; /* of each unknown in the new order */
  int32_t *owner;    /* the supernode of each position */
  supernode *supernodes;
  int32_t *rows;
  int64_t entries, row_count; /* of all panels together */
  int64_t tallest, widest;
  double flops;
} analysis;

/* *fits is false if the factor would have more than `most` entries. */
PetscErrorCode analysis_create(const lower_pattern *K, double most, analysis *out, bool *fits);
void analysis_destroy(analysis *a);

/* The place among the factor's values of the entry (i, j) of K, or of (j, i), in the unknowns' own order. */
int64_t analysis_place(const analysis *a, int64_t i, int64_t j);
