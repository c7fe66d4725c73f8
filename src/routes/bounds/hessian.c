#include "routes/bounds/hessian.h"

#include <float.h>

/* Factors of a formed K settle any conditioning at once, but cost n^3 for each set of free unknowns. */
static bool worth_forming(const stack *s, const demand *d)
{
  const double n = (double)s->A->columns->size;
  return n <= (storage_is_dense(s->A->storage) ? 2048 : 512) && 6 * sizeof(double) * n * n <= d->memory / 2;
}

/* Centring would fill a copy of a sparse A. */
static double copy_bytes(const matrix *M, bool centred)
{
  if (M->storage == TIKHO_DENSE) return 2 * sizeof(double) * (double)M->nonzeros;
  return M->storage == TIKHO_SPARSE && !centred ? 24 * (double)(M->nonzeros + M->rows->size) : INFINITY;
}

static int group_count(const stack *s, const demand *d, int64_t jobs)
{
  const int processes = s->A->rows->processes;
  const double each = copy_bytes(s->A, s->e->centred) + (s->identity ? 0 : copy_bytes(s->L, false));
  int count = (int)min64(jobs, processes);
  while (count > 1 && (processes % count || each * count / processes > d->memory / 4)) count--;
  return count;
}

/* M^T M, on every process. */
static PetscErrorCode form_gram(const matrix *M, double **gram)
{
  enum { WIDTH = 32 };
  const layout *l = M->columns;
  NEW(*gram, l->size * l->size);
  for (int64_t first = 0; first < l->size; first += WIDTH) {
    const int64_t width = min64(WIDTH, l->size - first);
    double squares[WIDTH];
    EMPTY_BLOCK(units);
    SCRATCH_BLOCK(image, M->rows, width);
    SCRATCH_BLOCK(back, l, width);
    TRY(block_identity(l, first, width, &units));
    TRY(normal_product(M, &units, &image, &back, squares));
    block_copy_columns(&back, 0, width, &(block){M->columns, l->size, *gram + l->first * l->size}, first);
  }
  return sum_all(l->comm, l->size * l->size, *gram);
}

/* A shift at the level of rounding keeps K definite. It only shortens a correction, and moves no solution. */
static double rounding_level(const hessian *h)
{
  return 4 * (8 + sqrt((double)h->columns->size)) * DBL_EPSILON;
}

static PetscErrorCode multiply(Mat K, Vec in, Vec out)
{
  hessian *h;
  const double *x;
  double *y, square;
  TRY(MatShellGetContext(K, &h));
  TRY(VecGetArrayRead(in, &x));
  TRY(VecGetArray(out, &y));
  const block X = {h->columns, 1, (double *)x};
  TRY(normal_product(h->A, &X, &h->image_a, &(block){h->columns, 1, y}, &square));
  if (h->L) TRY(normal_product(h->L, &X, &h->image_l, &h->rough, &square));
  const double shift = rounding_level(h) * stack_norm(&h->facts, h->alpha);
  const double *rough = h->L ? h->rough.values : x;
  for (int64_t j = 0; j < h->columns->count; j++) y[j] += h->alpha * rough[j] + shift * x[j];
  TRY(VecRestoreArrayRead(in, &x));
  return VecRestoreArray(out, &y);
}

static PetscErrorCode create_formed(const stack *s, hessian *h)
{
  const PetscInt n = (PetscInt)s->A->columns->size;
  TRY(group_create(matrix_comm(s->A), s->A->rows->processes, &h->group));
  TRY(layout_even(h->group.comm, n, &h->columns));
  NEW(h->uncentred, n);
  TRY(block_gather(&s->e->column_norms, 0, n, h->uncentred));
  TRY(form_gram(s->A, &h->gram_a));
  TRY(form_gram(s->L, &h->gram_l));
  return MatCreateSeqDense(h->group.comm, n, n, NULL, &h->K);
}

