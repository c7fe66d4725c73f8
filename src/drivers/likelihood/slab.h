/* A dense square matrix whose columns are dealt out. A process holds all n rows of its own columns,
 * row-major: its slab. If the layout is of one process, that is the whole matrix. */
#pragma once

#include "parallel/layout.h"

/* The columns of a matrix of order n. They are dealt out if the processes share one search and n is large
 * enough to gain by it. Otherwise each process has them all. Not collective. */
PetscErrorCode slab_layout(MPI_Comm comm, int64_t n, bool shared, layout **out);

/* Sums the processes' whole arrays over comm, and shrinks each to its slab. */
PetscErrorCode slab_from_sum(MPI_Comm comm, const layout *columns, double **values);

typedef enum { INVERSE_FACTOR, INVERSE } slab_inverse;

/* Replaces the upper triangle of G = R^T R by R^-1, or by that of G^-1, and the rest by zeros; unless G is
 * not positive definite. */
PetscErrorCode slab_invert(const layout *columns, slab_inverse wanted, double *G, bool *definite);

static inline int64_t slab_size(const layout *columns)
{
  return columns->size * columns->count;
}

/* The place of the diagonal entry of a local column. */
static inline int64_t slab_diagonal(const layout *columns, int64_t j)
{
  return (columns->first + j) * columns->count + j;
}
