#include "matrix/ghosts.h"

enum { TAG = 7103 };

/* Which of 32 consecutive columns are ghosts, and how many ghosts come before them. */
typedef struct {
  uint32_t present;
  int32_t before;
} marks;

static bool is_ghost(const ghosts *g, int32_t column)
{
  return column < g->columns->first || column >= g->columns->first + g->columns->count;
}

VECTORISED static PetscErrorCode renumber(sparse_rows *rows, ghosts *g)
{
  const int64_t entries = rows->offsets[rows->count];
  int32_t *columns = rows->columns, low = INT32_MAX, high = 0;
  for (int64_t k = 0; k < entries; k++) {
    low = columns[k] < low ? columns[k] : low;
    high = columns[k] > high ? columns[k] : high;
  }
  const int64_t words = entries ? (high - low) / 32 + 1 : 0;
  SCRATCH(marks, map, words + 1);
  for (int64_t k = 0; k < entries; k++)
    if (is_ghost(g, columns[k])) map[(columns[k] - low) / 32].present |= 1U << (columns[k] - low) % 32;
  for (int64_t w = 0; w < words; w++) map[w + 1].before = map[w].before + __builtin_popcount(map[w].present);

  g->count = map[words].before;
  NEW(g->global, g->count + 1);
  for (int64_t k = 0; k < entries; k++) {
    if (!is_ghost(g, columns[k])) {
      columns[k] -= (int32_t)g->columns->first;
      continue;
    }
    const marks word = map[(columns[k] - low) / 32];
    const int32_t ghost =
        word.before + __builtin_popcount(word.present & ((1U << (columns[k] - low) % 32) - 1));
    g->global[ghost] = columns[k];
    columns[k] = (int32_t)g->columns->count + ghost;
  }
  return OK;
}

static PetscErrorCode make_room(int processes, slot_list *list)
{
  NEW(list->starts, processes + 1);
  for (int p = 0; p < processes; p++)
    ENSURE(!__builtin_add_overflow(list->starts[p], list->counts[p], &list->starts[p + 1]),
           "too many ghosts");
  NEW(list->slots, (int64_t)list->starts[processes] + 1);
  return OK;
}

/* Tells each owner which of its slots are ghosts here. */
static PetscErrorCode make_lists(ghosts *g)
{
  const layout *l = g->columns;
  SCRATCH(int32_t, remote, g->count + 1);
  NEW(g->borrowed.counts, l->processes);
  NEW(g->lent.counts, l->processes);
  for (int64_t j = 0; j < g->count; j++) {
    const int owner = layout_owner(l, g->global[j]);
    g->borrowed.counts[owner]++;
    remote[j] = (int32_t)slot_of(g->global[j] - l->starts[owner]);
  }
  TRY_MPI(MPI_Alltoall(g->borrowed.counts, 1, MPI_INT, g->lent.counts, 1, MPI_INT, l->comm));
  TRY(make_room(l->processes, &g->borrowed));
  TRY(make_room(l->processes, &g->lent));
  for (int64_t j = 0; j < g->count; j++) g->borrowed.slots[j] = (int32_t)slot_of(g->columns->count + j);
  TRY_MPI(MPI_Alltoallv(remote, g->borrowed.counts, g->borrowed.starts, MPI_INT32_T, g->lent.slots,
                        g->lent.counts, g->lent.starts, MPI_INT32_T, l->comm));
  return OK;
}

PetscErrorCode ghosts_create(const layout *columns, sparse_rows *rows, ghosts *out)
{
  *out = (ghosts){.columns = columns};
  if (columns->processes > 1) TRY(renumber(rows, out));
  const int64_t entries = rows->offsets[rows->count];
  for (int64_t k = 0; k < entries; k++) rows->columns[k] = (int32_t)slot_of((uint32_t)rows->columns[k]);
  NEW(out->requests, 2 * columns->processes);
  return make_lists(out);
}

static void destroy_list(slot_list *list)
{
  free_scratch(&list->counts);
  free_scratch(&list->starts);
  free_scratch(&list->slots);
  pages_destroy(&list->buffer);
}

void ghosts_destroy(ghosts *g)
{
  destroy_list(&g->borrowed);
  destroy_list(&g->lent);
  free_scratch(&g->global);
  free_scratch(&g->requests);
}

/* Starts to send the list's buffer, packed from the values; or without values, to receive it. */
VECTORISED static PetscErrorCode post(ghosts *g, slot_list *list, int width, const double *values)
{
  const layout *l = g->columns;
  const int64_t total = list->starts[l->processes];
  TRY(pages_reserve(&list->buffer, (size_t)(total * width) * sizeof(double)));
  double *buffer = list->buffer.start;
  for (int64_t k = 0; values && k < total; k++)
    for (int j = 0; j < width; j++) buffer[k * width + j] = values[(int64_t)list->slots[k] * width + j];
  for (int p = 0; p < l->processes; p++) {
    if (!list->counts[p]) continue;
    ENSURE(list->counts[p] <= INT_MAX / width, "too many ghosts for one message");
    double *message = buffer + (int64_t)list->starts[p] * width;
    MPI_Request *request = &g->requests[g->pending++];
    TRY_MPI(values ? MPI_Isend(message, list->counts[p] * width, MPI_DOUBLE, p, TAG, l->comm, request)
                   : MPI_Irecv(message, list->counts[p] * width, MPI_DOUBLE, p, TAG, l->comm, request));
  }
  return OK;
}

PetscErrorCode ghosts_begin(ghosts *g, exchange direction, int width, const double *values)
{
  g->pending = 0;
  TRY(post(g, direction == ADD_TO_OWNERS ? &g->lent : &g->borrowed, width, NULL));
  return post(g, direction == ADD_TO_OWNERS ? &g->borrowed : &g->lent, width, values);
}

VECTORISED PetscErrorCode ghosts_end(ghosts *g, exchange direction, int width, double *values)
{
  const bool adding = direction == ADD_TO_OWNERS;
  const slot_list *list = adding ? &g->lent : &g->borrowed;
  const double *buffer = list->buffer.start;
  TRY_MPI(MPI_Waitall(g->pending, g->requests, MPI_STATUSES_IGNORE));
  for (int64_t k = 0; k < list->starts[g->columns->processes]; k++) {
    double *slot = values + (int64_t)list->slots[k] * width;
    for (int j = 0; j < width; j++) slot[j] = buffer[k * width + j] + (adding ? slot[j] : 0);
  }
  return OK;
}
