#include "problem/moments.h"

#include "matrix/probes.h"
#include "problem/value_range.h"

#include <float.h>

static const double like_weights = 1e6; /* the ratio within which weights may share a sum */

/* Sums of w z^2, w z (a - z centre) and w (a - z centre)^2 over the stored entries of every column. */
typedef struct {
  const double *weights, *z, *centre;
  double *mass, *sum, *square; /* mass only counts sparse entries */
  block *row_size;
  PetscErrorCode outcome; /* the refusal of the first entry out of range */
} sums;

VECTORISED static double add_dense(int64_t n, double w, double z, const double *a, const double *centre,
                                   double *sum, double *square)
{
  double size = 0;
#pragma omp simd reduction(+ : size)
  for (int64_t j = 0; j < n; j++) {
    const double d = a[j] - z * centre[j];
    sum[j] += w * z * d;
    square[j] += w * d * d;
    size += fabs(a[j]);
  }
  return size;
}

static double add_sparse(sums *s, int64_t count, double w, double z, const int64_t *columns, const double *a)
{
  double size = 0;
  for (int64_t k = 0; k < count; k++) {
    const int64_t j = columns[k];
    const double d = s->mass ? a[k] - z * s->centre[j] : a[k];
    s->square[j] += w * d * d;
    size += fabs(a[k]);
    if (!s->mass) continue;
    s->mass[j] += w * z * z;
    s->sum[j] += w * z * d;
  }
  return size;
}

static void add_row(void *context, int64_t row, int64_t count, const int64_t *columns, const double *values)
{
  sums *s = context;
  const double w = s->weights ? s->weights[row] : 1, z = s->z ? s->z[row] : 1;
  const double size = columns ? add_sparse(s, count, w, z, columns, values)
                              : add_dense(count, w, z, values, s->centre, s->sum, s->square);
  s->row_size->values[row] = size;
  if (!(size <= LARGEST_VALUE) && !s->outcome)
    s->outcome = check_row_values("A", false, s->row_size->rows->first + row, count, columns, values);
}

PetscErrorCode positive_range(const layout *l, const double *values, double *least, double *greatest)
{
  double ends[] = {0, -INFINITY}; /* the greatest, and minus the least */
  for (int64_t i = 0; values && i < l->count; i++) {
    if (values[i] > ends[0]) ends[0] = values[i];
    if (values[i] > 0 && -values[i] > ends[1]) ends[1] = -values[i];
  }
  TRY(reduce_all(l->comm, MPI_MAX, 2, ends));
  *greatest = ends[0] > 0 ? ends[0] : 1;
  *least = ends[0] > 0 ? -ends[1] : 1;
  return OK;
}

static PetscErrorCode total_weight(const layout *rows, const double *weights, const double *z, double *total)
{
  *total = 0;
  for (int64_t i = 0; i < rows->count; i++) *total += (weights ? weights[i] : 1) * (z ? z[i] * z[i] : 1);
  return sum_all(rows->comm, 1, total);
}

/* Fills totals with n sums of squares, then n plain sums, about the centre; it has room for n more. Without
 * `central`, the centre is zero and the plain sums are not to be used. */
static PetscErrorCode sum_columns(const matrix *A, const double *weights, const double *z, bool central,
                                  const double *centre, double *totals, block *row_size)
{
  const int64_t n = A->columns->size;
  const bool sparse = matrix_has_sparse_rows(A) && central;
  sums s = {weights, z, centre, .square = totals, .sum = totals + n, .row_size = row_size};
  if (sparse) s.mass = totals + 2 * n;
  for (int64_t j = 0; j < 3 * n; j++) totals[j] = 0;
  const PetscErrorCode visited = matrix_visit_rows(A, add_row, &s);
  TRY(agree(matrix_comm(A), visited ? visited : s.outcome));
  TRY(sum_all(matrix_comm(A), (1 + central + sparse) * n, totals));
  if (!sparse) return OK;
  double total;
  TRY(total_weight(A->rows, weights, z, &total));
  for (int64_t j = 0; j < n; j++) {
    const double weight_of_zeros = total - s.mass[j] > 1e-12 * total ? total - s.mass[j] : 0;
    s.sum[j] -= weight_of_zeros * centre[j];
    s.square[j] += weight_of_zeros * centre[j] * centre[j];
  }
  return OK;
}

/* The weight of a sparse column's zeros is a difference, in which rounding would lose the light rows. So
 * rows of like weight are summed together, from the heaviest down. */
static PetscErrorCode sum_columns_by_weight(const matrix *A, const double *weights, const double *z,
                                            const double *centre, double *totals, block *row_size)
{
  const int64_t n = A->columns->size;
  COPIED_BLOCK(left, (&(block){A->rows, 1, (double *)weights}));
  SCRATCH_BLOCK(taken, A->rows, 1);
  SCRATCH(double, part, 3 * n);
  for (int64_t j = 0; j < 2 * n; j++) totals[j] = 0;
  for (double least = 0, limit = INFINITY; least < limit;) {
    TRY(positive_range(A->rows, left.values, &least, &limit));
    limit /= like_weights;
    for (int64_t i = 0; i < A->rows->count; i++) {
      taken.values[i] = left.values[i] >= limit ? left.values[i] : 0;
      left.values[i] -= taken.values[i];
    }
    TRY(sum_columns(A, taken.values, z, true, centre, part, row_size));
    for (int64_t j = 0; j < 2 * n; j++) totals[j] += part[j];
  }
  return OK;
}

