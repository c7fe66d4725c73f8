/* Explicit singular vectors, and the uncertainty that needs them. */
#include "dense/projection.h"
#include "linalg/lapack.h"
#include "routes/dense/reduction.h"

/* Makes [first, second]. */
static PetscErrorCode join(const block *first, const block *second, block *out)
{
  TRY(block_create(first->rows, first->width + second->width, out));
  block_copy_columns(first, 0, first->width, out, 0);
  block_copy_columns(second, 0, second->width, out, first->width);
  return OK;
}

/* Makes `basis` V: the core's right vectors under a general L. */
static PetscErrorCode lift(reduction *r, const block *basis, block *out)
{
  TRY(svd_form(&r->core, RIGHT));
  return block_product(basis, PLAIN, &r->core.vectors[RIGHT], out);
}

/* The product A v / sigma is out by eps sigma_1 / sigma, as any computed singular vector is, but unlike those
 * it is no more orthogonal than that. What it does to a leverage h matters as soon as it is not far below
 * 1 - h. */
static PetscErrorCode needs_orthonormalising(const reduction *r, const block *U, bool *needs)
{
  const int64_t count = svd_count(&r->core);
  double leverage = 0;
  for (int64_t i = 0; i < U->rows->count; i++) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t j = 0; j < U->width; j++) sum += block_row(U, i)[j] * block_row(U, i)[j];
    leverage = fmax(leverage, sum);
  }
  TRY(reduce_all(r->head.comm, MPI_MAX, 1, &leverage));
  *needs = r->d.vectors || r->e->L || leverage > 0.5 ||
           (count && reduction_loss(r, 1 / r->core.sigma[count - 1]) > 1e-9);
  return OK;
}

/* Gram-Schmidt by Cholesky: each vector is corrected by those before it, which are the more accurate. */
static PetscErrorCode orthonormalise(block *U)
{
  SCRATCH(double, G, U->width * U->width + 1);
  gram_add(U->rows->count, (int)U->width, U->values, G);
  TRY(sum_all(U->rows->comm, U->width * U->width, G));
  return gram_divide(U->rows->count, (int)U->width, G, U->values);
}

/* Moves the first `count` columns to the end. */
static PetscErrorCode rotate_columns(block *U, int64_t count)
{
  SCRATCH(double, leading, count + 1);
  for (int64_t i = 0; count && i < U->rows->count; i++) {
    double *row = block_row(U, i);
    memcpy(leading, row, (size_t)count * sizeof *row);
    memmove(row, row + count, (size_t)(U->width - count) * sizeof *row);
    memcpy(row + U->width - count, leading, (size_t)count * sizeof *row);
  }
  return OK;
}

/* Makes the vectors of the side that was condensed away, from products with those of the other. */
static PetscErrorCode long_vectors(reduction *r, block *out)
{
  const int64_t count = svd_count(&r->core);
  SCRATCH(double, inverse, count + 1);
  for (int64_t i = 0; i < count; i++) inverse[i] = 1 / r->core.sigma[i];
  EMPTY_BLOCK(sources);
  TRY(svd_form(&r->core, RIGHT));
  TRY(r->e->L ? lift(r, &r->form.basis, &sources) : block_duplicate(&r->core.vectors[RIGHT], &sources));
  block_scale_columns(&sources, inverse);
  if (r->e->L) {
    EMPTY_BLOCK(all);
    TRY(join(&r->form.free_basis, &sources, &all));
    block_replace(&sources, &all);
  }
  TRY(matrix_product(r->e->A, r->wide ? TRANSPOSED : PLAIN, &sources, out));
  block_destroy(&sources);
  bool needed;
  TRY(needs_orthonormalising(r, out, &needed));
  if (!needed) return OK;
  if (!r->wide) TRY(equations_project(r->e, out));
  TRY(orthonormalise(out));
  return rotate_columns(out, r->head.unpenalised);
}

static PetscErrorCode vectors_of(reduction *r, side s, const block **out)
{
  *out = &r->vectors[s];
  if (r->vectors[s].values) return OK;
  if (s == LEFT ? condensed_tall(r) : condensed_wide(r)) return long_vectors(r, &r->vectors[s]);
  const side inner = condensed_wide(r) ? RIGHT : s;
  TRY(svd_form(&r->core, inner));
  if (r->e->L && s == LEFT) return join(&r->core.vectors[LEFT], &r->form.free_image, &r->vectors[LEFT]);
  if (r->e->L) return lift(r, &r->form.basis, &r->vectors[RIGHT]);
  *out = &r->core.vectors[inner];
  return OK;
}

