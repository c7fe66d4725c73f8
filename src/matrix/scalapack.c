/* A caller's block-cyclic matrix, on any grid and with any tiles, copied into rows. */
#include "linalg/scalapack.h"
#include "matrix/matrix.h"

enum { TYPE, CONTEXT, ROWS, COLUMNS, TILE_ROWS, TILE_COLUMNS, FIRST_ROW, FIRST_COLUMN, LEADING };

/* What one process knows of the matrix. One outside the grid knows nothing, and its row is -1. */
typedef struct {
  int row, column; /* in the grid, counted from the owner of the first tile */
  struct {
    int m, n, tile_rows, tile_columns, first_row, first_column, grid_rows, grid_columns;
  } common;
} grid_member;

static PetscErrorCode read_descriptor(MPI_Comm comm, const int *d, const double *local, grid_member *out)
{
  const process_grid g = process_grid_of_context(comm, d[CONTEXT]);
  if (g.row < 0) return OK;
  if (d[TYPE] != 1 || d[ROWS] < 0 || d[COLUMNS] < 0 || d[TILE_ROWS] < 1 || d[TILE_COLUMNS] < 1 ||
      d[FIRST_ROW] < 0 || d[FIRST_ROW] >= g.rows || d[FIRST_COLUMN] < 0 || d[FIRST_COLUMN] >= g.columns)
    return refuse("the ScaLAPACK descriptor is not that of a dense matrix on its grid");
  *out = (grid_member){
      (g.row - d[FIRST_ROW] + g.rows) % g.rows,
      (g.column - d[FIRST_COLUMN] + g.columns) % g.columns,
      {d[ROWS], d[COLUMNS], d[TILE_ROWS], d[TILE_COLUMNS], d[FIRST_ROW], d[FIRST_COLUMN], g.rows, g.columns}};
  const int64_t rows = cyclic_share(d[ROWS], d[TILE_ROWS], g.rows, out->row);
  const int64_t columns = cyclic_share(d[COLUMNS], d[TILE_COLUMNS], g.columns, out->column);
  if (d[LEADING] < rows)
    return refuse("the ScaLAPACK descriptor's leading dimension is %d, but a process holds %d rows",
                  d[LEADING], (int)rows);
  return local || !rows || !columns ? OK : refuse("the local part of the ScaLAPACK matrix is NULL");
}

static PetscErrorCode copy_matrix(MPI_Comm comm, const int descriptor[9], const double *local, matrix **out)
{
  grid_member own = {.row = -1};
  int processes, members = 0;
  TRY(agree(comm, read_descriptor(comm, descriptor, local, &own)));
  TRY_MPI(MPI_Comm_size(comm, &processes));
  SCRATCH(grid_member, all, processes);
  SCRATCH(int, grid_rows, processes);
  SCRATCH(int, grid_columns, processes);
  TRY_MPI(MPI_Allgather(&own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, comm));
  for (int p = 0; p < processes; p++) {
    grid_rows[p] = all[p].row;
    grid_columns[p] = all[p].column;
    if (all[p].row < 0) continue;
    if (members++ && memcmp(&own.common, &all[p].common, sizeof own.common) != 0)
      return refuse("the processes disagree on the ScaLAPACK descriptor");
    own.common = all[p].common;
  }
  if (members == 0) return refuse("no process is in the ScaLAPACK descriptor's grid");
  if (members != own.common.grid_rows * own.common.grid_columns)
    return refuse("the communicator does not hold exactly one ScaLAPACK grid");

  const view from = {
      {own.common.m, own.common.grid_rows, .cycle = own.common.tile_rows, .stride = 1, .holds = grid_rows},
      {own.common.n, own.common.grid_columns, .cycle = own.common.tile_columns, .stride = descriptor[LEADING],
       .holds = grid_columns},
      (double *)local};
  EVEN_LAYOUT(rows, comm, own.common.m);
  SCRATCH_BLOCK(values, rows, own.common.n);
  TRY(redistribute(comm, from, view_of_block(&values)));
  return matrix_from_block(&values, out);
}

PetscErrorCode tikho_matrix_from_scalapack(MPI_Comm callers, const int descriptor[9], const double *local,
                                           tikho_matrix **out)
{
  communicator own;
  TRY(communicator_duplicate(callers, &own));
  return matrix_keep_communicator(copy_matrix(own.comm, descriptor, local, out), own, out);
}
