/* A target's coefficients as every route sees them. An iteration finds one of several equal singular values,
 * repeats others, and passes through spurious ones without weight. So close values count as one, and empty
 * ones as none. */
#pragma once

#include "fit/spectrum.h"

typedef struct {
  int64_t first, end; /* its range of the spectrum */
  double size;        /* the norm of beta there, over the deviation of the noise */
} cluster;

/* Moves a cluster, zeroed at first, to the next values within a ratio of `close`. False after the last. */
static inline bool cluster_next(const spectrum *s, const double *beta, double noise, double close, cluster *c)
{
  const double empty = 1e-3;
  while (c->end < s->count) {
    double square = 0;
    for (c->first = c->end; c->end < s->count && s->sigma[c->end] >= close * s->sigma[c->first]; c->end++)
      square += beta[c->end] * beta[c->end];
    c->size = sqrt(square) / noise;
    if (c->size > empty) return true;
  }
  return false;
}
