/* From data to coordinates, and from coordinates to solutions. */
#include "dense/projection.h"
#include "routes/dense/reduction.h"

#include <float.h>

static const double harmless = 64 * DBL_EPSILON; /* a loss that is not worth a pass over A */

/* Makes U^T (A X - B) as Sigma^-1 V^T A^T (A X - B), in one pass over a tall A. Overwrites B. */
static PetscErrorCode tall_misfit(reduction *r, const block *X, block *B, double *squares, block *misfit)
{
  SCRATCH(double, ones, X->width);
  SCRATCH_BLOCK(gradient, X->rows, X->width);
  for (int64_t j = 0; j < X->width; j++) ones[j] = 1;
  TRY(matrix_step(r->e->A, &(fused_step){.keep = ones, .squares = squares}, X, B, &gradient));
  TRY(svd_project(&r->core, RIGHT, &gradient, misfit));
  block_divide_rows(misfit, r->core.sigma);
  return OK;
}

/* beta = Sigma^-1 V^T A^T B, corrected by the residual of least squares, whose rest is what lies outside. */
static PetscErrorCode project_through_gram(reduction *r, const block *B)
{
  EMPTY_BLOCK(products);
  EMPTY_BLOCK(coordinates);
  EMPTY_BLOCK(X);
  EMPTY_BLOCK(residual);
  EMPTY_BLOCK(misfit);
  TRY(matrix_product(r->e->A, TRANSPOSED, B, &products));
  TRY(svd_project(&r->core, RIGHT, &products, &r->beta));
  block_divide_rows(&r->beta, r->core.sigma);
  TRY(block_duplicate(&r->beta, &coordinates));
  block_divide_rows(&coordinates, r->core.sigma);
  TRY(svd_combine(&r->core, RIGHT, &coordinates, &X));
  TRY(block_duplicate(B, &residual));
  TRY(tall_misfit(r, &X, &residual, r->outside, &misfit));
  block_add(-1, &misfit, &r->beta);

  SCRATCH(double, inside, B->width);
  TRY(sum_all(r->head.comm, B->width, r->outside));
  TRY(block_dots(&misfit, &misfit, inside));
  for (int64_t t = 0; t < B->width; t++) r->outside[t] = fmax(0, r->outside[t] - inside[t]);
  return OK;
}

/* The heavy rows of B cancel, and would leave their rounding errors in what lies outside. */
static PetscErrorCode project_stiff(reduction *r, const block *B)
{
  EMPTY_BLOCK(rest);
  TRY(block_duplicate(B, &rest));
  TRY(project_out(&r->core.vectors[LEFT], &rest, &r->beta));
  const int64_t spanned = svd_count(&r->core) + r->form.free_basis.width;
  return spanned < r->head.freedom ? block_dots(&rest, &rest, r->outside) : OK;
}

PetscErrorCode reduction_project(reduction *r, const block *B)
{
  if (r->head.stiff) return project_stiff(r, B);
  const side data_side = condensed_wide(r) ? RIGHT : LEFT;
  if (r->path == PATH_GRAM && !r->wide)
    TRY(project_through_gram(r, B));
  else
    TRY(svd_project(&r->core, data_side, B, &r->beta));
  const int64_t spanned = svd_count(&r->core) + r->form.free_basis.width;
  if (spanned >= r->head.freedom) memset(r->outside, 0, (size_t)B->width * sizeof *r->outside);
  if (spanned >= min64(r->head.freedom, B->rows->size) || (r->path == PATH_GRAM && !r->wide)) return OK;

  EMPTY_BLOCK(rest);
  SCRATCH(double, squares, B->width);
  TRY(svd_combine(&r->core, data_side, &r->beta, &rest));
  block_add(-1, B, &rest);
  TRY(block_dots(&rest, &rest, squares));
  for (int64_t t = 0; t < B->width; t++) r->outside[t] += squares[t];
  return OK;
}

/* Makes A X - B. */
static PetscErrorCode residual_of(const reduction *r, const selection *wanted, const block *X,
                                  block *residual)
{
  EMPTY_BLOCK(data);
  TRY(block_pick_columns(r->B, wanted->count, wanted->targets, &data));
  TRY(matrix_product(r->e->A, PLAIN, X, residual));
  block_add(-1, &data, residual);
  return OK;
}

/* Makes U^T (A X - B). */
static PetscErrorCode misfit_of(reduction *r, const selection *wanted, const block *X, block *misfit)
{
  EMPTY_BLOCK(residual);
  if (r->wide) {
    TRY(residual_of(r, wanted, X, &residual));
    return svd_project(&r->core, RIGHT, &residual, misfit);
  }
  SCRATCH(double, squares, wanted->count);
  TRY(block_pick_columns(r->B, wanted->count, wanted->targets, &residual));
  return tall_misfit(r, X, &residual, squares, misfit);
}

/* Turns the misfit of solutions with coordinates C into the change that zeroes their gradient:
 * -(f / sigma) misfit - (1 - f) C. Leaves out the modes whose f / sigma is above `most`, and gives the
 * largest of the rest. */
static double correct(const reduction *r, const selection *wanted, const block *C, double most, block *misfit)
{
  double gain = 0;
  for (int64_t i = 0; i < C->rows->count; i++)
    for (int64_t j = 0; j < wanted->count; j++) {
      const filter f = filter_of(r, wanted->points[j], C->rows->first + i);
      const double ratio = f.kept / r->core.sigma[C->rows->first + i];
      double *entry = block_row(misfit, i) + j;
      *entry = ratio <= most ? -ratio * *entry - f.left * block_row(C, i)[j] : 0;
      if (ratio <= most) gain = fmax(gain, ratio);
    }
  return gain;
}

