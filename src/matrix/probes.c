#include "matrix/probes.h"

void probes_fill(probe_set p, int64_t first, int64_t offset, block *Z)
{
  const double unit_size = sqrt((double)p.count);
  for (int64_t i = 0, row = offset + Z->rows->first; i < Z->rows->count; i++, row++)
    for (int64_t j = 0, own = p.interleaved ? row % p.count - first : 0; j < Z->width; j++) {
      const uint64_t stream = p.interleaved ? p.stream : random_bits(p.stream, first + j);
      block_row(Z, i)[j] = p.interleaved && j != own ? 0 : p.draw ? p.draw(stream, row) : unit_size;
    }
}

PetscErrorCode probe_images(const matrix *M, orientation op, const double *factors, probe_set p,
                            int64_t first, int64_t width, block *out)
{
  SCRATCH_BLOCK(Z, op == PLAIN ? M->columns : M->rows, width);
  probes_fill(p, first, 0, &Z);
  block_scale_rows(&Z, factors);
  return matrix_product(M, op, &Z, out);
}

PetscErrorCode probe_squares(const matrix *M, orientation op, const double *factors, probe_set p,
                             int64_t width, block *out)
{
  TRY(block_create(op == PLAIN ? M->rows : M->columns, 1, out));
  for (int64_t first = 0; first < p.count; first += width) {
    EMPTY_BLOCK(images);
    TRY(probe_images(M, op, factors, p, first, min64(width, p.count - first), &images));
    block_add_row_squares(1 / (double)p.count, &images, out);
  }
  return OK;
}

/* Unlike signs, these do not let two equal entries cancel, and they cost less than normal ones. */
static double uniform_draw(uint64_t stream, int64_t index)
{
  return (random_uniform(stream, index) - 0.5) * sqrt(12);
}

PetscErrorCode probe_norms(const matrix *M, orientation op, const double *factors, int64_t count, block *out)
{
  const uint64_t stream = random_stream(0, op == PLAIN ? "row sizes" : "column norms");
  TRY(probe_squares(M, op, factors, (probe_set){stream, uniform_draw, .count = count}, 1, out));
  for (int64_t i = 0; i < out->rows->count; i++) out->values[i] = sqrt(out->values[i]);
  return OK;
}

PetscErrorCode probe_term_sizes(const matrix *M, const block *X, block *out)
{
  SCRATCH_BLOCK(z, X->rows, 1);
  COPIED_BLOCK(scaled, X);
  probes_fill((probe_set){random_stream(0, "terms"), random_normal, 1, .interleaved = true}, 0, 0, &z);
  block_scale_rows(&scaled, z.values);
  return matrix_product(M, PLAIN, &scaled, out);
}

PetscErrorCode level_if_alike(block *squares)
{
  enum { SUM, INVERSES, COUNT, SUMS };
  const double alike = 1.5; /* the arithmetic mean over the harmonic mean */
  double sums[SUMS] = {0}, *values = squares->values;
  for (int64_t j = 0; j < squares->rows->count; j++) {
    if (!(values[j] > 0)) continue;
    sums[SUM] += values[j];
    sums[INVERSES] += 1 / values[j];
    sums[COUNT]++;
  }
  TRY(sum_all(squares->rows->comm, SUMS, sums));
  if (!(sums[SUM] * sums[INVERSES] < alike * sums[COUNT] * sums[COUNT])) return OK;
  for (int64_t j = 0; j < squares->rows->count; j++)
    if (values[j] > 0) values[j] = sums[SUM] / sums[COUNT];
  return OK;
}
