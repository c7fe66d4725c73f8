#include "io/portion.h"

#include "parallel/memory.h"
#include "parallel/pages.h"

#include <stdarg.h>

PetscErrorCode resize_bytes(void *address_of_pointer, int64_t bytes)
{
  const size_t size = (size_t)max64(1, bytes);
  char *data;
  memcpy(&data, address_of_pointer, sizeof data);
  TRY(data ? PetscRealloc(size, &data) : PetscMalloc(size, &data));
  pages_advise(data, size);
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
  *out = (portion){.count = count};
  return sparse_rows_create(count, entries, &out->sparse);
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
    TRY(sparse_rows_append(&p->sparse, &tail->sparse));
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
  return layout_largest_share(l) > share + share / 10;
}

static PetscErrorCode join_dense(MPI_Comm comm, portion *p, int64_t n, matrix **out)
{
  RESIZE(p->dense, p->count * n);
  SCOPED(block_destroy) block rows = {.width = n, .values = p->dense};
  p->dense = NULL;
  TRY(layout_from_count(comm, p->count, &rows.rows));
  if (!is_uneven(rows.rows)) return matrix_from_block(&rows, out);
  SCOPED(layout_destroy) layout *even = NULL;
  EMPTY_BLOCK(moved);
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
