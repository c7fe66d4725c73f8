/* From data to coordinates, and from coordinates to solutions. */
#include "dense/projection.h"
#include "routes/dense/svd_fit.h"

#include <float.h>

static const double harmless = 64 * DBL_EPSILON; /* a loss that is not worth a pass over A */
/* Of B: the largest correction after which the semi-normal equations count as being as good as QR. */
static const double small_correction = 1e-10;

/* ---- From data to coordinates ---- */

/* Makes A^T (A X - B) in one pass over A, and leaves A X - B in B. The squares of that are local. */
static PetscErrorCode gradient_of(const svd_fit *f, const block *X, block *B, double *squares, block *out)
{
  SCRATCH(double, ones, X->width);
  for (int64_t j = 0; j < X->width; j++) ones[j] = 1;
  TRY(block_create(X->rows, X->width, out));
  return matrix_step(f->e->A, &(fused_step){.keep = ones, .squares = squares}, X, B, out);
}

PetscErrorCode svd_fit_project_gradient(svd_fit *f, const block *G, block *C, block *free)
{
  TRY(chain_project(&f->chain, G, C));
  block_divide_rows(C, f->chain.svd.sigma);
  return f->e->L ? block_product(&f->chain.form.free_basis, TRANSPOSED, G, NULL, free) : OK;
}

/* The corrected semi-normal equations (Bjorck, 1987) need no Q: beta = Sigma^-1 V^T A^T B, less the same of
 * the residual of least squares. The size of that correction shows what rounding has cost. Overwrites B. */
static PetscErrorCode project_seminormal(svd_fit *f, block *B, bool *accurate)
{
  EMPTY_BLOCK(gradient);
  EMPTY_BLOCK(C);
  SCRATCH_BLOCK(X, f->e->A->columns, B->width);
  EMPTY_BLOCK(free);
  SCRATCH(double, whole, 3 * B->width);
  double *inside = whole + B->width, *free_inside = inside + B->width;
  TRY(block_dots(B, B, whole));
  TRY(polled_product(f->e->A, TRANSPOSED, B, f->d.monitor, &gradient));
  TRY(svd_fit_project_gradient(f, &gradient, &f->beta, &f->free_data));
  TRY(block_duplicate(&f->beta, &C));
  block_divide_rows(&C, f->chain.svd.sigma);
  TRY(chain_lift(&f->chain, &C, &X));
  TRY(block_add_product(1, &f->chain.form.free_basis, &f->free_data, NULL, &X));

  block_destroy(&gradient);
  block_destroy(&C);
  TRY(gradient_of(f, &X, B, f->outside, &gradient));
  TRY(sum_all(f->head.comm, B->width, f->outside));
  TRY(svd_fit_project_gradient(f, &gradient, &C, &free));
  block_add(-1, &C, &f->beta);
  TRY(block_dots(&C, &C, inside));
  if (f->e->L) block_add(-1, &free, &f->free_data);
  if (f->e->L) TRY(block_dots(&free, &free, free_inside));
  for (int64_t t = 0; t < B->width; t++) {
    f->outside[t] = fmax(0, f->outside[t] - inside[t] - free_inside[t]);
    if (f->chain.compression == TRIANGLE &&
        !(inside[t] + free_inside[t] <= pow(small_correction, 2) * whole[t]))
      *accurate = false;
  }
  return broadcast_bytes(f->head.comm, accurate, sizeof *accurate);
}

/* B has the rows of the matrix that the last two stages were given, and is overwritten. In a stiff problem
 * its heavy rows cancel, and would leave their rounding errors in what lies outside. */
static PetscErrorCode project_orthogonal(svd_fit *f, block *B, int64_t spanned)
{
  chain *c = &f->chain;
  SCRATCH(double, squares, B->width);
  if (f->e->L) TRY((f->head.stiff ? project_out : block_deflate)(&c->form.free_image, B, &f->free_data));
  if (f->head.stiff)
    TRY(project_out(&c->svd.vectors[LEFT], B, &f->beta));
  else if (spanned < min64(f->head.freedom, B->rows->size))
    TRY(svd_deflate(&c->svd, chain_inner_side(c, LEFT), B, &f->beta));
  else
    return svd_project(&c->svd, chain_inner_side(c, LEFT), B, &f->beta);
  TRY(block_dots(B, B, squares));
  add_multiple(B->width, 1, squares, f->outside);
  return OK;
}

