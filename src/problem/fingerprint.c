/* The hash of the inputs in checkpoints of release 0.1.0, which must stay as it is. Each nonzero is hashed
 * with its position and the hashes are added, so that neither the distribution nor the storage matters. */
#include "parallel/random.h"
#include "problem/inputs.h"

typedef struct {
  uint64_t stream, sum;
  int64_t first_row;
} digest;

static void add_row(void *context, int64_t row, int64_t count, const int64_t *columns, const double *values)
{
  digest *d = context;
  const uint64_t stream = random_bits(d->stream, d->first_row + row);
  for (int64_t k = 0; k < count; k++) {
    uint64_t bits;
    memcpy(&bits, &values[k], sizeof bits);
    if (values[k] != 0) d->sum += mix_bits(random_bits(stream, columns ? columns[k] : k) ^ bits);
  }
}

static void add_block(digest *d, const block *b)
{
  d->stream = mix_bits(d->stream + 1);
  if (!b->values) return;
  d->first_row = b->rows->first;
  for (int64_t i = 0; i < b->rows->count; i++) add_row(d, i, b->width, NULL, block_row(b, i));
}

/* Products change with the process count by rounding, so only a few digits of one can be hashed. */
static PetscErrorCode add_product(digest *d, const matrix *A)
{
  SCRATCH_BLOCK(z, A->columns, 1);
  SCRATCH_BLOCK(image, A->rows, 1);
  random_fill(&z, random_sign, d->stream, 0);
  TRY(matrix_multiply(A, &z, &image));
  double square;
  TRY(block_dots(&image, &image, &square));
  if (A->rows->process == 0) add_row(d, 0, 1, NULL, &(double){round(1e7 * log(square))});
  return OK;
}

static PetscErrorCode add_matrix(digest *d, const matrix *A)
{
  d->stream = mix_bits(d->stream + 1);
  if (!A) return OK;
  d->first_row = A->rows->first;
  return matrix_has_entries(A) ? agree(matrix_comm(A), matrix_visit_rows(A, add_row, d)) : add_product(d, A);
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
