#include "routes/bounds/tableau.h"

#include "linalg/lapack.h"

enum {
  PANEL = 32,  /* columns that enter together */
  STRIP = 128, /* columns that are updated together */
  SHORT = 6,   /* reflections of up to this length gain nothing from matrix products */
};

/* In a stiff tableau, one reflection takes entries within this factor of each other. */
#define LIKE_SIZE 1e3
/* A column that keeps this fraction of its norm outside the basis is independent without a further test. */
#define CLEARLY_INDEPENDENT 1e-6
/* A distinct column keeps this fraction of its distance from the basis when the others have entered. */
#define DISTINCT 0.1

/* Whole cache lines, and an odd number of them, so that a column spreads over the cache. */
static int64_t stride_for(int64_t columns)
{
  return ((columns / 8 + 1) | 1) * 8;
}

double tableau_bytes(int64_t rows, int64_t columns, bool stiff)
{
  const int64_t row = stride_for(columns) * (1 + stiff) + min64(PANEL, columns + 1);
  return sizeof(double) * ((double)rows * (double)row + 11 * (double)columns);
}

PetscErrorCode tableau_create(int64_t rows, int64_t columns, bool stiff, tableau *t)
{
  const int64_t entries = rows * stride_for(columns), length = columns + 1, panel_rows = min64(PANEL, length);
  *t = (tableau){0};
  NEW(t->values, (1 + stiff) * entries + panel_rows * rows + 7 * length);
  NEW(t->unknowns, 5 * length);
  NEW(t->ends, length);
  t->variance_room = t->values + entries;
  t->reflectors = t->values + (1 + stiff) * entries;
  t->norms = t->reflectors + panel_rows * rows;
  t->levels = t->norms + length;
  t->units = t->levels + length;
  t->work = t->units + length;
  t->places = t->unknowns + length;
  t->work_indices = t->places + length;
  return OK;
}

void tableau_destroy(tableau *t)
{
  free_scratch(&t->values);
  free_scratch(&t->unknowns);
  free_scratch(&t->ends);
}

void tableau_reset(tableau *t, const bounded_pair *pair, int64_t rows, int64_t columns, bool stiff)
{
  t->pair = pair;
  t->rows = rows;
  t->columns = columns;
  t->stride = stride_for(columns);
  t->variances = stiff ? t->variance_room : NULL;
  t->rank = t->reached = 0;
  t->data_level = 0;
  memset(t->values, 0, (size_t)(rows * t->stride) * sizeof *t->values);
  if (stiff) memset(t->variances, 0, (size_t)(rows * t->stride) * sizeof *t->values);
  for (int j = 0; j < columns; j++) {
    t->unknowns[j] = t->places[j] = j;
    t->ends[j] = rows;
  }
}

static void swap(double *a, double *b)
{
  const double kept = *a;
  *a = *b;
  *b = kept;
}

/* Both rows lie below the basis. */
VECTORISED static void swap_rows(tableau *t, int64_t a, int64_t b)
{
  double *arrays[] = {t->values, t->variances};
  for (int k = 0; a != b && k < LENGTH(arrays) && arrays[k]; k++) {
    double *restrict first = arrays[k] + a * t->stride, *restrict second = arrays[k] + b * t->stride;
#pragma omp simd
    for (int64_t j = t->rank; j <= t->columns; j++) swap(first + j, second + j);
  }
}

static void swap_columns(tableau *t, int64_t a, int64_t b)
{
  if (a == b) return;
  const int first = t->unknowns[a], second = t->unknowns[b];
  const int64_t end = max64(t->reached, max64(t->ends[first], t->ends[second]));
  for (int64_t i = 0; i < end; i++) swap(tableau_row(t, i) + a, tableau_row(t, i) + b);
  for (int64_t i = 0; t->variances && i < end; i++)
    swap(tableau_variances(t, i) + a, tableau_variances(t, i) + b);
  t->unknowns[a] = second;
  t->unknowns[b] = first;
  t->places[second] = (int)a;
  t->places[first] = (int)b;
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
  double *column = t->reflectors, *v = t->reflectors + length;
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

/* Makes the column at `place`, which is zero from row `end` on, the next of the basis.
 *
 * Heavy rows are combined with each other before light ones join in. One reflection for all would leave in a
 * dependent heavy row a trace of the light rows, far below its rounding level, which matters when that row
 * has a large residual. */
static PetscErrorCode enter_column(tableau *t, int64_t place, int64_t end)
{
  const int64_t k = t->rank, length = end - k;
  double *column = t->reflectors;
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
  return t->rank % 8 ? OK : pair_poll(t->pair, NAN);
}

/* ---- A panel at a time ---- */

/* Reflections that are gathered, to be applied to the tableau as matrix products. Each has a row of
 * t->reflectors, whose entries stand for the tableau's rows from its rank on. */
typedef struct {
  int count, unknowns[PANEL];
  int64_t length;
  double taus[PANEL];
} panel;

static double *reflector(const tableau *t, int index)
{
  return t->reflectors + index * t->rows;
}

/* Copies a column to the panel's next row. Gives its distance from the basis and the panel's columns. */
VECTORISED static double panel_try(const tableau *t, panel *p, int unknown, int64_t end)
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
  return sqrt(dot_product(length - p->count, y + p->count, y + p->count));
}

