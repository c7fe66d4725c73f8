/* Block-cyclic matrices, and the ScaLAPACK calls on them. Collective unless said otherwise. */
#pragma once

#include "linalg/blas.h"
#include "parallel/redistribute.h"

enum { CYCLIC_TILE = 32 };

/* All the processes of comm, in row-major order. */
typedef struct {
  MPI_Comm comm;
  int context, rows, columns, row, column;
} process_grid;

/* The number of grid rows that leaves a process the squarest share of an m x n matrix. Not collective. */
int grid_rows_for(int processes, int64_t m, int64_t n);
PetscErrorCode process_grid_create(MPI_Comm comm, int64_t m, int64_t n, process_grid *out);
void process_grid_destroy(process_grid *g);

/* Where this process is in a BLACS context of the caller's: nowhere, at -1, if it is outside. */
process_grid process_grid_of_context(MPI_Comm comm, int context);

typedef struct {
  process_grid on;
  int64_t m, n, local_rows, local_columns;
  int descriptor[9];
  double *values; /* column-major, with no gap between columns */
} cyclic;

/* How many of `size` indices one of `parts` holds, counted from the owner of the first tile. */
int64_t cyclic_share(int64_t size, int64_t tile, int parts, int part);

/* These are not collective. A new matrix is zero. */
PetscErrorCode cyclic_create(const process_grid *g, int64_t m, int64_t n, cyclic *out);
void cyclic_destroy(cyclic *A);
view cyclic_view(const cyclic *A);
int64_t cyclic_row(const cyclic *A, int64_t local_row);
int64_t cyclic_column(const cyclic *A, int64_t local_column);
void cyclic_keep_upper(cyclic *A);

/* The reflectors in one tile column of A from (row, column) down, or in one tile row from there across. */
typedef struct {
  const cyclic *A;
  bool across;
  int row, column;
  double *T; /* their triangular factor, one tile */
} panel;

/* QR of a panel that goes down, or LQ of one that goes across. */
PetscErrorCode panel_factor(panel p);
/* With H the product of its reflectors: C <- op(H) C for a panel that goes down, and C <- C op(H) for one
 * that goes across. C's first `skip` columns, or rows, are left out. */
PetscErrorCode panel_apply(panel p, orientation op, cyclic *C, int skip);

/* Replaces the columns of A, which is no wider than tall, by the Q of their pivoted QR. */
PetscErrorCode cyclic_orthonormalise(cyclic *A);

/* Replaces the upper triangle of G = R^T R by R^-1, or gives false if G is not positive definite. */
bool cyclic_invert_factor(cyclic *G);
/* Replaces that R^-1 by the upper triangle of G^-1 = R^-1 R^-T. */
void cyclic_complete_inverse(cyclic *G);
