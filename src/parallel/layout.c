#include "parallel/layout.h"

int64_t even_start(int64_t size, int64_t parts, int64_t part)
{
  return part * (size / parts) + min64(part, size % parts);
}

static PetscErrorCode allocate(MPI_Comm comm, layout **out)
{
  int process, processes;
  TRY_MPI(MPI_Comm_rank(comm, &process));
  TRY_MPI(MPI_Comm_size(comm, &processes));
  TRY(PetscCalloc(sizeof(layout) + ((size_t)processes + 1) * sizeof(int64_t), out));
  **out = (layout){.comm = comm, .process = process, .processes = processes, .references = 1};
  return OK;
}

static void take_own_range(layout *l)
{
  l->size = l->starts[l->processes];
  l->first = l->starts[l->process];
  l->count = l->starts[l->process + 1] - l->first;
}

PetscErrorCode layout_even(MPI_Comm comm, int64_t size, layout **out)
{
  TRY(allocate(comm, out));
  layout *l = *out;
  for (int p = 0; p <= l->processes; p++) l->starts[p] = even_start(size, l->processes, p);
  take_own_range(l);
  return OK;
}

PetscErrorCode layout_from_count(MPI_Comm comm, int64_t count, layout **out)
{
  TRY(allocate(comm, out));
  layout *l = *out;
  TRY_MPI(MPI_Allgather(&count, 1, MPI_INT64_T, l->starts + 1, 1, MPI_INT64_T, comm));
  for (int p = 0; p < l->processes; p++) l->starts[p + 1] += l->starts[p];
  take_own_range(l);
  return OK;
}

layout *layout_share(const layout *shared)
{
  layout *l = (layout *)shared;
  l->references++;
  return l;
}

void layout_destroy(layout **l)
{
  if (*l && --(*l)->references == 0) free_scratch(l);
  *l = NULL;
}

int layout_owner(const layout *l, int64_t index)
{
  int low = 0, high = l->processes;
  while (high - low > 1) {
    const int middle = (low + high) / 2;
    if (l->starts[middle] <= index)
      low = middle;
    else
      high = middle;
  }
  return low;
}

bool layout_equal(const layout *a, const layout *b)
{
  return a->processes == b->processes &&
         !memcmp(a->starts, b->starts, ((size_t)a->processes + 1) * sizeof(int64_t));
}

PetscErrorCode reduce_all(MPI_Comm comm, MPI_Op operation, int64_t count, double *values)
{
  const int64_t piece = 1 << 20; /* bounds MPI's own buffers */
  for (int64_t at = 0; at < count; at += piece)
    TRY_MPI(
        MPI_Allreduce(MPI_IN_PLACE, values + at, (int)min64(piece, count - at), MPI_DOUBLE, operation, comm));
  return OK;
}

PetscErrorCode sum_all(MPI_Comm comm, int64_t count, double *values)
{
  return reduce_all(comm, MPI_SUM, count, values);
}

PetscErrorCode broadcast_bytes(MPI_Comm comm, void *data, int64_t bytes)
{
  const int64_t piece = 1 << 30;
  for (int64_t at = 0; at < bytes; at += piece)
    TRY_MPI(MPI_Bcast((char *)data + at, (int)min64(piece, bytes - at), MPI_BYTE, 0, comm));
  return OK;
}

int64_t layout_largest_share(const layout *l)
{
  int64_t share = 0;
  for (int p = 0; p < l->processes; p++) share = max64(share, l->starts[p + 1] - l->starts[p]);
  return share;
}