/* The second pass is about the mean of the first, and corrects it (Chan, Golub and LeVeque, 1983). */
static PetscErrorCode from_entries(const matrix *A, const double *weights, const double *z, bool central,
                                   moments *out)
{
  const int64_t n = A->columns->size, first = A->columns->first, count = A->columns->count;
  SCRATCH(double, centre, n);
  SCRATCH(double, totals, 3 * n);
  double least, greatest;
  TRY(block_create(A->columns, 1, &out->norm));
  TRY(block_create(A->rows, 1, &out->row_size));
  TRY(sum_columns(A, weights, z, central, centre, totals, &out->row_size));
  TRY(positive_range(A->rows, out->row_size.values, &least, &greatest));
  if (greatest < SMALLEST_VALUE) return refuse("every value in A is below %g; rescale it", SMALLEST_VALUE);
  for (int64_t j = 0; j < count; j++) out->norm.values[j] = sqrt(totals[first + j]);
  if (!central) return OK;

  for (int64_t j = 0; j < n; j++) centre[j] = totals[n + j] / out->weight;
  TRY(matrix_has_sparse_rows(A) && weights
          ? sum_columns_by_weight(A, weights, z, centre, totals, &out->row_size)
          : sum_columns(A, weights, z, central, centre, totals, &out->row_size));
  TRY(block_create(A->columns, 1, &out->spread));
  for (int64_t j = 0; j < count; j++) {
    const double shift = totals[n + first + j] / out->weight;
    out->mean.values[j] = centre[first + j] + shift;
    out->spread.values[j] = sqrt(fmax(0, totals[first + j] - out->weight * shift * shift));
  }
  return OK;
}

/* A column is constant if its spread is at the rounding level of its norm. One heavy row would make every
 * column look so, and uneven weights are therefore left out of this test. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static PetscErrorCode find_constant_columns(const matrix *A, const double *weights, const double *z,
                                            moments *m)
{
  SCOPED(moments_destroy) moments unweighted = {0};
  const moments *judged = m;
  const double rounding = z ? 1e-12 : 4 * DBL_EPSILON; /* whitening cancels, and so adds to it */
  double least, greatest;
  TRY(positive_range(A->rows, weights, &least, &greatest));
  if (greatest > like_weights * least) {
    SCRATCH_BLOCK(used, A->rows, 1);
    for (int64_t i = 0; i < A->rows->count; i++) used.values[i] = weights[i] > 0;
    TRY(moments_along(A, used.values, z, true, &unweighted));
    judged = &unweighted;
  }
  for (int64_t j = 0; j < A->columns->count; j++)
    if (judged->spread.values[j] <= rounding * judged->norm.values[j]) m->spread.values[j] = 0;
  return OK;
}

static PetscErrorCode from_products(const matrix *A, const double *weights, const double *z, bool central,
                                    moments *out)
{
  enum { PROBES = 2 };
  double square;
  SCRATCH_BLOCK(factors, A->rows, 1);
  for (int64_t i = 0; weights && i < A->rows->count; i++) factors.values[i] = sqrt(weights[i]);
  TRY(probe_norms(A, TRANSPOSED, weights ? factors.values : NULL, PROBES, &out->norm));
  TRY(probe_norms(A, PLAIN, NULL, PROBES, &out->row_size));
  TRY(block_dots(&out->norm, &out->norm, &square));
  if (!isfinite(square)) return refuse("a product with A is not finite");
  if (!central) return OK;
  for (int64_t i = 0; i < A->rows->count; i++)
    factors.values[i] = (weights ? weights[i] : 1) * (z ? z[i] : 1) / out->weight;
  return matrix_multiply_transposed(A, &factors, &out->mean);
}

/* NOLINTNEXTLINE(misc-no-recursion): once, with even weights */
PetscErrorCode moments_along(const matrix *A, const double *weights, const double *z, bool central,
                             moments *out)
{
  TRY(total_weight(A->rows, weights, z, &out->weight));
  central = central && out->weight > 0;
  if (central) TRY(block_create(A->columns, 1, &out->mean));
  if (!matrix_has_entries(A)) return from_products(A, weights, z, central, out);
  TRY(from_entries(A, weights, z, central, out));
  return central ? find_constant_columns(A, weights, z, out) : OK;
}

PetscErrorCode moments_create(const matrix *A, const double *weights, bool central, moments *out)
{
  return moments_along(A, weights, NULL, central, out);
}

void moments_destroy(moments *m)
{
  block_destroy(&m->norm);
  block_destroy(&m->mean);
  block_destroy(&m->spread);
  block_destroy(&m->row_size);
}
