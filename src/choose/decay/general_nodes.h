/* The generalised spectrum on a few nodes, with what the ladder tells about each. Every sum in the rule is of
 * a smooth function of log sigma, so any quadrature of the spectrum gives the same choice. */
#pragma once

#include "choose/decay/general.h"

enum { MAX_NODES = 128 };

/* A place in a row of values: the one before it, and the share of the one after. */
typedef struct {
  int before;
  double share;
} place;

static inline double value_at(const double *values, int64_t stride, place at)
{
  const double *v = values + at.before * stride;
  return at.share > 0 ? (1 - at.share) * v[0] + at.share * v[stride] : v[0];
}

static inline void deposit(double *values, place at, double amount)
{
  values[at.before] += (1 - at.share) * amount;
  values[at.before + 1] += at.share * amount;
}

/* Node j lies at log(sigma / sigma_max) = -j spacing. One more, the last, stands for sigma = 0. */
typedef struct {
  const general_context *known;
  int count;
  double sigma_max, spacing;
  double directions[MAX_NODES + 1];
  place step[MAX_NODES];      /* on the ladder */
  double log_norm[MAX_NODES]; /* of a vector z */
  double gain[MAX_NODES];     /* |z|^2 / sigma^2, which takes beta^2 to its part of |x|^2 */
  double residual_directions; /* at the last rung */
} nodes;

/* The spectrum must not be empty. */
void nodes_create(const spectrum *s, const general_context *known, nodes *out);

place node_of(const nodes *n, double sigma);
double sigma_at(const nodes *n, int j);
/* Among the rungs of a ladder that has some. */
place rung_of(const ladder *l, double alpha);

/* The noise's variance at each node and at the last, under one of the ladder's models. Its mean is 1. */
void node_colours(const nodes *n, int model, double *colour);
