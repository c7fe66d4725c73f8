/* dense_peer FILE
 *
 * Prints as JSON the time of a plain pdgesvd with both sets of vectors, and the largest singular value. */
#include "io/input.h"
#include "linalg/scalapack.h"

void pdgesvd_(const char *, const char *, const int *, const int *, double *, const int *, const int *,
              const int *, double *, double *, const int *, const int *, const int *, double *, const int *,
              const int *, const int *, double *, const int *, int *, size_t, size_t);

static PetscErrorCode decompose(cyclic *A)
{
  const int m = (int)A->m, n = (int)A->n, count = (int)min64(m, n), one = 1;
  SCOPED(cyclic_destroy) cyclic U = {0};
  SCOPED(cyclic_destroy) cyclic Vt = {0};
  SCRATCH(double, sigma, count);
  TRY(cyclic_create(&A->on, m, count, &U));
  TRY(cyclic_create(&A->on, count, n, &Vt));
  const double start = MPI_Wtime();
  for (int size = -1, call = 0, info; call < 2; call++) {
    SCRATCH(double, work, max64(1, size));
    pdgesvd_("V", "V", &m, &n, A->values, &one, &one, A->descriptor, sigma, U.values, &one, &one,
             U.descriptor, Vt.values, &one, &one, Vt.descriptor, work, &size, &info, 1, 1);
    ENSURE(info == 0, "pdgesvd gave INFO = %d", info);
    size = (int)work[0];
  }
  return PetscPrintf(A->on.comm, "{\"seconds\": %.6e, \"sigma_max\": %.16e}\n", MPI_Wtime() - start,
                     sigma[0]);
}

static PetscErrorCode measure(MPI_Comm comm, const char *name)
{
  matrix *A;
  SCOPED(block_destroy) block rows = {0};
  SCOPED(process_grid_destroy) process_grid on = {0};
  SCOPED(cyclic_destroy) cyclic tiles = {0};
  TRY(input_read(comm, name, (input_options){0}, &A, &(input_outline){0}));
  TRY(matrix_to_block(A, NULL, &rows));
  TRY(tikho_matrix_destroy(&A));
  TRY(process_grid_create(comm, rows.rows->size, rows.width, &on));
  TRY(cyclic_create(&on, rows.rows->size, rows.width, &tiles));
  TRY(redistribute(comm, view_of_block(&rows), cyclic_view(&tiles)));
  return decompose(&tiles);
}

int main(int argc, char **argv)
{
  PetscCall(PetscInitializeNoArguments());
  PetscCheck(argc == 2, PETSC_COMM_WORLD, PETSC_ERR_USER, "usage: dense_peer FILE");
  PetscCall(measure(PETSC_COMM_WORLD, argv[1]));
  return PetscFinalize();
}
