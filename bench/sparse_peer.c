/* PETSc's KSPLSQR beside our Golub-Kahan step, on a problem of the gallery. Prints JSON.
 *
 *   sparse_peer NAME SIZE              seconds for one iteration: theirs, and ours with 1 and with 8 vectors
 *   sparse_peer NAME SIZE TOL ALPHA... KSPLSQR on [A; sqrt(alpha) I] for each alpha, on the b of `tikho
 * solve` */
#include "gallery/gallery.h"
#include "parallel/random.h"
#include "routes/lsqr/golub_kahan.h"

#include <petscksp.h>

enum { STEPS = 4, ROUNDS = 3, SEED = 1 };

typedef struct {
  PetscInt *offsets, *columns;
  double *values;
} csr;

static void append_row(void *context, int64_t row, int64_t count, const int64_t *columns,
                       const double *values)
{
  const csr *c = context;
  for (int64_t k = 0; k < count; k++) {
    c->columns[c->offsets[row] + k] = (PetscInt)columns[k];
    c->values[c->offsets[row] + k] = values[k];
  }
  c->offsets[row + 1] = c->offsets[row] + (PetscInt)count;
}

/* With `stacked`, each process's rows are followed by its rows of the identity. */
static PetscErrorCode to_aij(const matrix *A, bool stacked, Mat *out)
{
  const int64_t m = A->rows->count, extra = stacked ? A->columns->count : 0;
  csr c;
  TRY(PetscMalloc3(m + extra + 1, &c.offsets, A->nonzeros + extra, &c.columns, A->nonzeros + extra,
                   &c.values));
  c.offsets[0] = 0;
  TRY(matrix_visit_rows(A, append_row, &c));
  for (int64_t j = 0; j < extra; j++)
    append_row(&c, m + j, 1, &(int64_t){A->columns->first + j}, &(double){1});
  TRY(MatCreate(matrix_comm(A), out));
  TRY(MatSetSizes(*out, (PetscInt)(m + extra), (PetscInt)A->columns->count, PETSC_DETERMINE,
                  PETSC_DETERMINE));
  TRY(MatSetType(*out, MATAIJ));
  TRY(MatSeqAIJSetPreallocationCSR(*out, c.offsets, c.columns, c.values));
  TRY(MatMPIAIJSetPreallocationCSR(*out, c.offsets, c.columns, c.values));
  return PetscFree3(c.offsets, c.columns, c.values);
}

typedef struct {
  Mat A;
  Vec x, b;
  KSP ksp;
} peer;

static PetscErrorCode peer_create(const gallery_problem *p, bool stacked, peer *out)
{
  PC pc;
  double *b;
  SCOPED(block_destroy) block data = {0};
  TRY(to_aij(p->A, stacked, &out->A));
  TRY(MatCreateVecs(out->A, &out->x, &out->b));
  matrix *noisy;
  double deviation;
  TRY(gallery_add_noise(p->b, 0.01, 0, SEED, &noisy, &deviation));
  TRY(matrix_to_block(noisy, p->A->rows, &data));
  TRY(tikho_matrix_destroy(&noisy));
  TRY(VecGetArray(out->b, &b));
  TRY(PetscArraycpy(b, data.values, data.rows->count));
  TRY(VecRestoreArray(out->b, &b));
  TRY(KSPCreate(PETSC_COMM_WORLD, &out->ksp));
  TRY(KSPSetOperators(out->ksp, out->A, out->A));
  TRY(KSPSetType(out->ksp, KSPLSQR));
  TRY(KSPGetPC(out->ksp, &pc));
  return PCSetType(pc, PCNONE);
}

static PetscErrorCode peer_destroy(peer *p)
{
  TRY(KSPDestroy(&p->ksp));
  TRY(VecDestroy(&p->x));
  TRY(VecDestroy(&p->b));
  return MatDestroy(&p->A);
}

/* Keeps the shortest time between two iterations. */
typedef struct {
  double last, best;
} laps;

static PetscErrorCode lap(KSP ksp, PetscInt iteration, PetscReal norm, void *context)
{
  (void)ksp, (void)norm;
  laps *l = context;
  const double now = MPI_Wtime();
  if (iteration > 1) l->best = fmin(l->best, now - l->last);
  l->last = now;
  return OK;
}

static PetscErrorCode time_our_steps(const matrix *A, int64_t lanes, laps *l)
{
  SCOPED(golub_kahan_destroy) golub_kahan g = {0};
  SCRATCH_BLOCK(start, A->rows, lanes);
  random_fill(&start, random_sign, 1, 0);
  TRY(golub_kahan_start(A, NULL, &start, &g));
  for (PetscInt i = 1; i <= STEPS; i++) {
    TRY(golub_kahan_step(&g));
    TRY(lap(NULL, i, 0, l));
  }
  return OK;
}

