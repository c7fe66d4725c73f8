/* Consecutive ranges of indices, one for each process, and the reductions that go with them. */
#pragma once

#include "parallel/status.h"

/* Immutable and shared by counting references. The communicator is borrowed. */
typedef struct {
  MPI_Comm comm;
  int process, processes, references;
  int64_t size, first, count; /* this process owns [first, first + count) of [0, size) */
  int64_t starts[];           /* processes + 1 */
} layout;

/* Ranges that differ by at most one index. Not collective. */
PetscErrorCode layout_even(MPI_Comm comm, int64_t size, layout **out);
/* Ranges of the length that each process asks for. */
PetscErrorCode layout_from_count(MPI_Comm comm, int64_t count, layout **out);

/* These declare such a layout, which lasts to the end of its scope. */
#define EVEN_LAYOUT(name, comm, size)         \
  SCOPED(layout_destroy) layout *name = NULL; \
  TRY(layout_even(comm, size, &name))
#define COUNTED_LAYOUT(name, comm, count)     \
  SCOPED(layout_destroy) layout *name = NULL; \
  TRY(layout_from_count(comm, count, &name))

/* These are not collective. */
layout *layout_share(const layout *shared);
void layout_destroy(layout **l);
int layout_owner(const layout *l, int64_t index);
int64_t layout_largest_share(const layout *l);
bool layout_equal(const layout *a, const layout *b);

/* Where part `part` of `parts` starts when [0, size) is split evenly. */
int64_t even_start(int64_t size, int64_t parts, int64_t part);

/* In place over all processes, for any count. */
PetscErrorCode reduce_all(MPI_Comm comm, MPI_Op operation, int64_t count, double *values);
PetscErrorCode sum_all(MPI_Comm comm, int64_t count, double *values);
/* From the first process, for any count. */
PetscErrorCode broadcast_bytes(MPI_Comm comm, void *data, int64_t bytes);
