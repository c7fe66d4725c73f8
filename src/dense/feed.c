#include "dense/feed.h"

enum {
  SLAB = 1 << 22, /* doubles of a wide A that are never worth a further pass over it */
  PASSES = 5,     /* over a larger one */
  BATCH = 32,     /* of its rows, from each process, that are transposed at a time */
};

int64_t feed_height(int64_t share, int64_t width, bool wide)
{
  const int64_t wanted = wide ? max64(SLAB / width, share / PASSES + 1) : FEED_HEIGHT;
  return max64(1, min64(share, wanted));
}

PetscErrorCode feed_create(const matrix *A, const block *B, const double *occupied, feed *out)
{
  const bool wide = A->rows->size < A->columns->size;
  const layout *along = wide ? A->columns : A->rows;
  const int64_t share = layout_largest_share(along);
  *out = (feed){.A = A,
                .B = wide ? NULL : B,
                .occupied = occupied,
                .wide = wide,
                .width = min64(A->rows->size, A->columns->size)};
  out->height = feed_height(share, out->width, wide);
  out->pieces = (share + out->height - 1) / out->height;
  NEW(out->rows, out->height * out->width);
  if (out->B) NEW(out->data, min64(out->height, along->count) * B->width + 1);
  return OK;
}

void feed_destroy(feed *f)
{
  free_scratch(&f->rows);
  free_scratch(&f->data);
}

/* The part of a process's range that makes the next piece. */
static int64_t piece_of(const feed *f, const layout *along, int process, int64_t *first)
{
  const int64_t share = along->starts[process + 1] - along->starts[process];
  *first = even_start(share, f->pieces, f->next);
  return even_start(share, f->pieces, f->next + 1) - *first;
}

static PetscErrorCode next_rows(feed *f)
{
  int64_t first;
  const int64_t count = piece_of(f, f->A->rows, f->A->rows->process, &first), n = f->width;
  const double *rows;
  TRY(matrix_get_rows(f->A, first, count, f->rows, &rows));
  f->count = 0;
  for (int64_t i = 0; i < count; i++) {
    if (f->occupied && f->occupied[first + i] == 0) continue;
    double *place = f->rows + f->count * n;
    if (place != rows + i * n) memcpy(place, rows + i * n, (size_t)n * sizeof *place);
    if (f->B)
      memcpy(f->data + f->count * f->B->width, block_row(f->B, first + i),
             (size_t)f->B->width * sizeof *place);
    f->count++;
  }
  return OK;
}

/* Copies every process's next columns out of our own rows from `row` on. */
static PetscErrorCode cut_batch(const feed *f, const layout *cuts, int64_t row, block *batch)
{
  const layout *columns = f->A->columns;
  SCRATCH(double, buffer, columns->size);
  for (int64_t i = 0; i < batch->rows->count; i++) {
    const double *entries;
    TRY(matrix_get_rows(f->A, row + i, 1, buffer, &entries));
    for (int p = 0; p < columns->processes; p++) {
      int64_t first;
      const size_t bytes = (size_t)piece_of(f, columns, p, &first) * sizeof *entries;
      memcpy(block_row(batch, i) + cuts->starts[p], entries + columns->starts[p] + first, bytes);
    }
  }
  return OK;
}

/* Fills the entries of our piece that come from a batch of each process's rows. */
static PetscErrorCode transpose_batch(feed *f, const layout *cuts, int64_t row)
{
  const layout *rows = f->A->rows;
  SCOPED(layout_destroy) layout *sources = NULL;
  TRY(layout_from_count(rows->comm, max64(0, min64(BATCH, rows->count - row)), &sources));
  SCRATCH_BLOCK(batch, sources, cuts->size);
  EMPTY_BLOCK(arrived);
  TRY(agree(rows->comm, cut_batch(f, cuts, row, &batch)));
  TRY(block_transpose(&batch, cuts, &arrived));
  for (int64_t i = 0; i < f->count; i++)
    for (int p = 0; p < rows->processes; p++) {
      const size_t bytes = (size_t)(sources->starts[p + 1] - sources->starts[p]) * sizeof *f->rows;
      if (bytes)
        memcpy(f->rows + i * f->width + rows->starts[p] + row, block_row(&arrived, i) + sources->starts[p],
               bytes);
    }
  return OK;
}

static PetscErrorCode next_columns(feed *f)
{
  int64_t first;
  f->count = piece_of(f, f->A->columns, f->A->columns->process, &first);
  SCOPED(layout_destroy) layout *cuts = NULL;
  TRY(layout_from_count(matrix_comm(f->A), f->count, &cuts));
  for (int64_t row = 0, end = layout_largest_share(f->A->rows); row < end; row += BATCH)
    TRY(transpose_batch(f, cuts, row));
  return OK;
}

PetscErrorCode feed_next(feed *f)
{
  TRY(f->wide ? next_columns(f) : next_rows(f));
  f->next++;
  return OK;
}
