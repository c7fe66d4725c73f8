#include "dense/rank.h"

#include "dense/graded.h"

#include <float.h>

static const double even_ratio = 100;

double largest_norm(const rounding_model *p)
{
  double largest = 0;
  for (int64_t j = 0; j < p->columns; j++) largest = fmax(largest, p->norms[j]);
  return largest;
}

bool evenly_scaled(const rounding_model *p)
{
  const double largest = largest_norm(p);
  for (int64_t j = 0; j < p->columns; j++)
    if (p->norms[j] > TINIEST * largest && even_ratio * p->norms[j] < largest) return false;
  return true;
}

static double level_for(const rounding_model *p, double norm, double sigma_max)
{
  const double growth = (double)min64(p->rows, p->columns) + sqrt((double)max64(p->rows, p->columns));
  return DBL_EPSILON * fmax(growth * norm, 16 * sigma_max);
}

double null_level(const rounding_model *p, double sigma_max)
{
  return level_for(p, largest_norm(p), sigma_max);
}

/* Sums of equal terms round the same way throughout, so in a matrix such as all ones the errors grow with the
 * length. Values at that higher level are null too when they are far below all the others. */
static int64_t numerical_rank(const svd *s, const rounding_model *p, double norm)
{
  const double length = fmin((double)max64(p->rows, p->columns), 32768), largest = svd_largest(s);
  const int64_t rank = min64(p->most, svd_count_above(s, level_for(p, norm, largest)));
  const int64_t sure = svd_count_above(s, DBL_EPSILON * (16 + length / 8) * largest);
  return sure < rank && s->sigma[sure] < 1e-6 * s->sigma[sure - 1] ? sure : rank;
}

/* A small problem can afford to want more digits. */
bool rank_resolved(const svd *s, const rounding_model *p, int64_t count)
{
  const double spread = svd_count(s) <= 256 ? 1e3 : 1e7;
  return svd_count_above(s, fmax(svd_largest(s) / spread, null_level(p, svd_largest(s)))) >= count;
}

int64_t plain_rank(const svd *s, const rounding_model *p)
{
  return numerical_rank(s, p, largest_norm(p));
}

PetscErrorCode rank_equilibrated(const block *A, const rounding_model *p, monitor *m, svd *out)
{
  const double least = TINIEST * largest_norm(p);
  SCRATCH(double, scale, p->columns);
  for (int64_t j = 0; j < p->columns; j++) scale[j] = p->norms[j] > least ? 1 / p->norms[j] : 0;
  EMPTY_BLOCK(scaled);
  TRY(block_duplicate(A, &scaled));
  block_scale_columns(&scaled, scale);
  TRY(svd_compute(&scaled, NULL, m, out));
  return svd_truncate(out, numerical_rank(out, p, 1));
}

/* Projecting A on the range of its equilibrated form changes each column by its own rounding errors only. */
PetscErrorCode rank_graded_svd(svd *range, const block *A, const rounding_model *p, const layout *columns,
                               svd *out)
{
  EMPTY_BLOCK(T);
  EMPTY_BLOCK(U);
  TRY(svd_project(range, LEFT, A, &T));
  SCRATCH_BLOCK(terms, T.rows, T.width);
  for (int64_t i = 0; i < T.rows->count; i++)
    memcpy(block_row(&terms, i), p->norms, (size_t)T.width * sizeof *p->norms);
  TRY(graded_svd(&T, &terms, false, columns, range->monitor, out));
  TRY(svd_lift(range, LEFT, &out->vectors[LEFT], &U));
  svd_set_left(out, &U);
  return OK;
}
