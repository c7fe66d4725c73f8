#include "problem/operator_checks.h"

#include "matrix/probes.h"

enum { PROBES = 2 };

/* A random block for one of the two products, and its image. */
typedef struct {
  block input, image;
} probe;

static void probe_destroy(probe *p)
{
  block_destroy(&p->input);
  block_destroy(&p->image);
}

static PetscErrorCode probe_apply(const matrix *A, orientation op, probe *p)
{
  return (op == PLAIN ? matrix_multiply : matrix_multiply_transposed)(A, &p->input, &p->image);
}

static PetscErrorCode probe_create(const matrix *A, orientation op, probe *out)
{
  const uint64_t stream = random_bits(random_stream(0, "operator probes"), op);
  TRY(block_create(op == PLAIN ? A->columns : A->rows, PROBES, &out->input));
  probes_fill((probe_set){stream, random_normal, .count = PROBES}, 0, 0, &out->input);
  return matrix_product(A, op, &out->input, &out->image);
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
static PetscErrorCode add_terms(const matrix *A, orientation op, const probe *p, const block *other,
                                double *dots, double *squares, double *roundings)
{
  const double factor = 0.7236; /* not a power of two, so that everything is rounded afresh */
  SCOPED(probe_destroy) probe scaled = {0};
  TRY(block_duplicate(&p->input, &scaled.input));
  TRY(block_duplicate(&p->image, &scaled.image));
  block_scale(&scaled.input, factor);
  TRY(probe_apply(A, op, &scaled));
  for (int64_t k = 0; k < block_local_size(other); k++) {
    const double term = other->values[k] * p->image.values[k];
    const double error = other->values[k] * scaled.image.values[k] / factor - term;
    dots[k % PROBES] += op == PLAIN ? term : -term;
    *squares += term * term;
    *roundings += error * error;
  }
  return OK;
}

static PetscErrorCode measure(const matrix *A, const probe *x, const probe *y, adjoint_errors *out)
{
  double sums[PROBES + 2] = {0}, *squares = &sums[PROBES], *roundings = &sums[PROBES + 1], mismatch = 0;
  TRY(add_terms(A, PLAIN, x, &y->input, sums, squares, roundings));
  TRY(add_terms(A, TRANSPOSED, y, &x->input, sums, squares, roundings));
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
  TRY(probe_create(A, PLAIN, &x));
  TRY(probe_create(A, TRANSPOSED, &y));
  TRY(measure(A, &x, &y, &e));
  if (!isfinite(e.mismatch + e.rounding))
    return refuse("a product with %s is not finite, or too large", name);
  if (e.mismatch > fmin(always_allowed + margin * e.rounding, never_allowed)) return refuse_adjoint(name, e);

  /* The largest columns and rows hide the others, so the test is repeated with all of them brought to one
   * size. One that holds only rounding errors is magnified too, and so the allowance has no cap here. */
  TRY(equilibrate(&x.input, &y.image));
  TRY(probe_apply(A, PLAIN, &x));
  TRY(equilibrate(&y.input, &x.image));
  TRY(probe_apply(A, TRANSPOSED, &y));
  TRY(measure(A, &x, &y, &e));
  return e.mismatch > always_allowed + margin * e.rounding ? refuse_adjoint(name, e) : OK;
}

/* ---- Snapshots. A change in a small row shows in one product, and in a small column in the other ---- */

PetscErrorCode snapshot_take(const matrix *A, snapshot *out)
{
  *out = (snapshot){.A = A};
  if (matrix_has_entries(A)) return matrix_digest(A, &out->digest);
  for (orientation op = PLAIN; op <= TRANSPOSED; op++) {
    SCOPED(probe_destroy) probe p = {0};
    TRY(probe_create(A, op, &p));
    TRY(block_duplicate(&p.image, &out->images[op]));
    TRY(probe_apply(A, op, &p));
    block_add(-1, &out->images[op], &p.image);
    TRY(block_largest(&p.image, &out->scatter[op]));
  }
  return OK;
}

/* Threads and messages may add up a product's terms in another order each time. */
static PetscErrorCode count_differences(const snapshot *s, orientation op, double *count)
{
  const block *before = &s->images[op];
  SCOPED(probe_destroy) probe p = {0};
  TRY(probe_create(s->A, op, &p));
  for (int64_t i = 0; i < before->rows->count; i++) {
    const double allowed = 1e-11 * row_size(before, i) + 30 * s->scatter[op];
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
  for (orientation op = PLAIN; op <= TRANSPOSED; op++) TRY(count_differences(s, op, &differences));
  TRY(sum_all(matrix_comm(s->A), 1, &differences));
  *changed = differences > 0;
  return OK;
}

void snapshot_destroy(snapshot *s)
{
  for (orientation op = PLAIN; op <= TRANSPOSED; op++) block_destroy(&s->images[op]);
}
