/* Exact error bars and resolution, from the explicit right vectors. */
#include "dense/projection.h"
#include "routes/dense/svd_fit.h"

static double row_dot(const block *X, const block *Y, int64_t row)
{
  return X->width ? dot_product(X->width, block_row(X, row), block_row(Y, row)) : 0;
}

/* For each local unknown, its squared share of the penalised directions that A does not see. */
static PetscErrorCode unseen_shares(svd_fit *f, const block *X, double *shares)
{
  if (X->width == (f->e->L ? f->chain.form.basis.width : X->rows->size)) return OK;
  if (!f->e->L) {
    const double rounding = 4 * PETSC_MACHINE_EPSILON * (4 + sqrt((double)X->width));
    for (int64_t i = 0; i < X->rows->count; i++) {
      const double share = 1 - row_dot(X, X, i);
      shares[i] = share > rounding ? share : 0;
    }
    const share_space unknowns = {.sizes = f->e->scales.columns.values};
    return has_uneven_columns(&f->e->scales) ? refine_small_shares(X, &unknowns, shares) : OK;
  }
  EMPTY_BLOCK(Vt);
  EMPTY_BLOCK(rest); /* the rows of Z are too uneven for a difference of their norms */
  TRY(block_transpose(&f->chain.svd.vectors[RIGHT], f->chain.svd.modes, &Vt));
  TRY(block_duplicate(&f->chain.form.basis, &rest));
  TRY(block_add_product(-1, X, &Vt, f->d.monitor, &rest));
  for (int64_t i = 0; i < X->rows->count; i++) shares[i] = row_dot(&rest, &rest, i);
  return OK;
}

