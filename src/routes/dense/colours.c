/* What a rule needs to know of correlated noise, from products with U, which is never formed. */
#include "parallel/random.h"
#include "routes/dense/svd_fit.h"

enum { BATCH = 8, TARGET_BATCH = 64 };

PetscErrorCode svd_fit_lift_to_data(svd_fit *f, block *C, const block *free, block *Y)
{
  chain *c = &f->chain;
  if (!chain_forgets(c, LEFT)) {
    TRY(svd_lift(&c->svd, chain_inner_side(c, LEFT), C, Y));
    return free ? block_add_product(1, &c->form.free_image, free, NULL, Y) : OK;
  }
  SCRATCH_BLOCK(X, f->e->A->columns, C->width);
  block_divide_rows(C, c->svd.sigma);
  TRY(chain_lift(c, C, &X));
  if (free) TRY(block_add_product(1, &c->form.free_basis, free, NULL, &X));
  return matrix_product(f->e->A, PLAIN, &X, Y);
}

PetscErrorCode svd_fit_project_data(svd_fit *f, const block *Y, block *C, block *free)
{
  chain *c = &f->chain;
  if (!chain_forgets(c, LEFT)) {
    if (f->e->L) TRY(block_product(&c->form.free_image, TRANSPOSED, Y, NULL, free));
    return svd_project(&c->svd, chain_inner_side(c, LEFT), Y, C);
  }
  EMPTY_BLOCK(gradient);
  TRY(matrix_product(f->e->A, TRANSPOSED, Y, &gradient));
  return svd_fit_project_gradient(f, &gradient, C, free);
}

static int64_t outside_dimension(const svd_fit *f)
{
  return f->head.freedom - f->head.unpenalised - svd_count(&f->chain.svd);
}

/* Few directions outside need more probes. Makes the coordinates of the first. */
static PetscErrorCode measure_outside(svd_fit *f, colouring *c, block *coordinates)
{
  const int64_t outside = outside_dimension(f);
  SCRATCH_BLOCK(Z, f->e->A->rows, outside > 0 ? min64(32, 1 + 8192 / outside) : 1);
  EMPTY_BLOCK(C);
  EMPTY_BLOCK(free);
  EMPTY_BLOCK(inside);
  random_fill(&Z, random_normal, random_stream(0, "colours"), 0);
  TRY(equations_project(f->e, &Z));
  TRY(svd_fit_project_data(f, &Z, &C, &free));
  TRY(block_columns(&C, 0, 1, coordinates));
  if (outside <= 0) return OK;
  TRY(svd_fit_lift_to_data(f, &C, f->e->L ? &free : NULL, &inside));
  block_add(-1, &inside, &Z);
  return colouring_measure_outside(c, &Z);
}

static PetscErrorCode measure(svd_fit *f, colouring *c)
{
  const svd *s = &f->chain.svd;
  const int64_t batch = min64(BATCH, 1 + svd_count(s) / BATCH); /* a small part of the size of A */
  EMPTY_BLOCK(coordinates);
  colouring_create(svd_count(s), s->sigma, c);
  TRY(measure_outside(f, c, &coordinates));
  for (int first = 0; first < c->bands; first += (int)batch) {
    SCRATCH_BLOCK(C, s->modes, min64(batch, c->bands - first));
    EMPTY_BLOCK(Y);
    colouring_split(c, first, &coordinates, &C);
    TRY(svd_fit_lift_to_data(f, &C, NULL, &Y));
    TRY(colouring_measure_bands(c, first, &Y));
  }
  return OK;
}

PetscErrorCode svd_fit_colours(fit *head, const colouring **out)
{
  svd_fit *f = (svd_fit *)head;
  colouring measured;
  *out = &f->colours;
  if (f->colours.bands) return OK;
  TRY(measure(f, &measured));
  f->colours = measured;
  return OK;
}

/* A difference that disagrees with `outside`, or is near the rounding of b, is not noise. */
PetscErrorCode svd_fit_outside_lags(fit *head, int64_t first, int64_t count, double *lags)
{
  svd_fit *f = (svd_fit *)head;
  for (int64_t t = 0; t < count; t++) lags[t] = NAN;
  for (int64_t done = 0; outside_dimension(f) > 0 && done < count; done += TARGET_BATCH) {
    const int64_t width = min64(TARGET_BATCH, count - done);
    double whole[TARGET_BATCH], squares[TARGET_BATCH];
    EMPTY_BLOCK(C);
    EMPTY_BLOCK(free);
    EMPTY_BLOCK(R);
    TRY(block_columns(&f->beta, first + done, width, &C));
    if (f->e->L) TRY(block_columns(&f->free_data, first + done, width, &free));
    TRY(svd_fit_lift_to_data(f, &C, f->e->L ? &free : NULL, &R));
    TRY(block_dots(&R, &R, whole));
    for (int64_t i = 0; i < R.rows->count; i++)
      add_multiple(width, -1, block_row(&f->e->B, i) + first + done, block_row(&R, i));
    TRY(lag_correlations(&R, squares, lags + done));
    for (int64_t t = 0; t < width; t++) {
      const double known = f->outside[first + done + t];
      if (!(fabs(squares[t] - known) < 0.1 * known && known > 1e-24 * whole[t])) lags[done + t] = NAN;
    }
  }
  return broadcast_bytes(head->comm, lags, (size_t)count * sizeof *lags);
}
