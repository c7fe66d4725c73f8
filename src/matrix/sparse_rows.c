/* Sparse rows before they become a matrix: writing, sorting and moving them. */
#include "matrix/sparse.h"
#include "parallel/pages.h"
#include "parallel/ranges.h"

PetscErrorCode sparse_rows_create(int64_t count, int64_t entries, sparse_rows *out)
{
  *out = (sparse_rows){.count = count};
  NEW(out->offsets, count + 1);
  TRY(PetscMalloc1((size_t)max64(1, entries), &out->columns));
  TRY(PetscMalloc1((size_t)max64(1, entries), &out->values));
  pages_advise(out->columns, (size_t)entries * sizeof *out->columns);
  pages_advise(out->values, (size_t)entries * sizeof *out->values);
  return OK;
}

void sparse_rows_destroy(sparse_rows *rows)
{
  free_scratch(&rows->offsets);
  free_scratch(&rows->columns);
  free_scratch(&rows->values);
  *rows = (sparse_rows){0};
}

PetscErrorCode sparse_rows_append(sparse_rows *rows, const sparse_rows *tail)
{
  const int64_t held = rows->offsets[rows->count], added = tail->offsets[tail->count];
  const size_t entries = (size_t)(held + added + 1);
  TRY(PetscRealloc((size_t)(rows->count + tail->count + 1) * sizeof *rows->offsets, &rows->offsets));
  TRY(PetscRealloc(entries * sizeof *rows->columns, &rows->columns));
  TRY(PetscRealloc(entries * sizeof *rows->values, &rows->values));
  pages_advise(rows->columns, entries * sizeof *rows->columns);
  pages_advise(rows->values, entries * sizeof *rows->values);
  for (int64_t i = 1; i <= tail->count; i++) rows->offsets[rows->count + i] = held + tail->offsets[i];
  memcpy(rows->columns + held, tail->columns, (size_t)added * sizeof *rows->columns);
  memcpy(rows->values + held, tail->values, (size_t)added * sizeof *rows->values);
  rows->count += tail->count;
  return OK;
}

void row_writer_add(void *writer, int64_t row, int64_t count, const int64_t *columns, const double *values)
{
  (void)row;
  row_writer *w = writer;
  for (int64_t k = 0; k < count; k++) {
    if (values[k] == 0) continue;
    if (w->rows.offsets) {
      w->rows.columns[w->entries] = (int32_t)(columns ? columns[k] : k);
      w->rows.values[w->entries] = w->weight * values[k];
    }
    w->entries++;
  }
  w->count++;
  if (w->rows.offsets) w->rows.offsets[w->count] = w->entries;
}

PetscErrorCode row_writer_rewind(row_writer *w)
{
  TRY(sparse_rows_create(w->count, w->entries, &w->rows));
  w->count = w->entries = 0;
  return OK;
}

PetscErrorCode sparse_rows_copy(const matrix *A, double weight, sparse_rows *out)
{
  row_writer w = {.weight = weight};
  TRY(matrix_visit_rows(A, row_writer_add, &w));
  TRY(row_writer_rewind(&w));
  *out = w.rows;
  return matrix_visit_rows(A, row_writer_add, &w);
}

int64_t sparse_rows_longest(const sparse_rows *rows)
{
  int64_t longest = 0;
  for (int64_t i = 0; i < rows->count; i++) longest = max64(longest, rows->offsets[i + 1] - rows->offsets[i]);
  return longest;
}

typedef struct {
  int32_t column;
  double value;
} entry;

/* The end of the ascending run that starts at `begin`. */
static int64_t run_end(const entry *entries, int64_t begin, int64_t count)
{
  int64_t end = min64(begin + 1, count);
  while (end < count && entries[end - 1].column <= entries[end].column) end++;
  return end;
}

/* A natural merge sort, which merges the runs that are there. It is stable, so repeats are summed in the
 * order in which they came. Returns whichever array holds the result. */
static const entry *sort_entries(int64_t count, entry *from, entry *to)
{
  while (run_end(from, 0, count) < count) {
    for (int64_t at = 0; at < count;) {
      const int64_t middle = run_end(from, at, count), end = run_end(from, middle, count);
      for (int64_t left = at, right = middle; at < end; at++) {
        const bool take_left = right == end || (left < middle && from[left].column <= from[right].column);
        to[at] = from[take_left ? left++ : right++];
      }
    }
    entry *const merged = to;
    to = from;
    from = merged;
  }
  return from;
}

static bool ascending(int64_t count, const int32_t *columns)
{
  int disorder = 0;
  if (count <= 3) /* too short to pay for the vector loop */
    return count < 2 || (columns[0] < columns[1] && columns[count - 2] < columns[count - 1]);
#pragma omp simd reduction(| : disorder)
  for (int64_t k = 1; k < count; k++) disorder |= columns[k - 1] >= columns[k];
  return !disorder;
}

PetscErrorCode sparse_rows_sort(sparse_rows *rows)
{
  SCOPED(free_scratch) entry *work = NULL;
  int64_t kept = 0;
  for (int64_t i = 0, begin = 0; i < rows->count; i++) {
    const int64_t count = rows->offsets[i + 1] - begin;
    if (kept == begin && ascending(count, rows->columns + begin))
      kept += count;
    else {
      if (!work) TRY(PetscMalloc1((size_t)(2 * sparse_rows_longest(rows) + 1), &work));
      for (int64_t k = 0; k < count; k++)
        work[k] = (entry){rows->columns[begin + k], rows->values[begin + k]};
      const entry *sorted = sort_entries(count, work, work + count);
      for (int64_t k = 0; k < count; k++)
        if (k > 0 && sorted[k].column == sorted[k - 1].column)
          rows->values[kept - 1] += sorted[k].value;
        else {
          rows->columns[kept] = sorted[k].column;
          rows->values[kept++] = sorted[k].value;
        }
    }
    begin += count;
    rows->offsets[i + 1] = kept;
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
  COUNTED_LAYOUT(by_row, comm, rows->count);
  COUNTED_LAYOUT(by_entry, comm, rows->offsets[rows->count]);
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

PetscErrorCode layout_balanced(MPI_Comm comm, int64_t count, const int64_t *offsets, layout **out)
{
  const int64_t row_work = 4; /* what a row costs beside its entries, in entries */
  COUNTED_LAYOUT(work, comm, offsets[count] + row_work * count);
  const double share = (double)work->size / work->processes;
  if ((double)layout_largest_share(work) <= 1.02 * share) return OK;

  /* A row goes to the process in whose share its middle lies. */
  SCRATCH(double, counts, work->processes);
  for (int64_t i = 0; i < count; i++) {
    const int64_t middle = work->first + (offsets[i] + offsets[i + 1] + row_work * (2 * i + 1)) / 2;
    counts[min64((int64_t)((double)middle / share), work->processes - 1)]++;
  }
  TRY(sum_all(comm, work->processes, counts));
  return layout_from_count(comm, (int64_t)counts[work->process], out);
}
