/* Groups of columns in a wide A. Each has the kernel G_j = A_j A_j^T, and the data have the covariance v V,
 * with
 *
 *   V = I + sum_j G_j / alpha_j.
 *
 * Then y = V^-1 b is the residual, and x_j = A_j^T y / alpha_j. With the group's fit z_j = G_j y / alpha_j,
 *
 *   v = b^T y / k,    p_j = y^T z_j / v,    d_j = trace(V^-1 G_j) / alpha_j,
 *
 * and the first part of the Hessian is z_j^T V^-1 z_k / v. So a step costs m^3 operations, however many
 * columns A has. */
#include "drivers/likelihood/evaluation.h"
#include "drivers/likelihood/gram_sum.h"
#include "drivers/likelihood/slab.h"
#include "linalg/lapack.h"

#include <float.h>

/* The matrices are slabs, and the vectors are whole on each process. */
struct dual_form {
  layout *columns;
  int count, *groups; /* the second for each local column of A */
  double *kernels[MOST_TERMS];
  double *U;       /* V^-1 = U + U^T */
  double slowness; /* of that inverse, as in a solve's record */
};

PetscErrorCode dual_create(const quadratic_terms *t, monitor *m, dual_form **out)
{
  const matrix *A = t->M[0];
  const int64_t order = A->rows->size;
  NEW(*out, 1);
  dual_form *d = *out;
  d->count = t->count - 1;
  TRY(slab_layout(matrix_comm(A), order, t->shared, &d->columns));
  NEW(d->groups, A->columns->count + 1);
  for (int g = 0; g < d->count; g++) {
    for (int64_t j = 0; j < A->columns->count; j++)
      if (block_row(&t->diagonals, j)[1 + g] > 0) d->groups[j] = g;
    NEW(d->kernels[g], order * order);
  }
  TRY(add_kernels(A, d->count, d->groups, m, d->kernels));
  for (int g = 0; g < d->count; g++) {
    gram_mirror((int)order, d->kernels[g]);
    TRY(slab_from_sum(matrix_comm(A), d->columns, &d->kernels[g]));
  }
  NEW(d->U, slab_size(d->columns) + 1);
  return OK;
}

PetscErrorCode dual_destroy(dual_form **pointer)
{
  dual_form *d = *pointer;
  if (!d) return OK;
  for (int g = 0; g < d->count; g++) FREE(d->kernels[g]);
  layout_destroy(&d->columns);
  FREE(d->groups);
  FREE(d->U);
  return PetscFree(*pointer);
}

static PetscErrorCode sum_kernels(const dual_form *d, const double *alphas, double *slab)
{
  TRY(PetscArrayzero(slab, slab_size(d->columns)));
  for (int g = 0; g < d->count; g++)
    add_multiple(slab_size(d->columns), 1 / alphas[1 + g], d->kernels[g], slab);
  return OK;
}

/* At tiny alphas, rounding errors in the kernels can outweigh I. A multiple of the diagonal is then added. */
static PetscErrorCode invert(dual_form *d, const double *alphas)
{
  const layout *columns = d->columns;
  double ridge = DBL_EPSILON;
  for (bool definite = false; !definite;) {
    ENSURE(ridge < 1, "a sum of kernels is far from positive definite");
    TRY(sum_kernels(d, alphas, d->U));
    d->slowness = 1;
    for (int64_t j = 0; j < columns->count; j++) {
      double *diagonal = &d->U[slab_diagonal(columns, j)];
      d->slowness = fmax(d->slowness, 1 + ridge * *diagonal);
      *diagonal += 1 + ridge * *diagonal;
    }
    TRY(slab_invert(columns, INVERSE, d->U, &definite));
    ridge *= 100;
  }
  for (int64_t j = 0; j < columns->count; j++) d->U[slab_diagonal(columns, j)] /= 2;
  return reduce_all(columns->comm, MPI_MAX, 1, &d->slowness);
}

/* Y <- V^-1 Y */
static PetscErrorCode solve(const dual_form *d, block *Y)
{
  const int64_t m = d->columns->size, first = d->columns->first, count = d->columns->count, width = Y->width;
  COPIED_BLOCK(B, Y);
  TRY(gemm(PLAIN, PLAIN, m, width, count, 1, d->U, count, block_row(&B, first), width, 0, Y->values, width));
  TRY(gemm(TRANSPOSED, PLAIN, count, width, m, 1, d->U, count, B.values, width, 1, block_row(Y, first),
           width));
  return sum_all(d->columns->comm, m * width, Y->values);
}

