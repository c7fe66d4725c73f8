/* The terms of a penalty that are not squares:  l1 |x|_1 + tv sum_i |(D x)_i|. */
#pragma once

#include "problem/geometry.h"

/* A zeroed struct has none. */
typedef struct {
  double l1, tv;
  bool alone; /* no quadratic term stands beside them, not even the identity */

  /* With tv. Each unknown has a row of D for each axis, on its own process: the forward difference, or
   * nothing at the boundary. */
  int axes;
  matrix *D;
  double D_norm; /* a bound on it */
} nonsmooth_terms;

/* Whether the problem names any. Not collective. */
bool names_nonsmooth_terms(const tikho_problem *p);
/* For terms that have been checked. The caller destroys D. */
PetscErrorCode nonsmooth_terms_create(const tikho_problem *p, const geometry *g, const layout *columns,
                                      nonsmooth_terms *out);

/* Adds their value for each column of X. */
PetscErrorCode nonsmooth_terms_add(const nonsmooth_terms *terms, const block *X, double *values);

static inline bool has_nonsmooth_terms(const nonsmooth_terms *terms)
{
  return terms->l1 > 0 || terms->tv > 0;
}
