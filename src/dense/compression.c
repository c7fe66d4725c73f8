#include "dense/compression.h"

#include "linalg/lapack.h"
#include "parallel/redistribute.h"

/* A panel and a strip of PIECE_HEIGHT rows stay in cache together. Their products are also small enough for
 * OpenBLAS to run without first copying the operands, which makes the QR half as fast again. */
enum {
  PANEL = 32,   /* columns that are eliminated at a time */
  STRIP = 64,   /* and updated at a time */
  MERGED = 256, /* rows of another process's triangle in one message */
  TAG = 7202,
};

typedef struct {
  row_reader reader;
  int64_t targets;
  double *square;         /* its upper triangle */
  double *data, *outside; /* beside the triangle of a tall A: Q^T B, and the squares of the rest of B */
  double *strips;         /* the rows that are being folded into a triangle; NULL for a Gram matrix */
} compression;

static void compression_destroy(compression *c)
{
  row_reader_destroy(&c->reader);
  free_scratch(&c->square);
  free_scratch(&c->strips);
  free_scratch(&c->data);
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
static strip copied(const compression *c, int64_t rows, int64_t column)
{
  return (strip){c->strips + column / STRIP * STRIP * rows + column % STRIP, STRIP};
}

/* Folds rows that are zero before `column` into the triangle, and their data into Q^T B. */
static PetscErrorCode absorb(compression *c, int64_t rows, int64_t column, const double *A, double *B)
{
  const int64_t n = c->reader.width, targets = c->targets, start = column / STRIP * STRIP;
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

static PetscErrorCode take_piece(compression *c)
{
  row_reader *r = &c->reader;
  TRY(row_reader_next(r));
  if (c->strips) return absorb(c, r->count, 0, r->rows, r->data);
  gram_add(r->count, (int)r->width, r->rows, c->square);
  return OK;
}

/* Takes in the pieces up to `end`. Reading a row takes about as long as a hundred more columns would. */
static PetscErrorCode take_pieces(compression *c, int64_t end, monitor *m)
{
  const row_reader *r = &c->reader;
  const double piece_flops = 2. * PIECE_HEIGHT * (double)r->width * (double)(r->width + 2 * c->targets + 100);
  while (r->next < end) {
    const int64_t stop = min64(end, r->next + (int64_t)ceil(POLL_FLOPS / piece_flops));
    PetscErrorCode outcome = OK;
    while (!outcome && r->next < stop) outcome = take_piece(c);
    TRY(agree(matrix_comm(r->A), outcome));
    TRY(poll_fraction(m, (double)r->next / (double)r->pieces));
  }
  return OK;
}

/* A binary tree, which ends on the first process. Each triangle is sent some rows at a time. */
static PetscErrorCode merge_triangles(compression *c, monitor *m)
{
  const layout *l = c->reader.A->rows;
  const int64_t n = c->reader.width, targets = c->targets;
  const int64_t height = max64(1, min64(min64(MERGED, n), (1 << 26) / (n + targets)));
  SCRATCH(double, message, height *(n + targets));
  for (int distance = 1; distance < l->processes; distance *= 2)
    for (int64_t first = 0; first < n; first += height) {
      const int64_t rows = min64(height, n - first);
      const int place = l->process % (2 * distance), size = (int)(rows * (n + targets));
      double *data = message + rows * n;
      if (place == distance) {
        memcpy(message, c->square + first * n, (size_t)(rows * n) * sizeof *data);
        memcpy(data, c->data + first * targets, (size_t)(rows * targets) * sizeof *data);
        TRY_MPI(MPI_Send(message, size, MPI_DOUBLE, l->process - distance, TAG, l->comm));
      } else if (place == 0 && l->process + distance < l->processes) {
        TRY_MPI(MPI_Recv(message, size, MPI_DOUBLE, l->process + distance, TAG, l->comm, MPI_STATUS_IGNORE));
        TRY(absorb(c, rows, first, message, data));
      }
      TRY(poll_fraction(m, 1));
    }
  return OK;
}

PetscErrorCode compress_to_triangle(const matrix *A, const block *B, const double *occupied, monitor *m,
                                    block *R, block *data, double *outside)
{
  SCOPED(compression_destroy) compression c = {.outside = outside};
  TRY(row_reader_create(A, B, occupied, &c.reader));
  const int64_t n = c.reader.width;
  c.targets = c.reader.B ? B->width : 0;
  NEW(c.square, n * n);
  NEW(c.strips, PIECE_HEIGHT * (n + STRIP));
  NEW(c.data, n * c.targets + 1);
  TRY(PetscArrayzero(outside, c.targets));
  TRY(take_pieces(&c, c.reader.pieces, m));
  row_reader_destroy(&c.reader);
  TRY(merge_triangles(&c, m));

  EVEN_LAYOUT(even, matrix_comm(A), n);
  SCOPED(layout_destroy) layout *root = NULL;
  TRY(layout_from_count(even->comm, even->process == 0 ? n : 0, &root));
  TRY(block_move(&(block){root, n, c.square}, even, R));
  if (!c.targets) return OK;
  TRY(sum_all(even->comm, c.targets, outside));
  return block_move(&(block){root, c.targets, c.data}, even, data);
}

/* Columns ascend, so this fills the upper triangle. */
static void add_sparse_row(void *context, int64_t row, int64_t count, const int64_t *columns,
                           const double *values)
{
  (void)row;
  const compression *c = context;
  for (int64_t i = 0; i < count; i++) {
    double *sums = c->square + columns[i] * c->reader.width;
    for (int64_t j = i; j < count; j++) sums[columns[j]] += values[i] * values[j];
  }
}

/* A very sparse A is summed from its nonzeros alone. Otherwise the sample is twice as many rows as columns.
 * They raise the condition number about 35-fold, and pivots understate it by more. Rows in a special order
 * can mislead, which costs time and no accuracy. */
PetscErrorCode compress_to_gram(const matrix *A, const double *occupied, int64_t rank, double tolerance,
                                monitor *m, block *G)
{
  SCOPED(compression_destroy) compression c = {0};
  TRY(row_reader_create(A, NULL, occupied, &c.reader));
  const int64_t n = c.reader.width;
  const bool sparse = !c.reader.wide && matrix_has_sparse_rows(A) &&
                      (double)A->nonzeros < 0.05 * (double)A->rows->size * (double)n;
  EVEN_LAYOUT(even, matrix_comm(A), n);
  NEW(c.square, n * n);
  if (rank && !sparse && c.reader.pieces * PIECE_HEIGHT >= 4 * n) {
    int found;
    TRY(take_pieces(&c, (2 * n + PIECE_HEIGHT - 1) / PIECE_HEIGHT, m));
    TRY(gram_rank((int)n, c.square, tolerance, &found));
    TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &found, 1, MPI_INT, MPI_MAX, even->comm));
    if (found < rank) return OK;
  }
  TRY(sparse ? matrix_visit_rows(A, add_sparse_row, &c) : take_pieces(&c, c.reader.pieces, m));
  row_reader_destroy(&c.reader);
  TRY(sum_all(even->comm, n * n, c.square));
  gram_mirror((int)n, c.square);
  return block_duplicate(&(block){even, n, c.square + even->first * n}, G);
}
