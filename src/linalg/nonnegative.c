/* The active-set method of Lawson and Hanson (1974). Rotations of the rows of M and b keep the free columns
 * upper triangular, so the residual is the rest of b. */
#include "linalg/nonnegative.h"

#include "linalg/blas.h"

/* A column of norm 1 with less than this outside the span of the free ones adds only rounding errors. */
static const double dependent = 1e-9;

typedef struct {
  int rows, count;
  double *M, *b, *x;
  int size, *free; /* the columns whose x is positive */
} active_set;

static double *column_of(const active_set *s, int j)
{
  return s->M + (int64_t)j * s->rows;
}

/* Zeroes entry i + 1 of a column against entry i. */
static void rotate(active_set *s, int column, int i)
{
  const double *pivot = column_of(s, column) + i, norm = hypot(pivot[0], pivot[1]);
  if (pivot[1] == 0) return;
  const double cosine = pivot[0] / norm, sine = pivot[1] / norm;
  for (int j = 0; j <= s->count; j++) {
    double *pair = (j < s->count ? column_of(s, j) : s->b) + i;
    const double first = pair[0];
    pair[0] = cosine * first + sine * pair[1];
    pair[1] = j == column ? 0 : cosine * pair[1] - sine * first;
  }
}

/* The column that would lower the residual most; or -1. When few rows are left, many columns tie. The first
 * of those wins, so that rounding does not decide. */
static int best_column(const active_set *s, double least_gain)
{
  const int length = s->rows - s->size;
  int best = -1;
  for (int j = 0; j < s->count; j++) {
    const double *rest = column_of(s, j) + s->size, norm = sqrt(dot_product(length, rest, rest));
    const double gain = norm > dependent ? dot_product(length, rest, s->b + s->size) / norm : 0;
    if (!(gain > least_gain)) continue;
    least_gain = 1.001 * gain;
    best = j;
  }
  return best;
}

static void solve_free(const active_set *s, double *y)
{
  memcpy(y, s->b, (size_t)s->size * sizeof *y);
  for (int k = s->size - 1; k >= 0; k--) {
    const double *column = column_of(s, s->free[k]);
    y[k] /= column[k];
    add_multiple(k, -y[k], column, y);
  }
}

/* Moves x towards y until an entry reaches zero, and drops that column. False if x reached y. */
static bool step_towards(active_set *s, const double *y)
{
  int blocked = -1;
  double length = 1;
  for (int k = 0; k < s->size; k++) {
    const double x = s->x[s->free[k]];
    if (y[k] >= 0 || x / (x - y[k]) > length) continue;
    length = x / (x - y[k]);
    blocked = k;
  }
  for (int k = 0; k < s->size; k++) {
    double *x = &s->x[s->free[k]];
    *x = k == blocked ? 0 : fmax(0, *x + length * (y[k] - *x));
  }
  if (blocked < 0) return false;
  s->size--;
  for (int k = blocked; k < s->size; k++) {
    s->free[k] = s->free[k + 1];
    rotate(s, s->free[k], k);
  }
  return true;
}

PetscErrorCode nonnegative_least_squares(int rows, int count, double *M, double *b, double *x)
{
  SCRATCH(int, free, rows);
  SCRATCH(double, y, rows);
  SCRATCH(double, norms, count);
  active_set s = {rows, count, M, b, x, .free = free};
  for (int j = 0; j < count; j++) {
    double *column = column_of(&s, j);
    x[j] = 0;
    norms[j] = sqrt(dot_product(rows, column, column));
    for (int i = 0; norms[j] > 0 && i < rows; i++) column[i] /= norms[j];
  }
  const double least_gain = dependent * sqrt(dot_product(rows, b, b));
  for (int round = 0; round < 3 * count; round++) {
    const int j = best_column(&s, least_gain);
    if (j < 0) break;
    for (int i = rows - 2; i >= s.size; i--) rotate(&s, j, i);
    free[s.size++] = j;
    do solve_free(&s, y);
    while (step_towards(&s, y));
  }
  for (int k = 0; k < s.size; k++) x[free[k]] /= norms[free[k]];
  return OK;
}