static PetscErrorCode split_prior(svd_fit *f)
{
  const standard_form *form = &f->chain.form;
  const block *prior = &f->e->prior, *V = &f->chain.svd.vectors[RIGHT];
  EMPTY_BLOCK(rest);
  EMPTY_BLOCK(shared);
  block_destroy(&f->prior_rest);
  TRY(f->e->L ? svd_form(&f->chain.svd, RIGHT) : svd_fit_vectors(f, RIGHT, &V));
  TRY(f->e->L ? block_product(&form->dual, TRANSPOSED, prior, NULL, &rest) : block_duplicate(prior, &rest));
  TRY(project_out(V, &rest, &f->prior_coordinates));
  if (V->width == V->rows->size) block_scale(&rest, 0);
  if (!f->e->L) return block_duplicate(&rest, &f->prior_rest);
  TRY(block_product(&form->basis, PLAIN, &rest, NULL, &f->prior_rest));
  TRY(block_product(&form->shared_basis, TRANSPOSED, prior, NULL, &shared));
  return block_add_product(1, &form->shared_basis, &shared, NULL, &f->prior_rest);
}

/* Data on empty rows go straight to `outside`, since a huge one would otherwise leak into beta. */
PetscErrorCode svd_fit_project(svd_fit *f, const block *compressed)
{
  const equations *e = f->e;
  const int64_t targets = e->B.width, spanned = svd_count(&f->chain.svd) + f->chain.form.free_basis.width;
  bool accurate = true;
  EMPTY_BLOCK(B);
  block_destroy(&f->beta);
  block_destroy(&f->free_data);
  TRY(block_duplicate(compressed ? compressed : &e->B, &B));
  if (!compressed) {
    block_scale_rows(&B, e->scales.occupied.values);
    TRY(PetscArrayzero(f->outside, targets));
  }
  TRY(!compressed && chain_forgets(&f->chain, LEFT) ? project_seminormal(f, &B, &accurate)
                                                    : project_orthogonal(f, &B, spanned));
  if (spanned >= f->head.freedom) TRY(PetscArrayzero(f->outside, targets));

  SCRATCH(double, squares, targets);
  for (int64_t i = 0; i < e->B.rows->count; i++)
    for (int64_t t = 0; is_empty_row(&e->scales, i) && t < targets; t++)
      squares[t] += pow(block_row(&e->B, i)[t], 2);
  TRY(sum_all(f->head.comm, targets, squares));
  add_multiple(targets, 1, squares, f->outside);
  if (e->prior.values) TRY(split_prior(f));
  f->projected = accurate;
  return OK;
}

/* ---- From coordinates to solutions ---- */

/* Makes U^T (A X - B). In a stiff problem, first corrects X along the null space of L. */
static PetscErrorCode misfit_of(svd_fit *f, const selection *wanted, block *X, block *misfit)
{
  chain *c = &f->chain;
  EMPTY_BLOCK(B);
  EMPTY_BLOCK(product);
  EMPTY_BLOCK(free);
  block_destroy(misfit);
  TRY(block_pick_columns(&f->e->B, wanted->count, wanted->targets, &B));
  block_scale_rows(&B, f->e->scales.occupied.values);
  if (chain_forgets(c, LEFT)) {
    SCRATCH(double, squares, wanted->count);
    TRY(gradient_of(f, X, &B, squares, &product));
    return svd_fit_project_gradient(f, &product, misfit, &free);
  }
  TRY(matrix_product(c->A, PLAIN, X, &product));
  block_add(-1, &B, &product);
  if (f->e->L) TRY(project_out(&c->form.free_image, &product, &free));
  TRY(block_add_product(-1, &c->form.free_basis, &free, NULL, X));
  return svd_project(&c->svd, chain_inner_side(c, LEFT), &product, misfit);
}

/* Turns the misfit of solutions with coordinates C into the change that zeroes their gradient:
 * -(f / sigma) misfit - (1 - f) C. Leaves out the modes whose f / sigma is above `most`, and gives the
 * largest of the rest. */
