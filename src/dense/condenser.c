#include "dense/condenser.h"

#include "linalg/lapack.h"
#include "parallel/redistribute.h"

/* A panel and a strip of FEED_HEIGHT rows stay in cache together. Their products are also small enough for
 * OpenBLAS to run without first copying the operands, which makes the QR half as fast again. */
enum {
  PANEL = 32,   /* columns that are eliminated at a time */
  STRIP = 64,   /* and updated at a time */
  MERGED = 256, /* rows of another process's triangle in one message */
  TAG = 7202,
};
static const double stage_flops = 5e10; /* for each process, between two returns */

static int64_t targets_of(const condenser *c)
{
  return c->feed.B ? c->feed.B->width : 0;
}

PetscErrorCode condenser_create(condensate kind, const matrix *A, const block *B, const double *occupied,
                                condenser *out)
{
  *out = (condenser){.kind = kind};
  TRY(feed_create(A, kind == TRIANGLE ? B : NULL, occupied, &out->feed));
  const int64_t n = out->feed.width;
  NEW(out->square, n * n);
  if (kind == TRIANGLE) NEW(out->strips, FEED_HEIGHT * (n + STRIP));
  NEW(out->data, n * targets_of(out) + 1);
  NEW(out->outside, targets_of(out) + 1);
  return OK;
}

void condenser_destroy(condenser *c)
{
  feed_destroy(&c->feed);
  free_scratch(&c->square);
  free_scratch(&c->strips);
  free_scratch(&c->data);
  free_scratch(&c->outside);
}

/* The reflectors [I; V^T] that fold a panel of new rows into the triangle. */
typedef struct {
  int64_t count, rows;
  double *stack;           /* count x (count + rows): a corner of the triangle, transposed, then V */
  double T[PANEL * PANEL]; /* their triangular factor */
} fold;

/* Some columns of a row-major array. */
typedef struct {
  double *values;
  int64_t stride;
} strip;

/* [top; below] <- Q^T [top; below], over at most STRIP columns. */
VECTORISED static PetscErrorCode apply_fold(const fold *f, int64_t width, strip top, strip below)
{
  const int64_t count = f->count, length = count + f->rows;
  const double *V = f->stack + count;
  double sums[PANEL * STRIP], scaled[PANEL * STRIP];
  for (int64_t i = 0; i < count; i++)
    for (int64_t j = 0; j < width; j += 8) __builtin_prefetch(top.values + i * top.stride + j, 1, 2);
  TRY(gemm(PLAIN, PLAIN, count, width, f->rows, 1, V, length, below.values, below.stride, 0, sums, STRIP));
  for (int64_t i = 0; i < count; i++)
    for (int64_t j = 0; j < width; j++) sums[i * STRIP + j] += top.values[i * top.stride + j];
  TRY(gemm(PLAIN, PLAIN, count, width, count, 1, f->T, count, sums, STRIP, 0, scaled, STRIP));
  for (int64_t i = 0; i < count; i++)
    for (int64_t j = 0; j < width; j++) top.values[i * top.stride + j] -= scaled[i * STRIP + j];
  return gemm(TRANSPOSED, PLAIN, f->rows, width, count, -1, V, length, scaled, STRIP, 1, below.values,
              below.stride);
}

static PetscErrorCode make_fold(fold *f, strip corner, strip below)
{
  const int64_t count = f->count, length = count + f->rows;
  for (int64_t j = 0; j < count; j++)
    for (int64_t i = 0; i < count; i++)
      f->stack[j * length + i] = i <= j ? corner.values[i * corner.stride + j] : 0;
  for (int64_t first = 0; first < f->rows; first += 8)
    for (int64_t j = 0; j < count; j++)
      for (int64_t i = first; i < min64(first + 8, f->rows); i++)
        f->stack[j * length + count + i] = below.values[i * below.stride + j];
  TRY(vectors_qr((int)count, (int)length, f->stack, f->T));
  for (int64_t j = 0; j < count; j++)
    for (int64_t i = 0; i <= j; i++) corner.values[i * corner.stride + j] = f->stack[j * length + i];
  return OK;
}

