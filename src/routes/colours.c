#include "routes/colours.h"

#include "parallel/random.h"

enum { BATCH = 8 };

PetscErrorCode colours_draw_noise(const equations *e, int64_t count, block *Z)
{
  TRY(block_create(e->A->rows, count, Z));
  random_fill(Z, random_normal, random_stream(0, "colours"), 0);
  return equations_project(e, Z);
}

/* Makes white noise Z outside the spectrum, with more probes if it has few directions there, and the
 * coordinates that the first probe had inside. */
static PetscErrorCode split_noise(fit *f, const equations *e, left_products U, int64_t outside, block *Z,
                                  block *coordinates)
{
  EMPTY_BLOCK(C);
  EMPTY_BLOCK(free);
  EMPTY_BLOCK(inside);
  TRY(colours_draw_noise(e, outside > 0 ? min64(32, 1 + 8192 / outside) : 1, Z));
  TRY(U.project(f, Z, &C, &free));
  TRY(block_columns(&C, 0, 1, coordinates));
  if (outside <= 0) return OK;
  TRY(U.lift(f, &C, e->L ? &free : NULL, &inside));
  block_add(-1, &inside, Z);
  return OK;
}

PetscErrorCode colours_measure(fit *f, const equations *e, left_products U, int64_t count,
                               const double *sigma, colouring *out)
{
  const int64_t batch = min64(BATCH, 1 + count / BATCH); /* a small part of the size of A */
  const int64_t outside = f->freedom - f->unpenalised - count;
  colouring c;
  EMPTY_BLOCK(Z);
  EMPTY_BLOCK(coordinates);
  colouring_create(count, sigma, &c);
  TRY(split_noise(f, e, U, outside, &Z, &coordinates));
  for (int first = 0; first < c.bands; first += (int)batch) {
    SCRATCH_BLOCK(C, coordinates.rows, min64(batch, c.bands - first));
    EMPTY_BLOCK(Y);
    colouring_split(&c, first, &coordinates, &C);
    TRY(U.lift(f, &C, NULL, &Y));
    TRY(colouring_measure_bands(&c, first, &Y));
  }
  if (outside > 0) TRY(colouring_measure_outside(&c, &Z));
  *out = c;
  return OK;
}

PetscErrorCode colours_residual_lags(const equations *e, int64_t first, const double *known, block *fitted,
                                     double *lags)
{
  const int64_t width = fitted->width;
  SCRATCH(double, whole, width);
  SCRATCH(double, squares, width);
  TRY(block_dots(fitted, fitted, whole));
  for (int64_t i = 0; i < fitted->rows->count; i++)
    add_multiple(width, -1, block_row(&e->B, i) + first, block_row(fitted, i));
  TRY(lag_correlations(fitted, squares, lags));
  for (int64_t t = 0; t < width; t++)
    if (!(fabs(squares[t] - known[t]) < 0.1 * known[t] && known[t] > 1e-24 * whole[t])) lags[t] = NAN;
  return broadcast_bytes(matrix_comm(e->A), lags, width * (int64_t)sizeof *lags);
}