/* The three take turns, so that a busy spell of the machine falls on all of them. */
static PetscErrorCode time_iterations(const matrix *A, const peer *p)
{
  laps theirs = {.best = INFINITY}, one = theirs, eight = theirs;
  TRY(KSPSetTolerances(p->ksp, 0, 0, PETSC_DEFAULT, STEPS));
  TRY(KSPMonitorSet(p->ksp, lap, &theirs, NULL));
  for (int round = 0; round < ROUNDS; round++) {
    TRY(KSPSolve(p->ksp, p->b, p->x));
    TRY(time_our_steps(A, 1, &one));
    TRY(time_our_steps(A, 8, &eight));
  }
  return PetscPrintf(PETSC_COMM_WORLD,
                     "{\"nonzeros\": %" PRId64 ", \"ksplsqr\": %.6f, \"one\": %.6f, \"eight\": %.6f}\n",
                     A->nonzeros, theirs.best, one.best, eight.best);
}

/* Stops when |A^T r - alpha x| / alpha, which bounds the error, is under tol |x|. The context is tol
 * alpha. */
static PetscErrorCode within_tol(KSP ksp, PetscInt iteration, PetscReal norm, KSPConvergedReason *reason,
                                 void *context)
{
  (void)norm;
  double gradient, size;
  Vec x;
  TRY(KSPLSQRGetNorms(ksp, &gradient, NULL));
  TRY(KSPGetSolution(ksp, &x));
  TRY(VecNorm(x, NORM_2, &size));
  *reason = iteration && gradient <= *(double *)context * size ? KSP_CONVERGED_RTOL : KSP_CONVERGED_ITERATING;
  return OK;
}

static PetscErrorCode scale_identity(const matrix *A, const peer *p, double factor)
{
  Vec scale;
  double *values;
  TRY(VecDuplicate(p->b, &scale));
  TRY(VecGetArray(scale, &values));
  for (int64_t i = 0; i < A->rows->count + A->columns->count; i++)
    values[i] = i < A->rows->count ? 1 : factor;
  TRY(VecRestoreArray(scale, &values));
  TRY(MatDiagonalScale(p->A, scale, NULL));
  return VecDestroy(&scale);
}

static PetscErrorCode time_sweep(const matrix *A, const peer *p, double tol, int count, char **alphas)
{
  double seconds = 0, previous = 1, threshold, norm;
  TRY(KSPSetConvergenceTest(p->ksp, within_tol, &threshold, NULL));
  TRY(PetscPrintf(PETSC_COMM_WORLD, "{\"nonzeros\": %" PRId64 ", \"solves\": [", A->nonzeros));
  for (int i = 0; i < count; i++) {
    const double alpha = strtod(alphas[i], NULL);
    TRY(scale_identity(A, p, sqrt(alpha / previous)));
    previous = alpha;
    threshold = tol * alpha;
    const double start = MPI_Wtime();
    TRY(KSPSolve(p->ksp, p->b, p->x));
    seconds += MPI_Wtime() - start;
    TRY(VecNorm(p->x, NORM_2, &norm));
    PetscInt iterations;
    TRY(KSPGetIterationNumber(p->ksp, &iterations));
    TRY(PetscPrintf(PETSC_COMM_WORLD, "%s{\"iterations\": %d, \"norm\": %.17g}", i ? ", " : "",
                    (int)iterations, norm));
  }
  return PetscPrintf(PETSC_COMM_WORLD, "], \"seconds\": %.6f}\n", seconds);
}

static PetscErrorCode measure(int argc, char **argv)
{
  gallery_problem problem = {0};
  peer p;
  if (argc < 3) return refuse("usage: sparse_peer NAME SIZE [TOL [ALPHA...]]");
  TRY(gallery_create(PETSC_COMM_WORLD, &(gallery_request){.name = argv[1], .size = argv[2], .seed = SEED},
                     &problem));
  TRY(peer_create(&problem, argc > 3, &p));
  TRY(argc > 3 ? time_sweep(problem.A, &p, strtod(argv[3], NULL), argc - 4, argv + 4)
               : time_iterations(problem.A, &p));
  TRY(peer_destroy(&p));
  return gallery_destroy(&problem);
}

int main(int argc, char **argv)
{
  PetscCall(PetscInitialize(NULL, NULL, NULL, NULL));
  const PetscErrorCode outcome = measure(argc, argv);
  if (outcome == TIKHO_ERR_INPUT)
    PetscCall(PetscFPrintf(PETSC_COMM_WORLD, stderr, "%s\n", tikho_message()));
  else
    PetscCall(outcome);
  PetscCall(PetscFinalize());
  return outcome ? 2 : 0;
}
