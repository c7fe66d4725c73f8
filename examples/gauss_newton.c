/* Finds the depth z of a sedimentary basin from the gravity g(z) above it, which is not linear in z.
 *
 * Each Gauss-Newton step solves a linear problem for the whole of the next z, with the Jacobian J at this
 * one:
 *
 *   minimise |J z_next - (data - g(z) + J z)|^2 + alpha |D z_next|^2,    where D takes differences.
 *
 * Alpha starts large and falls by a fixed factor, and the steps end when g(z) fits the data to within their
 * noise (Bakushinskii, 1992). Do not let a rule choose alpha at each step. The right-hand side holds the
 * error of the linearisation, which is smooth, so a rule takes it for signal and the steps run away. */
#include <slepcsys.h>
#include <tikho.h>

enum { CELLS = 200, STATIONS = 200, MAX_STEPS = 30 };
static const double HEIGHT = 0.02, NOISE = 1e-5, FIRST_ALPHA = 100, ALPHA_FACTOR = 0.4;

/* Each process has some of the stations, and the whole of z. */
static PetscInt first_station, stations = PETSC_DECIDE;
static double jacobian[STATIONS][CELLS], data[STATIONS], right_side[STATIONS];

/* The gravity at a local station. Also fills that station's row of the Jacobian. */
static double gravity(const double *z, PetscInt i)
{
  double sum = 0;
  for (int j = 0; j < CELLS; j++) {
    const double offset = ((double)(first_station + i) + 0.5) / STATIONS - (j + 0.5) / CELLS;
    const double bottom = HEIGHT + z[j], square = offset * offset + bottom * bottom;
    sum += log(square / (offset * offset + HEIGHT * HEIGHT)) / CELLS;
    jacobian[i][j] = 2 * bottom / square / CELLS;
  }
  return sum;
}

/* Sets the Jacobian and the right-hand side at z. The misfit is the root mean square of data - g(z). */
static PetscErrorCode linearise(const double *z, double *misfit)
{
  double squares = 0;
  for (PetscInt i = 0; i < stations; i++) {
    right_side[i] = data[i] - gravity(z, i);
    squares += right_side[i] * right_side[i];
    for (int j = 0; j < CELLS; j++) right_side[i] += jacobian[i][j] * z[j];
  }
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &squares, 1, MPI_DOUBLE, MPI_SUM, PETSC_COMM_WORLD));
  *misfit = sqrt(squares / STATIONS);
  return 0;
}

static PetscErrorCode gather(const tikho_array *x, double *z)
{
  for (int j = 0; j < CELLS; j++)
    z[j] = j >= x->first && j < x->first + x->count ? x->values[j - x->first] : 0;
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, z, CELLS, MPI_DOUBLE, MPI_SUM, PETSC_COMM_WORLD));
  return 0;
}

static PetscErrorCode invert(double *z)
{
  tikho_matrix *J, *b;
  tikho_solver *solver;
  double misfit, alpha = FIRST_ALPHA;
  PetscCall(linearise(z, &misfit));
  PetscCall(tikho_matrix_from_rows(PETSC_COMM_WORLD, stations, CELLS, &jacobian[0][0], &J));
  PetscCall(tikho_matrix_from_rows(PETSC_COMM_WORLD, stations, 1, right_side, &b));
  const tikho_penalty roughness = {.name = "diff1", .weight = 1};
  const tikho_problem problem = {.A = J, .B = b, .penalty_terms = 1, .penalty = &roughness};
  PetscCall(
      tikho_create(&problem, &(tikho_options){.method = "lsqr"}, &solver)); /* as a large J would take */

  for (int step = 1; step <= MAX_STEPS && misfit > 1.1 * NOISE; step++) {
    const tikho_result *result;
    PetscCall(tikho_sweep(solver, &(tikho_grid){.alpha = {.count = 1, .values = &alpha}}, &result));
    PetscCall(gather(&result->x, z));
    PetscCall(linearise(z, &misfit));
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "step %2d  alpha %-9.3g misfit %-9.3g iterations %d\n", step,
                          alpha, misfit, (int)result->iterations));
    PetscCall(tikho_update(solver, J, b)); /* the next solve starts from this z */
    alpha *= ALPHA_FACTOR;
  }
  PetscCall(tikho_destroy(&solver));
  PetscCall(tikho_matrix_destroy(&b));
  return tikho_matrix_destroy(&J);
}

int main(int argc, char **argv)
{
  PetscCall(SlepcInitialize(&argc, &argv, NULL, NULL));
  PetscCall(PetscSplitOwnership(PETSC_COMM_WORLD, &stations, &(PetscInt){STATIONS}));
  PetscCallMPI(MPI_Scan(&stations, &first_station, 1, MPIU_INT, MPI_SUM, PETSC_COMM_WORLD));
  first_station -= stations;

  double truth[CELLS], z[CELLS], error = 0, size = 0;
  for (int j = 0; j < CELLS; j++) {
    truth[j] = 0.02 + 0.25 * exp(-pow(((j + 0.5) / CELLS - 0.45) / 0.2, 2));
    z[j] = 0.05;
  }
  PetscRandom random;
  PetscCall(PetscRandomCreate(PETSC_COMM_WORLD, &random));
  for (PetscInt i = 0; i < stations; i++) {
    double uniform;
    PetscCall(PetscRandomGetValueReal(random, &uniform));
    data[i] = gravity(truth, i) + NOISE * sqrt(12) * (uniform - 0.5);
  }
  PetscCall(PetscRandomDestroy(&random));

  PetscCall(invert(z));
  for (int j = 0; j < CELLS; j++) {
    error = hypot(error, z[j] - truth[j]);
    size = hypot(size, truth[j]);
  }
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "relative error %.4f\n", error / size));
  return SlepcFinalize();
}
