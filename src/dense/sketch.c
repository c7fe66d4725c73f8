#include "dense/sketch.h"

#include "linalg/lapack.h"
#include "parallel/random.h"

enum { PROBES = 32, SAMPLE = 256, SPARE = 16 };

PetscErrorCode mean_column_norm(const block *X, double *out)
{
  *out = dot_product(block_local_size(X), X->values, X->values) / (double)X->width;
  TRY(sum_all(X->rows->comm, 1, out));
  *out = sqrt(*out);
  return OK;
}

/* The mean square of 32 Gaussian probes falls below a quarter of the squared norm most often when the rank is
 * one, and then as often as a chi-square of 32 degrees falls below 8. */
PetscErrorCode remainder_bound(const matrix *A, const block *V, uint64_t seed, double *bound)
{
  SCRATCH_BLOCK(probes, A->columns, PROBES);
  random_fill(&probes, random_normal, random_stream(seed, "remainder"), 0);
  for (int pass = 0; pass < 2; pass++) TRY(block_deflate(V, &probes, NULL));
  EMPTY_BLOCK(images);
  TRY(matrix_product(A, PLAIN, &probes, &images));
  TRY(mean_column_norm(&images, bound));
  *bound *= 2;
  return OK;
}

/* Index i of `count`, at a random place in its own stretch of [0, size). */
static int64_t stratified(uint64_t stream, int64_t size, int64_t count, int64_t i)
{
  const int64_t first = even_start(size, count, i);
  return first + (int64_t)(random_bits(stream, i) % (uint64_t)(even_start(size, count, i + 1) - first));
}

static PetscErrorCode copy_sample(const matrix *A, uint64_t seed, int64_t order, double *sample)
{
  const uint64_t rows = random_stream(seed, "sample rows"), columns = random_stream(seed, "sample columns");
  SCRATCH(double, buffer, A->columns->size);
  SCRATCH(int64_t, chosen, order);
  for (int64_t j = 0; j < order; j++) chosen[j] = stratified(columns, A->columns->size, order, j);
  for (int64_t i = 0; i < order; i++) {
    const int64_t local = stratified(rows, A->rows->size, order, i) - A->rows->first;
    if (local < 0 || local >= A->rows->count) continue;
    const double *row;
    TRY(matrix_get_rows(A, local, 1, buffer, &row));
    for (int64_t j = 0; j < order; j++) sample[i * order + j] = row[chosen[j]];
  }
  return OK;
}

/* The rank of a square submatrix, which A's cannot be below. */
static PetscErrorCode sample_rank(const matrix *A, uint64_t seed, int order, int *rank)
{
  SCRATCH(double, sample, (int64_t)order *order);
  TRY(agree(matrix_comm(A), copy_sample(A, seed, order, sample)));
  TRY(sum_all(matrix_comm(A), (int64_t)order * order, sample));
  TRY(vectors_rank(order, order, sample, 1e-13, rank));
  TRY_MPI(MPI_Bcast(rank, 1, MPI_INT, 0, matrix_comm(A)));
  return OK;
}

/* Makes the SVD of op(A) X, with its left vectors. */
static PetscErrorCode image_svd(const matrix *A, orientation op, const block *X, monitor *m, svd *out)
{
  EMPTY_BLOCK(image);
  TRY(polled_product(A, op, X, m, &image));
  TRY(svd_compute(&image, NULL, m, out));
  return svd_form(out, LEFT);
}

/* With Q a basis of A times random vectors, and V one of A^T Q, this is the SVD of A V V^T. */
static PetscErrorCode sketch(const matrix *A, int64_t size, uint64_t seed, monitor *m, svd *out,
                             double *bound)
{
  SCOPED(svd_destroy) svd columns = {0};
  SCOPED(svd_destroy) svd rows = {0};
  SCRATCH_BLOCK(random, A->columns, size);
  random_fill(&random, random_sign, random_stream(seed, "sketch"), 0);
  TRY(image_svd(A, PLAIN, &random, m, &columns));
  TRY(image_svd(A, TRANSPOSED, &columns.vectors[LEFT], m, &rows));
  const block *basis = &rows.vectors[LEFT];
  TRY(remainder_bound(A, basis, seed, bound));

  svd_destroy(&columns);
  TRY(image_svd(A, PLAIN, basis, m, &columns));
  TRY(svd_form(&columns, RIGHT));
  EMPTY_BLOCK(V);
  TRY(block_product(basis, PLAIN, &columns.vectors[RIGHT], m, &V));
  return svd_from_triplets(&columns.vectors[LEFT], columns.sigma, &V, out);
}

PetscErrorCode sketch_try(const matrix *A, const rounding_model *p, int64_t most, uint64_t seed, monitor *m,
                          svd *out, double *bound)
{
  const int order = (int)min64(SAMPLE, most);
  int rank;
  TRY(sample_rank(A, seed, order, &rank));
  if (rank == order) return OK;
  const int64_t first = min64(most, rank + rank / 4 + SPARE);
  for (int64_t size = first; size <= min64(most, 2 * first); size *= 2) {
    TRY(sketch(A, size, seed, m, out, bound));
    const double level = null_level(p, svd_largest(out));
    if (*bound <= level) return OK;
    svd_destroy(out);
    if (*bound > 1e6 * level) break; /* the sample has missed too much */
  }
  return OK;
}
