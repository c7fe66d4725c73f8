/* A row's norm is a poor measure of its size where columns differ: it sees only the largest of them. The
 * sizes r and c that minimise the sum of (log |a_ij| - log r_i - log c_j)^2 over the nonzeros follow any
 * scaling of rows and columns exactly (Curtis and Reid, 1972). */
#include "problem/scales.h"

#include "parallel/random.h"

enum { EXPONENTS = 2048, MOST_PASSES = 5 };

/* In bits. Random entries scatter by less than 2 about their sizes. A kernel that decays scatters far more,
 * and its tails would then decide the fit. */
static const double most_scatter = 6;

/* The biased binary exponent: log2 |value|, to within 1 and up to a constant. */
static inline int exponent_of(double value)
{
  return (int)(bits_of(value) >> 52) % EXPONENTS;
}

/* Divides the sizes by the lower median of the positive ones, within a factor of 2. Gives their range. */
static PetscErrorCode relate_to_median(block *sizes, double *lightest, double *heaviest)
{
  double counts[EXPONENTS] = {0}, total = 0, below = 0;
  for (int64_t i = 0; i < sizes->rows->count; i++)
    counts[exponent_of(sizes->values[i])] += sizes->values[i] > 0;
  TRY(sum_all(sizes->rows->comm, EXPONENTS, counts));
  for (int e = 0; e < EXPONENTS; e++) total += counts[e];
  int middle = 0;
  while (2 * (below + counts[middle]) < total) below += counts[middle++];
  if (total > 0) block_scale(sizes, 1 / ldexp(1.5, middle - exponent_of(1)));
  return positive_range(sizes->rows, sizes->values, lightest, heaviest);
}

/* One pass of alternating least squares: it fits each row to the columns as they stand, and sums what is
 * left for each column. */
typedef struct {
  bool fits_rows;
  const double *row_norms; /* over their median */
  double *row_logs;        /* of each local row's largest entry, in the scales of the columns */
  double *column_logs;     /* whole, like the next two */
  double *sums, *counts;
  double misfit, entries;
} log_fit;

static void fit_row(void *context, int64_t row, int64_t count, const int64_t *columns, const double *values)
{
  log_fit *f = context;
  double sum = 0, entries = 0, top = -INFINITY;
  for (int64_t k = 0; k < count; k++) {
    if (values[k] == 0) continue;
    const double scaled = exponent_of(values[k]) - f->column_logs[columns ? columns[k] : k];
    sum += scaled;
    entries++;
    if (scaled > top) top = scaled;
  }
  f->row_logs[row] = top;
  const double own = f->fits_rows && entries > 0 ? sum / entries : 0;
  double misfit = 0;
  for (int64_t k = 0; k < count; k++) {
    if (values[k] == 0) continue;
    const int64_t j = columns ? columns[k] : k;
    const double left = exponent_of(values[k]) - own - f->column_logs[j];
    f->sums[j] += left;
    f->counts[j]++;
    misfit += left * left;
  }
  f->misfit += misfit;
  f->entries += entries;
}

/* Sets each column's scale by its largest entry, where no row counts for more than the median row. */
static void raise_peaks(void *context, int64_t row, int64_t count, const int64_t *columns,
                        const double *values)
{
  log_fit *f = context;
  if (f->row_norms[row] == 0) return;
  const double excess = log2(fmax(1, f->row_norms[row]));
  for (int64_t k = 0; k < count; k++) {
    const double own = exponent_of(values[k]) - excess;
    double *peak = &f->column_logs[columns ? columns[k] : k];
    if (own > *peak) *peak = own;
  }
}

/* Replaces the norms that are not zero by the sizes of the largest scaled entries. The columns are fitted
 * first, so a scale that could belong to either, as in a banded matrix, goes to them. */