/* The new rows from a column on, in the copy that keeps each strip of them contiguous. */
static strip copied(const condenser *c, int64_t rows, int64_t column)
{
  return (strip){c->strips + column / STRIP * STRIP * rows + column % STRIP, STRIP};
}

/* Folds rows that are zero before `column` into the triangle, and their data into Q^T B. */
static PetscErrorCode absorb(condenser *c, int64_t rows, int64_t column, const double *A, double *B)
{
  const int64_t n = c->feed.width, targets = targets_of(c), start = column / STRIP * STRIP;
  SCRATCH(double, stack, PANEL *(PANEL + rows));
  for (int64_t i = 0; i < rows; i++)
    for (int64_t j = start; j < n; j += STRIP)
      memcpy(copied(c, rows, j).values + i * STRIP, A + i * n + j, (size_t)min64(STRIP, n - j) * sizeof *A);
  for (int64_t j = start; rows > 0 && j < n; j += PANEL) {
    fold f = {.count = min64(PANEL, n - j), .rows = rows, .stack = stack};
    TRY(make_fold(&f, (strip){c->square + j * n + j, n}, copied(c, rows, j)));
    for (int64_t k = j + f.count, width; k < n; k += width) {
      width = min64(STRIP - k % STRIP, n - k);
      TRY(apply_fold(&f, width, (strip){c->square + j * n + k, n}, copied(c, rows, k)));
    }
    for (int64_t t = 0; t < targets; t += STRIP)
      TRY(apply_fold(&f, min64(STRIP, targets - t), (strip){c->data + j * targets + t, targets},
                     (strip){B + t, targets}));
  }
  for (int64_t i = 0; i < rows; i++)
    for (int64_t t = 0; t < targets; t++) c->outside[t] += B[i * targets + t] * B[i * targets + t];
  return OK;
}

static PetscErrorCode take_piece(condenser *c)
{
  feed *f = &c->feed;
  TRY(feed_next(f));
  if (c->kind == GRAM_MATRIX) {
    gram_add(f->count, (int)f->width, f->rows, c->square);
    return OK;
  }
  const int64_t parts = (f->count + FEED_HEIGHT - 1) / FEED_HEIGHT;
  for (int64_t part = 0; part < parts; part++) {
    const int64_t first = even_start(f->count, parts, part), end = even_start(f->count, parts, part + 1);
    TRY(absorb(c, end - first, 0, f->rows + first * f->width, f->B ? f->data + first * f->B->width : NULL));
  }
  return OK;
}

/* Takes in at least one piece, and up to the given number of rows. */
static PetscErrorCode take_rows(condenser *c, double rows)
{
  const feed *f = &c->feed;
  const int64_t end = min64(f->pieces, f->next + (int64_t)ceil(rows / (double)f->height));
  PetscErrorCode outcome = OK;
  while (!outcome && f->next < end) outcome = take_piece(c);
  return agree(matrix_comm(f->A), outcome);
}

/* Whether the Gram matrix is summed from the nonzeros alone. Centred rows are dense, and their operator does
 * not visit them as sparse. The plan ignores this gain: the Gram matrix may yet be passed over. */
static bool takes_sparse_rows(const condenser *c)
{
  const matrix *A = c->feed.A;
  return c->kind == GRAM_MATRIX && !c->feed.wide && matrix_has_sparse_rows(A) &&
         (double)A->nonzeros < 0.05 * (double)A->rows->size * (double)A->columns->size;
}

/* Columns ascend, so this fills the upper triangle. */
static void add_sparse_row(void *context, int64_t row, int64_t count, const int64_t *columns,
                           const double *values)
{
  (void)row;
  const condenser *c = context;
  for (int64_t i = 0; i < count; i++) {
    double *sums = c->square + columns[i] * c->feed.width;
    for (int64_t j = i; j < count; j++) sums[columns[j]] += values[i] * values[j];
  }
}

