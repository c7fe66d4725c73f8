/* What the spectrum does not tell about a general L. The generalised singular vectors have |L z| = 1, but
 * they differ greatly in |z|, and are not orthogonal. Both show in the steps between solutions at a ladder of
 * alphas, since a step holds mainly the vectors whose sigma^2 is near its alphas. */
#pragma once

#include "fit/colouring.h"

enum { MAX_RUNGS = 56 };

/* The noise has each of the correlations along the rows, or a weak one along both axes of an image. */
enum { NOISE_MODELS = CORRELATIONS + IMAGE_CORRELATIONS - 1 };

/* An index into `correlations`. */
static inline int model_correlation(int model)
{
  return model < CORRELATIONS ? model : model - CORRELATIONS + 1;
}

typedef struct {
  double norm[MAX_RUNGS], step[MAX_RUNGS]; /* |x|^2 and |dx|^2 */
  double lag;                              /* the correlation of neighbours in the last residual, or NaN */
  double fourth_power;                     /* the sum of r^4 over |r|^4, for the last residual r */
} ladder_target;

/* Step k leads from rung k to rung k + 1. The same on every process; a zeroed ladder tells nothing. */
typedef struct {
  int rungs;
  double alpha[MAX_RUNGS]; /* descending */

  /* From probes of white noise, of variance 1. */
  double norm[MAX_RUNGS]; /* of each step, |dx|^2 / |L dx|^2 */
  double undamped;        /* |x|^2 at the first rung, which is mainly in the null space of L */
  int64_t line;           /* the length of a line, if the data are an image; or 0 */
  double colour[MAX_RUNGS][NOISE_MODELS]; /* of each step's A dx, and then of the last rung's residual */
  double lag[CORRELATIONS];               /* the expected correlation of neighbours in that residual */

  ladder_target *targets;
} ladder;
