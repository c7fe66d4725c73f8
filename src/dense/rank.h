/* Telling singular values from rounding errors, when columns may differ in scale by any factor. */
#pragma once

#include "dense/svd.h"

/* What sets the rounding errors of a matrix. Its size is that before any compression. */
typedef struct {
  int64_t rows, columns;
  int64_t most;  /* the largest rank that it can have */
  double *norms; /* of all columns: each is known to rounding errors of that size */
} rounding_model;

double largest_norm(const rounding_model *p);
/* Whether the columns are so alike in scale that one level serves for all. */
bool evenly_scaled(const rounding_model *p);
/* The size of rounding errors in a matrix with that largest singular value. */
double null_level(const rounding_model *p, double sigma_max);

/* The rank that an SVD shows, when the columns are alike in scale. */
int64_t plain_rank(const svd *s, const rounding_model *p);

/* Whether an SVD with errors relative to its largest value has resolved its first `count` values. */
bool rank_resolved(const svd *s, const rounding_model *p, int64_t count);

/* If not, the first of these makes the SVD of A with unit columns, up to its numerical rank. The second makes
 * A's own from it, accurate column by column, with explicit vectors and V on `columns`. */
PetscErrorCode rank_equilibrated(const block *A, const rounding_model *p, monitor *m, svd *out);
PetscErrorCode rank_graded_svd(svd *range, const block *A, const rounding_model *p, const layout *columns,
                               svd *out);