/* The limit of f / sigma^2 as sigma goes to 0, where K is not singular there. */
static double unseen_variance(const svd_fit *f, tikho_point point, error_model model)
{
  const double sigma_max = svd_largest(&f->chain.svd);
  if (point.rank != TIKHO_UNSET) return 0;
  if (point.steps != TIKHO_UNSET) return sigma_max > 0 ? (double)point.steps / (sigma_max * sigma_max) : 0;
  return point.alpha > 0 ? model.prior_factor / point.alpha : model.unseen_variance;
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

/* Makes the transpose of some rows of X, which has a column for each row of the layout. */
static PetscErrorCode transposed_rows(const block *X, int64_t first, int64_t count, const layout *l,
                                      block *out)
{
  SCRATCH(double, rows, count * X->width + 1);
  TRY(block_gather(X, first, count, rows));
  TRY(block_create(l, count, out));
  for (int64_t i = 0; i < l->count; i++)
    for (int64_t j = 0; j < count; j++) block_row(out, i)[j] = rows[j * X->width + l->first + i];
  return OK;
}

/* Rows of the right vectors and of the basis of L's null space, with their unseen shares: one for each
 * unknown, or for each of some combinations of the unknowns. */
typedef struct {
  const block *X, *free_basis;
  const double *shares;
} unknown_rows;

/* Makes A K^+ e_j for some unknowns j: how each depends on the data. */
static PetscErrorCode sensitivities(svd_fit *f, const unknown_rows *u, tikho_point point, int64_t first,
                                    int64_t count, block *Y)
{
  const block *X = u->X, *free_basis = u->free_basis;
  EMPTY_BLOCK(C);
  EMPTY_BLOCK(free);
  EVEN_LAYOUT(free_rows, f->head.comm, free_basis->width);
  TRY(transposed_rows(X, first, count, f->chain.svd.modes, &C));
  if (free_basis->width) TRY(transposed_rows(free_basis, first, count, free_rows, &free));
  for (int64_t i = 0, mode = C.rows->first; i < C.rows->count; i++, mode++) {
    const double gain = filter_of(f, point, mode).kept / f->chain.svd.sigma[mode];
    for (int64_t j = 0; j < count; j++) block_row(&C, i)[j] *= gain;
  }
  return svd_fit_lift_to_data(f, &C, free.width ? &free : NULL, Y);
}

/* Adds y^T C y for the sensitivity y of each unknown, to one column of the variance. */
static PetscErrorCode add_correlated_noise(svd_fit *f, const unknown_rows *u, tikho_point point,
                                           double correlation, int64_t column, block *variance)
{
  const layout *l = u->X->rows;
  const int64_t batch = min64(COLOUR_BANDS, 1 + u->X->width / 8); /* a small part of the size of A */
  for (int64_t first = 0; first < l->size; first += batch) {
    EMPTY_BLOCK(Y);
    colouring found = {0};
    double squares[COLOUR_BANDS];
    TRY(sensitivities(f, u, point, first, min64(batch, l->size - first), &Y));
    TRY(block_dots(&Y, &Y, squares));
    TRY(colouring_measure_bands(&found, 0, &Y));
    for (int64_t j = max64(first, l->first); j < min64(first + Y.width, l->first + l->count); j++)
      block_row(variance, j - l->first)[column] +=
          squares[j - first] * found.colour[j - first][correlation_index(correlation)];
    TRY(monitor_poll(f->d.monitor, f->head.iterations, NAN));
  }
  return OK;
}

/* With X the right vectors, K^+ = X diag(f / sigma^2) X^T, and it has further terms for the null spaces of L
 * and of A. White noise accounts for the share f of each direction, and the prior for the rest. */
static PetscErrorCode find_variance(svd_fit *f, const unknown_rows *u, const tikho_point *points,
                                    const error_model *models, block *variance)
{
  const int64_t count = variance->width;
  SCRATCH(double, weights, u->X->width *count + 1);
  for (int64_t k = 0; k < u->X->width * count; k++) {
    const filter share = filter_of(f, points[k % count], k / count);
    const error_model model = models[k % count];
    weights[k] = share.kept * ((model.correlation == 0 ? share.kept : 0) + model.prior_factor * share.left);
    weights[k] /= f->chain.svd.sigma[k / count] * f->chain.svd.sigma[k / count];
  }
  TRY(weigh_rows(u->X, u->X, weights, variance));
  for (int64_t i = 0; i < u->X->rows->count; i++) {
    const double free_variance = row_dot(u->free_basis, u->free_basis, i);
    for (int64_t p = 0; p < count; p++)
      block_row(variance, i)[p] += (models[p].correlation == 0 ? free_variance : 0) +
                                   u->shares[i] * unseen_variance(f, points[p], models[p]);
  }
  for (int64_t p = 0; p < count; p++)
    if (models[p].correlation != 0)
      TRY(add_correlated_noise(f, u, points[p], models[p].correlation, p, variance));
  return OK;
}

/* The squares of what A does not see of each combination D^T y, on every process. */
static PetscErrorCode unseen_squares(svd_fit *f, const block *D, double *squares)
{
  EMPTY_BLOCK(rest);
  const block *V = &f->chain.svd.vectors[RIGHT];
  if (!f->e->L) TRY(svd_fit_vectors(f, RIGHT, &V));
  TRY(f->e->L ? block_product(&f->chain.form.basis, TRANSPOSED, D, NULL, &rest) : block_duplicate(D, &rest));
  TRY(project_out(V, &rest, NULL));
  TRY(block_dots(&rest, &rest, squares));
  SCRATCH(double, whole, D->width);
  TRY(block_dots(D, D, whole));
  for (int64_t u = 0; !f->e->L && u < D->width; u++)
    if (squares[u] < pow(share_rounding(V->width), 2) * whole[u]) squares[u] = 0;
  return OK;
}

/* The unpenalised unknowns are combinations of the others. */
static PetscErrorCode find_unpenalised_variance(svd_fit *f, const block *X, const tikho_point *points,
                                                const error_model *models, block *variance)
{
  const block *D = &f->e->dependence, *free_basis = &f->chain.form.free_basis;
  const int64_t count = variance->width;
  EMPTY_BLOCK(combined);
  EMPTY_BLOCK(free);
  SCRATCH(double, shares, D->width);
  TRY(block_product(D, TRANSPOSED, X, NULL, &combined));
  if (free_basis->width) TRY(block_product(D, TRANSPOSED, free_basis, NULL, &free));
  TRY(unseen_squares(f, D, shares));
  SCRATCH_BLOCK(own, combined.rows, count);
  TRY(find_variance(f, &(unknown_rows){&combined, &free, shares + combined.rows->first}, points, models,
                    &own));
  SCRATCH(double, all, D->width *count);
  TRY(block_gather(&own, 0, D->width, all));
  for (int64_t u = 0; u < D->width; u++) {
    double *row = listed_row(&f->e->unpenalised, u, variance);
    if (row) TRY(PetscArraycpy(row, all + u * count, count));
  }
  return OK;
}

/* With Y the duals of the right vectors, K^+ A^T A = X diag(f) Y^T, and a term for the null space of L. */
PetscErrorCode svd_fit_uncertainty(fit *head, int64_t count, const tikho_point *points,
                                   const error_model *models, block *variance, block *resolution)
{
  svd_fit *f = (svd_fit *)head;
  const standard_form *form = &f->chain.form;
  const block *X;
  EMPTY_BLOCK(duals);
  TRY(svd_fit_vectors(f, RIGHT, &X));
  if (f->e->L) TRY(block_product(&form->dual, PLAIN, &f->chain.svd.vectors[RIGHT], f->d.monitor, &duals));
  SCRATCH(double, weights, X->width *count + 1);
  for (int64_t k = 0; k < X->width * count; k++) weights[k] = filter_of(f, points[k % count], k / count).kept;
  TRY(weigh_rows(X, f->e->L ? &duals : X, weights, resolution));
  for (int64_t i = 0; i < X->rows->count; i++) {
    const double free_resolution = row_dot(&form->free_basis, &form->free_dual, i);
    for (int64_t p = 0; p < count; p++) block_row(resolution, i)[p] += free_resolution;
  }

  SCRATCH(double, shares, X->rows->count + 1);
  TRY(unseen_shares(f, X, shares));
  TRY(find_variance(f, &(unknown_rows){X, &form->free_basis, shares}, points, models, variance));
  return f->e->unpenalised.count ? find_unpenalised_variance(f, X, points, models, variance) : OK;
}
