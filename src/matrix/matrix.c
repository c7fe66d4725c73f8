/* What all kinds of matrix share, and the operations that a kind may leave to us. */
#include "matrix/matrix.h"

/* Only an iteration gains from keeping workspaces, and elsewhere they would raise the peak memory. So those
 * of more doubles than SMALL are freed after each of a matrix's first products, and those above LARGE after
 * any product with more vectors than NARROW. */
enum { FIRST_PRODUCTS = 16, NARROW = 8, SMALL = 1 << 17, LARGE = 1 << 20 };

PetscErrorCode matrix_create(const matrix_kind *kind, tikho_storage storage, const layout *rows,
                             const layout *columns, int64_t n, int64_t nonzeros, void *data, matrix **out)
{
  NEW(*out, 1);
  **out = (matrix){.kind = *kind,
                   .storage = storage,
                   .rows = layout_share(rows),
                   .nonzeros = nonzeros,
                   .data = data,
                   .references = 1};
  if (!columns) return layout_even(rows->comm, n, &(*out)->columns);
  (*out)->columns = layout_share(columns);
  return OK;
}

PetscErrorCode matrix_wrap(const matrix_kind *kind, void *data, matrix **M)
{
  matrix *inner = *M;
  TRY(matrix_create(kind, TIKHO_MATRIX_FREE, inner->rows, inner->columns, 0, inner->nonzeros, data, M));
  if (!matrix_has_entries(inner)) (*M)->kind.get_rows = NULL;
  if (!matrix_has_sparse_rows(inner)) (*M)->kind.visit_rows = NULL;
  if (matrix_has_entries(*M)) (*M)->storage = inner->storage;
  (*M)->inner = inner;
  return OK;
}

matrix *matrix_share(const matrix *A)
{
  matrix *shared = (matrix *)A;
  shared->references++;
  return shared;
}

PetscErrorCode matrix_workspace(const matrix *A, int index, int64_t count, double **out)
{
  workspace *w = (workspace *)&A->work[index];
  if (count >= w->capacity) {
    FREE(w->values);
    w->capacity = count + 1;
    TRY(PetscMalloc1((size_t)w->capacity, &w->values));
  }
  *out = w->values;
  return OK;
}

PetscErrorCode matrix_work_block(const matrix *A, int index, layout *rows, int64_t width, block *out)
{
  *out = (block){.rows = rows, .width = width};
  return matrix_workspace(A, index, block_local_size(out), &out->values);
}

static void free_workspaces(const matrix *A, int64_t least_capacity)
{
  for (workspace *w = (workspace *)A->work; w < A->work + WORKSPACES; w++) {
    if (w->capacity < least_capacity) continue;
    free_scratch(&w->values);
    w->capacity = 0;
  }
}

/* NOLINTNEXTLINE(misc-no-recursion): down a composition */
PetscErrorCode tikho_matrix_destroy(matrix **A)
{
  matrix *M = *A;
  *A = NULL;
  if (!M || --M->references) return OK;
  if (M->kind.destroy) TRY(M->kind.destroy(M->data));
  TRY(tikho_matrix_destroy(&M->inner));
  free_workspaces(M, 0);
  layout_destroy(&M->rows);
  layout_destroy(&M->columns);
  TRY(PetscContainerDestroy(&M->comm_holder));
  return PetscFree(M);
}

PetscErrorCode matrix_multiply(const matrix *A, const block *X, block *Y)
{
  return matrix_step(A, NULL, X, Y, NULL);
}

PetscErrorCode matrix_multiply_transposed(const matrix *A, const block *Y, block *X)
{
  return matrix_step(A, NULL, NULL, (block *)Y, X);
}

/* Columns [column, column + lanes). Inlined with a constant number of lanes, the sums stay in registers. */
static inline __attribute__((always_inline)) void update_lanes(const fused_step *step, int64_t first,
                                                               int64_t count, int64_t column, int lanes,
                                                               block *U, double *products)
{
  double shift[8], keep[8], squares[8] = {0};
  for (int j = 0; j < lanes; j++) {
    shift[j] = step->shift ? step->shift[column + j] : 0;
    keep[j] = step->keep ? step->keep[column + j] : 0;
  }
  for (int64_t i = 0; i < count; i++) {
    const double scale = step->row_scale ? step->row_scale[first + i] : 1;
    double *restrict u = block_row(U, first + i) + column;
    double *restrict product = products + i * U->width + column;
    for (int j = 0; j < lanes; j++) {
      u[j] = scale * (product[j] - shift[j]) - keep[j] * u[j];
      squares[j] += u[j] * u[j];
      product[j] = scale * u[j];
    }
  }
  for (int j = 0; j < lanes; j++) step->squares[column + j] += squares[j];
}

