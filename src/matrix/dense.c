/* Dense rows: stored, borrowed, or fetched from a source on every pass. Products go a panel at a time. */
#include "matrix/matrix.h"

enum { REPLICATED = 1 << 21 }; /* doubles of X that a process holds at once, where it can choose */
enum { STREAMED_ROWS, PRODUCTS, WHOLE_X, WHOLE_Z }; /* workspaces */

typedef struct {
  block owned;
  const double *values;
  row_source source;
} dense;

static PetscErrorCode get_rows(const matrix *A, int64_t first, int64_t count, double *buffer,
                               const double **rows)
{
  const dense *d = A->data;
  const int64_t n = A->columns->size;
  *rows = d->source.read ? buffer : d->values + first * n;
  if (!d->source.read || !count) return OK;
  TRY(d->source.read(d->source.context, A->rows->first + first, count, buffer));
  for (matrix *M = (matrix *)A; first <= M->hashed_rows && M->hashed_rows < first + count; M->hashed_rows++)
    M->row_digests +=
        row_digest(A->rows->first + M->hashed_rows, n, NULL, buffer + (M->hashed_rows - first) * n);
  return OK;
}

/* One pass over the local rows, for `width` columns of Y from `column`. X and Z are whole, n x width:
 * Y = A X if there is an X, then the step if there is one, then Z += A^T Y if there is a Z. */
static PetscErrorCode pass(const matrix *A, const fused_step *step, int64_t column, int64_t width,
                           const double *X, block *Y, double *Z)
{
  const int64_t n = A->columns->size;
  const bool streamed = A->storage == TIKHO_STREAMED;
  const int64_t wanted =
      step || streamed ? max64(CACHED_DOUBLES / max64(1, n), min64(2 * width, 256)) : GEMM_TALLEST;
  const int64_t height = max64(1, min64(wanted, A->rows->count));
  double *buffer, *products;
  TRY(matrix_workspace(A, STREAMED_ROWS, streamed ? height * n : 0, &buffer));
  TRY(matrix_workspace(A, PRODUCTS, step ? height * width : 0, &products));
  for (int64_t first = 0; first < A->rows->count; first += height) {
    const int64_t count = min64(height, A->rows->count - first), stride = step ? width : Y->width;
    double *y = step ? products : block_row(Y, first) + column;
    const double *rows;
    TRY(get_rows(A, first, count, buffer, &rows));
    if (X) TRY(gemm(PLAIN, PLAIN, count, width, n, 1, rows, n, X, width, 0, y, stride));
    if (step) fused_step_update(step, first, count, Y, products);
    if (Z) TRY(gemm(TRANSPOSED, PLAIN, n, width, count, 1, rows, n, y, stride, 1, Z, width));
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
  return create(owned.rows, owned.width, (dense){.owned = owned, .values = owned.values}, out);
}

PetscErrorCode matrix_from_source(const layout *rows, int64_t n, row_source source, matrix **out)
{
  return create(rows, n, (dense){.source = source}, out);
}

PetscErrorCode matrix_borrow_rows(MPI_Comm comm, int64_t local_rows, int64_t columns, const double *values,
                                  matrix **out)
{
  double widths[] = {(double)columns, -(double)columns};
  TRY(reduce_all(comm, MPI_MAX, 2, widths));
  if (widths[0] != -widths[1]) return refuse("the processes disagree on the number of columns");
  const bool valid = local_rows >= 0 && columns >= 0 && (values || !local_rows || !columns);
  TRY(agree(comm, valid ? OK : refuse("a matrix needs sizes that are not negative, and values")));
  COUNTED_LAYOUT(rows, comm, local_rows);
  TRY(create(rows, columns, (dense){.values = values}, out));
  (*out)->borrowed = true;
  return OK;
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
