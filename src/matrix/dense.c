/* Dense rows: stored, borrowed, or fetched from a source on every pass. Products go a panel at a time. */
#include "matrix/matrix.h"
#include "matrix/strided.h"

enum { REPLICATED = 1 << 21 }; /* doubles of X that a process holds at once, where it can choose */
enum { STREAMED_ROWS, PRODUCTS, WHOLE_X, WHOLE_Z }; /* workspaces */

typedef struct {
  block owned;
  strided array; /* unless there is a source */
  row_source source;
} dense;

static PetscErrorCode get_rows(const matrix *A, int64_t first, int64_t count, double *buffer,
                               const double **rows)
{
  const dense *d = A->data;
  const strided *a = &d->array;
  const int64_t n = A->columns->size;
  const bool ready = a->values && a->type == TIKHO_FLOAT64 && a->row_stride == n && a->column_stride == 1;
  *rows = ready ? (const double *)a->values + first * n : buffer;
  if (a->values && !ready) strided_read(a, first, count, n, buffer);
  if (!d->source.read || !count) return OK;
  TRY(d->source.read(d->source.context, A->rows->first + first, count, buffer));
  for (matrix *M = (matrix *)A; first <= M->hashed_rows && M->hashed_rows < first + count; M->hashed_rows++)
    M->row_digests +=
        row_digest(A->rows->first + M->hashed_rows, n, NULL, buffer + (M->hashed_rows - first) * n);
  return OK;
}

/* Rows as BLAS can take them: row-major, or the transpose of that. */
typedef struct {
  const double *values;
  orientation op;
  int64_t stride;
} panel;

/* All the local rows, if BLAS can read them where they lie; else a panel without values. */
static panel in_place(const matrix *A)
{
  const strided *a = &((const dense *)A->data)->array;
  if (a->type != TIKHO_FLOAT64 || max64(a->row_stride, a->column_stride) > INT32_MAX) return (panel){0};
  if (a->column_stride == 1 && a->row_stride >= A->columns->size)
    return (panel){a->values, PLAIN, a->row_stride};
  if (a->row_stride == 1 && a->column_stride >= A->rows->count)
    return (panel){a->values, TRANSPOSED, a->column_stride};
  return (panel){0};
}

/* A step or a buffer wants a panel that stays in cache. One of columns needs long runs of each. */
static int64_t panel_height(const matrix *A, bool cached, int64_t width)
{
  const int64_t run = ((const dense *)A->data)->array.column_stride > 1 ? 128 : 1;
  const int64_t small = max64(CACHED_DOUBLES / max64(1, A->columns->size), max64(run, min64(2 * width, 256)));
  return max64(1, min64(cached ? small : GEMM_TALLEST, A->rows->count));
}

/* One pass over the local rows, for `width` columns of Y from `column`. X and Z are whole, n x width:
 * Y = A X if there is an X, then the step if there is one, then Z += A^T Y if there is a Z. */
static PetscErrorCode pass(const matrix *A, const fused_step *step, int64_t column, int64_t width,
                           const double *X, block *Y, double *Z)
{
  const panel all = in_place(A);
  const int64_t n = A->columns->size, height = panel_height(A, step || !all.values, width);
  double *buffer, *products;
  TRY(matrix_workspace(A, STREAMED_ROWS, all.values ? 0 : height * n, &buffer));
  TRY(matrix_workspace(A, PRODUCTS, step ? height * width : 0, &products));
  for (int64_t first = 0; first < A->rows->count; first += height) {
    const int64_t count = min64(height, A->rows->count - first), stride = step ? width : Y->width;
    double *y = step ? products : block_row(Y, first) + column;
    panel p = all.values ? all : (panel){.op = PLAIN, .stride = n};
    if (all.values)
      p.values += p.op == PLAIN ? first * p.stride : first;
    else
      TRY(get_rows(A, first, count, buffer, &p.values));
    const orientation opposite = p.op == PLAIN ? TRANSPOSED : PLAIN;
    if (X) TRY(gemm(p.op, PLAIN, count, width, n, 1, p.values, p.stride, X, width, 0, y, stride));
    if (step) fused_step_update(step, first, count, Y, products);
    if (Z) TRY(gemm(opposite, PLAIN, n, width, count, 1, p.values, p.stride, y, stride, 1, Z, width));
  }
  return OK;
}

