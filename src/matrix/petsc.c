/* Between our matrices and PETSc's. */
#include "matrix/sparse.h"

/* ---- A Mat that we know by its products ---- */

typedef struct {
  Mat mat;
  Vec x, y;
} borrowed;

static PetscErrorCode by_columns(PetscErrorCode (*product)(Mat, Vec, Vec), Mat mat, const block *from, Vec in,
                                 block *to, Vec out)
{
  for (int64_t j = 0; j < from->width; j++) {
    block column = {.rows = from->rows, .width = 1};
    TRY(VecGetArrayWrite(in, &column.values));
    block_copy_columns(from, j, 1, &column, 0);
    TRY(VecRestoreArrayWrite(in, &column.values));
    TRY(product(mat, in, out));
    const double *values;
    TRY(VecGetArrayRead(out, &values));
    block_copy_columns(&(block){to->rows, 1, (double *)values}, 0, 1, to, j);
    TRY(VecRestoreArrayRead(out, &values));
  }
  return OK;
}

static PetscErrorCode apply(const matrix *A, const fused_step *step, const block *X, block *Y, block *Z)
{
  const borrowed *b = A->data;
  if (step) return matrix_step_unfused(A, step, X, Y, Z);
  return X ? by_columns(MatMult, b->mat, X, b->x, Y, b->y)
           : by_columns(MatMultTranspose, b->mat, Y, b->y, Z, b->x);
}

static PetscErrorCode destroy(void *data)
{
  borrowed *b = data;
  TRY(VecDestroy(&b->x));
  TRY(VecDestroy(&b->y));
  TRY(MatDestroy(&b->mat));
  return PetscFree(b);
}

static PetscErrorCode borrow(Mat mat, const layout *rows, const layout *columns, matrix **out)
{
  static const matrix_kind kind = {.apply = apply, .destroy = destroy};
  PetscBool forward, backward;
  TRY(MatHasOperation(mat, MATOP_MULT, &forward));
  TRY(MatHasOperation(mat, MATOP_MULT_TRANSPOSE, &backward));
  const char *missing = forward ? "MATOP_MULT_TRANSPOSE" : "MATOP_MULT";
  TRY(agree(rows->comm,
            forward && backward ? OK : refuse("the Mat needs both products, and has no %s", missing)));
  borrowed *b;
  NEW(b, 1);
  TRY(PetscObjectReference((PetscObject)mat));
  b->mat = mat;
  TRY(MatCreateVecs(mat, &b->x, &b->y));
  TRY(matrix_create(&kind, TIKHO_MATRIX_FREE, rows, columns, columns->size, 0, b, out));
  (*out)->borrowed = true;
  return OK;
}

/* ---- Copies ---- */

static PetscErrorCode copy_sparse(Mat mat, const layout *rows, const layout *columns, matrix **out)
{
  MatInfo info;
  TRY(MatGetInfo(mat, MAT_LOCAL, &info));
  SCOPED(sparse_rows_destroy) sparse_rows copy = {0};
  TRY(sparse_rows_create(rows->count, (int64_t)info.nz_used, &copy));
  for (int64_t i = 0, at = 0; i < rows->count; copy.offsets[++i] = at) {
    const PetscInt *indices;
    const double *values;
    PetscInt count;
    TRY(MatGetRow(mat, (PetscInt)(rows->first + i), &count, &indices, &values));
    for (PetscInt k = 0; k < count; k++, at++) {
      copy.columns[at] = (int32_t)indices[k];
      copy.values[at] = values[k];
    }
    TRY(MatRestoreRow(mat, (PetscInt)(rows->first + i), &count, &indices, &values));
  }
  return matrix_from_sparse_rows(rows->comm, &copy, columns, columns->size, true, out);
}

