#include "dense/compression.h"

#include "linalg/lapack.h"
#include "parallel/redistribute.h"

/* A panel and a strip of PIECE_HEIGHT rows stay in cache together. Their products are also small enough for
 * OpenBLAS to run without first copying the operands, which makes the QR half as fast again. */
enum {
  PANEL = 32,   /* columns that are eliminated at a time */
  STRIP = 64,   /* and updated at a time */
  MERGED = 256, /* rows of another process's triangle in one message */
  POLLS = 4,    /* in a pass over A, at least */
  TAG = 7202,
};

/* The doubles of a square, with what follows it. */
static int64_t sums_size(const compression *c)
{
  return c->reader.width * (c->reader.width + c->targets) + c->targets;
}

PetscErrorCode compression_create(compression_kind kind, const matrix *A, const block *B,
                                  const double *occupied, compression *out)
{
  *out = (compression){0};
  TRY(row_reader_create(A, kind == TRIANGLE ? B : NULL, occupied, &out->reader));
  const int64_t n = out->reader.width;
  out->targets = out->reader.B ? B->width : 0;
  NEW(out->square, sums_size(out));
  out->data = out->square + n * n;
  out->outside = out->data + n * out->targets;
  if (kind == TRIANGLE) NEW(out->strips, PIECE_HEIGHT * (n + STRIP));
  return OK;
}

void compression_destroy(compression *c)
{
  row_reader_destroy(&c->reader);
  free_scratch(&c->square);
  free_scratch(&c->strips);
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
  const int64_t between_polls = (int64_t)ceil(fmin(POLL_FLOPS / piece_flops, (double)r->pieces / POLLS));
  while (r->next < end) {
    const int64_t stop = min64(end, r->next + between_polls);
    PetscErrorCode outcome = OK;
    double fresh = !r->taken.values; /* whether any row was new, after a checkpoint */
    while (!outcome && r->next < stop) {
      outcome = take_piece(c);
      fresh += (double)r->count;
    }
    TRY(agree(matrix_comm(r->A), outcome));
    if (r->taken.values) TRY(sum_all(matrix_comm(r->A), 1, &fresh));
    if (fresh > 0) TRY(poll_fraction(m, (double)r->next / (double)r->pieces));
  }
  return OK;
}

/* How many rows of another triangle are taken in at a time. */
static int64_t merged_height(const compression *c)
{
  const int64_t n = c->reader.width;
  return max64(1, min64(min64(MERGED, n), (1 << 26) / (n + c->targets)));
}

static bool is_zero(int64_t count, const double *values)
{
  for (int64_t i = 0; i < count; i++)
    if (values[i] != 0) return false;
  return true;
}

/* Takes in rows of another square from row `first` on, which are followed by their data. */
static PetscErrorCode merge_rows(compression *c, int64_t first, int64_t rows, double *values)
{
  const int64_t n = c->reader.width;
  if (is_zero(rows * (n + c->targets), values)) return OK;
  if (c->strips) return absorb(c, rows, first, values, values + rows * n);
  for (int64_t i = 0; i < rows * n; i++) c->square[first * n + i] += values[i];
  return OK;
}

/* A binary tree, which ends on the first process. Each triangle is sent some rows at a time, and loses them.
 */
static PetscErrorCode merge_triangles(compression *c, monitor *m)
{
  const layout *l = c->reader.A->rows;
  const int64_t n = c->reader.width, targets = c->targets, height = merged_height(c);
  SCRATCH(double, message, height *(n + targets));
  int64_t turn = 0;
  for (int distance = 1; distance < l->processes; distance *= 2)
    for (int64_t first = 0; first < n; first += height) {
      if (turn++ < c->merged) continue;
      const int64_t rows = min64(height, n - first);
      const int place = l->process % (2 * distance), size = (int)(rows * (n + targets));
      double *data = message + rows * n;
      if (place == distance) {
        memcpy(message, c->square + first * n, (size_t)(rows * n) * sizeof *data);
        memcpy(data, c->data + first * targets, (size_t)(rows * targets) * sizeof *data);
        TRY_MPI(MPI_Send(message, size, MPI_DOUBLE, l->process - distance, TAG, l->comm));
        TRY(PetscArrayzero(c->square + first * n, rows * n));
        TRY(PetscArrayzero(c->data + first * targets, rows * targets));
      } else if (place == 0 && l->process + distance < l->processes) {
        TRY_MPI(MPI_Recv(message, size, MPI_DOUBLE, l->process + distance, TAG, l->comm, MPI_STATUS_IGNORE));
        TRY(merge_rows(c, first, rows, message));
      }
      c->merged = turn;
      TRY(poll_fraction(m, 1));
    }
  return OK;
}

