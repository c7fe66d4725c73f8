/* A spectral model for a fit that has none, recovered from what it found at the alphas that it solved. With
 * l = alpha / (sigma^2 + alpha),
 *
 *   |r|^2 = sum l^2 beta^2,    alpha |L x|^2 = sum l (1 - l) beta^2,    m - dof = sum l.
 *
 * These fix a quadrature for any smooth function of log sigma within the range of the alphas.
 */
#pragma once

#include "fit/spectrum.h"
#include "fit/table.h"

enum { MAX_RECOVERED = 400 };

/* The spectrum points into the struct. */
typedef struct {
  spectrum model;
  double dimension; /* of the data space, less the directions that no alpha seems to damp */
  double sigma[MAX_RECOVERED], beta[MAX_RECOVERED], weight[MAX_RECOVERED], outside;
} recovered_spectrum;

/* Whether a target's point has the three quantities above. */
bool is_solved(const table *t, int64_t row, int64_t point);

/* For one target of a table whose alphas descend. `dimension` may include directions in the null space of L.
 * The spectrum is empty if no point is solved. */
PetscErrorCode spectrum_recover(const table *t, int64_t row, double dimension, recovered_spectrum *out);
/* Gives every process the first one's. Only this is collective. */
PetscErrorCode recovered_share(MPI_Comm comm, recovered_spectrum *s);
