/* read_matrix FILE REPEATS
 *
 * Prints as JSON the best time from a file to a distributed matrix, the peak memory of the first read above
 * an idle run, and sum_ij cos(i) A_ij sin(j + 1), by which to check the result. */
#include "io/input.h"
#include "parallel/memory.h"

static PetscErrorCode fingerprint(const matrix *A, double *sum)
{
  SCRATCH_BLOCK(x, A->columns, 1);
  SCRATCH_BLOCK(y, A->rows, 1);
  for (int64_t j = 0; j < A->columns->count; j++) x.values[j] = sin((double)(A->columns->first + j + 1));
  TRY(matrix_multiply(A, &x, &y));
  *sum = 0;
  for (int64_t i = 0; i < A->rows->count; i++) *sum += cos((double)(A->rows->first + i)) * y.values[i];
  return sum_all(matrix_comm(A), 1, sum);
}

static PetscErrorCode measure(MPI_Comm comm, const char *name, long repeats)
{
  double best = INFINITY, idle, peak = 0, sum = 0;
  TRY(memory_peak(comm, &idle));
  for (long repeat = 0; repeat < repeats; repeat++) {
    matrix *A;
    TRY_MPI(MPI_Barrier(comm));
    const double start = MPI_Wtime();
    TRY(input_read(comm, name, (input_options){0}, &A, &(input_outline){0}));
    TRY_MPI(MPI_Barrier(comm));
    best = fmin(best, MPI_Wtime() - start);
    if (!repeat) TRY(memory_peak(comm, &peak));
    TRY(fingerprint(A, &sum));
    TRY(tikho_matrix_destroy(&A));
  }
  return PetscPrintf(comm, "{\"seconds\": %.6e, \"bytes\": %.6e, \"fingerprint\": %.16e}\n", best,
                     peak - idle, sum);
}

int main(int argc, char **argv)
{
  PetscCall(PetscInitializeNoArguments());
  PetscCheck(argc == 3, PETSC_COMM_WORLD, PETSC_ERR_USER, "usage: read_matrix FILE REPEATS");
  const PetscErrorCode outcome = measure(PETSC_COMM_WORLD, argv[1], strtol(argv[2], NULL, 10));
  PetscCheck(!outcome, PETSC_COMM_WORLD, PETSC_ERR_USER, "%s", tikho_message());
  return PetscFinalize();
}
