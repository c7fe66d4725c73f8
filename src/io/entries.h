/* Sends entries that any process has read to the owners of their rows, in bounded messages. */
#pragma once

#include "io/format.h"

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
