#include "matrix/ranges.h"

#include "parallel/pages.h"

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

PetscErrorCode fetch_range(const layout *l, const void *items, size_t item_size, int64_t first, int64_t count,
                           void *out)
{
  const int64_t ours[] = {first, first + count};
  SCRATCH(int64_t, ranges, 2 * l->processes);
  TRY_MPI(MPI_Allgather(ours, 2, MPI_INT64_T, ranges, 2, MPI_INT64_T, l->comm));
  for (int shift = 0; shift < l->processes; shift++) {
    const int64_t to = (l->process + shift) % l->processes;
    const int from = (l->process - shift + l->processes) % l->processes;
    extent sent = owned_part(l, l->process, ranges + 2 * to, l->first, item_size);
    extent due = owned_part(l, from, ours, first, item_size);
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

/* Replaces an array by a range of it, so that only one array at a time is held twice. */
static PetscErrorCode replace(const layout *l, void *address_of_array, size_t item_size, int64_t first,
                              int64_t count, int64_t spare)
{
  void *old, *fetched;
  memcpy(&old, address_of_array, sizeof old);
  TRY(PetscMalloc((size_t)max64(1, count + spare) * item_size, &fetched));
  pages_advise(fetched, (size_t)count * item_size);
  TRY(fetch_range(l, old, item_size, first, count, fetched));
  FREE(old);
  memcpy(address_of_array, &fetched, sizeof fetched);
  return OK;
}

PetscErrorCode sparse_rows_fetch(MPI_Comm comm, sparse_rows *rows, int64_t first, int64_t count)
{
  SCOPED(layout_destroy) layout *by_row = NULL;
  SCOPED(layout_destroy) layout *by_entry = NULL;
  TRY(layout_from_count(comm, rows->count, &by_row));
  TRY(layout_from_count(comm, rows->offsets[rows->count], &by_entry));
  for (int64_t i = 0; i < rows->count; i++) rows->offsets[i] += by_entry->first;

  const bool last = first + count == by_row->size;
  TRY(replace(by_row, &rows->offsets, sizeof *rows->offsets, first, count + !last, 1));
  if (last) rows->offsets[count] = by_entry->size;
  rows->count = count;
  const int64_t origin = rows->offsets[0];
  for (int64_t i = 0; i <= count; i++) rows->offsets[i] -= origin;
  TRY(replace(by_entry, &rows->columns, sizeof *rows->columns, origin, rows->offsets[count], 0));
  return replace(by_entry, &rows->values, sizeof *rows->values, origin, rows->offsets[count], 0);
}

PetscErrorCode sparse_rows_balance(MPI_Comm comm, sparse_rows *rows)
{
  const int64_t row_work = 4; /* what a row costs beside its entries, in entries */
  SCOPED(layout_destroy) layout *work = NULL;
  TRY(layout_from_count(comm, rows->offsets[rows->count] + row_work * rows->count, &work));
  const double share = (double)work->size / work->processes;
  if ((double)layout_largest_share(work) <= 1.02 * share) return OK;

  /* A row goes to the process in whose share its middle lies. */
  SCRATCH(double, counts, work->processes);
  for (int64_t i = 0; i < rows->count; i++) {
    const int64_t middle =
        work->first + (rows->offsets[i] + rows->offsets[i + 1] + row_work * (2 * i + 1)) / 2;
    counts[min64((int64_t)((double)middle / share), work->processes - 1)]++;
  }
  TRY(sum_all(comm, work->processes, counts));
  int64_t first = 0;
  for (int p = 0; p < work->process; p++) first += (int64_t)counts[p];
  return sparse_rows_fetch(comm, rows, first, (int64_t)counts[work->process]);
}
