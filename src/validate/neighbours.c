#include "validate/neighbours.h"

#include "matrix/probes.h"

enum { PROBES = 8 };

/* The row above this process's first, if it has rows and there is one. */
static PetscErrorCode fetch_row_above(const block *b, double *row)
{
  const layout *l = b->rows;
  if (!l->count) return OK;
  const int64_t end = l->first + l->count;
  const int above = l->first > 0 ? layout_owner(l, l->first - 1) : MPI_PROC_NULL,
            below = end < l->size ? layout_owner(l, end) : MPI_PROC_NULL;
  TRY_MPI(MPI_Sendrecv(block_row(b, l->count - 1), (int)b->width, MPI_DOUBLE, below, 0, row, (int)b->width,
                       MPI_DOUBLE, above, 0, l->comm, MPI_STATUS_IGNORE));
  return OK;
}

PetscErrorCode neighbour_sums_of(const block *b, neighbour_sums *sums)
{
  SCRATCH(double, above, b->width);
  TRY(fetch_row_above(b, above));
  memset(sums, 0, (size_t)b->width * sizeof *sums);
  for (int64_t i = 0; i < b->rows->count; i++) {
    const double *row = block_row(b, i), *last = i ? block_row(b, i - 1) : b->rows->first ? above : row;
    for (int64_t j = 0; j < b->width; j++) {
      const double step = row[j] - last[j];
      sums[j].squares += row[j] * row[j];
      sums[j].step_squares += step * step;
      sums[j].rises += step > 0;
      sums[j].falls += step < 0;
    }
  }
  return sum_all(b->rows->comm, 4 * b->width, (double *)sums);
}

/* From random combinations of the columns, each divided by its norm. Centring leaves only rounding errors of
 * a constant column, which is left out. */
PetscErrorCode neighbour_correlation_of_columns(const equations *e, double *correlation)
{
  EMPTY_BLOCK(factors);
  TRY(probe_norms(e->A, TRANSPOSED, NULL, PROBES, &factors));
  for (int64_t j = 0; j < factors.rows->count; j++)
    factors.values[j] = factors.values[j] > 1e-12 * e->column_norms.values[j] ? 1 / factors.values[j] : 0;
  const probe_set probes = {random_stream(0, "neighbours"), random_normal, .count = PROBES};
  neighbour_sums total = {0};
  for (int k = 0; k < PROBES; k++) {
    EMPTY_BLOCK(image);
    neighbour_sums sums;
    TRY(probe_images(e->A, PLAIN, factors.values, probes, k, 1, &image));
    TRY(neighbour_sums_of(&image, &sums));
    total.squares += sums.squares;
    total.step_squares += sums.step_squares;
  }
  *correlation = neighbour_correlation(total);
  return broadcast_bytes(matrix_comm(e->A), correlation, sizeof *correlation);
}
