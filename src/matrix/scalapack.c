/* A caller's block-cyclic matrix, on any grid and with any tiles, copied into rows. */
#include "linalg/scalapack.h"
#include "matrix/matrix.h"
#include "parallel/communicator.h"

enum { TYPE, CONTEXT, ROWS, COLUMNS, TILE_ROWS, TILE_COLUMNS, FIRST_ROW, FIRST_COLUMN, LEADING };
enum { GRID_ROWS = LEADING, GRID_COLUMNS, SHARED }; /* what the processes must agree on */

/* A place in the grid, counted from the owner of the first tile. */
static int row_from_first(const process_grid *g, const int *d)
{
  return (g->row - d[FIRST_ROW] + g->rows) % g->rows;
}

static int column_from_first(const process_grid *g, const int *d)
{
  return (g->column - d[FIRST_COLUMN] + g->columns) % g->columns;
}

static PetscErrorCode check_descriptor(const process_grid *g, const int *d, const double *local)
{
  if (g->row < 0) return OK;
  if (d[TYPE] != 1 || d[ROWS] < 0 || d[COLUMNS] < 0 || d[TILE_ROWS] < 1 || d[TILE_COLUMNS] < 1 ||
      d[FIRST_ROW] < 0 || d[FIRST_ROW] >= g->rows || d[FIRST_COLUMN] < 0 || d[FIRST_COLUMN] >= g->columns)
    return refuse("the ScaLAPACK descriptor is not that of a dense matrix on its grid");
  const int64_t rows = cyclic_share(d[ROWS], d[TILE_ROWS], g->rows, row_from_first(g, d));
  const int64_t columns = cyclic_share(d[COLUMNS], d[TILE_COLUMNS], g->columns, column_from_first(g, d));
  if (d[LEADING] < rows)
    return refuse("the ScaLAPACK descriptor's leading dimension is %d, but a process holds %d rows",
                  d[LEADING], (int)rows);
  return local || !rows || !columns ? OK : refuse("the local part of the ScaLAPACK matrix is NULL");
}

/* Tells every process the descriptor and the grid's shape, which those outside the grid cannot know. */
static PetscErrorCode share_descriptor(const process_grid *g, const int *descriptor, int *shared)
{
  int extremes[2][SHARED], members = g->row >= 0;
  for (int i = 0; i < SHARED; i++) {
    const int value = i == GRID_ROWS      ? g->rows
                      : i == GRID_COLUMNS ? g->columns
                      : i == CONTEXT      ? 0
                                          : descriptor[i];
    extremes[0][i] = members ? value : INT32_MIN;
    extremes[1][i] = members ? -value : INT32_MIN;
  }
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, extremes, 2 * SHARED, MPI_INT, MPI_MAX, g->comm));
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &members, 1, MPI_INT, MPI_SUM, g->comm));
  if (members == 0) return refuse("no process is in the ScaLAPACK descriptor's grid");
  for (int i = 0; i < SHARED; i++) {
    shared[i] = extremes[0][i];
    if (shared[i] != -extremes[1][i]) return refuse("the processes disagree on the ScaLAPACK descriptor");
  }
  return members == shared[GRID_ROWS] * shared[GRID_COLUMNS]
             ? OK
             : refuse("the communicator does not hold exactly one ScaLAPACK grid");
}

/* On a communicator in the order of the grid, counted from the first tile's owner, the matrix is an ordinary
 * cyclic view. Each process then gathers its own range of rows, which need not be its turn in that order. */
static PetscErrorCode copy_rows(const process_grid *g, const int *d, int leading, const double *local,
                                block *out)
{
  const int place = g->row < 0 ? INT32_MAX : row_from_first(g, d) * g->columns + column_from_first(g, d);
  MPI_Comm ordered;
  TRY_MPI(MPI_Comm_split(g->comm, 0, place, &ordered));
  SCRATCH(int, parts, out->rows->processes);
  TRY_MPI(MPI_Allgather(&out->rows->process, 1, MPI_INT, parts, 1, MPI_INT, ordered));
  view from = view_of_cyclic(d[ROWS], d[COLUMNS], d[TILE_ROWS], d[GRID_ROWS], d[GRID_COLUMNS],
                             (double *)local, leading);
  view to = view_of_block(out);
  from.columns.cycle = d[TILE_COLUMNS];
  to.rows.holds = parts;
  TRY(redistribute(ordered, from, to));
  TRY_MPI(MPI_Comm_free(&ordered));
  return OK;
}

static PetscErrorCode copy_matrix(MPI_Comm comm, const int descriptor[9], const double *local,
                                  tikho_matrix **out)
{
  const process_grid g = process_grid_of_context(comm, descriptor[CONTEXT]);
  int shared[SHARED];
  TRY(agree(comm, check_descriptor(&g, descriptor, local)));
  TRY(share_descriptor(&g, descriptor, shared));
  EVEN_LAYOUT(rows, comm, shared[ROWS]);
  SCRATCH_BLOCK(values, rows, shared[COLUMNS]);
  TRY(copy_rows(&g, shared, descriptor[LEADING], local, &values));
  return matrix_from_block(&values, out);
}

PetscErrorCode tikho_matrix_from_scalapack(MPI_Comm callers, const int descriptor[9], const double *local,
                                           tikho_matrix **out)
{
  MPI_Comm comm;
  PetscContainer comm_holder;
  TRY(communicator_duplicate(callers, &comm, &comm_holder));
  return matrix_keep_communicator(copy_matrix(comm, descriptor, local, out), comm_holder, out);
}
