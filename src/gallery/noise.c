#include "gallery/gallery.h"
#include "parallel/random.h"

/* Scaled by the largest entry, so that no square overflows. */
static PetscErrorCode root_mean_squares(const block *B, double *rms)
{
  SCRATCH(double, sums, B->width);
  for (int64_t i = 0; i < B->rows->count; i++)
    for (int64_t j = 0; j < B->width; j++) rms[j] = fmax(rms[j], fabs(block_row(B, i)[j]));
  TRY(reduce_all(B->rows->comm, MPI_MAX, B->width, rms));
  for (int64_t i = 0; i < B->rows->count; i++)
    for (int64_t j = 0; j < B->width; j++) sums[j] += rms[j] > 0 ? pow(block_row(B, i)[j] / rms[j], 2) : 0;
  TRY(sum_all(B->rows->comm, B->width, sums));
  for (int64_t j = 0; j < B->width; j++) rms[j] *= sqrt(sums[j] / (double)max64(1, B->rows->size));
  return OK;
}

PetscErrorCode gallery_add_noise(const matrix *B, double level, double correlation, uint64_t seed,
                                 matrix **out, double *noise_std)
{
  if (!(level >= 0 && isfinite(level))) return refuse("the noise level must be 0 or more, not %g", level);
  if (!(fabs(correlation) < 1))
    return refuse("the noise correlation must lie strictly between -1 and 1, not %g", correlation);
  uint64_t exact;
  TRY(matrix_digest(B, &exact));
  EMPTY_BLOCK(noisy);
  TRY(matrix_to_block(B, NULL, &noisy));
  SCRATCH(double, deviations, noisy.width + 1);
  TRY(root_mean_squares(&noisy, deviations));
  for (int64_t j = 0; j < noisy.width; j++) deviations[j] *= level;
  *noise_std = deviations[0];
  const uint64_t stream = random_stream(seed, "noise");
  random_add_series(&noisy, deviations, correlation, stream, 0);
  TRY(matrix_from_block(&noisy, out));
  const double settings[] = {level, correlation};
  (*out)->recipe = mix_bits(exact + stream) + row_digest(0, LENGTH(settings), NULL, settings);
  return OK;
}
