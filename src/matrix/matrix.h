/* A distributed matrix of any kind: rows dealt out by one layout, and the vectors it acts on by another. */
#pragma once

#include "linalg/blas.h"
#include "parallel/block.h"

typedef struct tikho_matrix matrix;

enum { CACHED_DOUBLES = 1 << 16 }; /* the size of a panel of rows that is to stay in cache */

/* One step of Golub and Kahan's bidiagonalisation (1965) for a block of vectors:
 *
 *   U <- diag(row_scale) (A V - 1 shift^T) - U diag(keep),    Z <- A^T diag(row_scale) U. */
typedef struct {
  const double *row_scale; /* for each local row; NULL means ones */
  const double *shift;     /* for each vector; NULL means zeros */
  const double *keep;      /* for each vector; NULL means zeros */
  double *squares;         /* out, for each vector: the sum of U^2 over the local rows */
} fused_step;

/* For a kind: given local rows [first, first + count) of A V, updates those rows of U and adds to the
 * squares, which start at zero. Leaves diag(row_scale) U in place of the products. */
void fused_step_update(const fused_step *step, int64_t first, int64_t count, block *U, double *products);

/* Receives the stored entries of one local row. `columns` is NULL when they are all n, in order. */
typedef void (*row_visitor)(void *context, int64_t row, int64_t count, const int64_t *columns,
                            const double *values);

/* Only `apply` is required. Collective, but for the two that give rows. */
typedef struct {
  /* The products and the step, with the arguments of matrix_step. */
  PetscErrorCode (*apply)(const matrix *A, const fused_step *step, const block *V, block *U, block *Z);
  /* Local rows [first, first + count), row-major: points *rows at its own storage, or at buffer. */
  PetscErrorCode (*get_rows)(const matrix *A, int64_t first, int64_t count, double *buffer,
                             const double **rows);
  /* Sparse kinds only; dense rows are visited through get_rows. */
  PetscErrorCode (*visit_rows)(const matrix *A, row_visitor visit, void *context);
  PetscErrorCode (*destroy)(void *data);
} matrix_kind;

/* Room that a kind keeps from one product to the next. The last workspace is matrix_step_unfused's. */
enum { WORKSPACES = 6 };
typedef struct {
  double *values;
  int64_t capacity;
} workspace;

struct tikho_matrix {
  matrix_kind kind;
  tikho_storage storage;
  layout *rows, *columns;
  int64_t nonzeros; /* stored entries; without any, the multiplications in one product, or 0 if unknown */
  void *data;
  matrix *inner; /* what an operator is composed from, and releases with itself; else NULL */
  workspace work[WORKSPACES];
  int64_t products; /* so far */
  int references;
  bool borrowed;   /* the caller holds its values or computes its products, and so may change it */
  uint64_t recipe; /* if we computed its entries, whose last bits vary with the CPU and the process count: a
                      hash of what they were computed from; else 0 */
  int64_t hashed_rows;        /* the leading local rows that a stream has given so far, and */
  uint64_t row_digests;       /* the sum of their digests, which saves reading them once more */
  PetscContainer comm_holder; /* in one from a public constructor: keeps our duplicate communicator alive */
};

/* For the author of a kind. The matrix takes over data; NULL columns are split evenly from n. */
PetscErrorCode matrix_create(const matrix_kind *kind, tikho_storage storage, const layout *rows,
                             const layout *columns, int64_t n, int64_t nonzeros, void *data, matrix **out);

/* Replaces *M by an operator of the same size, with *M as its inner matrix. It gives rows, and
 * sparse ones, where both the kind and *M do. */
PetscErrorCode matrix_wrap(const matrix_kind *kind, void *data, matrix **M);

/* Another reference to A, for tikho_matrix_destroy to release. Not collective. */
matrix *matrix_share(const matrix *A);

/* For the author of a kind, during a product: `count` doubles of undefined value, or a block of them that is
 * not to be destroyed. So an iteration soon allocates nothing, unless its blocks are both wide and large. */
PetscErrorCode matrix_workspace(const matrix *A, int index, int64_t count, double **out);
PetscErrorCode matrix_work_block(const matrix *A, int index, layout *rows, int64_t width, block *out);
/* The step as two products, for a kind that cannot do it in one pass over its entries. */
PetscErrorCode matrix_step_unfused(const matrix *A, const fused_step *step, const block *V, block *U,
                                   block *Z);

/* The library's own duplicate of a caller's communicator, on which its messages cannot meet the caller's.
 * Everything that is made from one communicator shares one duplicate. It lasts while a reference to the
 * holder does, even if the caller frees the original: release that with PetscContainerDestroy. */
