#include "parallel/ranges.h"

enum { MESSAGE = 1 << 28, TAG = 7102 };

typedef struct {
  int64_t offset, bytes;
} extent;

/* The part of range[0 .. 1] that a process owns, in an array whose first item is number `origin`. */
static extent owned_part(const layout *l, int owner, const int64_t range[2], int64_t origin, size_t item_size)
{
  const int64_t begin = max64(range[0], l->starts[owner]), end = min64(range[1], l->starts[owner + 1]);
  if (begin >= end) return (extent){0};
  return (extent){(begin - origin) * (int64_t)item_size, (end - begin) * (int64_t)item_size};
}

/* Process p fetches from offset + ends[p * stride] up to offset + the end after that. */
static PetscErrorCode fetch(const layout *l, const void *items, size_t item_size, const int64_t *ends,
                            int64_t stride, int64_t offset, void *out)
{
  const int64_t ours[] = {offset + ends[l->process * stride], offset + ends[l->process * stride + 1]};
  for (int shift = 0; shift < l->processes; shift++) {
    const int64_t to = (l->process + shift) % l->processes;
    const int from = (l->process - shift + l->processes) % l->processes;
    const int64_t theirs[] = {offset + ends[to * stride], offset + ends[to * stride + 1]};
    extent sent = owned_part(l, l->process, theirs, l->first, item_size);
    extent due = owned_part(l, from, ours, ours[0], item_size);
    while (sent.bytes || due.bytes) {
      const int sending = (int)min64(sent.bytes, MESSAGE), receiving = (int)min64(due.bytes, MESSAGE);
      TRY_MPI(MPI_Sendrecv(sending ? (const char *)items + sent.offset : NULL, sending, MPI_BYTE,
                           sending ? (int)to : MPI_PROC_NULL, TAG,
                           receiving ? (char *)out + due.offset : NULL, receiving, MPI_BYTE,
                           receiving ? from : MPI_PROC_NULL, TAG, l->comm, MPI_STATUS_IGNORE));
      sent = (extent){sent.offset + sending, sent.bytes - sending};
      due = (extent){due.offset + receiving, due.bytes - receiving};
    }
  }
  return OK;
}

PetscErrorCode fetch_range(const layout *l, const void *items, size_t item_size, int64_t first, int64_t count,
                           void *out)
{
  const int64_t ours[] = {first, first + count};
  SCRATCH(int64_t, ends, 2 * l->processes);
  TRY_MPI(MPI_Allgather(ours, 2, MPI_INT64_T, ends, 2, MPI_INT64_T, l->comm));
  return fetch(l, items, item_size, ends, 2, 0, out);
}

PetscErrorCode fetch_shifted(const layout *l, const void *items, size_t item_size, const layout *to,
                             int64_t offset, void *out)
{
  return fetch(l, items, item_size, to->starts, 1, offset, out);
}