PetscErrorCode compress_to_triangle(compression *c, monitor *m, block *R, block *data, double *outside)
{
  const int64_t n = c->reader.width;
  TRY(take_pieces(c, c->reader.pieces, m));
  row_reader_destroy(&c->reader);
  TRY(merge_triangles(c, m));

  EVEN_LAYOUT(even, matrix_comm(c->reader.A), n);
  COUNTED_LAYOUT(root, even->comm, even->process == 0 ? n : 0);
  TRY(block_move(&(block){root, n, c->square}, even, R));
  if (!c->targets) return OK;
  TRY(PetscArraycpy(outside, c->outside, c->targets));
  TRY(sum_all(even->comm, c->targets, outside));
  return block_move(&(block){root, c->targets, c->data}, even, data);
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
PetscErrorCode compress_to_gram(compression *c, int64_t rank, double tolerance, monitor *m, block *G)
{
  const matrix *A = c->reader.A;
  const int64_t n = c->reader.width;
  const bool sparse = !c->reader.wide && !c->reader.taken.values && matrix_has_sparse_rows(A) &&
                      (double)A->nonzeros < 0.05 * (double)A->rows->size * (double)n;
  EVEN_LAYOUT(even, matrix_comm(A), n);
  if (rank && !sparse && c->reader.pieces * PIECE_HEIGHT >= 4 * n) {
    int found;
    TRY(take_pieces(c, (2 * n + PIECE_HEIGHT - 1) / PIECE_HEIGHT, m));
    TRY(gram_rank((int)n, c->square, tolerance, &found));
    TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &found, 1, MPI_INT, MPI_MAX, even->comm));
    if (found < rank) return OK;
  }
  TRY(sparse ? matrix_visit_rows(A, add_sparse_row, c) : take_pieces(c, c->reader.pieces, m));
  row_reader_destroy(&c->reader);
  TRY(sum_all(even->comm, n * n, c->square));
  gram_mirror((int)n, c->square);
  return block_duplicate(&(block){even, n, c->square + even->first * n}, G);
}

/* ---- Checkpoints hold the square of each process, unmerged, so that writing one changes no bit. ---- */

/* Merges in the square that starts at this double of the record. A process with none to read only keeps
 * step. */
static PetscErrorCode read_further_square(compression *c, int64_t start, bool present, store *s)
{
  const int64_t n = c->reader.width, targets = c->targets, height = merged_height(c), word = sizeof(double);
  SCRATCH(double, values, height *(n + targets));
  for (int64_t first = 0; first < n; first += height) {
    const int64_t rows = present ? min64(height, n - first) : 0;
    TRY(store_piece(s, (start + first * n) * word, values, rows * n * word));
    TRY(store_piece(s, (start + n * n + first * targets) * word, values + rows * n, rows * targets * word));
    TRY(merge_rows(c, first, rows, values));
  }
  TRY(store_piece(s, (start + n * (n + targets)) * word, values, present * targets * word));
  for (int64_t t = 0; present && t < targets; t++) c->outside[t] += values[t];
  return OK;
}

PetscErrorCode compression_store(compression *c, store *s)
{
  const layout *l = c->reader.A->rows;
  const int64_t size = sums_size(c), bytes = size * (int64_t)sizeof(double);
  int64_t count = l->processes;
  TRY(row_reader_store(&c->reader, s));
  TRY(store_shared(s, "square count", &count, sizeof count));
  TRY(store_shared(s, "merged", &c->merged, sizeof c->merged));
  if (count != l->processes) c->merged = 0;
  TRY(store_begin(s, "squares", count * bytes));
  TRY(store_piece(s, l->process * bytes, c->square, l->process < count ? bytes : 0));
  for (int64_t round = l->processes; round < count; round += l->processes)
    TRY(read_further_square(c, (round + l->process) * size, round + l->process < count, s));
  return store_end(s);
}
