/* What the spectrum does not tell about a general L. The generalised singular vectors have |L z| = 1, but
 * they differ greatly in |z|, and are not orthogonal. Both show in the steps between solutions at a ladder of
 * alphas, since a step holds mainly the vectors whose sigma^2 is near its alphas. */
#pragma once

#include "fit/colouring.h"

enum { MAX_RUNGS = 54 };

/* Step k leads from rung k to rung k + 1. The same on every process; a zeroed ladder tells nothing. */
typedef struct {
  int rungs;
  double alpha[MAX_RUNGS]; /* descending */

  /* From probes of white noise. */
  double norm[MAX_RUNGS];                 /* of each step, |dx|^2 / |L dx|^2 */
  double colour[MAX_RUNGS][CORRELATIONS]; /* of each step's A dx, and then of the last rung's residual */
  double lag[CORRELATIONS];               /* the expected correlation of neighbours in that residual */

  /* For each target. */
  double (*steps)[MAX_RUNGS]; /* |dx|^2 */
  double *lags;               /* that correlation, or NaN */
} ladder;
