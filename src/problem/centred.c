#include "problem/centred.h"

#include "matrix/probes.h"

/* The most that a mean may be of a column's root mean square. It allows for subtracting, in double precision,
 * a mean 1e4 times as large as that. */
static const double rounding = 1e-11;

static PetscErrorCode targets_are_centred(const block *B, const block *weights, bool *centred)
{
  SCRATCH(double, sums, 2 * B->width);
  double *sizes = sums + B->width;
  for (int64_t i = 0; i < B->rows->count; i++)
    for (int64_t t = 0; t < B->width; t++) {
      const double term = weights->values[i] * block_row(B, i)[t];
      sums[t] += term;
      sizes[t] += fabs(term);
    }
  TRY(sum_all(B->rows->comm, 2 * B->width, sums));
  bool any = false, all = true;
  for (int64_t t = 0; t < B->width; t++) {
    any |= sizes[t] > 0;
    all &= fabs(sums[t]) <= rounding * sizes[t];
  }
  *centred = any && all;
  return OK;
}

PetscErrorCode inputs_are_centred(const inputs *in, bool *centred)
{
  SCRATCH_BLOCK(weights, in->A->rows, 1);
  block_fill(&weights, 1);
  block_scale_rows(&weights, in->weights.values);
  TRY(targets_are_centred(&in->B, &weights, centred));
  if (*centred && in->covariates.width) TRY(targets_are_centred(&in->covariates, &weights, centred));
  if (!*centred) return OK;

  EMPTY_BLOCK(sums);
  EMPTY_BLOCK(norms);
  TRY(matrix_product(in->A, TRANSPOSED, &weights, &sums));
  TRY(probe_norms(in->A, TRANSPOSED, weights.values, 4, &norms));
  double uncentred = 0;
  for (int64_t j = 0; j < sums.rows->count; j++)
    uncentred += !(fabs(sums.values[j]) <= rounding * sqrt((double)weights.rows->size) * norms.values[j]);
  TRY(sum_all(matrix_comm(in->A), 1, &uncentred));
  *centred = uncentred == 0;
  return OK;
}
