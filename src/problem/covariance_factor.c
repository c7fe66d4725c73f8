/* W is the inverse of the Cholesky factor of the correlations. A sparse block keeps only its envelope,
 * outside which that factor is zero (Jennings, 1966). A singular block takes W = diag(lambda)^(-1/2) V^T
 * instead, from the eigenvalues that stand above its errors. */
#include "problem/covariance_factor.h"

#include "linalg/lapack.h"

static const double asymmetry = 1e-5;  /* of a correlation: what rounding to six digits can cause */
static const double indefinite = 1e-5; /* the same for a negative eigenvalue, relative to the largest */
static const double singular = 1e-12;  /* an eigenvalue below this fraction of the largest counts as zero */
static const double like_units = 1e3;  /* deviations within this ratio are truncated without scaling */
enum { LARGEST_DENSE = 30000 };        /* the workspace of a larger block's eigenvalues overflows an int */

static int64_t row_number(const covariance_rows *c, const covariance_factor *f, int64_t i)
{
  return c->first + f->first + i + 1;
}

/* The entries of a factor's row, some of which may be zeros. */
typedef struct {
  int64_t count, corner;  /* the latter is the factor's first column */
  const int32_t *columns; /* NULL if they are the factor's, in order */
  const double *values;
} row_entries;

static row_entries entries_of(const covariance_rows *c, const covariance_factor *f, int64_t i)
{
  const int64_t corner = c->first + f->first;
  if (c->dense.width)
    return (row_entries){f->size, corner, NULL, block_row(&c->dense, f->first + i) + corner};
  const int64_t *range = c->rows.offsets + f->first + i;
  return (row_entries){range[1] - range[0], corner, c->rows.columns + range[0], c->rows.values + range[0]};
}

/* Within the factor. */
static int64_t column_of(const row_entries *row, int64_t k)
{
  return row->columns ? row->columns[k] - row->corner : k;
}

int64_t covariance_factor_entries(const covariance_factor *f)
{
  return f->at[f->size - 1] + f->size;
}

/* Makes room for zeros in the given form. Eigenvalues take twice as much again while they are found. */
static PetscErrorCode lay_out(const covariance_rows *c, covariance_factor *f)
{
  for (int64_t i = 0, entries = 0; i < f->size; i++) {
    f->start[i] = f->form == ENVELOPE ? (int64_t)c->start[f->first + i] - c->first - f->first : 0;
    f->at[i] = f->form == ENVELOPE ? entries - f->start[i] : i * f->size;
    entries += i + 1 - f->start[i];
  }
  const double bytes = (f->form == EIGENVECTORS ? 24 : 8) * (double)covariance_factor_entries(f);
  if (bytes > c->room || (f->form != ENVELOPE && f->size > LARGEST_DENSE))
    return refuse(
        "rows %" PRId64 " to %" PRId64 " of the covariance are one block, %s too large to factor on "
        "one process (%.0f MiB); %s",
        row_number(c, f, 0), row_number(c, f, f->size - 1),
        f->form == EIGENVECTORS ? "which is not positive definite, and is" : "which is", ceil(bytes / 0x1p20),
        f->form == EIGENVECTORS ? "add a little to its diagonal"
                                : "put correlated rows next to each other, or allow more memory");
  FREE(f->values);
  NEW(f->values, covariance_factor_entries(f));
  return OK;
}

/* Sets the lower triangle to that of diag(scale) C diag(scale), plus `upper` times its transposed upper one,
 * in an array of zeros. */
static void scatter(const covariance_rows *c, const double *scale, double upper, covariance_factor *f)
{
  for (int64_t i = 0; i < f->size; i++) {
    const row_entries row = entries_of(c, f, i);
    for (int64_t k = 0; k < row.count; k++) {
      const int64_t j = column_of(&row, k);
      const double value = row.values[k] * scale[i] * scale[j];
      if (value == 0) continue;
      if (j <= i)
        f->values[f->at[i] + j] += value;
      else if (upper != 0)
        f->values[f->at[j] + i] += upper * value;
    }
  }
}

