/* The squares of beta, and the numbers of directions, are fitted at fixed values of sigma. Neither can be
 * negative, and that alone keeps the fit stable. */
#include "fit/recovery.h"

#include "linalg/nonnegative.h"
#include "parallel/layout.h"

enum { PER_DECADE = 8 }; /* of sigma^2 */

/* The values of sigma^2 that are fitted reach this far beyond the alphas, and those that are kept this far.
 */
static const double fitted_above = 1e3, fitted_below = 1e2, kept_above = 10, kept_below = 5;

/* The solved points, and the values of sigma^2. Both descend, and the last value is 0. */
typedef struct {
  int points, values;
  const int64_t *place;
  const double *alpha, *square;
} design;

bool is_solved(const table *t, int64_t row, int64_t point)
{
  return t->points[point].alpha > 0 && table_row(t, CONVERGED, row)[point] == 1 &&
         isfinite(table_row(t, FREEDOM, row)[point]);
}

static double left_of(const design *d, int point, int value)
{
  return d->alpha[point] / (d->square[value] + d->alpha[point]);
}

/* Every equation is relative to its own size. */
static PetscErrorCode fit_squares(const design *d, const double *residual, const double *penalty, double *out)
{
  const int rows = 2 * d->points;
  SCRATCH(double, columns, (int64_t)rows * d->values);
  SCRATCH(double, ones, rows);
  for (int i = 0; i < d->points; i++) {
    const double sizes[] = {residual[d->place[i]], d->alpha[i] * penalty[d->place[i]]};
    for (int k = 0; k < 2; k++) {
      ones[2 * i + k] = sizes[k] > 0;
      for (int j = 0; sizes[k] > 0 && j < d->values; j++) {
        const double left = left_of(d, i, j);
        columns[j * rows + 2 * i + k] = left * left * (k ? d->square[j] / d->alpha[i] : 1) / sizes[k];
      }
    }
  }
  return nonnegative_least_squares(rows, d->values, columns, ones, out);
}

/* An equation is relative to the lesser of dof and m - dof. The last says that the counts add up. */
static PetscErrorCode fit_counts(const design *d, const double *freedom, double dimension, double *out)
{
  const int rows = d->points + 1;
  SCRATCH(double, columns, (int64_t)rows * d->values);
  SCRATCH(double, right, rows);
  for (int i = 0; i < rows; i++) {
    const double sum = i < d->points ? freedom[d->place[i]] : dimension;
    const double size = i < d->points ? 1 + fmax(0, fmin(sum, dimension - sum)) : 0.1;
    right[i] = sum / size;
    for (int j = 0; j < d->values; j++) columns[j * rows + i] = (i < d->points ? left_of(d, i, j) : 1) / size;
  }
  return nonnegative_least_squares(rows, d->values, columns, right, out);
}

/* The first value to keep. If the spectrum ends below the largest alpha, the directions above it are those of
 * L's null space, and are left out. */
static int first_kept(const design *d, double *squares, double *counts, double *dimension)
{
  const double trace = 0.1; /* of a direction, which the fit may leave where there is none */
  int first = 0, top = 0;
  double near = 0;
  while (d->square[first] > 1.01 * kept_above * d->alpha[0]) first++;
  for (top = first; d->square[top] > d->alpha[0] / 3; top++) near += counts[top];
  for (int j = 0; j < first; j++) near += counts[j] * left_of(d, 0, j);
  if (near > 2 * trace) return first;
  for (int j = 0; j < top; j++) {
    *dimension -= counts[j];
    squares[j] = counts[j] = 0;
  }
  for (double sum = counts[top]; sum < trace && d->square[top + 1] > d->alpha[d->points - 1];)
    sum += counts[++top];
  return top;
}

/* Far below the alphas, only the sums of the squares and of the counts are known. Far above, so are the count
 * and |L x|^2. */
static void merge_ends(const design *d, double *squares, double *counts, recovered_spectrum *out)
{
  const int first = first_kept(d, squares, counts, &out->dimension);
  for (int j = 0; j < d->values; j++) {
    const int at = j > first ? j - first : 0;
    if (d->square[j] < d->alpha[d->points - 1] / kept_below) {
      out->outside += squares[j];
      continue;
    }
    out->sigma[at] = sqrt(d->square[first + at]);
    out->beta[at] += squares[j] * d->square[first + at] / d->square[j];
    out->weight[at] += counts[j];
    out->model.count = out->model.nodes = at + 1;
  }
  for (int j = 0; j < out->model.count; j++) out->beta[j] = sqrt(out->beta[j]);
  double rest = out->dimension;
  for (int j = 0; j < out->model.count; j++) rest -= out->weight[j];
  out->weight[out->model.nodes++] = fmax(0, rest); /* at sigma = 0 */
}

PetscErrorCode spectrum_recover(const table *t, int64_t row, double dimension, recovered_spectrum *out)
{
  double square[MAX_RECOVERED], squares[MAX_RECOVERED], counts[MAX_RECOVERED];
  SCRATCH(int64_t, place, t->point_count);
  SCRATCH(double, alpha, t->point_count);
  design d = {.place = place, .alpha = alpha, .square = square};
  *out = (recovered_spectrum){
      .model = {0, 1, out->sigma, out->beta, &out->outside, true, .node = out->sigma, out->weight},
      .dimension = dimension};
  for (int64_t i = 0; i < t->point_count; i++) {
    if (!is_solved(t, row, i)) continue;
    place[d.points] = i;
    alpha[d.points++] = t->points[i].alpha;
  }
  if (!d.points) return OK;

  const double decades = log10(fitted_above * fitted_below * alpha[0] / alpha[d.points - 1]);
  d.values = (int)fmin(round(PER_DECADE * decades) + 2, MAX_RECOVERED);
  for (int j = 0; j < d.values - 1; j++)
    square[j] = fitted_above * alpha[0] * pow(10, -decades * j / (d.values - 2));
  square[d.values - 1] = 0;
  TRY(fit_squares(&d, table_row(t, RESIDUAL, row), table_row(t, PENALTY, row), squares));
  TRY(fit_counts(&d, table_row(t, FREEDOM, row), dimension, counts));
  merge_ends(&d, squares, counts, out);
  return OK;
}

PetscErrorCode recovered_share(MPI_Comm comm, recovered_spectrum *s)
{
  spectrum own = s->model;
  TRY(broadcast_bytes(comm, s, sizeof *s));
  own.count = s->model.count;
  own.nodes = s->model.nodes;
  s->model = own;
  return OK;
}