static PetscErrorCode create_product(const stack *s, int groups, hessian *h)
{
  TRY(group_create(matrix_comm(s->A), groups, &h->group));
  h->A = s->A, h->L = s->e->L;
  if (groups > 1) {
    TRY(matrix_regroup(s->A, h->group.comm, &h->copies[0]));
    if (h->L) TRY(matrix_regroup(s->L, h->group.comm, &h->copies[1]));
    h->A = h->copies[0], h->L = h->copies[1];
  }
  h->columns = layout_share(h->A->columns);
  TRY(block_create(h->A->rows, 1, &h->image_a));
  if (h->L) TRY(block_create(h->L->rows, 1, &h->image_l));
  TRY(block_create(h->columns, 1, &h->rough));
  PetscInt local, n;
  TRY(PetscIntCast(h->columns->size, &n));
  TRY(PetscIntCast(h->columns->count, &local));
  TRY(MatCreateShell(h->group.comm, local, local, n, n, h, &h->K));
  return MatShellSetOperation(h->K, MATOP_MULT, (void (*)(void))multiply);
}

PetscErrorCode hessian_create(const stack *s, const demand *d, int64_t jobs, hessian *out)
{
  *out = (hessian){.alpha = NAN, .facts = s->facts};
  return worth_forming(s, d) ? create_formed(s, out) : create_product(s, group_count(s, d, jobs), out);
}

PetscErrorCode hessian_destroy(hessian *h)
{
  TRY(MatDestroy(&h->K));
  for (int i = 0; i < LENGTH(h->copies); i++) TRY(tikho_matrix_destroy(&h->copies[i]));
  block_destroy(&h->image_a), block_destroy(&h->image_l), block_destroy(&h->rough);
  layout_destroy(&h->columns);
  FREE(h->uncentred);
  FREE(h->gram_a);
  FREE(h->gram_l);
  return group_destroy(&h->group);
}

/* Of the formed K, where each column has its own shift. */
static double entry(const hessian *h, int64_t i, int64_t j)
{
  const int64_t k = i * h->columns->size + j;
  const double value = h->gram_a[k] + h->alpha * h->gram_l[k];
  return i != j
             ? value
             : fabs(value) + rounding_level(h) * (fabs(value) + h->uncentred[j] * sqrt(fabs(value))) + 1e-100;
}

PetscErrorCode hessian_set(hessian *h, double alpha)
{
  if (alpha == h->alpha) return OK;
  h->alpha = alpha;
  if (!h->gram_a) return OK;
  const int64_t n = h->columns->size;
  double *K;
  TRY(MatDenseGetArrayWrite(h->K, &K));
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = 0; j < n; j++) K[i * n + j] = entry(h, i, j);
  TRY(MatDenseRestoreArrayWrite(h->K, &K));
  return MatSetOption(h->K, MAT_SPD, PETSC_TRUE);
}

PetscErrorCode hessian_free_dof(const hessian *h, const double *lower, const double *x, const double *upper,
                                double *dof)
{
  const int64_t n = h->columns->size;
  SCRATCH(int64_t, loose, n);
  PetscInt count = 0;
  for (int64_t j = 0; j < n; j++)
    if (lower[j] < x[j] && x[j] < upper[j]) loose[count++] = j;
  *dof = 0;
  if (!count) return OK;

  const int64_t size = (int64_t)count * count;
  SCRATCH(double, parts, 3 * size);
  for (int64_t i = 0, k = 0; i < count; i++)
    for (int64_t j = 0; j < count; j++, k++) {
      parts[k] = entry(h, loose[i], loose[j]);
      parts[size + k] = h->gram_a[loose[i] * n + loose[j]];
    }
  Mat M[3]; /* K, A^T A and their quotient */
  for (int i = 0; i < 3; i++) TRY(MatCreateSeqDense(h->group.comm, count, count, parts + i * size, &M[i]));
  TRY(MatSetOption(M[0], MAT_SPD, PETSC_TRUE));
  TRY(MatCholeskyFactor(M[0], NULL, NULL));
  TRY(MatMatSolve(M[0], M[1], M[2]));
  for (int64_t i = 0; i < count; i++) *dof += parts[2 * size + i * count + i];
  for (int i = 0; i < 3; i++) TRY(MatDestroy(&M[i]));
  return OK;
}
