/* The leading right singular vectors of the deflated A, by SLEPc's thick-restart Lanczos method (Wu and
 * Simon, 2000). It runs on A^T A: that takes one pass over A for each vector, and keeps vectors of one length
 * only. */
#include "routes/partial/deflation.h"

#include "parallel/petsc_options.h"
#include "parallel/random.h"

#include <float.h>
#include <slepceps.h>

enum { PATIENCE = 20 }; /* products for each vector of the basis, before a larger one is tried */

typedef struct {
  const deflation *s;
  batch_sizes sizes;
  double floor; /* of the eigenvalues */
  int64_t products, max_products;
  block image, vector; /* on A's rows, and on its columns */
  double progress;
  PetscErrorCode interruption; /* a refused product or a stop, which SLEPc would take for a fault */
  enum { UNSEEN, UNCONVERGED, UNDER_FLOOR } next; /* the first Ritz value that cannot be returned yet */
} iteration;

/* A caller's shell and monitor run under the caller's own options. After an interruption, the identity stands
 * in for the products until SLEPc next asks whether to stop. */
static PetscErrorCode multiply(const matrix *self, const fused_step *step, const block *X, block *Y, block *Z)
{
  (void)step, (void)Z;
  iteration *it = self->data;
  TRY(PetscOptionsPop());
  if (!it->interruption) it->interruption = normal_product(it->s->rest, X, &it->image, Y, &(double){0});
  if (!it->interruption) it->interruption = monitor_step(it->s->d.monitor, ++it->products, it->progress);
  if (it->interruption) block_copy_columns(X, 0, X->width, Y, 0);
  TRY(petsc_options_push());
  return is_fault(it->interruption) ? it->interruption : OK;
}

/* SLEPc calls this for the Ritz values in descending order, and then should_stop. */
static PetscErrorCode relative_residual(EPS eps, PetscScalar value, PetscScalar imaginary, PetscReal residual,
                                        PetscReal *error, void *context)
{
  (void)eps, (void)imaginary;
  iteration *it = context;
  *error = residual / fmax(value, DBL_MIN);
  if (it->next == UNSEEN && value + residual < it->floor) it->next = UNDER_FLOOR;
  if (it->next == UNSEEN && *error >= it->s->residual_tol) it->next = UNCONVERGED;
  return OK;
}

static PetscErrorCode should_stop(EPS eps, PetscInt restarts, PetscInt limit, PetscInt converged,
                                  PetscInt wanted, EPSConvergedReason *reason, void *context)
{
  (void)eps, (void)restarts, (void)limit;
  iteration *it = context;
  const bool done = converged >= wanted || (converged && it->next == UNDER_FLOOR);
  const bool cut_short = it->interruption || it->products >= it->max_products;
  *reason = done ? EPS_CONVERGED_USER : cut_short ? EPS_DIVERGED_ITS : EPS_CONVERGED_ITERATING;
  it->next = UNSEEN;
  it->progress = (double)converged / wanted;
  return OK;
}

/* `vector` is SLEPc's view of it->vector, which holds the start. */
static PetscErrorCode solve(iteration *it, EPS eps, Mat normal, Vec vector, double *top, block *out)
{
  const PetscInt size = (PetscInt)min64(it->sizes.basis, it->vector.rows->size);
  TRY(EPSSetOperators(eps, normal, NULL));
  TRY(EPSSetProblemType(eps, EPS_HEP));
  TRY(EPSSetType(eps, EPSKRYLOVSCHUR));
  TRY(EPSSetWhichEigenpairs(eps, EPS_LARGEST_REAL));
  TRY(EPSSetDimensions(eps, (PetscInt)it->sizes.wanted, size, size));
  TRY(EPSSetTolerances(eps, it->s->residual_tol, PETSC_DEFAULT));
  TRY(EPSSetConvergenceTestFunction(eps, relative_residual, it, NULL));
  TRY(EPSSetStoppingTestFunction(eps, should_stop, it, NULL));
  TRY(EPSSetInitialSpace(eps, 1, &vector));
  DS projected; /* by default every process solves it, and their rounding may differ */
  TRY(EPSGetDS(eps, &projected));
  TRY(DSSetParallel(projected, DS_PARALLEL_SYNCHRONIZED));
  TRY(EPSSetFromOptions(eps));
  TRY(EPSSolve(eps));
  if (it->interruption) return OK;

  PetscInt converged, count = 0;
  TRY(EPSGetConverged(eps, &converged));
  for (double value; count < min64(converged, it->sizes.most); count++) {
    TRY(EPSGetEigenvalue(eps, count, &value, NULL));
    if (!count) *top = sqrt(fmax(value, 0));
    if (count && value < it->floor) break;
  }
  TRY(block_create(it->vector.rows, count, out));
  for (PetscInt j = 0; j < count; j++) {
    TRY(EPSGetEigenvector(eps, j, vector, NULL));
    block_copy_columns(&it->vector, 0, 1, out, j);
  }
  return OK;
}

/* The start has no part in the null space, and is the same on any number of processes. */
PetscErrorCode lanczos_vectors(deflation *s, batch_sizes sizes, double floor, double *top, block *out)
{
  deflation_state *state = &s->state;
  SCRATCH_BLOCK(image, s->rest->rows, 1);
  SCRATCH_BLOCK(start, s->rest->columns, 1);
  random_fill(&image, random_normal, random_bits(random_stream(s->d.seed, "stage"), state->batches), 0);
  TRY(matrix_multiply_transposed(s->rest, &image, &start));

  const int64_t patience = state->products + PATIENCE * sizes.basis;
  const int64_t limit = s->d.max_iterations ? min64(patience, s->d.max_iterations) : patience;
  iteration it = {s, sizes, floor * floor, state->products, limit, .image = image, .vector = start};
  const matrix normal = {.kind.apply = multiply, .rows = start.rows, .columns = start.rows, .data = &it};
  Mat shell;
  Vec vector;
  EPS eps;
  TRY(matrix_as_shell(&normal, &shell));
  TRY(MatCreateVecs(shell, &vector, NULL));
  TRY(VecPlaceArray(vector, start.values));
  TRY(EPSCreate(start.rows->comm, &eps));
  TRY(petsc_options_push());
  PetscErrorCode outcome = solve(&it, eps, shell, vector, top, out);
  if (!outcome) outcome = EPSDestroy(&eps);
  TRY(PetscOptionsPop());
  TRY(outcome);
  TRY(VecDestroy(&vector));
  TRY(MatDestroy(&shell));
  TRY(it.interruption);
  state->batches++;
  state->products = it.products;
  if (it.products >= patience) state->room = 2 * (sizes.basis - sizes.wanted);
  return OK;
}
