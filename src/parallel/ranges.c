#include "parallel/ranges.h"

enum { MESSAGE = 1 << 28, TAG = 7102 };

typedef struct {
  int64_t offset, bytes;
} extent;

/* What an owner has of one process's range, in the owner's array or else in that of the process. */
static extent owned_part(const layout *l, int owner, ranges r, int process, bool at_owner, size_t item_size)
{
  const int64_t first = r.firsts[process * r.stride] + r.first_offset, begin = max64(first, l->starts[owner]);
  const int64_t end = min64(r.ends[process * r.stride] + r.end_offset, l->starts[owner + 1]);
  const int64_t origin = at_owner ? l->starts[owner] : first;
  return (extent){(begin - origin) * (int64_t)item_size, max64(0, end - begin) * (int64_t)item_size};
}

PetscErrorCode fetch_ranges(const layout *l, const void *items, size_t item_size, ranges wanted, void *out)
{
  for (int shift = 0; shift < l->processes; shift++) {
    const int to = (l->process + shift) % l->processes,
              from = (l->process - shift + l->processes) % l->processes;
    extent sent = owned_part(l, l->process, wanted, to, true, item_size);
    extent due = owned_part(l, from, wanted, l->process, false, item_size);
    while (sent.bytes || due.bytes) {
      const int sending = (int)min64(sent.bytes, MESSAGE), receiving = (int)min64(due.bytes, MESSAGE);
      TRY_MPI(MPI_Sendrecv(sending ? (const char *)items + sent.offset : NULL, sending, MPI_BYTE,
                           sending ? to : MPI_PROC_NULL, TAG, receiving ? (char *)out + due.offset : NULL,
                           receiving, MPI_BYTE, receiving ? from : MPI_PROC_NULL, TAG, l->comm,
                           MPI_STATUS_IGNORE));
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
  return fetch_ranges(l, items, item_size, (ranges){ends, ends + 1, .stride = 2}, out);
}