VECTORISED void fused_step_update(const fused_step *step, int64_t first, int64_t count, block *U,
                                  double *products)
{
  enum { HEIGHT = 64 }; /* rows that stay in cache while their columns take turns */
  for (int64_t i = 0; i < count; i += HEIGHT) {
    const int64_t height = min64(HEIGHT, count - i);
    double *panel = products + i * U->width;
    int64_t j = 0;
    for (; j + 8 <= U->width; j += 8) update_lanes(step, first + i, height, j, 8, U, panel);
    for (; j + 2 <= U->width; j += 2) update_lanes(step, first + i, height, j, 2, U, panel);
    if (j < U->width) update_lanes(step, first + i, height, j, 1, U, panel);
  }
}

PetscErrorCode matrix_step_unfused(const matrix *A, const fused_step *step, const block *V, block *U,
                                   block *Z)
{
  block products;
  TRY(matrix_work_block(A, WORKSPACES - 1, A->rows, V->width, &products));
  TRY(A->kind.apply(A, NULL, V, &products, NULL));
  fused_step_update(step, 0, A->rows->count, U, products.values);
  return A->kind.apply(A, NULL, NULL, &products, Z);
}

PetscErrorCode matrix_step(const matrix *A, const fused_step *step, const block *V, block *U, block *Z)
{
  for (int64_t j = 0; step && j < U->width; j++) step->squares[j] = 0;
  const PetscErrorCode outcome = A->kind.apply(A, step, V, U, Z);
  if (((matrix *)A)->products++ < FIRST_PRODUCTS) free_workspaces(A, SMALL);
  if (U->width > NARROW) free_workspaces(A, LARGE);
  return outcome;
}

PetscErrorCode matrix_get_rows(const matrix *A, int64_t first, int64_t count, double *buffer,
                               const double **rows)
{
  ENSURE(matrix_has_entries(A), "a matrix-free operator has no rows");
  return A->kind.get_rows(A, first, count, buffer, rows);
}

PetscErrorCode matrix_visit_rows(const matrix *A, row_visitor visit, void *context)
{
  if (A->kind.visit_rows) return A->kind.visit_rows(A, visit, context);
  const int64_t n = A->columns->size, height = max64(1, min64(A->rows->count, CACHED_DOUBLES / max64(1, n)));
  SCRATCH(double, buffer, height *n);
  for (int64_t first = 0; first < A->rows->count; first += height) {
    const int64_t count = min64(height, A->rows->count - first);
    const double *rows;
    TRY(matrix_get_rows(A, first, count, buffer, &rows));
    for (int64_t i = 0; i < count; i++) visit(context, first + i, n, NULL, rows + i * n);
  }
  return OK;
}

PetscErrorCode matrix_to_block(const matrix *A, const layout *rows, block *out)
{
  enum { BATCH = 32 }; /* columns of the identity by which a matrix-free A is multiplied at once */
  SCRATCH_BLOCK(own, A->rows, A->columns->size);
  const double *entries = own.values;
  if (matrix_has_entries(A))
    TRY(agree(matrix_comm(A), matrix_get_rows(A, 0, A->rows->count, own.values, &entries)));
  if (entries != own.values && A->rows->count)
    TRY(PetscArraycpy(own.values, entries, block_local_size(&own)));
  for (int64_t first = 0; !matrix_has_entries(A) && first < own.width; first += BATCH) {
    EMPTY_BLOCK(identity);
    EMPTY_BLOCK(image);
    TRY(block_identity(A->columns, first, min64(BATCH, own.width - first), &identity));
    TRY(matrix_product(A, PLAIN, &identity, &image));
    block_copy_columns(&image, 0, image.width, &own, first);
  }
  if (rows && !layout_equal(rows, A->rows)) return block_move(&own, rows, out);
  *out = (block){layout_share(rows ? rows : A->rows), own.width, own.values};
  own.values = NULL;
  return OK;
}

tikho_outline matrix_outline(const matrix *A)
{
  return (tikho_outline){.m = A->rows->size,
                         .n = A->columns->size,
                         .nonzeros = A->nonzeros,
                         .storage = A->storage,
                         .processes = A->rows->processes};
}

double matrix_stored_bytes(const tikho_outline *o)
{
  if (o->storage == TIKHO_SPARSE) return 12 * (double)o->nonzeros + 8 * (double)o->m;
  return o->storage == TIKHO_DENSE ? 8 * (double)o->m * (double)o->n : 0;
}

PetscErrorCode normal_product(const matrix *M, const block *X, block *Y, block *Z, double *squares)
{
  return matrix_step(M, &(fused_step){.squares = squares}, X, Y, Z);
}

PetscErrorCode matrix_product(const matrix *A, orientation op, const block *X, block *Y)
{
  TRY(block_create(op == PLAIN ? A->rows : A->columns, X->width, Y));
  if (X->width == 0 || A->columns->size == 0) return OK;
  return op == PLAIN ? matrix_multiply(A, X, Y) : matrix_multiply_transposed(A, X, Y);
}