/* Sets 1 / deviation for each row, or 0 where the variance is. */
static PetscErrorCode invert_deviations(const covariance_rows *c, const covariance_factor *f, double *inverse)
{
  for (int64_t i = 0; i < f->size; i++) {
    const row_entries row = entries_of(c, f, i);
    double variance = 0;
    bool empty = true;
    for (int64_t k = 0; k < row.count; k++) {
      if (column_of(&row, k) == i) variance = row.values[k];
      empty &= row.values[k] == 0;
    }
    if (variance < 0 || (variance == 0 && !empty))
      return refuse("the covariance is not positive semidefinite: the variance of row %" PRId64 " is %g",
                    row_number(c, f, i), variance);
    inverse[i] = variance > 0 ? 1 / sqrt(variance) : 0;
  }
  return OK;
}

static PetscErrorCode check_symmetry(const covariance_rows *c, const double *inverse, covariance_factor *f)
{
  SCRATCH(double, scale, f->size);
  for (int64_t i = 0; i < f->size; i++) scale[i] = inverse[i] > 0 ? inverse[i] : 1e100;
  scatter(c, scale, -1, f);
  for (int64_t i = 0; i < f->size; i++)
    for (int64_t j = f->start[i]; j < i; j++)
      if (!(fabs(f->values[f->at[i] + j]) <= asymmetry))
        return refuse("the covariance is not symmetric: its entries (%" PRId64 ", %" PRId64 ") and (%" PRId64
                      ", %" PRId64 ") differ",
                      row_number(c, f, i), row_number(c, f, j), row_number(c, f, j), row_number(c, f, i));
  return PetscArrayzero(f->values, covariance_factor_entries(f));
}

static bool factor_envelope(covariance_factor *f)
{
  for (int64_t i = 0; i < f->size; i++) {
    double *row = f->values + f->at[i];
    for (int64_t j = f->start[i]; j <= i; j++) {
      const double *other = f->values + f->at[j];
      const int64_t from = max64(f->start[i], f->start[j]);
      const double left = row[j] - dot_product(j - from, row + from, other + from);
      if (j == i && !(left > singular)) return false;
      row[j] = j == i ? sqrt(left) : left / other[j];
    }
  }
  return true;
}

/* Pivots can all be large in a singular matrix. Inverse iteration finds the least eigenvalue. */
static PetscErrorCode is_regular(const covariance_factor *f, bool *regular)
{
  SCRATCH(double, x, f->size);
  double growth = 1;
  for (int64_t i = 0; i < f->size; i++) x[i] = sin(1 + (double)i * (double)i);
  for (int step = 0; step < 2; step++) {
    const double norm = sqrt(dot_product(f->size, x, x));
    for (int64_t i = 0; i < f->size; i++) x[i] /= norm;
    TRY(covariance_factor_apply(f, PLAIN, 1, x, NULL));
    TRY(covariance_factor_apply(f, TRANSPOSED, 1, x, NULL));
    growth = sqrt(dot_product(f->size, x, x));
  }
  *regular = growth * singular < 1;
  return OK;
}

/* Where deviations are alike, they are left in, and W^T W is the Moore-Penrose inverse. Otherwise a row would
 * be cut for its unit alone. A negative eigenvalue shows how large the errors of the entries are. */
