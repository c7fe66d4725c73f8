#include "problem/moments.h"

#include "parallel/random.h"
#include "problem/inputs.h"

#include <float.h>

/* Sums of w, w (a - centre) and w (a - centre)^2 over the stored entries of every column. */
typedef struct {
  const double *weights, *centre;
  double *mass, *sum, *square; /* mass only counts sparse entries */
  double largest;              /* of the sums of |a| along a row */
  int64_t bad_row, bad_column; /* of the first entry out of range, from 1 */
  double bad_value;
} sums;

VECTORISED static double add_dense(int64_t n, double w, const double *a, const double *centre, double *sum,
                                   double *square)
{
  double size = 0;
#pragma omp simd reduction(+ : size)
  for (int64_t j = 0; j < n; j++) {
    const double d = a[j] - centre[j];
    sum[j] += w * d;
    square[j] += w * d * d;
    size += fabs(a[j]);
  }
  return size;
}

static double add_sparse(sums *s, int64_t count, double w, const int64_t *columns, const double *a)
{
  double size = 0;
  for (int64_t k = 0; k < count; k++) {
    const int64_t j = columns[k];
    const double d = s->mass ? a[k] - s->centre[j] : a[k];
    if (s->mass) s->mass[j] += w, s->sum[j] += w * d;
    s->square[j] += w * d * d;
    size += fabs(a[k]);
  }
  return size;
}

static void add_row(void *context, int64_t row, int64_t count, const int64_t *columns, const double *values)
{
  sums *s = context;
  const double w = s->weights ? s->weights[row] : 1;
  const double size = columns ? add_sparse(s, count, w, columns, values)
                              : add_dense(count, w, values, s->centre, s->sum, s->square);
  if (size > s->largest) s->largest = size;
  for (int64_t k = 0; !(size <= LARGEST_VALUE) && !s->bad_row && k < count; k++)
    if (!(fabs(values[k]) <= LARGEST_VALUE))
      s->bad_row = row + 1, s->bad_column = (columns ? columns[k] : k) + 1, s->bad_value = values[k];
}

static PetscErrorCode visit(const matrix *A, sums *s)
{
  TRY(matrix_visit_rows(A, add_row, s));
  if (!s->bad_row) return OK;
  return refuse("A holds %g in row %" PRId64 ", column %" PRId64 "; values must be finite and at most %g",
                s->bad_value, A->rows->first + s->bad_row, s->bad_column, LARGEST_VALUE);
}

/* Fills totals with n sums of squares, then n plain sums, about the centre. Without `central`, the centre is
 * zero and the plain sums are not to be used. */
static PetscErrorCode sum_columns(const matrix *A, const double *weights, double total, bool central,
                                  const double *centre, double *totals)
{
  const int64_t n = A->columns->size;
  const bool sparse = A->storage == TIKHO_SPARSE && central;
  sums s = {.weights = weights,
            .centre = centre,
            .square = totals,
            .sum = totals + n,
            .mass = sparse ? totals + 2 * n : NULL};
  for (int64_t j = 0; j < 3 * n; j++) totals[j] = 0;
  TRY(agree(matrix_comm(A), visit(A, &s)));
  TRY(reduce_all(matrix_comm(A), MPI_MAX, 1, &s.largest));
  if (s.largest > 0 && s.largest < SMALLEST_VALUE)
    return refuse("every value in A is below %g; rescale it", SMALLEST_VALUE);
  TRY(sum_all(matrix_comm(A), (1 + central + sparse) * n, totals));
  for (int64_t j = 0; sparse && j < n; j++) {
    const double absent =
        total - s.mass[j] > 1e-12 * total ? total - s.mass[j] : 0; /* the weight of the zeros */
    s.sum[j] -= absent * centre[j];
    s.square[j] += absent * centre[j] * centre[j];
  }
  return OK;
}

/* The second pass is about the mean of the first, and corrects it (Chan, Golub and LeVeque). */
static PetscErrorCode from_entries(const matrix *A, const double *weights, double total, bool central,
                                   moments *out)
{
  const int64_t n = A->columns->size, first = A->columns->first, count = A->columns->count;
  SCRATCH(double, centre, n);
  SCRATCH(double, totals, 3 * n);
  TRY(sum_columns(A, weights, total, central, centre, totals));
  for (int64_t j = 0; j < count; j++) out->norm.values[j] = sqrt(totals[first + j]);
  if (!central) return OK;

  for (int64_t j = 0; j < n; j++) centre[j] = totals[n + j] / total;
  TRY(sum_columns(A, weights, total, central, centre, totals));
  TRY(block_create(A->columns, 1, &out->spread));
  for (int64_t j = 0; j < count; j++) {
    const double shift = totals[n + first + j] / total,
                 spread = sqrt(fmax(0, totals[first + j] - total * shift * shift));
    out->mean.values[j] = centre[first + j] + shift;
    out->spread.values[j] = spread > 4 * DBL_EPSILON * out->norm.values[j] ? spread : 0;
  }
  return OK;
}

/* For random z, the mean square of (A^T sqrt(w) z)_j is the squared norm of column j. */
static PetscErrorCode from_products(const matrix *A, const double *weights, double total, bool central,
                                    moments *out)
{
  const int probes = 2;
  SCRATCH_BLOCK(y, A->rows, 1);
  SCRATCH_BLOCK(x, A->columns, 1);
  double *norm = out->norm.values;
  for (int probe = 0; probe < probes; probe++) {
    random_fill(&y, random_uniform, random_stream(0, "column norms"), probe);
    for (int64_t i = 0; i < A->rows->count; i++)
      y.values[i] = (y.values[i] - 0.5) * sqrt(12.0 / probes * (weights ? weights[i] : 1));
    TRY(matrix_multiply_transposed(A, &y, &x));
    for (int64_t j = 0; j < A->columns->count; j++)
      norm[j] = sqrt(norm[j] * norm[j] + x.values[j] * x.values[j]);
  }
  double square;
  TRY(block_dots(&out->norm, &out->norm, &square));
  if (!isfinite(square)) return refuse("a product with A is not finite");
  if (!central) return OK;
  for (int64_t i = 0; i < A->rows->count; i++) y.values[i] = (weights ? weights[i] : 1) / total;
  return matrix_multiply_transposed(A, &y, &out->mean);
}

PetscErrorCode moments_create(const matrix *A, const double *weights, double total, bool central,
                              moments *out)
{
  TRY(block_create(A->columns, 1, &out->norm));
  if (central) TRY(block_create(A->columns, 1, &out->mean));
  return (A->storage == TIKHO_MATRIX_FREE ? from_products : from_entries)(A, weights, total, central, out);
}

void moments_destroy(moments *m)
{
  block_destroy(&m->norm);
  block_destroy(&m->mean);
  block_destroy(&m->spread);
}
