/* The likelihood from solves and traces with the posterior's and the prior's forms. */
#include "drivers/likelihood/evaluation.h"

static const double solution_tolerance = 1e-6, hessian_tolerance = 3e-4;

/* The least value of the objective is |b|^2 - x^T A^T b, less the ridge's part. */
static PetscErrorCode solve_batch(likelihood *l, int64_t first, int64_t width, evaluation *v)
{
  form *K = l->posterior;
  SCRATCH(double, explained, width);
  block_destroy(&v->X);
  TRY(block_columns(&l->images, first, width, &v->X));
  COPIED_BLOCK(sides, &v->X);
  TRY(K->methods->solve(K, solution_tolerance, &v->X));
  for (int64_t i = 0; i < sides.rows->count; i++)
    add_multiple(width, K->ridge * K->diagonal.values[i], block_row(&v->X, i), block_row(&sides, i));
  TRY(block_dots(&v->X, &sides, explained));
  for (int64_t t = 0; t < width; t++) {
    const double square = l->squares[first + t];
    v->shares[(first - v->first + t) * l->terms.count] =
        fmax(square - explained[t], 1e-14 * square) / v->freedom;
  }
  return OK;
}

/* Adds the batch that was just solved to the Hessian's first part, for the local rows. */
static PetscErrorCode add_batch(likelihood *l, double *shares, evaluation *v)
{
  const int count = l->terms.count;
  const int64_t width = v->X.width;
  SCRATCH(double, numbers, width);
  COPIED_BLOCK(scaled, &v->X);
  for (int64_t t = 0; t < width; t++) numbers[t] = shares[t * count] > 0 ? 1 / sqrt(shares[t * count]) : 0;
  block_scale_columns(&scaled, numbers);
  SCRATCH_BLOCK(Z, scaled.rows, (count - 1) * width);
  for (int j = 1; j < count; j++) {
    EMPTY_BLOCK(image);
    EMPTY_BLOCK(back);
    TRY(matrix_product(l->terms.M[j], PLAIN, &scaled, &image));
    TRY(block_dots(&image, &image, numbers));
    for (int64_t t = 0; t < width; t++) shares[t * count + j] = l->posterior->alphas[j] * numbers[t];
    block_scale(&image, l->posterior->alphas[j]);
    TRY(matrix_product(l->terms.M[j], TRANSPOSED, &image, &back));
    block_copy_columns(&back, 0, width, &Z, (j - 1) * width);
  }
  COPIED_BLOCK(before, &Z);
  COPIED_BLOCK(after, &Z);
  TRY(l->prior->methods->solve(l->prior, hessian_tolerance, &before));
  TRY(l->posterior->methods->solve(l->posterior, hessian_tolerance, &after));
  block_add(-1, &after, &before);
  for (int64_t i = 0; i < Z.rows->count; i++)
    for (int j = 1; j < count; j++) {
      const double *z = block_row(&Z, i) + (j - 1) * width;
      v->resistance[j] += dot_product(width, z, block_row(&after, i) + (j - 1) * width);
      for (int k = 1; k <= j; k++)
        v->hessian[j * count + k] += dot_product(width, z, block_row(&before, i) + (k - 1) * width);
    }
  return OK;
}

PetscErrorCode primal_evaluate(likelihood *l, const double *alphas, evaluation *v)
{
  const int count = l->terms.count;
  double prior[1 + MOST_TERMS];
  TRY(form_factor(l->prior, alphas));
  TRY(form_factor(l->posterior, alphas));
  TRY(l->prior->methods->traces(l->prior, prior));
  TRY(l->posterior->methods->traces(l->posterior, v->dof));
  v->freedom = (double)equations_freedom(l->terms.e) - v->dof[0];
  for (int j = 1; j < count; j++) {
    v->dof[j] = fmax(0, prior[j] - v->dof[j]);
    v->freedom += v->dof[j];
  }
  v->freedom = fmax(v->freedom, 1);

  const int64_t batch = max64(1, BATCH_WIDTH / (count - 1));
  for (int64_t t = 0; t < v->targets; t += batch) {
    TRY(solve_batch(l, v->first + t, min64(batch, v->targets - t), v));
    TRY(add_batch(l, v->shares + t * count, v));
  }
  TRY(sum_all(v->X.rows->comm, (int64_t)count * count, v->hessian));
  return sum_all(v->X.rows->comm, count, v->resistance);
}

PetscErrorCode primal_solve(likelihood *l, const double *alphas, bool with_dof, block *x,
                            solve_record *record)
{
  form *K = l->posterior;
  double dof[1 + MOST_TERMS] = {NAN}, slowness = 1;
  TRY(form_factor(K, alphas));
  TRY(K->methods->solve(K, solution_tolerance, x));
  for (int64_t i = 0; i < x->rows->count; i++) {
    const double own = dot_product(l->terms.count - 1, alphas + 1, block_row(&l->terms.diagonals, i) + 1);
    slowness = fmax(slowness, 1 + K->ridge * K->diagonal.values[i] / own);
  }
  TRY(reduce_all(x->rows->comm, MPI_MAX, 1, &slowness));
  if (with_dof) TRY(K->methods->traces(K, dof));
  *record = (solve_record){dof[0], slowness};
  return OK;
}
