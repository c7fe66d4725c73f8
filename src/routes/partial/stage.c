/* Lanczos runs on A^T A: that takes one pass over A for each vector, and keeps vectors of one length only.
 * It also loses eps (top / sigma)^2 in a vector, so a stage keeps only the values near its top. What lies
 * below is left to the next stage, where deflation has removed the large values and their rounding errors. */
#include "routes/partial/stage.h"

#include "parallel/petsc_options.h"
#include "parallel/random.h"

#include <float.h>
#include <slepceps.h>

static const double window = 1e-2; /* the smallest singular value of a stage, over its largest */

typedef struct {
  const matrix *A;
  const stage_request *request;
  block image;
  int64_t products;
  bool refused; /* a product was, which SLEPc would take for a fault */
  double floor; /* of the eigenvalues */
  bool decided,
      below; /* the first Ritz value that is not a wanted one has been seen; it is under the floor */
} stage;

/* A caller's shell runs under the caller's own options. After a refusal, the identity stands in for the
 * products until SLEPc next asks whether to stop. */
static PetscErrorCode multiply(const matrix *self, const block *X, block *Y)
{
  stage *s = self->data;
  double square;
  s->products++;
  TRY(PetscOptionsPop());
  const PetscErrorCode outcome =
      s->refused ? TIKHO_ERR_INPUT : normal_product(s->A, X, &s->image, Y, &square);
  TRY(petsc_options_push());
  if (outcome != TIKHO_ERR_INPUT) return outcome;
  s->refused = true;
  block_copy_columns(X, 0, X->width, Y, 0);
  return OK;
}

/* SLEPc calls this for the Ritz values in descending order, and then should_stop. */
static PetscErrorCode judge(EPS eps, PetscScalar value, PetscScalar imaginary, PetscReal residual,
                            PetscReal *error, void *context)
{
  (void)eps, (void)imaginary;
  stage *s = context;
  *error = residual / fmax(value, DBL_MIN);
  if (!s->decided) {
    s->below = value + residual < s->floor;
    s->decided = s->below || *error >= s->request->tol;
  }
  return OK;
}

static PetscErrorCode should_stop(EPS eps, PetscInt restarts, PetscInt limit, PetscInt converged,
                                  PetscInt wanted, EPSConvergedReason *reason, void *context)
{
  (void)eps, (void)restarts, (void)limit;
  stage *s = context;
  if (s->refused || converged >= wanted || (converged && s->below))
    *reason = EPS_CONVERGED_USER;
  else
    *reason = s->products >= s->request->max_products ? EPS_DIVERGED_ITS : EPS_CONVERGED_ITERATING;
  s->decided = s->below = false;
  return OK;
}

/* A random vector without a part in the null space, and the same on any number of processes. */
static PetscErrorCode random_start(stage *s, Vec start)
{
  block view = {.rows = s->A->columns, .width = 1};
  random_fill(&s->image, random_normal, s->request->stream, 0);
  TRY(VecGetArrayWrite(start, &view.values));
  const PetscErrorCode outcome = matrix_multiply_transposed(s->A, &s->image, &view);
  s->refused = outcome == TIKHO_ERR_INPUT;
  if (!s->refused) TRY(outcome);
  return VecRestoreArrayWrite(start, &view.values);
}

static PetscErrorCode configure(stage *s, Mat normal, Vec start, EPS eps)
{
  const PetscInt size = (PetscInt)min64(s->request->basis, s->A->columns->size);
  TRY(EPSSetOperators(eps, normal, NULL));
  TRY(EPSSetProblemType(eps, EPS_HEP));
  TRY(EPSSetType(eps, EPSKRYLOVSCHUR));
  TRY(EPSSetWhichEigenpairs(eps, EPS_LARGEST_REAL));
  TRY(EPSSetDimensions(eps, (PetscInt)s->request->wanted, size, size));
  TRY(EPSSetTolerances(eps, s->request->tol, PETSC_DEFAULT));
  TRY(EPSSetConvergenceTestFunction(eps, judge, s, NULL));
  TRY(EPSSetStoppingTestFunction(eps, should_stop, s, NULL));
  TRY(EPSSetInitialSpace(eps, 1, &start));
  DS projected; /* by default every process solves it, and their rounding may differ */
  TRY(EPSGetDS(eps, &projected));
  TRY(DSSetParallel(projected, DS_PARALLEL_SYNCHRONIZED));
  return EPSSetFromOptions(eps);
}

static PetscErrorCode collect(const stage *s, EPS eps, Vec work, stage_result *out)
{
  PetscInt converged, count = 0;
  TRY(EPSGetConverged(eps, &converged));
  for (double value; count < converged; count++) {
    TRY(EPSGetEigenvalue(eps, count, &value, NULL));
    if (!count) out->top = sqrt(fmax(value, 0));
    if (count && value < s->floor) break;
  }
  TRY(block_create(s->A->columns, count, &out->vectors));
  for (PetscInt j = 0; j < count; j++) {
    block view = {.rows = s->A->columns, .width = 1};
    TRY(EPSGetEigenvector(eps, j, work, NULL));
    TRY(VecGetArray(work, &view.values));
    block_copy_columns(&view, 0, 1, &out->vectors, j);
    TRY(VecRestoreArray(work, &view.values));
  }
  out->products = s->products;
  return OK;
}

static PetscErrorCode iterate(stage *s, Mat normal, Vec work, stage_result *out)
{
  EPS eps;
  TRY(EPSCreate(matrix_comm(s->A), &eps));
  TRY(configure(s, normal, work, eps));
  TRY(EPSSolve(eps));
  if (!s->refused) TRY(collect(s, eps, work, out));
  return EPSDestroy(&eps);
}

static PetscErrorCode solve(stage *s, Mat normal, stage_result *out)
{
  Vec work;
  TRY(MatCreateVecs(normal, &work, NULL));
  TRY(random_start(s, work));
  TRY(petsc_options_push());
  const PetscErrorCode outcome = s->refused ? OK : iterate(s, normal, work, out);
  TRY(PetscOptionsPop());
  TRY(outcome);
  return VecDestroy(&work);
}

PetscErrorCode stage_run(const matrix *A, const stage_request *request, stage_result *out)
{
  static const matrix_kind kind = {.multiply = multiply, .multiply_transposed = multiply};
  SCRATCH_BLOCK(image, A->rows, 1);
  const double floor = fmax(request->floor, window * request->top);
  stage s = {.A = A, .request = request, .image = image, .floor = floor * floor};
  const matrix normal = {.kind = kind, .rows = A->columns, .columns = A->columns, .data = &s};
  Mat shell;
  TRY(matrix_as_shell(&normal, &shell));
  TRY(solve(&s, shell, out));
  TRY(MatDestroy(&shell));
  return s.refused ? TIKHO_ERR_INPUT : OK;
}
