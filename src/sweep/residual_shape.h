/* How the first target's weighted residual departs from independent normal noise. */
#pragma once

#include "sweep/sweep.h"

/* A departure that chance could explain is given as 0. */
typedef struct {
  double mean;        /* weighted, in the units of b */
  double correlation; /* between neighbouring rows, about that mean */
  int64_t outliers;
  double threshold; /* beyond which a row is an outlier, in robust deviations */
} residual_shape;

/* `chose`: a rule took the point from among several. */
PetscErrorCode residual_shape_of(const sweep *w, bool chose, residual_shape *out);
