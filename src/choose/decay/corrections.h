/* Corrections to the fitted filter `kept`, from one target's coefficients beta one by one. `noise` is the
 * fitted deviation of a coefficient. Nothing here is collective. */
#pragma once

#include "choose/decay/constants.h"
#include "fit/spectrum.h"

/* Whether the apparent noise follows a trend, as when x is large on the weakest singular vectors. */
bool floor_is_predictable(const spectrum *s, const double *beta, double noise);

/* If the filter passes only a few distinct singular values, replaces their factors by better ones. Beta has
 * been divided by the root of the noise's colour, unless that is NULL. */
void leading_refine(const spectrum *s, const double *beta, double noise, const double *colour, double *kept);

typedef struct {
  double square, directions; /* what lies outside the spectrum, and in how many directions */
  double discarded;          /* how many directions of the spectrum the filter discards */
  bool mixed_units;          /* the columns' sizes account for the small singular values */
} outlier_test;

/* Sets the filter to 1 down to the last coefficient that it discards but noise cannot explain. */
void outliers_keep(const spectrum *s, const double *beta, outlier_test test, double *kept);

/* An iteration finds only one of several equal singular values, repeats others, and has spurious ones without
 * weight. So that all routes agree, close values count as one cluster, and those without weight as none. */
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
