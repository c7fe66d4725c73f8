/* The consecutive rows that one process has read. */
#pragma once

#include "io/budget.h"
#include "io/buffer.h"
#include "matrix/sparse.h"

/* Dense rows, or sparse ones when there are offsets. A zeroed struct is empty. */
typedef struct {
  int64_t count; /* of dense rows */
  double *dense; /* row-major */
  sparse_rows sparse;
} local_rows;

/* These are not collective. New values are not initialised. */
PetscErrorCode local_rows_create_dense(int64_t count, int64_t n, local_rows *out);
/* Moves the rows of `tail` to the end of `rows`. */
PetscErrorCode local_rows_append(local_rows *rows, local_rows *tail, int64_t n);
double local_rows_bytes(const local_rows *rows, int64_t n);
void local_rows_destroy(local_rows *rows);

/* Joins the rows in process order, takes them over, and evens them out. Refuses the named input if the budget
 * has no room for that. */
PetscErrorCode local_rows_to_matrix(MPI_Comm comm, const char *name, load_budget budget, local_rows *rows,
                                    tikho_storage storage, int64_t n, matrix **out);

/* Any process may have read an entry. It goes to the owner of its row, in bounded messages. */
typedef struct {
  int32_t row, column;
  double value;
} entry;

/* Refuses sizes that an entry cannot index. Not collective. */
PetscErrorCode entries_check_size(const char *place, int64_t m, int64_t n);

/* Rows with about equal numbers of entries on each process. */
PetscErrorCode entries_to_sparse(MPI_Comm comm, int64_t m, const entry *entries, int64_t count,
                                 local_rows *out);

/* Fills a batch with up to ENTRY_BATCH further entries, and gives their number; 0 at the end. */
enum { ENTRY_BATCH = 1 << 15 };
typedef int (*entry_source)(void *context, entry *batch);

/* About equal numbers of rows on each process. No position may come twice, and the others are zero. */
PetscErrorCode entries_to_dense(MPI_Comm comm, int64_t m, int64_t n, entry_source next, void *context,
                                local_rows *out);
