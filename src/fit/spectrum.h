/* The spectral model. With A = U Sigma V^T and beta = U^T b, every solution is x = sum f_i beta_i/sigma_i
 * v_i, and only the filter factors f differ. Nothing here is collective. */
#pragma once

#include "parallel/status.h"

/* A view of arrays that a fit owns, the same on every process. */
typedef struct {
  int64_t count, targets;
  const double *sigma;   /* positive and descending: null directions belong to `outside` */
  const double *beta;    /* targets x count */
  const double *outside; /* for each target, the squared residual that no filter can remove */

  /* When sigma is not the spectrum of A: sum_i g(sigma_i) over the whole data space, zeros included, is
   * about sum_j weight_j g(node_j). No nodes and `ritz` means that traces are unknown. */
  bool ritz;
  int64_t nodes;
  const double *node, *weight;
} spectrum;

/* The terms of a sum over the singular values of A: the quadrature's, or else each value once. */
typedef struct {
  double sigma, weight;
} trace_term;

static inline int64_t trace_term_count(const spectrum *s)
{
  return s->ritz ? s->nodes : s->count;
}

static inline trace_term trace_term_at(const spectrum *s, int64_t i)
{
  return s->ritz ? (trace_term){s->node[i], s->weight[i]} : (trace_term){s->sigma[i], 1};
}

/* How many directions of the data space the positive singular values stand for. */
static inline double spectrum_directions(const spectrum *s)
{
  double sum = s->ritz ? 0 : (double)s->count;
  for (int64_t i = 0; s->ritz && i < s->nodes; i++) sum += s->node[i] > 0 ? s->weight[i] : 0;
  return sum;
}

typedef struct {
  double kept, left; /* f and 1 - f, each to full relative accuracy */
} filter;

/* The filter of singular value sigma, number `index` from 0, where the largest is sigma_max. */
static inline filter filter_at(tikho_point point, int64_t index, double sigma, double sigma_max)
{
  if (sigma == 0 || (point.rank != TIKHO_UNSET && index >= point.rank) || point.steps == 0)
    return (filter){0, 1};
  if (point.steps != TIKHO_UNSET) {
    const double ratio = sigma / sigma_max, decay = (double)point.steps * log1p(-ratio * ratio);
    return (filter){-expm1(decay), exp(decay)};
  }
  if (point.alpha == 0) return (filter){1, 0};
  const double inverse = 1 / (sigma * sigma + point.alpha);
  return (filter){sigma * sigma * inverse, point.alpha * inverse};
}

/* The coordinate f_i beta_i / sigma_i of a solution in the basis V. `target` is the spectrum's own. */
static inline double spectrum_coordinate(const spectrum *s, int64_t target, tikho_point point, int64_t i)
{
  return filter_at(point, i, s->sigma[i], s->sigma[0]).kept * s->beta[target * s->count + i] / s->sigma[i];
}
