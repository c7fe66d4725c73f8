/* What a tableau says about min |S x - c|: the solution, the gradient and the leverages. */
#include "routes/bounds/tableau.h"

/* In a stiff tableau, this many standard deviations of rounding error decide nothing. */
#define ROUNDING_MARGIN (16 * DBL_EPSILON)

/* The variance of the error in c - S x for row i, from column `first` on. x is by place. */
static inline double residual_variance(const tableau *t, int64_t i, int64_t first, const double *x)
{
  const double *variances = tableau_variances(t, i);
  double sum = variances[t->columns];
#pragma omp simd reduction(+ : sum)
  for (int64_t j = first; j < t->columns; j++) sum += variances[j] * x[j] * x[j];
  return sum;
}

/* Puts x in the order of the places. Gives the end of the part outside the basis that is not zero, and the
 * variance that this part and c leave in a residual of a tableau that is not stiff. */
static int64_t arrange(const tableau *t, const double *x, double *placed, double *variance)
{
  int64_t end = t->rank;
  *variance = t->data_level * t->data_level;
  for (int64_t j = 0; j < t->columns; j++) {
    placed[j] = x[t->unknowns[j]];
    if (j < t->rank || placed[j] == 0) continue;
    const double term = t->norms[t->unknowns[j]] * placed[j];
    *variance += term * term;
    end = j + 1;
  }
  return end;
}

VECTORISED void tableau_substitute(const tableau *t, double scale, const double *shift, double *x)
{
  const double least = sqrt(scale);
  double *placed = t->work, variance;
  const int64_t end = arrange(t, x, placed, &variance);
  for (int64_t i = t->rank - 1; i >= 0; i--) {
    const double *row = tableau_row(t, i);
    const int unknown = t->unknowns[i];
    if (fabs(row[i]) < least) continue;
    const double rest = dot_product(end - i - 1, row + i + 1, placed + i + 1);
    double value = (row[t->columns] - (shift ? scale * shift[i] : 0) - rest) / row[i];
    const double error = t->variances ? ROUNDING_MARGIN * sqrt(residual_variance(t, i, i + 1, placed))
                                      : DBL_EPSILON / 2 * sqrt(variance);
    const double lower = t->pair->lower[unknown], upper = t->pair->upper[unknown];
    const double nearest = fabs(value - lower) <= fabs(value - upper) ? lower : upper;
    if (fabs((value - nearest) * row[i]) <= error) value = nearest;
    x[unknown] = placed[i] = value;
  }
}

/* Zeros are exact, so a heavy row adds to the error only of the columns that it has entries in, and only if
 * it has a residual. Gives that residual, or 0. */
VECTORISED static double add_errors(const tableau *t, int64_t i, const double *placed, double residual,
                                    double *errors)
{
  const double *row = tableau_row(t, i), *variances = tableau_variances(t, i);
  const double variance = residual_variance(t, i, t->rank, placed);
  if (residual * residual <= NEGLIGIBLE * NEGLIGIBLE * variance) return 0;
#pragma omp simd
  for (int64_t j = t->rank; j < t->columns; j++)
    errors[j] += row[j] != 0 ? variances[j] * residual * residual + row[j] * row[j] * variance : 0;
  return residual;
}

VECTORISED void tableau_descent(const tableau *t, const double *x, double *products, double *squares)
{
  const int64_t k = t->rank, n = t->columns;
  double *placed = t->work, *errors = placed + n, *sums = errors + n, *square_sums = sums + n;
  double variance, residual_square = 0;
  const int64_t end = arrange(t, x, placed, &variance);
  memset(errors, 0, 3 * (size_t)n * sizeof *errors);
  for (int64_t i = k; i < t->rows; i++) {
    const double *row = tableau_row(t, i);
    double residual = row[n] - dot_product(end - k, row + k, placed + k);
    if (t->variances) residual = add_errors(t, i, placed, residual, errors);
    residual_square += residual * residual;
#pragma omp simd
    for (int64_t j = k; j < n; j++) {
      sums[j] += row[j] * residual;
      square_sums[j] += row[j] * row[j];
    }
  }
  for (int64_t j = 0; j < n; j++) {
    const int place = t->places[j];
    products[j] = sums[place];
    squares[j] = square_sums[place];
    const double error =
        DBL_EPSILON * sqrt(squares[j] * variance + t->norms[j] * t->norms[j] * residual_square / 16);
    const bool lost = fabs(products[j]) <= error || sqrt(squares[j]) <= 2 * DBL_EPSILON * t->levels[j];
    if (t->variances ? fabs(products[j]) < ROUNDING_MARGIN * sqrt(errors[place]) : lost)
      products[j] = t->variances ? NAN : 0;
  }
}

PetscErrorCode tableau_leverage(const tableau *t, int64_t count, const double *rows, double *sum,
                                double *gain)
{
  const int64_t k = t->rank, height = min64(count, 256);
  SCRATCH(double, some, k *height + 1);
  *sum = 0;
  if (gain) *gain = 0;
  for (int64_t first = 0; first < count; first += height) {
    const int64_t taken = min64(height, count - first);
    for (int64_t i = 0; i < taken; i++)
      for (int64_t j = 0; j < k; j++)
        some[i * k + j] = rows ? rows[(first + i) * t->columns + t->unknowns[j]] : first + i == j;
    divide_by_triangle((int)taken, (int)k, t->values, (int)t->stride, some);
    *sum += dot_product(taken * k, some, some);
    if (gain) {
      divide_by_transposed_triangle((int)taken, (int)k, t->values, (int)t->stride, some);
      *gain += dot_product(taken * k, some, some);
    }
    TRY(pair_poll(t->pair, NAN));
  }
  return OK;
}
