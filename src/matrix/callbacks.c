/* A matrix that a caller's two functions apply, one vector at a time. */
#include "matrix/matrix.h"

enum { UNKNOWNS, DATA }; /* workspaces */

typedef struct {
  tikho_product multiply, multiply_transposed;
  void *context;
  bool whole; /* the functions take and give all the unknowns, and not only this process's */
} callbacks;

/* The vectors that a function sees. `own` is this process's part of x. */
typedef struct {
  double *x;
  int64_t length;
  block own, y;
} arguments;

static PetscErrorCode arguments_for(const matrix *A, arguments *out)
{
  const callbacks *c = A->data;
  out->length = c->whole ? A->columns->size : A->columns->count;
  TRY(matrix_workspace(A, UNKNOWNS, out->length, &out->x));
  out->own = (block){A->columns, 1, out->x + (c->whole ? A->columns->first : 0)};
  return matrix_work_block(A, DATA, A->rows, 1, &out->y);
}

static PetscErrorCode call(const matrix *A, tikho_product product, const double *in, double *out)
{
  const int code = product(((const callbacks *)A->data)->context, in, out);
  return agree(matrix_comm(A), code ? refuse("the callback for a product returned %d", code) : OK);
}

static PetscErrorCode multiply(const matrix *A, const block *X, block *Y)
{
  const callbacks *c = A->data;
  arguments a;
  TRY(arguments_for(A, &a));
  for (int64_t j = 0; j < X->width; j++) {
    if (c->whole) TRY(PetscArrayzero(a.x, a.length));
    block_copy_columns(X, j, 1, &a.own, 0);
    if (c->whole) TRY(sum_all(matrix_comm(A), a.length, a.x));
    TRY(call(A, c->multiply, a.x, a.y.values));
    block_copy_columns(&a.y, 0, 1, Y, j);
  }
  return OK;
}

static PetscErrorCode multiply_transposed(const matrix *A, const block *Y, block *X)
{
  const callbacks *c = A->data;
  arguments a;
  TRY(arguments_for(A, &a));
  for (int64_t j = 0; j < Y->width; j++) {
    block_copy_columns(Y, j, 1, &a.y, 0);
    TRY(call(A, c->multiply_transposed, a.y.values, a.x));
    if (c->whole) TRY(sum_all(matrix_comm(A), a.length, a.x));
    block_copy_columns(&a.own, 0, 1, X, j);
  }
  return OK;
}

static PetscErrorCode apply(const matrix *A, const fused_step *step, const block *X, block *Y, block *Z)
{
  if (step) return matrix_step_unfused(A, step, X, Y, Z);
  return X ? multiply(A, X, Y) : multiply_transposed(A, Y, Z);
}

static PetscErrorCode destroy(void *data)
{
  return PetscFree(data);
}

static PetscErrorCode create(MPI_Comm comm, int64_t local_rows, int64_t n, int64_t local_columns,
                             callbacks given, matrix **out)
{
  static const matrix_kind kind = {.apply = apply, .destroy = destroy};
  TRY(matrix_check_sizes(comm, local_rows, n));
  TRY(agree(comm, given.multiply && given.multiply_transposed
                      ? OK
                      : refuse("a matrix needs both of its products")));
  COUNTED_LAYOUT(rows, comm, local_rows);
  COUNTED_LAYOUT(columns, comm, max64(0, local_columns));
  const bool divided = given.whole ? columns->size == 0 : local_columns >= 0 && columns->size == n;
  TRY(agree(
      comm,
      divided ? OK
              : refuse("the processes' local columns must add up to %" PRId64 ", or all be TIKHO_UNSET", n)));
  callbacks *c;
  NEW(c, 1);
  *c = given;
  TRY(matrix_create(&kind, TIKHO_MATRIX_FREE, rows, c->whole ? NULL : columns, n, 0, c, out));
  (*out)->borrowed = true;
  return OK;
}

PetscErrorCode tikho_matrix_from_products(tikho_comm comm, int64_t local_rows, int64_t columns,
                                          int64_t local_columns, tikho_product forward,
                                          tikho_product transposed, void *context, matrix **out)
{
  const callbacks given = {forward, transposed, context, .whole = local_columns == TIKHO_UNSET};
  communicator own;
  TRY(communicator_of_handle(comm, &own));
  return matrix_keep_communicator(create(own.comm, local_rows, columns, local_columns, given, out), own, out);
}