/* Adds the panel's columns to the basis, and empties it. The product of the reflections is I - V^T R^-1 V,
 * where R has 1 / tau on its diagonal and V V^T above (the UT transform: Joffrain and others, 2006). */
static PetscErrorCode panel_apply(tableau *t, panel *p)
{
  const int64_t k = t->rank, q = p->count, length = p->length;
  const double *V = t->reflectors;
  double R[PANEL * PANEL], sums[STRIP * PANEL];
  p->count = 0;
  p->length = 0;
  if (q <= 1) return q ? enter_column(t, t->places[p->unknowns[0]], k + length) : OK;
  t->reached = max64(t->reached, k + length);
  TRY(gemm(PLAIN, TRANSPOSED, q, q, length, 1, V, t->rows, V, t->rows, 0, R, q));
  for (int l = 0; l < q; l++) {
    swap_columns(t, k + l, t->places[p->unknowns[l]]);
    R[l * q + l] = p->taus[l] > 0 ? 1 / p->taus[l] : 1;
  }
  for (int64_t j = k; j <= t->columns; j += STRIP) {
    const int64_t width = min64(STRIP, t->columns + 1 - j);
    double *strip = tableau_row(t, k) + j;
    TRY(gemm(TRANSPOSED, TRANSPOSED, width, q, length, 1, strip, t->stride, V, t->rows, 0, sums, q));
    divide_by_triangle((int)width, (int)q, R, (int)q, sums);
    TRY(gemm(TRANSPOSED, TRANSPOSED, length, width, q, -1, V, t->rows, sums, q, 1, strip, t->stride));
  }
  for (int64_t i = 1; i < length; i++) memset(tableau_row(t, k + i) + k, 0, (size_t)min64(i, q) * sizeof *R);
  t->rank += q;
  return pair_poll(t->pair, NAN);
}

/* Keeps the column that was tried last, and applies the panel if that fills it. A band of rows widens by the
 * width of the panel, so a narrow band gets a narrow panel. */
static PetscErrorCode panel_accept(tableau *t, panel *p)
{
  const int q = p->count++;
  double *y = reflector(t, q);
  const int64_t pivot = q + largest_entry(p->length - q, y + q);
  swap_rows(t, t->rank + q, t->rank + pivot);
  for (int l = 0; l <= q; l++) swap(reflector(t, l) + q, reflector(t, l) + pivot);
  p->taus[q] = householder((int)(p->length - q), y + q);
  memset(y, 0, (size_t)q * sizeof *y);
  y[q] = p->taus[q] > 0; /* a zero vector stands for the identity */
  return p->count >= min64(PANEL, max64(8, p->length / 4)) ? panel_apply(t, p) : OK;
}

/* ---- Entering and leaving ---- */

static int64_t end_of(const tableau *t, int unknown)
{
  return max64(t->reached, t->ends[unknown]);
}

static double rounding_level(const tableau *t)
{
  return (16 + 2 * sqrt((double)t->rank)) * DBL_EPSILON;
}

/* A column that is the combination y of the basis keeps the rounding errors of all of its terms. */
static bool is_independent(const tableau *t, int unknown, double distance)
{
  double *y = t->work, square = t->levels[unknown] * t->levels[unknown];
  if (distance > CLEARLY_INDEPENDENT * t->levels[unknown]) return true;
  for (int64_t i = t->rank - 1; i >= 0; i--) {
    const double *row = tableau_row(t, i);
    y[i] = (row[t->places[unknown]] - dot_product(t->rank - i - 1, row + i + 1, y + i + 1)) / row[i];
    const double term = y[i] * t->levels[t->unknowns[i]];
    square += term * term;
  }
  return distance > rounding_level(t) * sqrt(square);
}

