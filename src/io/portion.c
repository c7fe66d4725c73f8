#include "io/portion.h"

#include "parallel/memory.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

/* Faulting small pages in costs more than reading a cached file into them. The advice covers the allocator's
 * own margins too, since it can only move a mapping that is all of one kind. */
static void ask_for_huge_pages(char *data, size_t bytes)
{
#ifdef MADV_HUGEPAGE
  const size_t lead = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
  if (bytes >= 1 << 22) (void)madvise(data - lead, lead + bytes + 16, MADV_HUGEPAGE);
#endif
}

PetscErrorCode resize_bytes(void *address_of_pointer, int64_t bytes)
{
  const size_t size = (size_t)max64(1, bytes);
  char *data;
  memcpy(&data, address_of_pointer, sizeof data);
  TRY(data ? PetscRealloc(size, &data) : PetscMalloc(size, &data));
  ask_for_huge_pages(data, size);
  memcpy(address_of_pointer, &data, sizeof data);
  return OK;
}

PetscErrorCode portion_create_dense(int64_t count, int64_t n, portion *out)
{
  *out = (portion){.count = count};
  RESIZE(out->dense, count * n);
  return OK;
}

PetscErrorCode portion_create_sparse(int64_t count, int64_t entries, portion *out)
{
  *out = (portion){.count = count, .sparse.count = count};
  NEW(out->sparse.offsets, count + 1);
  RESIZE(out->sparse.columns, entries);
  RESIZE(out->sparse.values, entries);
  return OK;
}

static PetscErrorCode append_sparse(sparse_rows *rows, const sparse_rows *tail)
{
  const int64_t held = rows->offsets[rows->count], added = tail->offsets[tail->count];
  RESIZE(rows->offsets, rows->count + tail->count + 1);
  RESIZE(rows->columns, held + added);
  RESIZE(rows->values, held + added);
  for (int64_t i = 1; i <= tail->count; i++) rows->offsets[rows->count + i] = held + tail->offsets[i];
  memcpy(rows->columns + held, tail->columns, (size_t)added * sizeof *rows->columns);
  memcpy(rows->values + held, tail->values, (size_t)added * sizeof *rows->values);
  rows->count += tail->count;
  return OK;
}

PetscErrorCode portion_append(portion *p, portion *tail, int64_t n)
{
  if (!p->count) {
    portion_destroy(p);
    *p = *tail;
    *tail = (portion){0};
  } else if (tail->count && tail->dense) {
    RESIZE(p->dense, (p->count + tail->count) * n);
    memcpy(p->dense + p->count * n, tail->dense, (size_t)(tail->count * n) * sizeof *p->dense);
  } else if (tail->count) {
    TRY(append_sparse(&p->sparse, &tail->sparse));
  }
  p->count += tail->count;
  portion_destroy(tail);
  return OK;
}

void portion_destroy(portion *p)
{
  free_scratch(&p->dense);
  sparse_rows_destroy(&p->sparse);
  *p = (portion){0};
}

/* Moving rows doubles their memory for a while, so an excess of a tenth is let be. */
static bool is_uneven(const layout *l)
{
  const int64_t share = l->size / l->processes + 1;
  for (int p = 0; p < l->processes; p++)
    if (l->starts[p + 1] - l->starts[p] > share + share / 10) return true;
  return false;
}

static PetscErrorCode join_dense(MPI_Comm comm, portion *p, int64_t n, matrix **out)
{
  RESIZE(p->dense, p->count * n);
  SCOPED(block_destroy) block rows = {.width = n, .values = p->dense};
  p->dense = NULL;
  TRY(layout_from_count(comm, p->count, &rows.rows));
  if (!is_uneven(rows.rows)) return matrix_from_block(&rows, out);
  SCOPED(layout_destroy) layout *even = NULL;
  SCOPED(block_destroy) block moved = {0};
  TRY(layout_even(comm, rows.rows->size, &even));
  TRY(block_move(&rows, even, &moved));
  return matrix_from_block(&moved, out);
}

PetscErrorCode portion_to_matrix(MPI_Comm comm, portion *p, tikho_storage storage, int64_t n, matrix **out)
{
  if (storage == TIKHO_DENSE) return join_dense(comm, p, n, out);
  if (!p->sparse.offsets) TRY(portion_create_sparse(0, 0, p));
  return matrix_from_sparse_rows(comm, &p->sparse, NULL, n, true, out);
}

PetscErrorCode check_memory(MPI_Comm comm, const char *name, double bytes)
{
  int processes;
  TRY_MPI(MPI_Comm_size(comm, &processes));
  const double gib = 1 << 30, share = bytes / processes;
  if (share < gib / 16) return OK;
  double budget;
  TRY(memory_budget(comm, &budget));
  if (share <= budget) return OK;
  return refuse("%s: loading it needs %.3g GiB on each process, and each may use %.3g GiB", name, share / gib,
                budget / gib);
}

PetscErrorCode sum_counts(MPI_Comm comm, int64_t count, int64_t *before, int64_t *total)
{
  if (before) {
    TRY_MPI(MPI_Scan(&count, before, 1, MPI_INT64_T, MPI_SUM, comm));
    *before -= count;
  }
  if (total) TRY_MPI(MPI_Allreduce(&count, total, 1, MPI_INT64_T, MPI_SUM, comm));
  return OK;
}

PetscErrorCode append_text(char **text, const char *format, ...)
{
  va_list arguments;
  va_start(arguments, format);
  const int64_t held = *text ? (int64_t)strlen(*text) : 0, added = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  RESIZE(*text, held + added + 1);
  va_start(arguments, format);
  vsnprintf(*text + held, (size_t)added + 1, format, arguments);
  va_end(arguments);
  return OK;
}
