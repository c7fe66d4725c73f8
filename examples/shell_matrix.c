/* Differentiates noisy data without forming a matrix. A is integration, (A x)_i = h (x_0 + ... + x_i), given
 * to tikho as a PETSc shell with its two products. Alpha is chosen automatically. */
#include <slepcsys.h>
#include <tikho.h>

enum { POINTS = 2000 };
static const double STEP = 1.0 / POINTS, NOISE = 2e-3;

static PetscErrorCode integrate(Mat A, Vec x, Vec y)
{
  PetscInt count;
  PetscScalar *values, own = 0, sum;
  PetscCall(VecCopy(x, y));
  PetscCall(VecGetLocalSize(y, &count));
  PetscCall(VecGetArray(y, &values));
  for (PetscInt i = 0; i < count; i++) values[i] = own += values[i];
  PetscCallMPI(MPI_Scan(&own, &sum, 1, MPIU_SCALAR, MPI_SUM, PetscObjectComm((PetscObject)A)));
  for (PetscInt i = 0; i < count; i++) values[i] = STEP * (values[i] + (sum - own));
  return VecRestoreArray(y, &values);
}

/* (A^T y)_j = h (y_j + ... + y_last) = h (sum of y + y_j) - (A y)_j */
static PetscErrorCode integrate_backwards(Mat A, Vec y, Vec x)
{
  PetscScalar total;
  PetscCall(VecSum(y, &total));
  PetscCall(integrate(A, y, x));
  PetscCall(VecAXPBY(x, STEP, -1, y));
  return VecShift(x, STEP * total);
}

/* slope = sin(pi t), and data = its integral plus uniform noise. */
static PetscErrorCode measure(Mat A, Vec slope, Vec data)
{
  PetscInt first, end;
  PetscCall(VecGetOwnershipRange(slope, &first, &end));
  for (PetscInt i = first; i < end; i++)
    PetscCall(VecSetValue(slope, i, sin(PETSC_PI * STEP * (double)i), INSERT_VALUES));
  PetscCall(VecAssemblyBegin(slope));
  PetscCall(VecAssemblyEnd(slope));

  Vec noise;
  PetscCall(VecDuplicate(data, &noise));
  PetscCall(VecSetRandom(noise, NULL));
  PetscCall(VecShift(noise, -0.5));
  PetscCall(MatMult(A, slope, data));
  PetscCall(VecAXPY(data, NOISE, noise));
  return VecDestroy(&noise);
}

static PetscErrorCode solve(Mat A, Vec b, Vec x, double *alpha)
{
  tikho_matrix *matrix, *data;
  tikho_solver *solver;
  const tikho_result *result;
  PetscCall(tikho_matrix_from_petsc(A, &matrix));
  PetscCall(tikho_matrix_from_vec(b, &data));
  PetscCall(tikho_create(&(tikho_problem){.A = matrix, .B = data}, NULL, &solver));
  PetscCall(tikho_sweep(solver, NULL, &result));
  PetscCall(tikho_array_to_vec(&result->x, 0, x));
  *alpha = result->choices[0].point.alpha;
  PetscCall(tikho_destroy(&solver));
  PetscCall(tikho_matrix_destroy(&data));
  return tikho_matrix_destroy(&matrix);
}

int main(int argc, char **argv)
{
  Mat A;
  Vec slope, data, x;
  double alpha, error, size;
  PetscCall(SlepcInitialize(&argc, &argv, NULL, NULL));
  PetscCall(MatCreateShell(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, POINTS, POINTS, NULL, &A));
  PetscCall(MatShellSetOperation(A, MATOP_MULT, (void (*)(void))integrate));
  PetscCall(MatShellSetOperation(A, MATOP_MULT_TRANSPOSE, (void (*)(void))integrate_backwards));
  PetscCall(MatCreateVecs(A, &slope, &data));
  PetscCall(VecDuplicate(slope, &x));
  PetscCall(measure(A, slope, data));

  PetscCall(solve(A, data, x, &alpha));

  PetscCall(VecAXPY(x, -1, slope));
  PetscCall(VecNorm(x, NORM_2, &error));
  PetscCall(VecNorm(slope, NORM_2, &size));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "alpha %.3g, relative error %.4f\n", alpha, error / size));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&data));
  PetscCall(VecDestroy(&slope));
  PetscCall(MatDestroy(&A));
  return SlepcFinalize();
}