static PetscErrorCode truncate_block(covariance_rows *c, double *inverse, covariance_factor *f)
{
  const int64_t n = f->size;
  double least = INFINITY, greatest = 0;
  for (int64_t i = 0; i < n; i++) {
    if (inverse[i] > 0) least = fmin(least, inverse[i]);
    greatest = fmax(greatest, inverse[i]);
  }
  for (int64_t i = 0; greatest <= like_units * least && i < n; i++) inverse[i] = inverse[i] > 0 ? least : 0;
  f->form = EIGENVECTORS;
  TRY(lay_out(c, f));
  scatter(c, inverse, 0, f);
  SCRATCH(double, lambda, n);
  TRY(symmetric_eigenvectors((int)n, f->values, lambda));
  if (lambda[0] < -indefinite * lambda[n - 1])
    return refuse("the covariance is not positive semidefinite: rows %" PRId64 " to %" PRId64
                  " have an eigenvalue of %.2g times their largest",
                  row_number(c, f, 0), row_number(c, f, n - 1), lambda[0] / lambda[n - 1]);
  const double cutoff = fmax(singular * lambda[n - 1], -10 * lambda[0]);
  for (int64_t i = 0; i < n; i++) {
    const double factor = lambda[i] > cutoff ? 1 / sqrt(lambda[i]) : 0;
    c->used[f->first + i] = factor > 0;
    for (int64_t j = 0; j < n; j++) f->values[i * n + j] *= factor;
  }
  return OK;
}

PetscErrorCode covariance_factor_create(covariance_rows *c, covariance_factor *f)
{
  const int64_t n = f->size;
  double envelope = 0, *scale = c->scale + f->first;
  for (int64_t i = 0; i < n; i++) envelope += (double)row_number(c, f, i) - c->start[f->first + i];
  f->form = n > 32 && n <= LARGEST_DENSE && 8 * envelope > (double)n * (double)n ? TRIANGLE : ENVELOPE;
  NEW(f->start, 2 * n);
  f->at = f->start + n;
  SCRATCH(double, inverse, n);
  TRY(invert_deviations(c, f, inverse));
  TRY(lay_out(c, f));
  TRY(check_symmetry(c, inverse, f));

  /* A row without weight or variance is left out, and the identity stands in its place. */
  for (int64_t i = 0; i < n; i++) {
    if (scale[i] == 0) inverse[i] = 0;
    c->used[f->first + i] = inverse[i] > 0;
    f->values[f->at[i] + i] = inverse[i] == 0;
  }
  scatter(c, inverse, 0, f);
  bool regular = f->form == TRIANGLE ? cholesky_lower((int)n, f->values) : factor_envelope(f);
  if (regular) TRY(is_regular(f, &regular));
  if (!regular) TRY(truncate_block(c, inverse, f));
  for (int64_t i = 0; i < n; i++) scale[i] *= inverse[i];
  c->room -= 8 * (double)covariance_factor_entries(f);
  return OK;
}

void covariance_factor_destroy(covariance_factor *f)
{
  free_scratch(&f->values);
  free_scratch(&f->start);
}

VECTORISED static void substitute(const covariance_factor *f, orientation op, int64_t width, double *X)
{
  for (int64_t step = 0; step < f->size; step++) {
    const int64_t i = op == PLAIN ? step : f->size - 1 - step, from = f->start[i];
    const double *row = f->values + f->at[i];
    double *x = X + i * width;
    if (op == PLAIN && width == 1) *x -= dot_product(i - from, row + from, X + from);
    for (int64_t j = from; op == PLAIN && width > 1 && j < i; j++)
      add_multiple(width, -row[j], X + j * width, x);
    for (int64_t t = 0; t < width; t++) x[t] /= row[i];
    if (op == PLAIN) continue;
    if (width == 1) add_multiple(i - from, -*x, row + from, X + from);
    for (int64_t j = from; width > 1 && j < i; j++) add_multiple(width, -row[j], x, X + j * width);
  }
}

PetscErrorCode covariance_factor_apply(const covariance_factor *f, orientation op, int64_t width, double *X,
                                       double *work)
{
  if (f->form == EIGENVECTORS) {
    TRY(PetscArraycpy(work, X, f->size * width));
    return gemm(op, PLAIN, f->size, width, f->size, 1, f->values, f->size, work, width, 0, X, width);
  }
  if (f->form == TRIANGLE && width > 1)
    solve_lower(op, (int)f->size, (int)width, f->values, X);
  else
    substitute(f, op, width, X);
  return OK;
}