static PetscErrorCode fit_row_sizes(const matrix *A, block *sizes)
{
  const int64_t n = A->columns->size;
  SCRATCH(double, column_logs, n);
  SCRATCH(double, totals, 2 * n + 2);
  SCRATCH_BLOCK(row_logs, A->rows, 1);
  log_fit f;
  double change = INFINITY;
  for (int pass = 0; pass < MOST_PASSES && change > 1; pass++) {
    f = (log_fit){pass > 0,    sizes->values,  row_logs.values,
                  column_logs, .sums = totals, .counts = totals + n};
    memset(totals, 0, (size_t)(2 * n) * sizeof *totals);
    TRY(agree(matrix_comm(A), matrix_visit_rows(A, fit_row, &f)));
    totals[2 * n] = f.misfit;
    totals[2 * n + 1] = f.entries;
    TRY(sum_all(matrix_comm(A), 2 * n + 2, totals));
    change = 0;
    for (int64_t j = 0; j < n; j++) {
      const double step = f.counts[j] > 0 ? f.sums[j] / f.counts[j] : 0;
      column_logs[j] += step;
      change = fmax(change, fabs(step));
    }
  }
  if (totals[2 * n] > most_scatter * most_scatter * totals[2 * n + 1]) { /* as in a kernel or a polynomial */
    TRY(PetscArrayzero(column_logs, n));
    TRY(agree(matrix_comm(A), matrix_visit_rows(A, raise_peaks, &f)));
    TRY(reduce_all(matrix_comm(A), MPI_MAX, n, column_logs));
    TRY(agree(matrix_comm(A), matrix_visit_rows(A, fit_row, &f)));
  }
  for (int64_t i = 0; i < A->rows->count; i++)
    if (sizes->values[i] > 0) sizes->values[i] = exp2(row_logs.values[i]);
  return OK;
}

PetscErrorCode scales_measure_rows(const matrix *A, const moments *m, const double *row_scale, scales *out)
{
  block *sizes = &out->rows;
  double least, greatest;
  TRY(positive_range(A->rows, row_scale, &least, &greatest));
  out->uneven_weights = greatest > UNEVEN * least;

  TRY(block_duplicate(&m->row_size, sizes));
  for (int64_t i = 0; row_scale && i < A->rows->count; i++)
    if (row_scale[i] == 0) sizes->values[i] = 0;
  TRY(relate_to_median(sizes, &out->lightest, &out->heaviest));
  if (has_heavy_rows(out)) TRY(block_duplicate(sizes, &out->norms));
  TRY(positive_range(A->columns, m->norm.values, &least, &greatest));
  if (matrix_has_entries(A) && (has_heavy_rows(out) || greatest > UNEVEN * least)) {
    TRY(fit_row_sizes(A, sizes));
    TRY(relate_to_median(sizes, &out->lightest, &out->heaviest));
  }
  if (matrix_has_entries(A) ? has_uneven_rows(out) : has_heavy_rows(out)) /* probes scatter downwards */
    TRY(block_duplicate(sizes, &out->unweighted));
  if (row_scale) {
    block_scale_rows(sizes, row_scale);
    TRY(relate_to_median(sizes, &out->lightest, &out->heaviest));
  }
  if (out->norms.values) {
    block_scale_rows(&out->norms, row_scale);
    TRY(relate_to_median(&out->norms, &least, &greatest));
  }
  if (!has_uneven_rows(out)) block_destroy(sizes);
  return OK;
}

PetscErrorCode scales_find_empty_rows(moments *m, const double *row_scale, bool centred, scales *out)
{
  block *marks = &m->row_size;
  double empty = 0;
  for (int64_t i = 0; i < marks->rows->count; i++) {
    marks->values[i] = (centred || marks->values[i] > 0) && (!row_scale || row_scale[i] > 0);
    empty += marks->values[i] == 0;
  }
  TRY(sum_all(marks->rows->comm, 1, &empty));
  if (empty > 0) block_replace(&out->occupied, marks);
  return OK;
}

PetscErrorCode scales_drop_rows(scales *s, const double *row_scale)
{
  if (!s->rows.values) return OK;
  for (int64_t i = 0; i < s->rows.rows->count; i++)
    if (row_scale[i] == 0) s->rows.values[i] = 0;
  TRY(relate_to_median(&s->rows, &s->lightest, &s->heaviest));
  if (!has_uneven_rows(s)) block_destroy(&s->rows);
  return OK;
}

void scales_destroy(scales *s)
{
  block_destroy(&s->unweighted);
  block_destroy(&s->occupied);
  block_destroy(&s->rows);
  block_destroy(&s->norms);
  block_destroy(&s->columns);
}
