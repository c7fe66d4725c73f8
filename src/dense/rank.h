/* Telling singular values from rounding errors, when columns may differ in scale by any factor. */
#pragma once

#include "dense/svd.h"

/* Where a matrix came from, which may have had more rows. */
typedef struct {
  int64_t rows, columns;
  int64_t most;        /* the largest rank that it can have */
  const double *norms; /* of all columns: each is known to rounding errors of that size */
} pedigree;

double largest_norm(const pedigree *p);
/* Whether the columns are so alike in scale that one level serves for all. */
bool evenly_scaled(const pedigree *p);
/* The size of rounding errors in a matrix with that largest singular value. */
double null_level(const pedigree *p, double sigma_max);

/* The rank that an SVD shows, when the columns are alike in scale. */
int64_t plain_rank(const svd *s, const pedigree *p);

/* Whether an SVD with errors relative to its largest value has resolved all that the columns hold. */
bool rank_is_plain(const svd *s, const pedigree *p);
/* If so, this drops its null directions. */
PetscErrorCode rank_settle_plain(svd *s, const pedigree *p);
/* If not, this decides the rank of A with its columns equilibrated, and replaces s, the SVD of A, by one that
 * is accurate column by column. */
PetscErrorCode rank_settle_graded(svd *s, const pedigree *p, const block *A);

/* The two halves of that. The first makes the SVD of A with unit columns, up to its numerical rank. The
 * second makes A's own from it, with explicit vectors and V on `columns`. */
PetscErrorCode rank_equilibrated(const block *A, const pedigree *p, svd *out);
PetscErrorCode rank_graded_svd(svd *range, const block *A, const pedigree *p, const layout *columns,
                               svd *out);
