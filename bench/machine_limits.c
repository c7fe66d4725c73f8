/* Prints the DGEMM rate and the read bandwidth of memory, of all processes at once, as JSON. */
#include "linalg/blas.h"

enum { ORDER = 1500, STREAMS = 4, STREAM_LENGTH = 1 << 24, REPEATS = 4 };

static PetscErrorCode multiply(double *values)
{
  const int64_t size = (int64_t)ORDER * ORDER;
  return gemm(PLAIN, PLAIN, ORDER, ORDER, ORDER, 1, values, ORDER, values + size, ORDER, 0, values + 2 * size,
              ORDER);
}

/* Several streams keep more loads in flight than one does. */
VECTORISED static PetscErrorCode add_up(double *values)
{
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < STREAM_LENGTH; i++) {
    const double *v = values + i;
    sum += (v[0] + v[STREAM_LENGTH]) + (v[2L * STREAM_LENGTH] + v[3L * STREAM_LENGTH]);
  }
  values[0] = sum;
  return OK;
}

static PetscErrorCode best_rate(PetscErrorCode (*kernel)(double *), double *values, double work, double *rate)
{
  int processes;
  TRY_MPI(MPI_Comm_size(PETSC_COMM_WORLD, &processes));
  *rate = 0;
  for (int repeat = 0; repeat < REPEATS; repeat++) {
    TRY_MPI(MPI_Barrier(PETSC_COMM_WORLD));
    const double start = MPI_Wtime();
    TRY(kernel(values));
    TRY_MPI(MPI_Barrier(PETSC_COMM_WORLD));
    *rate = fmax(*rate, processes * work / (MPI_Wtime() - start));
  }
  return OK;
}

static PetscErrorCode measure(void)
{
  const int64_t count = (int64_t)STREAMS * STREAM_LENGTH;
  double flops, bytes;
  SCRATCH(double, values, count);
  for (int64_t i = 0; i < count; i++) values[i] = 1 / (double)(1 + i % 7);
  TRY(best_rate(multiply, values, 2.0 * ORDER * ORDER * ORDER, &flops));
  TRY(best_rate(add_up, values, (double)count * sizeof *values, &bytes));
  return PetscPrintf(PETSC_COMM_WORLD, "{\"flops\": %.4e, \"bytes\": %.4e}\n", flops, bytes);
}

int main(int argc, char **argv)
{
  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  PetscCall(measure());
  return PetscFinalize();
}
