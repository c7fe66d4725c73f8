#include "routes/bounds/reflect.h"

#include "linalg/blas.h"
#include "linalg/lapack.h"

/* In a stiff tableau, one reflection takes entries within this factor of each other. */
#define LIKE_SIZE 1e3

static void swap(double *a, double *b)
{
  const double kept = *a;
  *a = *b;
  *b = kept;
}

VECTORISED static void swap_runs(int64_t count, double *restrict a, double *restrict b)
{
#pragma omp simd
  for (int64_t j = 0; j < count; j++) swap(a + j, b + j);
}

/* Both rows lie below the basis. */
static void swap_rows(tableau *t, int64_t a, int64_t b)
{
  const int64_t k = t->rank, width = t->columns + 1 - k;
  if (a == b) return;
  swap_runs(width, tableau_row(t, a) + k, tableau_row(t, b) + k);
  if (t->variances) swap_runs(width, tableau_variances(t, a) + k, tableau_variances(t, b) + k);
}

static void swap_columns(tableau *t, int64_t a, int64_t b)
{
  if (a == b) return;
  const int first = t->unknowns[a], second = t->unknowns[b];
  const int64_t end = max64(t->reached, max64(t->ends[first], t->ends[second]));
  for (int64_t i = 0; i < end; i++) swap(tableau_row(t, i) + a, tableau_row(t, i) + b);
  for (int64_t i = 0; t->variances && i < end; i++)
    swap(tableau_variances(t, i) + a, tableau_variances(t, i) + b);
  t->unknowns[a] = second, t->places[second] = (int)a;
  t->unknowns[b] = first, t->places[first] = (int)b;
}

static int64_t largest_entry(int64_t count, const double *values)
{
  int64_t at = 0;
  for (int64_t i = 1; i < count; i++)
    if (fabs(values[i]) > fabs(values[at])) at = i;
  return at;
}

/* ---- One column at a time ---- */

/* Applies I - tau v v^T, where v[0] is 1, to the rows and columns from the rank on. */
VECTORISED static void reflect_values(tableau *t, int64_t length, const double *v, double tau)
{
  const int64_t k = t->rank, width = t->columns + 1 - k;
  double *restrict sums = t->work;
  memcpy(sums, tableau_row(t, k) + k, (size_t)width * sizeof *sums);
  for (int64_t i = 1; i < length; i++)
    if (v[i] != 0) add_multiple(width, v[i], tableau_row(t, k + i) + k, sums);
  for (int64_t i = length - 1; i >= 0; i--)
    if (v[i] != 0) add_multiple(width, -tau * v[i], sums, tableau_row(t, k + i) + k);
}

/* Independent errors with variances V have the variances (H o H) V after the reflection H. An error that
 * remains in the pivot column passes to each other column in the ratio of their entries in the pivot row. */
VECTORISED static void reflect_variances(tableau *t, int64_t length, const double *v, double tau)
{
  const int64_t k = t->rank, width = t->columns + 1 - k;
  const double *pivot_row = tableau_row(t, k) + k;
  double *restrict sums = t->work, *restrict ratios = t->work + width, *top = tableau_variances(t, k) + k;
  memset(sums, 0, (size_t)width * sizeof *sums);
  for (int64_t i = 1; i < length; i++)
    if (v[i] != 0) add_multiple(width, v[i] * v[i], tableau_variances(t, k + i) + k, sums);
  for (int64_t j = 0; j < width; j++) {
    const double below = sums[j], ratio = pivot_row[j] / pivot_row[0];
    sums[j] += top[j];
    top[j] = (1 - tau) * (1 - tau) * top[j] + tau * tau * below;
    ratios[j] = ratio * ratio;
  }
  for (int64_t i = 1; i < length; i++) {
    if (v[i] == 0) continue;
    double *restrict row = tableau_row(t, k + i) + k, *restrict variances = tableau_variances(t, k + i) + k;
    const double kept = 1 - 2 * tau * v[i] * v[i], shared = tau * tau * v[i] * v[i];
    const double in_pivot_column = kept * variances[0] + shared * sums[0];
#pragma omp simd
    for (int64_t j = 0; j < width; j++) {
      variances[j] = kept * variances[j] + shared * sums[j];
      const double least = NEGLIGIBLE * NEGLIGIBLE * (variances[j] + in_pivot_column * ratios[j]);
      row[j] = row[j] * row[j] > least ? row[j] : 0;
    }
  }
}

/* Zeroes the entries of the pivot column that are at least `least` in size. */
static void eliminate(tableau *t, int64_t length, double least)
{
  const int64_t k = t->rank;
  double *column = t->panel, *v = t->panel + length;
  v[0] = tableau_row(t, k)[k];
  for (int64_t i = 1; i < length; i++) v[i] = fabs(column[i]) >= least ? column[i] : 0;
  const double tau = householder((int)length, v);
  v[0] = 1;
  if (tau != 0) reflect_values(t, length, v, tau);
  if (tau != 0 && t->variances) reflect_variances(t, length, v, tau);
  for (int64_t i = 1; i < length; i++) {
    if (fabs(column[i]) < least) continue;
    column[i] = tableau_row(t, k + i)[k] = 0;
    if (t->variances) tableau_variances(t, k + i)[k] = 0;
  }
}

