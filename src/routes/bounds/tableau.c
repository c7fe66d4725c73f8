#include "routes/bounds/reflect.h"

#include "linalg/blas.h"

enum { SHORT = 6 }; /* reflections of up to this length gain nothing from matrix products */

/* A column that keeps this fraction of its norm outside the basis is independent without a further test. */
#define CLEARLY_INDEPENDENT 1e-6
/* A distinct column keeps this fraction of its distance from the basis when the others have entered. */
#define DISTINCT 0.1

/* Whole cache lines, and an odd number of them, so that a column spreads over the cache. */
static int64_t stride_for(int64_t columns)
{
  return ((columns / 8 + 1) | 1) * 8;
}

double tableau_bytes(double rows, double columns, bool stiff)
{
  return sizeof(double) * (rows * ((columns + 16) * (1 + stiff) + PANEL) + 8 * columns);
}

static PetscErrorCode allocate(tableau *t, int64_t rows, int64_t columns, bool stiff)
{
  *t = (tableau){.row_room = rows, .column_room = columns};
  NEW(t->values, rows * stride_for(columns) + 1);
  if (stiff) NEW(t->variances, rows * stride_for(columns) + 1);
  NEW(t->unknowns, columns + 1);
  NEW(t->places, columns + 1);
  NEW(t->norms, columns + 1);
  NEW(t->levels, columns + 1);
  NEW(t->units, columns + 1);
  NEW(t->ends, columns + 1);
  NEW(t->panel, PANEL * rows + 1);
  NEW(t->work, 2 * (columns + 1));
  return OK;
}

void tableau_destroy(tableau *t)
{
  void *arrays[] = {&t->values, &t->variances, &t->unknowns, &t->places, &t->norms,
                    &t->levels, &t->units,     &t->ends,     &t->panel,  &t->work};
  for (int i = 0; i < LENGTH(arrays); i++) free_scratch(arrays[i]);
}

PetscErrorCode tableau_reset(tableau *t, int64_t rows, int64_t columns, bool stiff)
{
  if (!t->values || rows > t->row_room || columns > t->column_room || stiff != (t->variances != NULL)) {
    tableau_destroy(t);
    TRY(allocate(t, max64(rows, t->row_room), max64(columns, t->column_room), stiff));
  }
  t->rows = rows, t->columns = columns, t->stride = stride_for(columns);
  t->rank = t->reached = 0;
  for (int j = 0; j < columns; j++) t->unknowns[j] = t->places[j] = j, t->ends[j] = rows;
  return OK;
}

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

/* A band of rows widens by the width of the panel, so a narrow band gets a narrow panel. */
static bool is_full(const reflections *p)
{
  return p->count >= min64(PANEL, max64(8, p->length / 4));
}

PetscErrorCode tableau_enter(tableau *t, int64_t count, const int *unknowns, admission rule)
{
  reflections p = {0};
  SCRATCH(double, distances, count + 1); /* from the basis as it is now */
  for (int64_t i = t->rank; rule == ADMIT_DISTINCT && count > 1 && i < t->rows; i++)
    for (int64_t c = 0; c < count; c++) {
      const double entry = tableau_row(t, i)[t->places[unknowns[c]]];
      distances[c] += entry * entry;
    }
  const int64_t start = t->rank;
  for (int64_t c = 0; c < count && t->rank + p.count < t->rows; c++) {
    const int unknown = unknowns[c];
    double distance;
    reflections_try(t, &p, unknown, end_of(t, unknown), &distance);
    const bool first = t->rank + p.count == start;
    if (rule != ADMIT_ALL &&
        (first ? !is_independent(t, unknown, distance)
               : distance <= fmax(CLEARLY_INDEPENDENT * t->levels[unknown], DISTINCT * sqrt(distances[c]))))
      continue;
    reflections_accept(t, &p);
    if (is_full(&p)) TRY(reflections_apply(t, &p));
  }
  return reflections_apply(t, &p);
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
    if (marked[unknown] && size > best_size && largest[j] > least * t->levels[unknown])
      best = j, best_size = size;
  }
  return best;
}

void tableau_enter_pivoted(tableau *t, const bool *marked)
{
  for (int64_t place; (place = find_pivot(t, marked)) >= 0;)
    reflect_column(t, place, end_of(t, t->unknowns[place]));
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
  SCRATCH(int, gaps, 3 * rank + 1);
  int *leaving = gaps + rank, *origins = leaving + rank;
  for (int j = 0; j < rank; j++)
    if (marked[t->unknowns[j]])
      origins[kept] = j, t->unknowns[kept++] = t->unknowns[j];
    else
      leaving[gap_count] = t->unknowns[j], gaps[gap_count++] = j;
  if (!gap_count) return OK;
  memcpy(t->unknowns + kept, leaving, (size_t)gap_count * sizeof *leaving);
  for (int j = 0; j < rank; j++) t->places[t->unknowns[j]] = j;
  for (int64_t i = 0; i < rank; i++) {
    close_gaps(rank, tableau_row(t, i), gap_count, gaps, t->work);
    if (t->variances) close_gaps(rank, tableau_variances(t, i), gap_count, gaps, t->work);
  }

  reflections p = {0};
  t->rank = gaps[0];
  for (int64_t j = gaps[0]; j < kept; j++) {
    const int64_t end = origins[j] + 1;
    if (t->variances || end - j <= SHORT) {
      reflect_column(t, j, end);
      continue;
    }
    double distance;
    reflections_try(t, &p, t->unknowns[j], end, &distance);
    reflections_accept(t, &p);
    if (is_full(&p)) TRY(reflections_apply(t, &p));
  }
  return reflections_apply(t, &p);
}