/* Replicates some columns of X, makes the pass, and sums the same columns of Z. Either may be NULL. */
static PetscErrorCode apply_batch(const matrix *A, const fused_step *step, int64_t column, int64_t width,
                                  const block *X, block *Y, block *Z)
{
  layout *l = A->columns;
  const int64_t size = l->size * width;
  double *whole_x = NULL, *whole_z = NULL;
  if (X) {
    TRY(matrix_workspace(A, WHOLE_X, size, &whole_x));
    TRY(PetscArrayzero(whole_x, size));
    block_copy_columns(X, column, width, &(block){l, width, whole_x + l->first * width}, 0);
    TRY(sum_all(l->comm, size, whole_x));
  }
  if (Z) TRY(matrix_workspace(A, WHOLE_Z, size, &whole_z));
  if (Z) TRY(PetscArrayzero(whole_z, size));
  const PetscErrorCode outcome = pass(A, step, column, width, whole_x, Y, whole_z);
  TRY(A->storage == TIKHO_STREAMED ? agree(l->comm, outcome) : outcome);
  if (!Z) return OK;
  TRY(sum_all(l->comm, size, whole_z));
  block_copy_columns(&(block){l, width, whole_z + l->first * width}, 0, width, Z, column);
  return OK;
}

static PetscErrorCode apply(const matrix *A, const fused_step *step, const block *X, block *Y, block *Z)
{
  const int64_t batch = step ? Y->width : max64(32, REPLICATED / max64(1, A->columns->size));
  for (int64_t column = 0; column < Y->width; column += batch)
    TRY(apply_batch(A, step, column, min64(batch, Y->width - column), X, Y, Z));
  return OK;
}

static PetscErrorCode destroy(void *data)
{
  dense *d = data;
  if (d->source.destroy) TRY(d->source.destroy(d->source.context));
  block_destroy(&d->owned);
  return PetscFree(d);
}

static PetscErrorCode create(const layout *rows, int64_t n, dense contents, matrix **out)
{
  static const matrix_kind kind = {.apply = apply, .get_rows = get_rows, .destroy = destroy};
  dense *d;
  NEW(d, 1);
  *d = contents;
  return matrix_create(&kind, d->source.read ? TIKHO_STREAMED : TIKHO_DENSE, rows, NULL, n, rows->size * n, d,
                       out);
}

PetscErrorCode matrix_from_block(block *values, matrix **out)
{
  const block owned = *values;
  *values = (block){0};
  return create(owned.rows, owned.width,
                (dense){.owned = owned, .array = {owned.values, TIKHO_FLOAT64, owned.width, 1}}, out);
}

PetscErrorCode matrix_from_source(const layout *rows, int64_t n, row_source source, matrix **out)
{
  return create(rows, n, (dense){.source = source}, out);
}

static PetscErrorCode borrow(MPI_Comm comm, int64_t local_rows, int64_t columns, strided array, matrix **out)
{
  TRY(matrix_check_sizes(comm, local_rows, columns));
  const bool valid = is_known_type(array.type) && (array.values || !local_rows || !columns);
  TRY(agree(comm, valid ? OK : refuse("a matrix needs values, of a known type")));
  if (columns == 1) array.column_stride = 1;
  COUNTED_LAYOUT(rows, comm, local_rows);
  TRY(create(rows, columns, (dense){.array = array}, out));
  (*out)->borrowed = true;
  return OK;
}

PetscErrorCode matrix_borrow_rows(MPI_Comm comm, int64_t local_rows, int64_t columns, const double *values,
                                  matrix **out)
{
  return borrow(comm, local_rows, columns, (strided){values, TIKHO_FLOAT64, columns, 1}, out);
}

PetscErrorCode tikho_matrix_from_dense(tikho_comm comm, int64_t local_rows, int64_t columns, tikho_type type,
                                       const void *values, int64_t row_stride, int64_t column_stride,
                                       matrix **out)
{
  const strided array = {values, type, row_stride, column_stride};
  communicator own;
  TRY(communicator_of_handle(comm, &own));
  return matrix_keep_communicator(borrow(own.comm, local_rows, columns, array, out), own, out);
}

PetscErrorCode tikho_matrix_from_rows(MPI_Comm callers, int64_t local_rows, int64_t columns,
                                      const double *values, matrix **out)
{
  communicator own;
  TRY(communicator_duplicate(callers, &own));
  return matrix_keep_communicator(matrix_borrow_rows(own.comm, local_rows, columns, values, out), own, out);
}

PetscErrorCode tikho_matrix_from_constant(MPI_Comm callers, double value, matrix **out)
{
  communicator own;
  TRY(communicator_duplicate(callers, &own));
  EVEN_LAYOUT(rows, own.comm, 1);
  SCRATCH_BLOCK(constant, rows, 1);
  constant.values[0] = value;
  return matrix_keep_communicator(matrix_from_block(&constant, out), own, out);
}
