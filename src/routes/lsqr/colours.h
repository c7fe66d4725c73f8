/* The colours of a spectrum that is known only by its Ritz values. */
#pragma once

#include "routes/lsqr/expansion.h"

/* What the measurement may spend. */
typedef struct {
  int64_t steps;
  double bytes; /* on each process; it takes COLOUR_VECTORS on A's rows if that is more */
  monitor *monitor;
} colour_budget;

enum { COLOUR_VECTORS = 8 };

/* Measures the bands that `c` has been created with. Singular values up to `rounding` count as zero. */
PetscErrorCode lsqr_measure_colours(const equations *e, double rounding, colour_budget budget, colouring *c);

/* The fit's outside_lags, from the least-squares iterates. */
PetscErrorCode lsqr_outside_lags(const equations *e, const expansion *s, int64_t first, int64_t count,
                                 double *lags);