/* Heavy rows are combined with each other before light ones join in. One reflection for all would leave in a
 * dependent heavy row a trace of the light rows, far below its rounding level, which matters when that row
 * has a large residual. */
void reflect_column(tableau *t, int64_t place, int64_t end)
{
  const int64_t k = t->rank, length = end - k;
  double *column = t->panel;
  t->reached = max64(t->reached, end);
  swap_columns(t, k, place);
  for (int64_t i = 0; i < length; i++) column[i] = tableau_row(t, k + i)[k];
  const int64_t pivot = largest_entry(length, column);
  swap_rows(t, k, k + pivot);
  swap(column, column + pivot);
  for (column[0] = 0;;) {
    const double largest = fabs(column[largest_entry(length, column)]);
    if (!(largest > 0)) break;
    eliminate(t, length, t->variances ? largest / LIKE_SIZE : 0);
  }
  t->rank++;
}

/* ---- A panel at a time ---- */

static double *reflector(const tableau *t, int index)
{
  return t->panel + index * t->rows;
}

VECTORISED void reflections_try(const tableau *t, reflections *p, int unknown, int64_t end, double *distance)
{
  const int64_t k = t->rank, length = max64(p->length, end - k);
  for (int l = 0; l < p->count; l++)
    for (int64_t i = p->length; i < length; i++) reflector(t, l)[i] = 0;
  p->length = length;
  p->unknowns[p->count] = unknown;

  double *y = reflector(t, p->count);
  for (int64_t i = 0; i < length; i++) y[i] = tableau_row(t, k + i)[t->places[unknown]];
  for (int l = 0; l < p->count; l++) {
    const double *v = reflector(t, l);
    add_multiple(length, -p->taus[l] * dot_product(length, v, y), v, y);
  }
  *distance = sqrt(dot_product(length - p->count, y + p->count, y + p->count));
}

void reflections_accept(tableau *t, reflections *p)
{
  const int q = p->count++;
  double *y = reflector(t, q);
  const int64_t pivot = q + largest_entry(p->length - q, y + q);
  swap_rows(t, t->rank + q, t->rank + pivot);
  for (int l = 0; l <= q; l++) swap(reflector(t, l) + q, reflector(t, l) + pivot);
  p->taus[q] = householder((int)(p->length - q), y + q);
  memset(y, 0, (size_t)q * sizeof *y);
  y[q] = 1;
}

/* The product of the reflections is I - V^T T V, with T lower triangular (Schreiber and Van Loan). */
static PetscErrorCode triangular_factor(const tableau *t, const reflections *p, double *T)
{
  const int q = p->count;
  double dots[PANEL * PANEL];
  TRY(gemm(PLAIN, TRANSPOSED, q, q, p->length, 1, t->panel, t->rows, t->panel, t->rows, 0, dots, q));
  memset(T, 0, (size_t)(q * q) * sizeof *T);
  for (int i = 0; i < q; i++) {
    for (int l = 0; l < i; l++) add_multiple(l + 1, -p->taus[i] * dots[i * q + l], T + l * q, T + i * q);
    T[i * q + i] = p->taus[i];
  }
  return OK;
}

PetscErrorCode reflections_apply(tableau *t, reflections *p)
{
  const int64_t k = t->rank, q = p->count, length = p->length;
  double T[PANEL * PANEL], sums[PANEL * STRIP], scaled[PANEL * STRIP];
  if (q <= 1) {
    if (q) reflect_column(t, t->places[p->unknowns[0]], k + length);
    *p = (reflections){0};
    return OK;
  }
  t->reached = max64(t->reached, k + length);
  for (int l = 0; l < q; l++) swap_columns(t, k + l, t->places[p->unknowns[l]]);
  TRY(triangular_factor(t, p, T));
  for (int64_t j = k; j <= t->columns; j += STRIP) {
    const int64_t width = min64(STRIP, t->columns + 1 - j);
    double *strip = tableau_row(t, k) + j;
    TRY(gemm(PLAIN, PLAIN, q, width, length, 1, t->panel, t->rows, strip, t->stride, 0, sums, STRIP));
    TRY(gemm(PLAIN, PLAIN, q, width, q, 1, T, q, sums, STRIP, 0, scaled, STRIP));
    TRY(gemm(TRANSPOSED, PLAIN, length, width, q, -1, t->panel, t->rows, scaled, STRIP, 1, strip, t->stride));
  }
  for (int64_t i = 1; i < length; i++) memset(tableau_row(t, k + i) + k, 0, (size_t)min64(i, q) * sizeof *T);
  t->rank += q;
  *p = (reflections){0};
  return OK;
}
