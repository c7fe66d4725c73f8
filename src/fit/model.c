#include "fit/model.h"

#include <float.h>

static int64_t kept_count(int64_t count, tikho_point point)
{
  return point.rank == TIKHO_UNSET ? count : min64(point.rank, count);
}

static int64_t run_end(const tikho_point *points, int64_t first, int64_t end)
{
  int64_t i = first + 1;
  while (i < end && points[i].alpha == points[first].alpha && points[i].steps == points[first].steps &&
         points[i - 1].rank != TIKHO_UNSET && points[i].rank >= points[i - 1].rank)
    i++;
  return i;
}

static filter untruncated(const spectrum *s, tikho_point point, double sigma)
{
  point.rank = TIKHO_UNSET;
  return filter_at(point, 0, sigma, s->count ? s->sigma[0] : 1);
}

/* sum (factor_i value_i - offset_i)^2 over [first, end); no factors are ones, and no offsets zeros. */
VECTORISED static double sum_squares(int64_t first, int64_t end, const double *factor, const double *value,
                                     const double *offset)
{
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = first; i < end; i++) {
    const double term = (factor ? factor[i] : 1) * value[i] - (offset ? offset[i] : 0);
    sum += term * term;
  }
  return sum;
}

/* A quantity is a sum of squares: of factor_i beta_i - offset_i over what is kept, and of dropped_i
 * beyond. */
static void sum_run(int64_t count, const tikho_point *points, int64_t first, int64_t end,
                    const double *factor, const double *beta, const double *offset, const double *dropped,
                    double base, double *out)
{
  for (int64_t i = first, done = 0; i < end; i++) {
    const int64_t kept = kept_count(count, points[i]);
    out[i] = base += sum_squares(done, kept, factor, beta, offset);
    done = kept;
  }
  double tail = 0;
  for (int64_t i = end - 1, done = count; dropped && i >= first; i--) {
    const int64_t kept = kept_count(count, points[i]);
    out[i] += tail += sum_squares(kept, done, NULL, dropped, NULL);
    done = kept;
  }
}

static double factor_of(quantity q, tikho_point point, filter f, double sigma)
{
  switch (q) {
  case RESIDUAL:
    return f.left;
  case BEND:
    return sqrt(f.left) * f.kept / sigma;
  case CHANGE: /* the derivative of f by the logarithm of alpha, or of the steps */
    return (point.steps == TIKHO_UNSET ? f.kept : log(fmax(f.left, DBL_MIN))) * f.left / sigma;
  default:
    return f.kept / sigma;
  }
}

/* Under truncation alone, the solution changes by its last term. */
static void last_terms(const spectrum *s, patch part, table *t)
{
  for (int64_t target = part.first_target; target < part.end_target; target++)
    for (int64_t i = part.first_point; i < part.end_point; i++) {
      const int64_t last = t->points[i].rank - 1;
      if (t->points[i].rank == TIKHO_UNSET || t->points[i].alpha > 0) continue;
      const double term =
          last >= 0 && last < s->count ? s->beta[target * s->count + last] / s->sigma[last] : NAN;
      table_row(t, CHANGE, part.row + target)[i] = term * term;
    }
}

PetscErrorCode model_squares(const spectrum *s, patch part, const double *reference, quantity q, table *t)
{
  const int64_t n = s->count;
  SCRATCH(double, factor, n + 1);
  for (int64_t first = part.first_point, end; first < part.end_point; first = end) {
    const tikho_point point = t->points[first];
    end = run_end(t->points, first, part.end_point);
    for (int64_t i = 0; i < n; i++)
      factor[i] = factor_of(q, point, untruncated(s, point, s->sigma[i]), s->sigma[i]);
    for (int64_t target = part.first_target; target < part.end_target; target++) {
      const double *beta = s->beta + target * n,
                   *offset = reference ? reference + (target - part.first_target) * n : NULL;
      sum_run(n, t->points, first, end, factor, beta, offset, q == RESIDUAL ? beta : offset,
              q == RESIDUAL ? s->outside[target] : 0, table_row(t, q, part.row + target));
    }
  }
  if (q == CHANGE) last_terms(s, part, t);
  return OK;
}

PetscErrorCode model_errors(const spectrum *s, int64_t row, split_truth truth, table *t)
{
  SCRATCH(double, reference, s->targets * s->count + 1);
  for (int64_t k = 0; k < s->targets; k++)
    for (int64_t i = 0; i < s->count; i++)
      reference[k * s->count + i] = truth.inside[i * truth.width + (row + k) % truth.width];
  TRY(model_squares(s, (patch){row, 0, s->targets, 0, t->point_count}, reference, ERROR, t));
  for (int64_t k = row; k < row + s->targets; k++)
    for (int64_t i = 0; i < t->point_count; i++) table_row(t, ERROR, k)[i] += truth.beyond[k % truth.width];
  return OK;
}

void model_traces(const spectrum *s, int64_t dimension, int64_t count, const tikho_point *points, traces *out)
{
  const int64_t nodes = trace_term_count(s);
  for (int64_t first = 0, end; first < count; first = end) {
    traces sum = s->ritz && !nodes ? (traces){NAN, NAN, NAN, NAN} : (traces){0};
    double covered = 0;
    end = run_end(points, first, count);
    for (int64_t i = first, j = 0; i < end; i++) {
      for (; j < kept_count(nodes, points[i]); j++) {
        const trace_term term = trace_term_at(s, j);
        const filter f = untruncated(s, points[first], term.sigma);
        sum.dof += term.weight * f.kept;
        sum.dof_square += term.weight * f.kept * f.kept;
        sum.freedom += term.weight * f.left;
        sum.log_det -= term.weight * log(f.left);
        covered += term.weight;
      }
      out[i] = sum;
      if (!s->ritz) out[i].freedom += (double)dimension - covered;
    }
  }
}

bool model_splits_tie(const spectrum *s, int64_t rank)
{
  if (rank <= 0 || rank >= s->count) return false;
  return s->sigma[rank - 1] - s->sigma[rank] <=
         fmin(1e-3 * s->sigma[rank], 1e-10 * s->sigma[rank] + 16 * DBL_EPSILON * s->sigma[0]);
}

/* Unless a truncation drops them, the triplets outside the model may add up to |r| max(f / sigma) to x. */
bool model_suffices(const spectrum *s, int64_t target, tikho_point point, double remainder, double tol)
{
  if (point.rank != TIKHO_UNSET && point.rank <= s->count) return true;
  if (point.alpha <= remainder * remainder) return false;
  const double gain = remainder / (remainder * remainder + point.alpha);
  double square = 0;
  for (int64_t i = 0; i < s->count; i++) square += pow(spectrum_coordinate(s, target, point, i), 2);
  return gain * sqrt(s->outside[target]) <= tol * sqrt(square);
}
