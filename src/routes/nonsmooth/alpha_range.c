/* Under l1, x stays at 0 until the slope of the misfit there exceeds the penalty's. Under tv it stays
 * constant for at least as long. */
#include "routes/nonsmooth/alpha_range.h"

#include "routes/nonsmooth/objective.h"

/* The constant x that fits each column of B best; 0 if A hardly sees constants. */
static PetscErrorCode fit_constants(const equations *e, const block *B, double frobenius, double *constants)
{
  SCRATCH_BLOCK(ones, e->A->columns, 1);
  EMPTY_BLOCK(image);
  double square;
  block_fill(&ones, 1);
  TRY(matrix_product(e->A, PLAIN, &ones, &image));
  TRY(block_dots(&image, &image, &square));
  if (square <= 1e-20 * frobenius) return OK;
  for (int64_t i = 0; i < B->rows->count; i++)
    add_multiple(B->width, image.values[i] / square, block_row(B, i), constants);
  return sum_all(B->rows->comm, B->width, constants);
}

/* At the most damped x: the steepest slope that no bound blocks, and the root mean square of the residual. */
static PetscErrorCode measure_damped(const equations *e, double frobenius, double *slope, double *residual)
{
  const int64_t targets = e->targets;
  EMPTY_BLOCK(R);
  SCRATCH_BLOCK(X, e->A->columns, targets);
  SCRATCH_BLOCK(G, e->A->columns, targets);
  SCRATCH(double, constants, 3 * targets);
  double *ones = constants + targets, *squares = ones + targets;
  TRY(block_columns(&e->B, 0, targets, &R));
  if (e->nonsmooth.l1 == 0) TRY(fit_constants(e, &R, frobenius, constants));
  for (int64_t t = 0; t < targets; t++) ones[t] = 1;
  for (int64_t j = 0; j < X.rows->count; j++)
    for (int64_t t = 0; t < targets; t++)
      block_row(&X, j)[t] = clamp(constants[t], e->lower.values[j], e->upper.values[j]);
  TRY(matrix_step(e->A, &(fused_step){.keep = ones, .squares = squares}, &X, &R, &G));
  for (int64_t k = 0; k < block_local_size(&G); k++)
    if (is_blocked(X.values[k], G.values[k], e->lower.values[k / targets], e->upper.values[k / targets]))
      G.values[k] = 0;
  *residual = dot_product(targets, ones, squares) / (double)(targets * e->data);
  TRY(sum_all(X.rows->comm, 1, residual));
  *residual = sqrt(*residual);
  return block_largest(&G, slope);
}

PetscErrorCode alpha_range_of(const equations *e, double smallest, alpha_range *out)
{
  const double above = 1.25; /* keeps the top clear of the alpha at which the first unknown moves */
  const double unlike = 30;  /* columns that differ by less need no search of their own */
  const strengths unit = strengths_at(e, 1);
  const double pull = unit.l1 + unit.tv * e->nonsmooth.D_norm / 2; /* of the penalty on one unknown */
  double frobenius, largest, slope, residual;
  TRY(block_dots(&e->scales.columns, &e->scales.columns, &frobenius));
  TRY(block_largest(&e->scales.columns, &largest));
  TRY(measure_damped(e, frobenius, &slope, &residual));
  out->top = above * (slope > 0 ? slope : 1) / pull;
  if (!e->nonsmooth.alone && frobenius > 0) out->top = fmin(out->top, 10 * frobenius);
  /* Noise of deviation S gives a column of norm c a slope of about c S. */
  const double typical = sqrt(frobenius / (double)e->A->columns->size) * residual;
  out->likely = out->top;
  if (unit.tv > 0 && typical > 0) out->likely = fmin(out->top, 0.3 * typical / pull);
  const bool uneven = unit.tv == 0 && largest > unlike * smallest && residual > 0;
  out->required = uneven ? smallest * residual / unit.l1 : INFINITY;
  return broadcast_bytes(matrix_comm(e->A), out, sizeof *out);
}
