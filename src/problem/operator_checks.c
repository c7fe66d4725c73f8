#include "problem/operator_checks.h"

#include "matrix/probes.h"

enum { PROBES = 2 };

static probe_set probes_for(orientation op)
{
  return (probe_set){random_bits(random_stream(0, "operator probes"), op), random_normal, .count = PROBES};
}

/* The largest entry in a row of an image estimates the norm of that row or column of the matrix. */
static double row_size(const block *image, int64_t i)
{
  double size = 0;
  for (int j = 0; j < PROBES; j++) size = fmax(size, fabs(block_row(image, i)[j]));
  return size;
}

/* ---- The dot-product test (Claerbout, 1992): y . A x = x . A^T y ---- */

/* After each probe's difference of those two come the sums of their squared terms and rounding errors. */
enum { SQUARES = PROBES, ROUNDINGS, SUMS };

/* Adds this process's terms of other . image, where the image is op(A) input. A (c x) / c - A x shows their
 * rounding errors. */
static PetscErrorCode add_terms(const matrix *A, orientation op, const block *input, const block *image,
                                const block *other, double sums[SUMS])
{
  const double factor = 0.7236; /* not a power of two, so that everything is rounded afresh */
  COPIED_BLOCK(scaled, input);
  EMPTY_BLOCK(scaled_image);
  block_scale(&scaled, factor);
  TRY(matrix_product(A, op, &scaled, &scaled_image));
  for (int64_t k = 0; k < block_local_size(other); k++) {
    const double term = other->values[k] * image->values[k];
    const double error = other->values[k] * scaled_image.values[k] / factor - term;
    sums[k % PROBES] += op == PLAIN ? term : -term;
    sums[SQUARES] += term * term;
    sums[ROUNDINGS] += error * error;
  }
  return OK;
}

/* Divides each row of the input by the relative size of the same row of the opposite probe's image. */
static PetscErrorCode equilibrate(block *input, const block *image)
{
  const double least = 1e-20; /* keeps the input within the range of single precision */
  double largest;
  TRY(block_largest(image, &largest));
  for (int64_t i = 0; i < input->rows->count; i++) {
    const double size = row_size(image, i);
    for (int j = 0; size > 0 && j < PROBES; j++) block_row(input, i)[j] /= fmax(size / largest, least);
  }
  return OK;
}

/* The largest columns and rows hide the others, so the test is repeated with all of them brought to one size.
 * One that holds only rounding errors is magnified too, and so the allowance then has no cap. */
PetscErrorCode check_adjoint(const matrix *A, const char *name)
{
  const double always_allowed = 1e-6, never_allowed = 1e-3, margin = 30; /* the last, over the rounding */
  SCRATCH_BLOCK(x, A->columns, PROBES);
  SCRATCH_BLOCK(y, A->rows, PROBES);
  SCRATCH_BLOCK(x_image, A->rows, PROBES);
  SCRATCH_BLOCK(y_image, A->columns, PROBES);
  probes_fill(probes_for(PLAIN), 0, 0, &x);
  probes_fill(probes_for(TRANSPOSED), 0, 0, &y);
  for (int repeated = 0; repeated < 2; repeated++) {
    if (repeated) TRY(equilibrate(&x, &y_image));
    TRY(matrix_multiply(A, &x, &x_image));
    if (repeated) TRY(equilibrate(&y, &x_image));
    TRY(matrix_multiply_transposed(A, &y, &y_image));

    double sums[SUMS] = {0};
    TRY(add_terms(A, PLAIN, &x, &x_image, &y, sums));
    TRY(add_terms(A, TRANSPOSED, &y, &y_image, &x, sums));
    TRY(sum_all(matrix_comm(A), SUMS, sums));
    if (sums[SQUARES] == 0) continue;
    const double mismatch = sqrt(dot_product(PROBES, sums, sums) / sums[SQUARES]);
    const double allowed = always_allowed + margin * sqrt(sums[ROUNDINGS] / sums[SQUARES]);
    if (!repeated && !isfinite(mismatch + allowed))
      return refuse("a product with %s is not finite, or too large", name);
    if (mismatch > (repeated ? allowed : fmin(allowed, never_allowed)))
      return refuse("%s fails the adjoint test: y.(A x) and x.(A^T y) differ by %.1e of their size; its "
                    "transposed product must be the transpose of its product, and both must be linear",
                    name, mismatch);
  }
  return OK;
}

/* ---- Snapshots. A change in a small row shows in one product, and in a small column in the other ---- */

PetscErrorCode snapshot_take(const matrix *A, snapshot *out)
{
  *out = (snapshot){.A = A};
  if (matrix_has_entries(A)) return matrix_digest(A, &out->digest);
  for (orientation op = PLAIN; op <= TRANSPOSED; op++) {
    EMPTY_BLOCK(again);
    TRY(probe_images(A, op, NULL, probes_for(op), 0, PROBES, &out->images[op]));
    TRY(probe_images(A, op, NULL, probes_for(op), 0, PROBES, &again));
    block_add(-1, &out->images[op], &again);
    TRY(block_largest(&again, &out->scatter[op]));
  }
  return OK;
}

PetscErrorCode snapshot_compare(const snapshot *s, bool *changed)
{
  uint64_t digest = s->digest;
  double differences = 0;
  if (matrix_has_entries(s->A)) TRY(matrix_digest(s->A, &digest));
  for (orientation op = PLAIN; !matrix_has_entries(s->A) && op <= TRANSPOSED; op++) {
    const block *before = &s->images[op];
    EMPTY_BLOCK(now);
    TRY(probe_images(s->A, op, NULL, probes_for(op), 0, PROBES, &now));
    /* Threads and messages may add up a product's terms in another order each time. */
    for (int64_t k = 0; k < block_local_size(before); k++) {
      const double allowed = 1e-11 * row_size(before, k / PROBES) + 30 * s->scatter[op];
      differences += !(fabs(now.values[k] - before->values[k]) <= allowed);
    }
  }
  TRY(sum_all(matrix_comm(s->A), 1, &differences));
  *changed = digest != s->digest || differences > 0;
  return OK;
}

void snapshot_destroy(snapshot *s)
{
  for (orientation op = PLAIN; op <= TRANSPOSED; op++) block_destroy(&s->images[op]);
}