/* X <- X + V C, in the unknowns of the equations. Overwrites C. */
static PetscErrorCode add_solutions(reduction *r, block *C, block *X)
{
  EMPTY_BLOCK(inner);
  if (condensed_wide(r)) block_divide_rows(C, r->core.sigma);
  TRY(svd_combine(&r->core, RIGHT, C, &inner));
  if (r->e->L) return block_add_product(1, &r->form.basis, &inner, X);
  if (condensed_wide(r)) {
    EMPTY_BLOCK(outer);
    TRY(matrix_product(r->e->A, TRANSPOSED, &inner, &outer));
    block_replace(&inner, &outer);
  }
  block_add(1, &inner, X);
  return OK;
}

/* Even an accurate U lets a rounding unit of a heavy datum into the modes of like singular value. The
 * residual has no such datum, so a correction from it removes that error. */
static PetscErrorCode refine_stiff(reduction *r, const selection *wanted, block *C, block *X)
{
  EMPTY_BLOCK(residual);
  EMPTY_BLOCK(unpenalised);
  EMPTY_BLOCK(change);
  TRY(residual_of(r, wanted, X, &residual));
  if (r->e->L) {
    TRY(project_out(&r->form.free_image, &residual, &unpenalised));
    TRY(block_add_product(-1, &r->form.free_basis, &unpenalised, X));
  }
  TRY(svd_project(&r->core, LEFT, &residual, &change));
  correct(r, wanted, C, INFINITY, &change);
  block_add(1, &change, C);
  return add_solutions(r, &change, X);
}

/* V leaks a rounding unit of the largest entries of x into the null space of A, where no residual sees it and
 * where it can swamp the entries that standardising has made small. A^T U Sigma^-1 C is the same x, and stays
 * out of that space entry by entry. It is trusted where it agrees with x as a whole, which shows that little
 * has cancelled in it. */
static PetscErrorCode clear_null_space(reduction *r, const block *C, block *X)
{
  SCRATCH(double, sizes, X->width);
  SCRATCH(double, trusted, X->width);
  EMPTY_BLOCK(coordinates);
  EMPTY_BLOCK(Y);
  EMPTY_BLOCK(change);
  TRY(block_duplicate(C, &coordinates));
  block_divide_rows(&coordinates, r->core.sigma);
  TRY(svd_combine(&r->core, LEFT, &coordinates, &Y));
  TRY(matrix_product(r->e->A, TRANSPOSED, &Y, &change));
  block_add(-1, X, &change);
  TRY(block_column_norms(X, sizes));
  TRY(block_column_norms(&change, trusted));
  for (int64_t t = 0; t < X->width; t++) trusted[t] = trusted[t] <= UNEVEN * DBL_EPSILON * sizes[t];
  block_scale_columns(&change, trusted);
  TRY(project_out(&r->core.vectors[RIGHT], &change, NULL));
  block_add(1, &change, X);
  return OK;
}

/* C counts from the prior, so the first correction adds (1 - f) of the prior's coordinates, and nothing has
 * to cancel. */
static void start_from_prior(const reduction *r, const selection *wanted, block *C, block *X)
{
  for (int64_t t = 0; t < wanted->count; t++) {
    for (int64_t i = 0; i < C->rows->count; i++)
      block_row(C, i)[t] = -prior_coordinate(r, wanted->targets[t], i);
    if (wanted->targets[t] < r->e->prior_columns) block_copy_columns(&r->prior_rest, 0, 1, X, t);
  }
}

/* From x = 0 the misfit is -beta, and one correction is the solution. A Gram matrix, or the triangle of a
 * wide A, leaves an error that each further correction against A shrinks by the same factor. Modes in which
 * that error is below the rounding of A x are left alone: their misfit is noise, which a correction would
 * amplify. */
PetscErrorCode reduction_solve(reduction *r, const selection *wanted, block *X)
{
  if (wanted->count == 0) return OK;
  SCRATCH_BLOCK(C, r->core.modes, wanted->count);
  EMPTY_BLOCK(change);
  memset(X->values, 0, (size_t)block_local_size(X) * sizeof *X->values);
  TRY(block_pick_columns(&r->beta, wanted->count, wanted->targets, &change));
  block_scale(&change, -1);
  if (r->e->prior.values) start_from_prior(r, wanted, &C, X);
  for (double error = 1;;) {
    const double most = error < 1 ? 2 * error / (DBL_EPSILON * svd_largest(&r->core)) : INFINITY;
    double gain = correct(r, wanted, &C, most, &change);
    block_add(1, &change, &C);
    TRY(add_solutions(r, &change, X));
    if (r->path != PATH_GRAM && !condensed_wide(r)) break;
    TRY(reduce_all(r->head.comm, MPI_MAX, 1, &gain));
    error *= fmin(reduction_loss(r, gain), 0.1);
    if (error <= harmless) break;
    block_destroy(&change);
    TRY(misfit_of(r, wanted, X, &change));
  }
  if (r->e->L) {
    EMPTY_BLOCK(unpenalised);
    TRY(block_pick_columns(&r->form.free_data, wanted->count, wanted->targets, &unpenalised));
    TRY(block_add_product(1, &r->form.free_basis, &unpenalised, X));
  }
  if (!r->head.stiff) return OK;
  for (int round = 0; round < 2; round++) TRY(refine_stiff(r, wanted, &C, X));
  const bool has_null_space = svd_count(&r->core) < X->rows->size;
  return has_null_space && r->e->standardised && !r->e->L && !r->e->prior.values ? clear_null_space(r, &C, X)
                                                                                 : OK;
}
