/* Taking in a caller's block-cyclic matrix. */
#include "linalg/fortran.h"
#include "matrix/matrix.h"
#include "support/reference.h"

enum { M = 23, N = 17, LEADING = 30 };

/* Our part of the whole, on a column-major grid that may leave processes out. */
static double *scatter(const double *whole, int rows, int columns, int *descriptor)
{
  const int handle = Csys2blacs_handle(WORLD), tiles[] = {3, 5}, sources[] = {rows - 1, columns - 1};
  int context = handle, row = -1, column = -1;
  Cblacs_gridinit(&context, "C", rows, columns);
  Cfree_blacs_system_handle(handle);
  if (context >= 0) Cblacs_gridinfo(context, &rows, &columns, &row, &column);
  const int inside[] = {1, context, M, N, tiles[0], tiles[1], sources[0], sources[1], LEADING},
            outside[9] = {0, -1};
  memcpy(descriptor, context < 0 ? outside : inside, sizeof inside);
  double *local = doubles((int64_t)LEADING * N);
  for (int i = 0; i < M; i++)
    for (int j = 0; j < N; j++)
      if ((i / tiles[0] + sources[0]) % rows == row && (j / tiles[1] + sources[1]) % columns == column)
        local[i / tiles[0] / rows * tiles[0] + i % tiles[0] +
              (j / tiles[1] / columns * tiles[1] + j % tiles[1]) * LEADING] = whole[i * N + j];
  return local;
}

TEST(any_grid_tiles_and_sources_are_honoured)
{
  const double *whole = gaussian((int64_t)M * N, 1);
  int processes, descriptor[9];
  MPI_Comm_size(WORLD, &processes);
  for (int rows = 1; rows <= processes; rows++)
    for (int columns = 1; rows * columns <= processes; columns++) {
      const double *local = scatter(whole, rows, columns, descriptor);
      matrix *A;
      block copy;
      MUST(tikho_matrix_from_scalapack(WORLD, descriptor, local, &A));
      MUST(matrix_to_block(A, NULL, &copy));
      AT_MOST(relative_error((int64_t)M * N, whole_block(&copy), whole), 0);
      block_destroy(&copy);
      MUST(tikho_matrix_destroy(&A));
      if (descriptor[1] >= 0) Cblacs_gridexit(descriptor[1]);
    }
}

TEST(a_descriptor_that_is_bad_on_one_process_is_refused)
{
  int processes, descriptor[9];
  MPI_Comm_size(WORLD, &processes);
  const double *local = scatter(gaussian((int64_t)M * N, 1), processes, 1, descriptor);
  const bool first = is_first_process(WORLD);
  matrix *A;
  REFUSED(tikho_matrix_from_scalapack(WORLD, descriptor, first ? NULL : local, &A), "NULL");
  descriptor[3] -= first;
  if (processes > 1) REFUSED(tikho_matrix_from_scalapack(WORLD, descriptor, local, &A), "disagree");
  descriptor[8] = first ? 1 : LEADING;
  REFUSED(tikho_matrix_from_scalapack(WORLD, descriptor, local, &A), "leading dimension");
  descriptor[4] = 0;
  REFUSED(tikho_matrix_from_scalapack(WORLD, descriptor, local, &A), "not that of a dense matrix");
  Cblacs_gridexit(descriptor[1]);
  descriptor[1] = -1;
  REFUSED(tikho_matrix_from_scalapack(WORLD, descriptor, local, &A), "no process");
}

TESTS(CASE(any_grid_tiles_and_sources_are_honoured), CASE(a_descriptor_that_is_bad_on_one_process_is_refused))