PetscErrorCode condenser_advance(condenser *c, double *progress)
{
  *progress = 1;
  if (takes_sparse_rows(c)) return matrix_visit_rows(c->feed.A, add_sparse_row, c);
  const double n = (double)c->feed.width;
  TRY(take_rows(c, stage_flops / (2 * n * (n + 2 * (double)targets_of(c) + 100))));
  *progress = (double)c->feed.next / (double)c->feed.pieces;
  return OK;
}

/* Twice as many random rows as columns raise the condition number of the Gram matrix about 35-fold, and
 * pivots understate it by more. Rows in a special order can mislead, which costs time and no accuracy. */
PetscErrorCode condenser_sample(condenser *c, int64_t rank, double tolerance, bool *promising)
{
  const feed *f = &c->feed;
  *promising = true;
  if (f->pieces * f->height < 4 * f->width || takes_sparse_rows(c)) return OK;
  TRY(take_rows(c, 2 * (double)f->width));
  int found;
  TRY(gram_rank((int)f->width, c->square, tolerance, &found));
  *promising = found >= rank;
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, promising, 1, MPI_C_BOOL, MPI_LOR, matrix_comm(f->A)));
  return OK;
}

/* Sends our triangle to a partner, or folds the partner's into ours. */
static PetscErrorCode merge_with(condenser *c, int partner, bool sending)
{
  MPI_Comm comm = matrix_comm(c->feed.A);
  const int64_t n = c->feed.width, targets = targets_of(c);
  const int64_t height = max64(1, min64(min64(MERGED, n), (1 << 26) / (n + targets)));
  SCRATCH(double, message, height *(n + targets));
  for (int64_t first = 0; first < n; first += height) {
    const int64_t rows = min64(height, n - first);
    double *data = message + rows * n;
    if (sending) {
      memcpy(message, c->square + first * n, (size_t)(rows * n) * sizeof *data);
      memcpy(data, c->data + first * targets, (size_t)(rows * targets) * sizeof *data);
      TRY_MPI(MPI_Send(message, (int)(rows * (n + targets)), MPI_DOUBLE, partner, TAG, comm));
    } else {
      TRY_MPI(
          MPI_Recv(message, (int)(rows * (n + targets)), MPI_DOUBLE, partner, TAG, comm, MPI_STATUS_IGNORE));
      TRY(absorb(c, rows, first, message, data));
    }
  }
  return OK;
}

/* A binary tree, which ends on the first process. */
static PetscErrorCode merge_triangles(condenser *c)
{
  const layout *l = c->feed.A->rows;
  for (int distance = 1; distance < l->processes; distance *= 2) {
    if (l->process & distance) return merge_with(c, l->process - distance, true);
    if (l->process + distance < l->processes) TRY(merge_with(c, l->process + distance, false));
  }
  return OK;
}

PetscErrorCode condenser_finish(condenser *c, block *square, block *data, double *outside)
{
  MPI_Comm comm = matrix_comm(c->feed.A);
  const int64_t n = c->feed.width, targets = targets_of(c);
  EVEN_LAYOUT(even, comm, n);
  feed_destroy(&c->feed);
  if (c->kind == GRAM_MATRIX) {
    TRY(sum_all(comm, n * n, c->square));
    gram_mirror((int)n, c->square);
    return block_duplicate(&(block){even, n, c->square + even->first * n}, square);
  }
  SCOPED(layout_destroy) layout *root = NULL;
  TRY(merge_triangles(c));
  TRY(layout_from_count(comm, even->process == 0 ? n : 0, &root));
  TRY(block_move(&(block){root, n, c->square}, even, square));
  if (!targets) return OK;
  memcpy(outside, c->outside, (size_t)targets * sizeof *outside);
  TRY(sum_all(comm, targets, outside));
  return block_move(&(block){root, targets, c->data}, even, data);
}
