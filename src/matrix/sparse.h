/* Sparse rows, the matrices made from them, and the kernel of their products. */
#pragma once

#include "matrix/matrix.h"

/* Consecutive rows of one process. The arrays come from PetscMalloc; offsets[0] is 0. */
typedef struct {
  int64_t count;
  int64_t *offsets; /* count + 1 */
  int32_t *columns; /* global, in [0, n) */
  double *values;
} sparse_rows;

#define SPARSE_MAX_COLUMNS 2000000000 /* with the gaps between their slots, they fit in 32 bits */

/* Not collective. */
PetscErrorCode sparse_rows_create(int64_t count, int64_t entries, sparse_rows *out);
void sparse_rows_destroy(sparse_rows *rows);
PetscErrorCode sparse_rows_append(sparse_rows *rows, const sparse_rows *tail);
int64_t sparse_rows_longest(const sparse_rows *rows);
/* Sorts each row by column, and sums repeats. */
PetscErrorCode sparse_rows_sort(sparse_rows *rows);

/* Collects rows in two rounds: a zeroed writer counts what it is given, and after row_writer_rewind it stores
 * the same rows, times its weight and without their zeros. row_writer_add is a row_visitor. */
typedef struct {
  sparse_rows rows;
  int64_t count, entries;
  double weight;
} row_writer;
void row_writer_add(void *writer, int64_t row, int64_t count, const int64_t *columns, const double *values);
PetscErrorCode row_writer_rewind(row_writer *w);
/* The local rows of A, times the weight. Destroy *out after a refusal too. */
PetscErrorCode sparse_rows_copy(const matrix *A, double weight, sparse_rows *out);

/* Replaces the rows by rows [first, first + count) of those of all processes. Collective, like the rest. */
PetscErrorCode sparse_rows_fetch(MPI_Comm comm, sparse_rows *rows, int64_t first, int64_t count);
/* A layout of rows with these offsets under which every process has about as much work in a product. It is
 * left NULL if they may stay where they are. */
PetscErrorCode layout_balanced(MPI_Comm comm, int64_t count, const int64_t *offsets, layout **out);

/* Takes over the arrays, and zeroes the caller's struct. Columns may come in any order; repeats are summed.
 * With `balance`, rows move between processes to even out the nonzeros. NULL columns are split evenly. */
PetscErrorCode matrix_from_sparse_rows(MPI_Comm comm, sparse_rows *rows, const layout *columns, int64_t n,
                                       bool balance, matrix **out);

/* The square matrix with this diagonal, whose zeros are not stored. */
PetscErrorCode matrix_from_diagonal(const block *diagonal, matrix **out);

/* For each row a, the kernel forms y = a . x and at once adds y a to z, while the row is in cache. */
enum { SPARSE_LANES = 8 };
typedef struct {
  const sparse_rows *rows;
  double *x, *z; /* `lanes` doubles for each column. Without x, Y is the input; without z, the only output */
  int lanes;     /* 1, 2, 4 or 8 */
  bool prefetch; /* x and z, when the columns are too scattered for the processor to foresee */

  block *Y;
  const fused_step *step; /* or NULL */
  int64_t first;          /* the columns of Y, and the vectors of the step, that the first lanes stand for */
  int width;
} sparse_pass;

/* Not collective. */
void sparse_pass_rows(const sparse_pass *p, int64_t begin, int64_t end);