/* The whole fit's dof, and then each d_j. */
static PetscErrorCode find_dof(const dual_form *d, const double *alphas, double *dof)
{
  dof[0] = 0;
  for (int j = 1; j <= d->count; j++) {
    dof[j] = 2 * dot_product(slab_size(d->columns), d->U, d->kernels[j - 1]) / alphas[j];
    dof[0] += dof[j];
  }
  return sum_all(d->columns->comm, 1 + d->count, dof);
}

/* Makes the z_j side by side. */
static PetscErrorCode fit_groups(const dual_form *d, const double *alphas, const block *Y, block *Z)
{
  const int64_t m = d->columns->size, count = d->columns->count, width = Y->width;
  TRY(block_create(Y->rows, d->count * width, Z));
  for (int g = 0; g < d->count; g++)
    TRY(gemm(TRANSPOSED, PLAIN, count, width, m, 1 / alphas[1 + g], d->kernels[g], count, Y->values, width, 0,
             block_row(Z, d->columns->first) + g * width, Z->width));
  return sum_all(d->columns->comm, block_local_size(Z), Z->values);
}

static PetscErrorCode add_batch(const likelihood *l, const double *alphas, int64_t first, int64_t width,
                                evaluation *v)
{
  const int count = l->terms.count;
  double *shares = v->shares + (first - v->first) * count;
  SCRATCH(double, numbers, width);
  block_destroy(&v->X);
  TRY(block_columns(&l->images, first, width, &v->X));
  COPIED_BLOCK(B, &v->X);
  TRY(solve(l->dual, &v->X));
  block_local_dots(&B, &v->X, numbers);
  for (int64_t t = 0; t < width; t++) {
    const double variance = fmax(numbers[t], 1e-14 * l->squares[first + t]) / v->freedom;
    TRY(PetscArrayzero(shares + t * count, count));
    shares[t * count] = variance;
    numbers[t] = variance > 0 ? 1 / sqrt(variance) : 0;
  }
  COPIED_BLOCK(scaled, &v->X);
  block_scale_columns(&scaled, numbers);
  EMPTY_BLOCK(Z);
  TRY(fit_groups(l->dual, alphas, &scaled, &Z));
  COPIED_BLOCK(solved, &Z);
  TRY(solve(l->dual, &solved));
  for (int64_t i = 0; i < Z.rows->count; i++)
    for (int j = 1; j < count; j++) {
      const double *z = block_row(&Z, i) + (j - 1) * width;
      for (int64_t t = 0; t < width; t++) shares[t * count + j] += block_row(&scaled, i)[t] * z[t];
      for (int k = 1; k <= j; k++)
        v->hessian[j * count + k] += dot_product(width, z, block_row(&solved, i) + (k - 1) * width);
    }
  for (int64_t k = 0; k < width * count; k++) shares[k] = fmax(0, shares[k]);
  return OK;
}

PetscErrorCode dual_evaluate(likelihood *l, const double *alphas, evaluation *v)
{
  const int64_t batch = max64(1, BATCH_WIDTH / l->dual->count);
  TRY(invert(l->dual, alphas));
  TRY(find_dof(l->dual, alphas, v->dof));
  for (int j = 0; j < l->terms.count; j++) v->dof[j] = fmax(0, v->dof[j]);
  v->freedom = fmax(1, (double)equations_freedom(l->terms.e));
  for (int64_t t = 0; t < v->targets; t += batch)
    TRY(add_batch(l, alphas, v->first + t, min64(batch, v->targets - t), v));
  return OK;
}

PetscErrorCode dual_solve(likelihood *l, const double *alphas, bool with_dof, block *y, solve_record *record)
{
  double dof[1 + MOST_TERMS] = {NAN};
  TRY(invert(l->dual, alphas));
  TRY(solve(l->dual, y));
  if (with_dof) TRY(find_dof(l->dual, alphas, dof));
  *record = (solve_record){dof[0], l->dual->slowness};
  return OK;
}

/* The matrix is symmetric, so a process's rows are the transpose of as many columns. */
PetscErrorCode dual_gram(const likelihood *l, const double *alphas, block *G, block *factors)
{
  const dual_form *d = l->dual;
  const matrix *A = l->terms.M[0];
  EVEN_LAYOUT(rows, matrix_comm(A), A->rows->size);
  TRY(sum_kernels(d, alphas, d->U));
  TRY(block_create(rows, rows->size, G));
  for (int64_t i = 0; i < rows->count; i++)
    for (int64_t j = 0; j < rows->size; j++)
      block_row(G, i)[j] = d->U[j * d->columns->count + rows->first - d->columns->first + i];
  TRY(block_create(A->columns, 1, factors));
  for (int64_t j = 0; j < A->columns->count; j++) factors->values[j] = 1 / sqrt(alphas[1 + d->groups[j]]);
  return OK;
}