PetscErrorCode reduction_left_vectors(fit *head, const block **U)
{
  return vectors_of((reduction *)head, LEFT, U);
}

PetscErrorCode reduction_right_vectors(fit *head, const block **V)
{
  return vectors_of((reduction *)head, RIGHT, V);
}

static double row_dot(const block *X, const block *Y, int64_t row)
{
  double sum = 0;
  for (int64_t j = 0; j < X->width; j++) sum += block_row(X, row)[j] * block_row(Y, row)[j];
  return sum;
}

/* For each local unknown, its squared share of the penalised directions that A does not see. */
static PetscErrorCode unseen_shares(reduction *r, const block *X, double *shares)
{
  if (X->width == (r->e->L ? r->form.basis.width : X->rows->size)) return OK;
  if (!r->e->L) {
    const double rounding = 4 * PETSC_MACHINE_EPSILON * (4 + sqrt((double)X->width));
    for (int64_t i = 0; i < X->rows->count; i++) {
      const double share = 1 - row_dot(X, X, i);
      shares[i] = share > rounding ? share : 0;
    }
    const share_space unknowns = {.sizes = r->e->scales.columns.values};
    return has_uneven_columns(&r->e->scales) ? refine_small_shares(X, &unknowns, shares) : OK;
  }
  EMPTY_BLOCK(Vt);
  EMPTY_BLOCK(rest); /* the rows of Z are too uneven for a difference of their norms */
  TRY(block_transpose(&r->core.vectors[RIGHT], r->core.modes, &Vt));
  TRY(block_duplicate(&r->form.basis, &rest));
  TRY(block_add_product(-1, X, &Vt, &rest));
  for (int64_t i = 0; i < X->rows->count; i++) shares[i] = row_dot(&rest, &rest, i);
  return OK;
}

/* The limit of f / sigma^2 as sigma goes to 0, where K is not singular there. */
static double unseen_variance(const reduction *r, tikho_point point)
{
  const double sigma_max = svd_largest(&r->core);
  if (point.rank != TIKHO_UNSET) return 0;
  if (point.steps != TIKHO_UNSET) return sigma_max > 0 ? (double)point.steps / (sigma_max * sigma_max) : 0;
  return point.alpha > 0 ? 1 / point.alpha : 0;
}

/* out(i, p) = sum_j X_ij Y_ij weights(j, p) */
static PetscErrorCode weigh_rows(const block *X, const block *Y, const double *weights, block *out)
{
  const int64_t width = X->width, height = 256;
  SCRATCH(double, products, height *width + 1);
  for (int64_t first = 0; first < X->rows->count; first += height) {
    const int64_t rows = min64(height, X->rows->count - first);
    for (int64_t k = 0; k < rows * width; k++) products[k] = block_row(X, first)[k] * block_row(Y, first)[k];
    TRY(gemm(PLAIN, PLAIN, rows, out->width, width, 1, products, width, weights, out->width, 0,
             block_row(out, first), out->width));
  }
  return OK;
}

/* With X the right vectors and Y their duals, K^+ = X diag(f / sigma^2) X^T and K^+ A^T A = X diag(f) Y^T,
 * and both have a further term for the null space of L. The first has one for that of A too. */
PetscErrorCode reduction_spread(fit *head, int64_t count, const tikho_point *points, block *variance,
                                block *resolution)
{
  reduction *r = (reduction *)head;
  const standard_form *form = &r->form;
  const block *X;
  EMPTY_BLOCK(duals);
  TRY(vectors_of(r, RIGHT, &X));
  if (r->e->L) TRY(lift(r, &form->dual, &duals));
  SCRATCH(double, weights, X->width *count + 1);
  for (int64_t k = 0; k < X->width * count; k++) weights[k] = filter_of(r, points[k % count], k / count).kept;
  TRY(weigh_rows(X, r->e->L ? &duals : X, weights, resolution));
  for (int64_t k = 0; k < X->width * count; k++)
    weights[k] /= r->core.sigma[k / count] * r->core.sigma[k / count];
  TRY(weigh_rows(X, X, weights, variance));

  SCRATCH(double, shares, X->rows->count + 1);
  TRY(unseen_shares(r, X, shares));
  for (int64_t i = 0; i < X->rows->count; i++) {
    const double free_variance = row_dot(&form->free_basis, &form->free_basis, i);
    const double free_resolution = row_dot(&form->free_basis, &form->free_dual, i);
    for (int64_t p = 0; p < count; p++) {
      block_row(variance, i)[p] += free_variance + shares[i] * unseen_variance(r, points[p]);
      block_row(resolution, i)[p] += free_resolution;
    }
  }
  return OK;
}
