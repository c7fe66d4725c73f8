/* The hash of the inputs in checkpoints of release 0.1.0, which must stay as it is. Each nonzero is hashed
 * with its position and the hashes are added, so that neither the distribution nor the storage matters. */
#include "matrix/probes.h"
#include "problem/inputs.h"

typedef struct {
  uint64_t stream, sum;
  int64_t first_row;
} digest;

static void add_row(void *context, int64_t row, int64_t count, const int64_t *columns, const double *values)
{
  digest *d = context;
  const uint64_t stream = random_bits(d->stream, d->first_row + row);
  for (int64_t k = 0; k < count; k++)
    if (values[k] != 0)
      d->sum += mix_bits(random_bits(stream, columns ? columns[k] : k) ^ bits_of(values[k]));
}

static void add_block(digest *d, const block *b)
{
  d->stream = mix_bits(d->stream + 1);
  if (!b->values) return;
  d->first_row = b->rows->first;
  for (int64_t i = 0; i < b->rows->count; i++) add_row(d, i, b->width, NULL, block_row(b, i));
}

static PetscErrorCode add_matrix(digest *d, const matrix *A)
{
  d->stream = mix_bits(d->stream + 1);
  if (!A) return OK;
  d->first_row = A->rows->first;
  if (matrix_has_entries(A)) return agree(matrix_comm(A), matrix_visit_rows(A, add_row, d));

  /* Products change with the process count by rounding, so only a few digits of one can be hashed. */
  EMPTY_BLOCK(image);
  double square;
  TRY(probe_images(A, PLAIN, NULL, (probe_set){d->stream, random_sign, .count = 1}, 0, 1, &image));
  TRY(block_dots(&image, &image, &square));
  if (A->rows->process == 0) add_row(d, 0, 1, NULL, &(double){round(1e7 * log(square))});
  return OK;
}

PetscErrorCode inputs_fingerprint(const inputs *in, uint64_t *fingerprint)
{
  const double facts[] = {(double)in->A->rows->size,
                          (double)in->A->columns->size,
                          (double)in->B.width,
                          in->penalty_scale,
                          in->intercept,
                          in->standardize};
  const block *blocks[] = {&in->B,     &in->weights, &in->prior, &in->lower,    &in->upper,
                           &in->truth, &in->model,   &in->folds, &in->holdout_B};
  digest d = {0};
  if (in->A->rows->process == 0) add_row(&d, 0, LENGTH(facts), NULL, facts);
  for (int i = 0; i < LENGTH(blocks); i++) add_block(&d, blocks[i]);
  TRY(add_matrix(&d, in->A));
  TRY(add_matrix(&d, in->L));
  TRY(add_matrix(&d, in->holdout_A));
  TRY_MPI(MPI_Allreduce(&d.sum, fingerprint, 1, MPI_UINT64_T, MPI_SUM, matrix_comm(in->A)));
  return OK;
}