static double correct(const svd_fit *f, const selection *wanted, const block *C, double most, block *misfit)
{
  double gain = 0;
  for (int64_t i = 0; i < C->rows->count; i++)
    for (int64_t j = 0; j < wanted->count; j++) {
      const filter share = filter_of(f, wanted->points[j], C->rows->first + i);
      const double ratio = share.kept / f->chain.svd.sigma[C->rows->first + i];
      double *entry = block_row(misfit, i) + j;
      *entry = ratio <= most ? -ratio * *entry - share.left * block_row(C, i)[j] : 0;
      if (ratio <= most) gain = fmax(gain, ratio);
    }
  return gain;
}

/* V leaks a rounding unit of the largest entries of x into the null space of A, where no residual sees it and
 * where it can swamp the entries that standardising has made small. A^T U Sigma^-1 C is the same x, and stays
 * out of that space entry by entry. It is trusted where it agrees with x as a whole, which shows that little
 * has cancelled in it. Overwrites C. */
static PetscErrorCode clear_null_space(svd_fit *f, block *C, block *X)
{
  SCRATCH(double, sizes, X->width);
  SCRATCH(double, trusted, X->width);
  EMPTY_BLOCK(Y);
  EMPTY_BLOCK(change);
  block_divide_rows(C, f->chain.svd.sigma);
  TRY(svd_lift(&f->chain.svd, LEFT, C, &Y));
  TRY(matrix_product(f->e->A, TRANSPOSED, &Y, &change));
  block_add(-1, X, &change);
  TRY(block_column_norms(X, sizes));
  TRY(block_column_norms(&change, trusted));
  for (int64_t t = 0; t < X->width; t++) trusted[t] = trusted[t] <= UNEVEN * DBL_EPSILON * sizes[t];
  block_scale_columns(&change, trusted);
  TRY(project_out(&f->chain.svd.vectors[RIGHT], &change, NULL));
  block_add(1, &change, X);
  return OK;
}

/* From x = 0 the misfit is -beta, and one correction is the solution. A Gram matrix, or the triangle of a
 * wide A, leaves an error that each further correction against A shrinks by the same factor. Modes in which
 * that error is below the rounding of A x are left alone: their misfit is noise, which a correction would
 * amplify. */
PetscErrorCode svd_fit_solve(svd_fit *f, const selection *wanted, block *X)
{
  const equations *e = f->e;
  chain *c = &f->chain;
  SCRATCH_BLOCK(C, c->svd.modes, wanted->count);
  EMPTY_BLOCK(change);
  EMPTY_BLOCK(free);
  block_fill(X, 0);
  TRY(block_pick_columns(&f->beta, wanted->count, wanted->targets, &change));
  block_scale(&change, -1);
  /* C counts from the prior, so the first correction adds (1 - f) of its coordinates, and nothing cancels. */
  for (int64_t t = 0; e->prior.values && t < wanted->count; t++) {
    for (int64_t i = 0; i < C.rows->count; i++)
      block_row(&C, i)[t] = -prior_coordinate(f, wanted->targets[t], i);
    if (wanted->targets[t] < e->prior_columns) block_copy_columns(&f->prior_rest, 0, 1, X, t);
  }
  for (double error = 1;;) {
    const double most = error < 1 ? 2 * error / (DBL_EPSILON * svd_largest(&c->svd)) : INFINITY;
    double gain = correct(f, wanted, &C, most, &change);
    block_add(1, &change, &C);
    TRY(chain_lift(c, &change, X));
    if (c->compression != GRAM_MATRIX && !chain_transposes(c)) break;
    TRY(reduce_all(f->head.comm, MPI_MAX, 1, &gain));
    error *= fmin(rounding_loss(f, gain), 0.1);
    if (error <= harmless) break;
    TRY(misfit_of(f, wanted, X, &change));
  }
  if (e->L) TRY(block_pick_columns(&f->free_data, wanted->count, wanted->targets, &free));
  TRY(block_add_product(1, &c->form.free_basis, &free, NULL, X));
  if (!f->head.stiff) return OK;

  /* Even an accurate U lets a rounding unit of a heavy datum into the modes of like singular value. The
   * residual has no such datum, so a correction from it removes that error. */
  for (int round = 0; round < 2; round++) {
    TRY(misfit_of(f, wanted, X, &change));
    correct(f, wanted, &C, INFINITY, &change);
    block_add(1, &change, &C);
    TRY(chain_lift(c, &change, X));
  }
  const bool has_null_space = svd_count(&c->svd) < X->rows->size;
  return has_null_space && e->standardised && !e->L && !e->prior.values ? clear_null_space(f, &C, X) : OK;
}
