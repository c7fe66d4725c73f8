#include "dense/feed.h"

#include "parallel/redistribute.h"

enum {
  PIECE = 1 << 20, /* doubles that stay in the last cache */
  SLAB = 1 << 22,  /* doubles of a wide A that are never worth a further pass over it */
  PASSES = 8,
};

int64_t feed_height(int64_t share, int64_t width, bool wide)
{
  const int64_t wanted =
      wide ? max64(SLAB / width, share / PASSES + 1) : min64(max64(PIECE / width, 512), max64(share / 16, 256));
  return max64(1, min64(share, wide ? wanted : min64(wanted, 2048)));
}

PetscErrorCode feed_create(const matrix *A, const block *B, const double *row_scale, feed *out)
{
  const bool wide = A->rows->size < A->columns->size;
  const layout *along = wide ? A->columns : A->rows;
  int64_t share = 0;
  for (int p = 0; p < along->processes; p++) share = max64(share, along->starts[p + 1] - along->starts[p]);
  *out = (feed){.A = A,
                .B = wide ? NULL : B,
                .row_scale = row_scale,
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
    if (f->row_scale && f->row_scale[first + i] == 0) continue;
    double *place = f->rows + f->count * n;
    if (place != rows + i * n) memcpy(place, rows + i * n, (size_t)n * sizeof *place);
    if (f->B)
      memcpy(f->data + f->count * f->B->width, block_row(f->B, first + i), (size_t)f->B->width * sizeof *place);
    f->count++;
  }
  return OK;
}

/* Copies every process's next columns out of our own rows. */
static PetscErrorCode cut_slab(const feed *f, const layout *cuts, block *slab)
{
  const layout *columns = f->A->columns;
  SCRATCH(double, buffer, columns->size);
  for (int64_t i = 0; i < slab->rows->count; i++) {
    const double *row;
    TRY(matrix_get_rows(f->A, i, 1, buffer, &row));
    for (int p = 0; p < columns->processes; p++) {
      int64_t first;
      const size_t bytes = (size_t)piece_of(f, columns, p, &first) * sizeof *row;
      memcpy(block_row(slab, i) + cuts->starts[p], row + columns->starts[p] + first, bytes);
    }
  }
  return OK;
}

static PetscErrorCode next_columns(feed *f)
{
  MPI_Comm comm = matrix_comm(f->A);
  int64_t first;
  f->count = piece_of(f, f->A->columns, f->A->columns->process, &first);
  SCOPED(layout_destroy) layout *cuts = NULL;
  TRY(layout_from_count(comm, f->count, &cuts));
  SCRATCH_BLOCK(slab, f->A->rows, cuts->size);
  TRY(agree(comm, cut_slab(f, cuts, &slab)));
  return redistribute(comm, view_transposed(view_of_block(&slab)),
                      view_of_block(&(block){cuts, f->width, f->rows}));
}

PetscErrorCode feed_next(feed *f)
{
  TRY(f->wide ? next_columns(f) : next_rows(f));
  f->next++;
  return OK;
}
