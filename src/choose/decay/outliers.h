/* Finds coefficients of U^T b that a filter would discard although noise cannot explain them. Not collective.
 */
#pragma once

#include "fit/spectrum.h"

/* The evidence, as a logarithm, that noise gives once in ten million draws. */
enum { CERTAIN = 16 };

typedef struct {
  double square, directions; /* what lies outside the spectrum, and in how many directions */
  double discarded;          /* how many directions of the spectrum the filter discards */
  bool mixed_units;          /* the columns' sizes account for the small singular values */
} outlier_test;

/* Opens one target's filter `kept` down to its last such coefficient. */
void outliers_keep(const spectrum *s, const double *beta, outlier_test test, double *kept);