typedef struct {
  MPI_Comm comm;
  PetscContainer holder;
} communicator;
PetscErrorCode communicator_duplicate(MPI_Comm callers, communicator *out);
PetscErrorCode communicator_of_handle(tikho_comm callers, communicator *out);
/* Refuses a caller's sizes that are negative, or columns that differ between processes. */
PetscErrorCode matrix_check_sizes(MPI_Comm comm, int64_t local_rows, int64_t columns);
/* Ends a public constructor. The new matrix takes over the holder, which a refusal releases instead. */
PetscErrorCode matrix_keep_communicator(PetscErrorCode outcome, communicator own, matrix **out);

/* A dense matrix that takes over the block, and zeroes the caller's struct. Not collective. */
PetscErrorCode matrix_from_block(block *values, matrix **out);

/* tikho_matrix_from_rows for use inside the library: it stays on comm itself, and makes no duplicate. */
PetscErrorCode matrix_borrow_rows(MPI_Comm comm, int64_t local_rows, int64_t columns, const double *values,
                                  matrix **out);

/* Dense rows that are read or computed again on every pass. `read` fills global rows [first, first + count),
 * row-major, and is not collective. The matrix takes over the context. */
typedef struct {
  PetscErrorCode (*read)(void *context, int64_t first, int64_t count, double *rows);
  PetscErrorCode (*destroy)(void *context);
  void *context;
} row_source;
PetscErrorCode matrix_from_source(const layout *rows, int64_t n, row_source source, matrix **out);

/* Y = A X, X = A^T Y and the step above, for any width. Outputs exist already, on A's layouts. A NULL step
 * stands for one product: U = A V if Z is NULL, or Z = A^T U if V is NULL. */
PetscErrorCode matrix_multiply(const matrix *A, const block *X, block *Y);
PetscErrorCode matrix_multiply_transposed(const matrix *A, const block *Y, block *X);
PetscErrorCode matrix_step(const matrix *A, const fused_step *step, const block *V, block *U, block *Z);
/* Makes Y = op(A) X. */
PetscErrorCode matrix_product(const matrix *A, orientation op, const block *X, block *Y);
/* Y = M X and Z = M^T Y. squares[j] is |Y(:, j)|^2 over the local rows. */
PetscErrorCode normal_product(const matrix *M, const block *X, block *Y, block *Z, double *squares);

/* Whether the kind gives rows, and whether it gives them without their zeros. */
static inline bool matrix_has_entries(const matrix *A)
{
  return A->kind.get_rows;
}

static inline bool matrix_has_sparse_rows(const matrix *A)
{
  return A->kind.visit_rows;
}

/* For a matrix that has entries. Not collective. */
PetscErrorCode matrix_get_rows(const matrix *A, int64_t first, int64_t count, double *buffer,
                               const double **rows);
PetscErrorCode matrix_visit_rows(const matrix *A, row_visitor visit, void *context);

/* A dense copy of any matrix, under the given layout of its rows (NULL for A's own). */
PetscErrorCode matrix_to_block(const matrix *A, const layout *rows, block *out);

/* A whole copy of a dense or sparse A on each of the groups that its communicator was split into. */
PetscErrorCode matrix_regroup(const matrix *A, MPI_Comm group, matrix **out);

/* A 64-bit hash that tells whether an input has changed; 0 for NULL. It depends on the sizes and on the bits
 * and places of the nonzeros, and not on the storage or the distribution. It is not cryptographic. A matrix
 * with a recipe is known by that, and a matrix-free one by a few digits of a product. */
PetscErrorCode matrix_digest(const matrix *A, uint64_t *digest);
/* One row's term in that hash. `row` is global, and the rest is as for a row_visitor. Not collective. */
uint64_t row_digest(int64_t row, int64_t count, const int64_t *columns, const double *values);

/* tikho_matrix_from_petsc on any communicator that has the Mat's processes in their order. */
PetscErrorCode matrix_from_petsc(MPI_Comm callers, Mat A, matrix **out);
/* The product A x as a PETSc shell, whose context is A. It borrows A. */
PetscErrorCode matrix_as_shell(const matrix *A, Mat *out);

/* Sizes and storage, for estimates of time and memory; and the bytes of such a matrix. Not collective. */
tikho_outline matrix_outline(const matrix *A);
double matrix_stored_bytes(const tikho_outline *o);

/* The columns that are projected out of A, and so make its rows dense. */
static inline int64_t outline_eliminated(const tikho_outline *o)
{
  return o->intercept + o->covariates;
}

static inline bool storage_is_dense(tikho_storage storage)
{
  return storage == TIKHO_DENSE || storage == TIKHO_STREAMED;
}

static inline MPI_Comm matrix_comm(const matrix *A)
{
  return A->rows->comm;
}
