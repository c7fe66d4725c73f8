#include "problem/operator_checks.h"

#include "matrix/digest.h"
#include "parallel/random.h"

enum { PROBES = 2 };
enum { FORWARD, BACKWARD, DIRECTIONS };

/* A random block for one of the two products, and its image. */
typedef struct {
  block input, image;
} probe;

static void probe_destroy(probe *p)
{
  block_destroy(&p->input);
  block_destroy(&p->image);
}

static PetscErrorCode probe_create(const matrix *A, int direction, probe *out)
{
  TRY(block_create(direction == FORWARD ? A->columns : A->rows, PROBES, &out->input));
  random_fill(&out->input, random_normal, random_bits(random_stream(0, "operator probes"), direction), 0);
  return block_create(direction == FORWARD ? A->rows : A->columns, PROBES, &out->image);
}

static PetscErrorCode probe_apply(const matrix *A, int direction, probe *p)
{
  return (direction == FORWARD ? matrix_multiply : matrix_multiply_transposed)(A, &p->input, &p->image);
}

/* The largest entry in a row of an image estimates the norm of that row or column of the matrix. */
static double row_size(const block *image, int64_t i)
{
  double size = 0;
  for (int j = 0; j < PROBES; j++) size = fmax(size, fabs(block_row(image, i)[j]));
  return size;
}

/* ---- The dot-product test (Claerbout): y . A x = x . A^T y ---- */

/* Both are relative to the root of the sum of the squared terms in those two inner products. */
typedef struct {
  double mismatch;
  double rounding; /* of the products, as told by A (c x) / c - A x */
} adjoint_errors;

/* Adds this process's terms of other . (A input), their squares, and the squares of their rounding errors. */
static PetscErrorCode add_terms(const matrix *A, int direction, const probe *p, const block *other,
                                double *dots, double *squares, double *roundings)
{
  const double factor = 0.7236; /* not a power of two, so that everything is rounded afresh */
  SCOPED(probe_destroy) probe scaled = {0};
  TRY(block_duplicate(&p->input, &scaled.input));
  TRY(block_duplicate(&p->image, &scaled.image));
  block_scale(&scaled.input, factor);
  TRY(probe_apply(A, direction, &scaled));
  for (int64_t k = 0; k < block_local_size(other); k++) {
    const double term = other->values[k] * p->image.values[k];
    const double error = other->values[k] * scaled.image.values[k] / factor - term;
    dots[k % PROBES] += direction == FORWARD ? term : -term;
    *squares += term * term;
    *roundings += error * error;
  }
  return OK;
}

static PetscErrorCode measure(const matrix *A, const probe *x, const probe *y, adjoint_errors *out)
{
  double sums[PROBES + 2] = {0}, *squares = &sums[PROBES], *roundings = &sums[PROBES + 1], mismatch = 0;
  TRY(add_terms(A, FORWARD, x, &y->input, sums, squares, roundings));
  TRY(add_terms(A, BACKWARD, y, &x->input, sums, squares, roundings));
  TRY(sum_all(matrix_comm(A), LENGTH(sums), sums));
  for (int j = 0; j < PROBES; j++) mismatch += sums[j] * sums[j];
  *out = *squares == 0 ? (adjoint_errors){0}
                       : (adjoint_errors){sqrt(mismatch / *squares), sqrt(*roundings / *squares)};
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

static PetscErrorCode refuse_adjoint(const char *name, adjoint_errors e)
{
  return refuse(
      "%s fails the adjoint test: y.(A x) and x.(A^T y) differ by %.1e of their size; its transposed "
      "product must be the transpose of its product, and both must be linear",
      name, e.mismatch);
}

PetscErrorCode check_adjoint(const matrix *A, const char *name)
{
  const double always_allowed = 1e-6, never_allowed = 1e-3, margin = 30; /* the last, over the rounding */
  SCOPED(probe_destroy) probe x = {0};
  SCOPED(probe_destroy) probe y = {0};
  adjoint_errors e;
  TRY(probe_create(A, FORWARD, &x));
  TRY(probe_create(A, BACKWARD, &y));
  TRY(probe_apply(A, FORWARD, &x));
  TRY(probe_apply(A, BACKWARD, &y));
  TRY(measure(A, &x, &y, &e));
  if (!isfinite(e.mismatch + e.rounding))
    return refuse("a product with %s is not finite, or too large", name);
  if (e.mismatch > fmin(always_allowed + margin * e.rounding, never_allowed)) return refuse_adjoint(name, e);

  /* The largest columns and rows hide the others, so the test is repeated with all of them brought to one
   * size. One that holds only rounding errors is magnified too, and so the allowance has no cap here. */
  TRY(equilibrate(&x.input, &y.image));
  TRY(probe_apply(A, FORWARD, &x));
  TRY(equilibrate(&y.input, &x.image));
  TRY(probe_apply(A, BACKWARD, &y));
  TRY(measure(A, &x, &y, &e));
  return e.mismatch > always_allowed + margin * e.rounding ? refuse_adjoint(name, e) : OK;
}

/* ---- Snapshots. A change in a small row shows in one product, and in a small column in the other ---- */

PetscErrorCode snapshot_take(const matrix *A, snapshot *out)
{
  *out = (snapshot){.A = A};
  if (matrix_has_entries(A)) return matrix_digest(A, &out->digest);
  for (int direction = 0; direction < DIRECTIONS; direction++) {
    SCOPED(probe_destroy) probe p = {0};
    TRY(probe_create(A, direction, &p));
    TRY(probe_apply(A, direction, &p));
    TRY(block_duplicate(&p.image, &out->images[direction]));
    TRY(probe_apply(A, direction, &p));
    block_add(-1, &out->images[direction], &p.image);
    TRY(block_largest(&p.image, &out->scatter[direction]));
  }
  return OK;
}

/* Threads and messages may add up a product's terms in another order each time. */
static PetscErrorCode count_differences(const snapshot *s, int direction, double *count)
{
  const block *before = &s->images[direction];
  SCOPED(probe_destroy) probe p = {0};
  TRY(probe_create(s->A, direction, &p));
  TRY(probe_apply(s->A, direction, &p));
  for (int64_t i = 0; i < before->rows->count; i++) {
    const double allowed = 1e-11 * row_size(before, i) + 30 * s->scatter[direction];
    for (int j = 0; j < PROBES; j++)
      *count += !(fabs(block_row(&p.image, i)[j] - block_row(before, i)[j]) <= allowed);
  }
  return OK;
}

PetscErrorCode snapshot_compare(const snapshot *s, bool *changed)
{
  if (matrix_has_entries(s->A)) {
    uint64_t digest;
    TRY(matrix_digest(s->A, &digest));
    *changed = digest != s->digest;
    return OK;
  }
  double differences = 0;
  for (int direction = 0; direction < DIRECTIONS; direction++)
    TRY(count_differences(s, direction, &differences));
  TRY(sum_all(matrix_comm(s->A), 1, &differences));
  *changed = differences > 0;
  return OK;
}

void snapshot_destroy(snapshot *s)
{
  for (int direction = 0; direction < DIRECTIONS; direction++) block_destroy(&s->images[direction]);
}
