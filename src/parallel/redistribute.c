#include "parallel/redistribute.h"

enum { MESSAGE = 1 << 17, TILE = 32, TAG = 7101 };

view view_of_block(const block *b)
{
  const layout *l = b->rows;
  return (view){
      {.size = l->size, .parts = l->processes, .period = 1, .starts = l->starts, .stride = b->width},
      {.size = b->width, .parts = 1, .period = 1, .cycle = max64(1, b->width), .stride = 1},
      b->values};
}

view view_transposed(view v)
{
  return (view){v.columns, v.rows, v.values};
}

/* The first index from `index` on that a part holds, and the end of its run. */
static int64_t next_run(const axis *a, int part, int64_t index, int64_t *end)
{
  if (a->starts) {
    *end = a->starts[part + 1];
    return index < *end && a->starts[part] < *end ? max64(index, a->starts[part]) : INT64_MAX;
  }
  int64_t run = index / a->cycle;
  run += (part - run % a->parts + a->parts) % a->parts;
  *end = (run + 1) * a->cycle;
  return max64(index, run * a->cycle);
}

static int64_t local_index(const axis *a, int part, int64_t index)
{
  return a->starts ? index - a->starts[part] : index / a->cycle / a->parts * a->cycle + index % a->cycle;
}

static bool takes_part(const view *v, int process)
{
  return v->rows.holds ? v->rows.holds[process] >= 0 : process < v->rows.parts * v->columns.parts;
}

static int part_of(const axis *a, int process)
{
  return a->holds ? a->holds[process] : process / a->period % a->parts;
}

/* Counts the indices that both processes hold, and lists their offsets in our memory if asked. */
static int64_t shared_indices(const axis *ours, int us, const axis *theirs, int them, int64_t *offsets)
{
  const int our_part = part_of(ours, us), their_part = part_of(theirs, them);
  const int64_t size = min64(ours->size, theirs->size);
  int64_t count = 0, our_end, their_end;
  for (int64_t index = 0; (index = next_run(ours, our_part, index, &our_end)) < size;) {
    const int64_t begin = next_run(theirs, their_part, index, &their_end);
    const int64_t end = min64(size, min64(our_end, their_end));
    if (begin < end) {
      const int64_t local = local_index(ours, our_part, begin);
      for (int64_t i = 0; offsets && i < end - begin; i++) offsets[count + i] = (local + i) * ours->stride;
      count += end - begin;
    }
    if (begin >= size) break;
    index = max64(begin, end);
  }
  return count;
}

/* The submatrix that we hold in one view and a partner in the other, and how far its transfer has come. */
typedef struct {
  int64_t rows, columns, *row_offsets, *column_offsets;
  int64_t row, column;
} overlap;

static overlap overlap_of(const view *ours, int us, const view *theirs, int them, int64_t *room)
{
  if (!takes_part(ours, us) || !takes_part(theirs, them)) return (overlap){0};
  const int64_t columns = shared_indices(&ours->columns, us, &theirs->columns, them, room);
  const int64_t rows = columns ? shared_indices(&ours->rows, us, &theirs->rows, them, room + columns) : 0;
  return (overlap){rows, columns, .row_offsets = room + columns, .column_offsets = room};
}

/* The rows and the columns that a process holds, together. */
static int64_t own_indices(const view *v, int process)
{
  if (!takes_part(v, process)) return 0;
  return shared_indices(&v->rows, process, &v->rows, process, NULL) +
         shared_indices(&v->columns, process, &v->columns, process, NULL);
}

/* Packs or unpacks the next message, in tiles that stay in cache whichever way the view is stored. */
static int transfer(overlap *o, double *values, double *message, bool pack)
{
  int length = 0;
  while (o->row < o->rows && length + TILE * TILE <= MESSAGE) {
    const int64_t row_end = min64(o->row + TILE, o->rows), width = min64(TILE, o->columns - o->column);
    const int64_t *columns = o->column_offsets + o->column;
    for (int64_t i = o->row; i < row_end; i++, length += (int)width) {
      double *row = values + o->row_offsets[i];
      if (pack)
        for (int64_t j = 0; j < width; j++) message[length + j] = row[columns[j]];
      else
        for (int64_t j = 0; j < width; j++) row[columns[j]] = message[length + j];
    }
    o->column = (o->column + width) % o->columns;
    if (!o->column) o->row = row_end;
  }
  return length;
}

PetscErrorCode redistribute_using(MPI_Comm comm, view from, view to, transfer_room *room)
{
  int process, processes;
  TRY_MPI(MPI_Comm_rank(comm, &process));
  TRY_MPI(MPI_Comm_size(comm, &processes));
  const int64_t sent = own_indices(&from, process), indices = sent + own_indices(&to, process);
  if (!room->messages) TRY(PetscMalloc2(2 * MESSAGE, &room->messages, indices + 1, &room->offsets));
  double *outgoing = room->messages;
  for (int shift = 0; shift < processes; shift++) {
    const int receiver = (process + shift) % processes, sender = (process - shift + processes) % processes;
    double *incoming = shift ? outgoing + MESSAGE : outgoing;
    overlap out = overlap_of(&from, process, &to, receiver, room->offsets);
    overlap in = overlap_of(&to, process, &from, sender, room->offsets + sent);
    while (out.row < out.rows || in.row < in.rows) {
      const int length = transfer(&out, from.values, outgoing, true);
      if (shift)
        TRY_MPI(MPI_Sendrecv(outgoing, length, MPI_DOUBLE, length ? receiver : MPI_PROC_NULL, TAG, incoming,
                             MESSAGE, MPI_DOUBLE, in.row < in.rows ? sender : MPI_PROC_NULL, TAG, comm,
                             MPI_STATUS_IGNORE));
      transfer(&in, to.values, incoming, false);
    }
  }
  return OK;
}

void transfer_room_destroy(transfer_room *room)
{
  (void)PetscFree2(room->messages, room->offsets);
}

PetscErrorCode redistribute(MPI_Comm comm, view from, view to)
{
  SCOPED(transfer_room_destroy) transfer_room room = {0};
  return redistribute_using(comm, from, to, &room);
}