PetscErrorCode tableau_enter(tableau *t, int64_t count, const int *unknowns, admission rule)
{
  panel p = {0};
  double *distances = t->work + 2 * (t->columns + 1); /* squared, from the basis as it is now */
  memset(distances, 0, (size_t)count * sizeof *distances);
  for (int64_t i = t->rank; rule == ADMIT_DISTINCT && count > 1 && i < t->rows; i++)
    for (int64_t c = 0; c < count; c++) {
      const double entry = tableau_row(t, i)[t->places[unknowns[c]]];
      distances[c] += entry * entry;
    }
  const int64_t start = t->rank;
  for (int64_t c = 0; c < count && t->rank + p.count < t->rows; c++) {
    const int unknown = unknowns[c];
    const double distance = panel_try(t, &p, unknown, end_of(t, unknown));
    const bool first = t->rank + p.count == start;
    if (rule != ADMIT_ALL &&
        (first ? !is_independent(t, unknown, distance)
               : distance <= fmax(CLEARLY_INDEPENDENT * t->levels[unknown], DISTINCT * sqrt(distances[c]))))
      continue;
    TRY(panel_accept(t, &p));
  }
  return panel_apply(t, &p);
}

/* The place of the marked column with the largest entry below the basis, or -1 if all depend on it. */
VECTORISED static int64_t find_pivot(const tableau *t, const bool *marked)
{
  const int64_t k = t->rank;
  int64_t first = k, end = t->columns, best = -1;
  while (first < end && !marked[t->unknowns[first]]) first++;
  while (first < end && !marked[t->unknowns[end - 1]]) end--;
  double *restrict largest = t->work, best_size = 0;
  for (int64_t j = first; j < end; j++) largest[j] = 0;
  for (int64_t i = k; first < end && i < t->rows; i++) {
    const double *restrict row = tableau_row(t, i);
#pragma omp simd
    for (int64_t j = first; j < end; j++) largest[j] = fabs(row[j]) > largest[j] ? fabs(row[j]) : largest[j];
  }
  const double least = t->variances ? 0 : rounding_level(t);
  for (int64_t j = first; j < end; j++) {
    const int unknown = t->unknowns[j];
    const double size = largest[j] / t->units[unknown];
    if (!marked[unknown] || !(size > best_size && largest[j] > least * t->levels[unknown])) continue;
    best = j;
    best_size = size;
  }
  return best;
}

PetscErrorCode tableau_enter_pivoted(tableau *t, const bool *marked)
{
  for (int64_t place; (place = find_pivot(t, marked)) >= 0;)
    TRY(enter_column(t, place, end_of(t, t->unknowns[place])));
  return OK;
}

/* Moves the entries at the ascending `gaps` to the end of the first `count`. */
static void close_gaps(int64_t count, double *row, int64_t gap_count, const int *gaps, double *work)
{
  for (int64_t g = 0; g < gap_count; g++) {
    const int64_t next = g + 1 < gap_count ? gaps[g + 1] : count;
    work[g] = row[gaps[g]];
    memmove(row + gaps[g] - g, row + gaps[g] + 1, (size_t)(next - gaps[g] - 1) * sizeof *row);
  }
  memcpy(row + count - gap_count, work, (size_t)gap_count * sizeof *row);
}

/* The columns that stay move left, which leaves a band below the diagonal to eliminate. */
PetscErrorCode tableau_keep(tableau *t, const bool *marked)
{
  const int64_t rank = t->rank;
  int64_t kept = 0, gap_count = 0;
  int *gaps = t->work_indices, *leaving = gaps + rank, *origins = leaving + rank;
  for (int j = 0; j < rank; j++)
    if (marked[t->unknowns[j]]) {
      origins[kept] = j;
      t->unknowns[kept++] = t->unknowns[j];
    } else {
      leaving[gap_count] = t->unknowns[j];
      gaps[gap_count++] = j;
    }
  if (!gap_count) return OK;
  memcpy(t->unknowns + kept, leaving, (size_t)gap_count * sizeof *leaving);
  for (int j = 0; j < rank; j++) t->places[t->unknowns[j]] = j;
  for (int64_t i = 0; i < rank; i++) {
    close_gaps(rank, tableau_row(t, i), gap_count, gaps, t->work);
    if (t->variances) close_gaps(rank, tableau_variances(t, i), gap_count, gaps, t->work);
  }

  panel p = {0};
  t->rank = gaps[0];
  for (int64_t j = gaps[0]; j < kept; j++) {
    const int64_t end = origins[j] + 1;
    if (t->variances || end - j <= SHORT) {
      TRY(enter_column(t, j, end));
    } else {
      panel_try(t, &p, t->unknowns[j], end);
      TRY(panel_accept(t, &p));
    }
  }
  return panel_apply(t, &p);
}