/* In tiles, so that the rows that are written stay in cache. */
static PetscErrorCode copy_dense(Mat mat, const layout *rows, int64_t n, matrix **out)
{
  enum { TILE = 64 };
  const double *values;
  PetscInt stride;
  SCRATCH_BLOCK(copy, rows, n);
  TRY(MatDenseGetLDA(mat, &stride));
  TRY(MatDenseGetArrayRead(mat, &values));
  for (int64_t first = 0; first < rows->count; first += TILE)
    for (int64_t j = 0; j < n; j++)
      for (int64_t i = first; i < min64(first + TILE, rows->count); i++)
        block_row(&copy, i)[j] = values[j * stride + i];
  TRY(MatDenseRestoreArrayRead(mat, &values));
  return matrix_from_block(&copy, out);
}

static PetscErrorCode convert(MPI_Comm comm, Mat A, matrix **out)
{
  PetscBool assembled, sparse, dense;
  TRY(MatAssembled(A, &assembled));
  TRY(agree(comm, assembled ? OK : refuse("the Mat is not assembled")));
  TRY(PetscObjectBaseTypeCompareAny((PetscObject)A, &sparse, MATSEQAIJ, MATMPIAIJ, ""));
  TRY(PetscObjectBaseTypeCompareAny((PetscObject)A, &dense, MATSEQDENSE, MATMPIDENSE, ""));

  PetscInt m, n;
  TRY(MatGetLocalSize(A, &m, &n));
  COUNTED_LAYOUT(rows, comm, m);
  COUNTED_LAYOUT(columns, comm, n);
  if (sparse && columns->size <= SPARSE_MAX_COLUMNS) return copy_sparse(A, rows, columns, out);
  return dense ? copy_dense(A, rows, columns->size, out) : borrow(A, rows, columns, out);
}

PetscErrorCode matrix_from_petsc(MPI_Comm callers, Mat A, matrix **out)
{
  communicator own;
  TRY(communicator_duplicate(callers, &own));
  return matrix_keep_communicator(convert(own.comm, A, out), own, out);
}

PetscErrorCode tikho_matrix_from_petsc(Mat A, matrix **out)
{
  return A ? matrix_from_petsc(PetscObjectComm((PetscObject)A), A, out) : refuse("the Mat is NULL");
}

PetscErrorCode tikho_matrix_from_vec(Vec v, matrix **out)
{
  if (!v) return refuse("the Vec is NULL");
  communicator own;
  TRY(communicator_duplicate(PetscObjectComm((PetscObject)v), &own));
  PetscInt count;
  const double *values;
  TRY(VecGetLocalSize(v, &count));
  COUNTED_LAYOUT(rows, own.comm, count);
  TRY(VecGetArrayRead(v, &values));
  COPIED_BLOCK(copy, (&(block){rows, 1, (double *)values}));
  TRY(VecRestoreArrayRead(v, &values));
  return matrix_keep_communicator(matrix_from_block(&copy, out), own, out);
}

/* ---- Our matrix as a Mat ---- */

static PetscErrorCode shell_multiply(Mat shell, Vec in, Vec out)
{
  const matrix *A;
  const double *from;
  double *to;
  TRY(MatShellGetContext(shell, (void *)&A));
  TRY(VecGetArrayRead(in, &from));
  TRY(VecGetArrayWrite(out, &to));
  TRY(matrix_multiply(A, &(block){A->columns, 1, (double *)from}, &(block){A->rows, 1, to}));
  TRY(VecRestoreArrayWrite(out, &to));
  return VecRestoreArrayRead(in, &from);
}

PetscErrorCode matrix_as_shell(const matrix *A, Mat *out)
{
  const layout *rows = A->rows, *columns = A->columns;
  if (sizeof(PetscInt) < sizeof(int64_t) && max64(rows->size, columns->size) > INT32_MAX)
    return refuse("a matrix of %" PRId64 " x %" PRId64 " needs a PETSc with 64-bit indices", rows->size,
                  columns->size);
  TRY(MatCreateShell(rows->comm, (PetscInt)rows->count, (PetscInt)columns->count, (PetscInt)rows->size,
                     (PetscInt)columns->size, (void *)A, out));
  return MatShellSetOperation(*out, MATOP_MULT, (void (*)(void))shell_multiply);
}
