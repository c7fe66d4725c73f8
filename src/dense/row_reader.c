#include "dense/row_reader.h"

enum {
  SLAB = 1 << 22, /* doubles of a wide A that are never worth a further pass over it */
  PASSES = 5,     /* over a larger one */
  BATCH = 32,     /* of its rows, from each process, that are transposed at a time */
};

int64_t slab_height(int64_t share, int64_t width, bool wide)
{
  const int64_t wanted = wide ? max64(SLAB / width, share / PASSES + 1) : PIECE_HEIGHT;
  return max64(1, min64(share, wanted));
}

PetscErrorCode row_reader_create(const matrix *A, const block *B, const double *occupied, row_reader *out)
{
  const bool wide = A->rows->size < A->columns->size;
  const layout *along = wide ? A->columns : A->rows;
  const int64_t share = layout_largest_share(along);
  *out = (row_reader){.A = A,
                      .B = wide ? NULL : B,
                      .occupied = occupied,
                      .wide = wide,
                      .width = min64(A->rows->size, A->columns->size)};
  const int64_t height = slab_height(share, out->width, wide);
  out->slabs = (share + height - 1) / height;
  out->pieces = out->slabs * ((height + PIECE_HEIGHT - 1) / PIECE_HEIGHT);
  NEW(out->slab, height * out->width);
  if (out->B) NEW(out->data, min64(height, along->count) * B->width + 1);
  return OK;
}

void row_reader_destroy(row_reader *r)
{
  free_scratch(&r->slab);
  free_scratch(&r->data);
  block_destroy(&r->taken);
}

/* The part of a process's range that makes the next slab. */
static int64_t slab_of(const row_reader *r, const layout *along, int process, int64_t *first)
{
  const int64_t share = along->starts[process + 1] - along->starts[process];
  const int64_t index = r->next / (r->pieces / r->slabs);
  *first = even_start(share, r->slabs, index);
  return even_start(share, r->slabs, index + 1) - *first;
}

static bool was_taken(const row_reader *r, int64_t row)
{
  return r->taken.values && r->taken.values[row] != 0;
}

static bool all_were_taken(const row_reader *r, int64_t first, int64_t count)
{
  for (int64_t i = 0; i < count; i++)
    if (!was_taken(r, first + i)) return false;
  return r->taken.values;
}

static PetscErrorCode next_rows(row_reader *r)
{
  int64_t first;
  const int64_t count = slab_of(r, r->A->rows, r->A->rows->process, &first), n = r->width;
  const double *rows;
  r->slab_rows = 0;
  if (all_were_taken(r, first, count)) return OK;
  TRY(matrix_get_rows(r->A, first, count, r->slab, &rows));
  for (int64_t i = 0; i < count; i++) {
    if ((r->occupied && r->occupied[first + i] == 0) || was_taken(r, first + i)) continue;
    double *place = r->slab + r->slab_rows * n;
    if (place != rows + i * n) memcpy(place, rows + i * n, (size_t)n * sizeof *place);
    if (r->B)
      memcpy(r->data + r->slab_rows * r->B->width, block_row(r->B, first + i),
             (size_t)r->B->width * sizeof *place);
    r->slab_rows++;
  }
  return OK;
}

/* Copies every process's next columns out of our own rows from `row` on. */
static PetscErrorCode cut_batch(const row_reader *r, const layout *cuts, int64_t row, block *batch)
{
  const layout *columns = r->A->columns;
  SCRATCH(double, buffer, columns->size);
  for (int64_t i = 0; i < batch->rows->count; i++) {
    const double *entries;
    TRY(matrix_get_rows(r->A, row + i, 1, buffer, &entries));
    for (int p = 0; p < columns->processes; p++) {
      int64_t first;
      const size_t bytes = (size_t)slab_of(r, columns, p, &first) * sizeof *entries;
      memcpy(block_row(batch, i) + cuts->starts[p], entries + columns->starts[p] + first, bytes);
    }
  }
  return OK;
}

/* Fills the entries of our slab that come from a batch of each process's rows. */
static PetscErrorCode transpose_batch(row_reader *r, const layout *cuts, int64_t row)
{
  const layout *rows = r->A->rows;
  SCOPED(layout_destroy) layout *sources = NULL;
  TRY(layout_from_count(rows->comm, max64(0, min64(BATCH, rows->count - row)), &sources));
  SCRATCH_BLOCK(batch, sources, cuts->size);
  EMPTY_BLOCK(arrived);
  TRY(agree(rows->comm, cut_batch(r, cuts, row, &batch)));
  TRY(block_transpose(&batch, cuts, &arrived));
  for (int64_t i = 0; i < r->slab_rows; i++)
    for (int p = 0; p < rows->processes; p++) {
      const size_t bytes = (size_t)(sources->starts[p + 1] - sources->starts[p]) * sizeof *r->slab;
      if (bytes)
        memcpy(r->slab + i * r->width + rows->starts[p] + row, block_row(&arrived, i) + sources->starts[p],
               bytes);
    }
  return OK;
}

static PetscErrorCode next_columns(row_reader *r)
{
  int64_t first;
  r->slab_rows = slab_of(r, r->A->columns, r->A->columns->process, &first);
  double wanted = !all_were_taken(r, first, r->slab_rows);
  if (r->taken.values) TRY(reduce_all(matrix_comm(r->A), MPI_MAX, 1, &wanted));
  if (wanted == 0) return OK;
  SCOPED(layout_destroy) layout *cuts = NULL;
  TRY(layout_from_count(matrix_comm(r->A), r->slab_rows, &cuts));
  for (int64_t row = 0, end = layout_largest_share(r->A->rows); row < end; row += BATCH)
    TRY(transpose_batch(r, cuts, row));
  return OK;
}

/* The local row at which the next piece starts. */
static int64_t next_start(const row_reader *r, const layout *along)
{
  if (r->next == r->pieces) return along->count;
  int64_t first;
  const int64_t parts = r->pieces / r->slabs, count = slab_of(r, along, along->process, &first);
  return first + even_start(count, parts, r->next % parts);
}

/* Closes up the present piece of a wide A, which starts at this local column. */
static void drop_taken(row_reader *r, int64_t first)
{
  const int64_t count = r->count;
  r->count = 0;
  for (int64_t i = 0; i < count; i++)
    if (!was_taken(r, first + i))
      memmove(r->rows + r->count++ * r->width, r->rows + i * r->width, (size_t)r->width * sizeof *r->rows);
}

PetscErrorCode row_reader_next(row_reader *r)
{
  const int64_t parts = r->pieces / r->slabs, part = r->next % parts;
  if (part == 0) TRY(r->wide ? next_columns(r) : next_rows(r));
  const int64_t first = even_start(r->slab_rows, parts, part);
  r->rows = r->slab + first * r->width;
  r->count = even_start(r->slab_rows, parts, part + 1) - first;
  if (r->wide && r->taken.values) drop_taken(r, next_start(r, r->A->columns));
  r->next++;
  return OK;
}

PetscErrorCode row_reader_store(row_reader *r, store *s)
{
  const layout *along = r->wide ? r->A->columns : r->A->rows;
  SCRATCH_BLOCK(taken, along, 1);
  for (int64_t i = 0, end = next_start(r, along); i < along->count; i++)
    taken.values[i] = i < end || was_taken(r, i);
  TRY(store_block(s, "rows taken", &taken));
  if (store_reading(s)) block_replace(&r->taken, &taken);
  return OK;
}
