/* Moving consecutive rows between processes. */
#pragma once

#include "matrix/sparse.h"

/* Each process fetches items [first, first + count) of an array that follows the layout. The ranges of
 * different processes may overlap. */
PetscErrorCode fetch_range(const layout *l, const void *items, size_t item_size, int64_t first, int64_t count,
                           void *out);

/* The same for sparse rows, which it replaces. */
PetscErrorCode sparse_rows_fetch(MPI_Comm comm, sparse_rows *rows, int64_t first, int64_t count);

/* Moves rows so that every process has about as much work in a product. */
PetscErrorCode sparse_rows_balance(MPI_Comm comm, sparse_rows *rows);
