/* Hashes of matrices. Runs and checkpoints store them, so their values must stay as they are. */
#include "matrix/matrix.h"
#include "parallel/random.h"

/* Multilinear hashing: the value, with its high half folded onto its low half, times an odd key for its
 * column. Both steps are invertible, so a change of one entry always shows. Zeros add nothing. */
static inline uint64_t entry_digest(int64_t column, double value)
{
  const uint64_t key = ((uint64_t)column + 1) * 0x9e3779b97f4a7c15U;
  const uint64_t bits = bits_of(value);
  return (bits << 1 ? bits ^ (bits >> 32) : 0) * ((key ^ (key >> 29)) | 1);
}

VECTORISED uint64_t row_digest(int64_t row, int64_t count, const int64_t *columns, const double *values)
{
  uint64_t sum = 0;
  if (columns)
    for (int64_t k = 0; k < count; k++) sum += entry_digest(columns[k], values[k]);
  else
    for (int64_t k = 0; k < count; k++) sum += entry_digest(k, values[k]);
  return random_bits(sum, row);
}

typedef struct {
  int64_t first_row;
  uint64_t sum;
} row_sum;

static void add_row(void *context, int64_t row, int64_t count, const int64_t *columns, const double *values)
{
  row_sum *s = context;
  s->sum += row_digest(s->first_row + row, count, columns, values);
}

static PetscErrorCode digest_entries(const matrix *A, uint64_t *digest)
{
  const bool known = A->hashed_rows == A->rows->count;
  row_sum own = {A->rows->first, known ? A->row_digests : 0};
  TRY(agree(matrix_comm(A), known ? OK : matrix_visit_rows(A, add_row, &own)));
  TRY_MPI(MPI_Allreduce(&own.sum, digest, 1, MPI_UINT64_T, MPI_SUM, matrix_comm(A)));
  return OK;
}

/* The length of A z and its part along y, for random y and z. Products change with the process count by
 * rounding, so only seven digits of each are hashed. */
static PetscErrorCode digest_product(const matrix *A, uint64_t *digest)
{
  SCRATCH_BLOCK(z, A->columns, 1);
  SCRATCH_BLOCK(y, A->rows, 1);
  SCRATCH_BLOCK(image, A->rows, 1);
  random_fill(&z, random_uniform, random_stream(0, "digest"), 0);
  random_fill(&y, random_sign, random_stream(0, "digest"), 1);
  TRY(matrix_multiply(A, &z, &image));
  double square, along;
  TRY(block_dots(&image, &image, &square));
  TRY(block_dots(&image, &y, &along));
  const double digits[] = {round(1e7 * log(square)), round(1e7 * along / sqrt(square))};
  *digest = square > 0 ? row_digest(0, LENGTH(digits), NULL, digits) : 0;
  return broadcast_bytes(matrix_comm(A), digest, sizeof *digest);
}

PetscErrorCode matrix_digest(const matrix *A, uint64_t *digest)
{
  *digest = A ? A->recipe : 0;
  if (!A || A->recipe) return OK;
  TRY(matrix_has_entries(A) ? digest_entries(A, digest) : digest_product(A, digest));
  *digest = random_bits(random_bits(*digest, A->rows->size), A->columns->size);
  return OK;
}
