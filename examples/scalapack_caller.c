/* A code that keeps its matrices in ScaLAPACK's block-cyclic layout hands them over as they are. This one
 * finds a buried mass density from the gravity along the surface, by truncated SVD at an automatic rank. */
#include <slepcsys.h>
#include <tikho.h>

/* ScaLAPACK ships no header. */
int Csys2blacs_handle(MPI_Comm comm);
void Cblacs_gridinit(int *context, const char *order, int rows, int columns);
void Cblacs_gridinfo(int context, int *rows, int *columns, int *row, int *column);
void Cblacs_gridexit(int context);
int numroc_(const int *size, const int *tile, const int *process, const int *first, const int *processes);

enum { STATIONS = 600, CELLS = 200, TILE = 32 };
static const double DEPTH = 0.25;

static double kernel(int station, int cell)
{
  const double offset = (station + 0.5) / STATIONS - (cell + 0.5) / CELLS;
  return DEPTH / pow(DEPTH * DEPTH + offset * offset, 1.5) / CELLS;
}

static double density(int cell, int column)
{
  (void)column;
  return sin(PETSC_PI * (cell + 0.5) / CELLS);
}

/* Read to three decimals. */
static double gravity(int station, int column)
{
  double sum = 0;
  for (int cell = 0; cell < CELLS; cell++) sum += kernel(station, cell) * density(cell, column);
  return round(1000 * sum) / 1000;
}

static PetscErrorCode distribute(int context, int m, int n, double (*entry)(int, int), tikho_matrix **out)
{
  const int tile = TILE, first = 0;
  int grid_rows, grid_columns, row, column;
  Cblacs_gridinfo(context, &grid_rows, &grid_columns, &row, &column);
  const int rows = numroc_(&m, &tile, &row, &first, &grid_rows);
  const int columns = numroc_(&n, &tile, &column, &first, &grid_columns);
  const int descriptor[9] = {1, context, m, n, tile, tile, first, first, PetscMax(1, rows)};

  double *local;
  PetscCall(PetscMalloc1(rows * columns, &local));
  for (int j = 0; j < columns; j++)
    for (int i = 0; i < rows; i++)
      local[j * rows + i] = entry((i / tile * grid_rows + row) * tile + i % tile,
                                  (j / tile * grid_columns + column) * tile + j % tile);
  PetscCall(tikho_matrix_from_scalapack(PETSC_COMM_WORLD, descriptor, local, out));
  return PetscFree(local);
}

int main(int argc, char **argv)
{
  int processes, sides[2] = {0, 0};
  PetscCall(SlepcInitialize(&argc, &argv, NULL, NULL));
  PetscCallMPI(MPI_Comm_size(PETSC_COMM_WORLD, &processes));
  PetscCallMPI(MPI_Dims_create(processes, 2, sides));
  int context = Csys2blacs_handle(PETSC_COMM_WORLD);
  Cblacs_gridinit(&context, "Row", sides[0], sides[1]);

  tikho_matrix *A, *b, *truth;
  PetscCall(distribute(context, STATIONS, CELLS, kernel, &A));
  PetscCall(distribute(context, STATIONS, 1, gravity, &b));
  PetscCall(distribute(context, CELLS, 1, density, &truth));

  tikho_solver *solver;
  const tikho_result *result;
  PetscCall(tikho_create(&(tikho_problem){.A = A, .B = b, .truth = truth}, NULL, &solver));
  PetscCall(tikho_sweep(solver, &(tikho_grid){.rank.automatic = true}, &result));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "rank %d, relative error %.4f\n",
                        (int)result->choices[0].point.rank, result->choices[0].error));

  PetscCall(tikho_destroy(&solver));
  PetscCall(tikho_matrix_destroy(&truth));
  PetscCall(tikho_matrix_destroy(&b));
  PetscCall(tikho_matrix_destroy(&A));
  Cblacs_gridexit(context);
  return SlepcFinalize();
}
