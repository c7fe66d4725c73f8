/* How correlated noise is spread over the spectrum. The noise has the covariance C_ij = rho^|i - j| of an
 * AR(1) process along the rows, so that beta_i has the variance u_i^T C u_i: its colour. The mean colour of a
 * band of singular vectors is y^T C y / y^T y, where y is a random z projected on them (Hutchinson, 1989).
 * That does not depend on the signs of the vectors, nor on the basis among equal singular values. */
#pragma once

#include "fit/spectrum.h"
#include "parallel/block.h"

/* Along both axes of an image, only the first few correlations are tried. */
enum { CORRELATIONS = 8, IMAGE_CORRELATIONS = 5, COLOUR_BANDS = 32 };
static const double correlations[CORRELATIONS] = {0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98};

/* Of the first of them that is no less than the given one. */
static inline int correlation_index(double correlation)
{
  int k = 0;
  while (k + 1 < CORRELATIONS && correlations[k] < correlation) k++;
  return k;
}

/* The same on every process. After the last band comes one for all that is outside the spectrum. */
typedef struct {
  int bands;
  int64_t first[COLOUR_BANDS + 1]; /* the singular value at which each starts */
  double centre[COLOUR_BANDS];     /* among Ritz values, in place of that: the sigma about which each lies */
  double directions[COLOUR_BANDS], log_sigma[COLOUR_BANDS]; /* how many values, and their mean logarithm */
  double colour[COLOUR_BANDS + 1][CORRELATIONS];
  double outside_lag[CORRELATIONS]; /* the expected correlation of neighbouring rows in the noise outside */

  int64_t line; /* the length of a line, if the data are an image; or 0 */
  double across[COLOUR_BANDS + 1][IMAGE_CORRELATIONS]; /* then the colours of noise along both its axes */
} colouring;

/* Starts a colouring in which every colour is 1. Not collective. */
void colouring_create(int64_t count, const double *sigma, colouring *out);
/* The same for Ritz values, from the quadrature of so many probes. */
PetscErrorCode colouring_create_ritz(const spectrum *s, int64_t probes, colouring *out);
/* Sets directions and log_sigma from `first`, for these singular values. Not collective. */
void colouring_place(colouring *c, const double *sigma);
/* Column j of C takes band first + j of the coordinates U^T z, and is zero elsewhere. Not collective. */
void colouring_split(const colouring *c, int first, const block *coordinates, block *C);
/* Y = U C, for that C. The leading bands come first, since they show the lines of an image. */
PetscErrorCode colouring_measure_bands(colouring *c, int first, const block *Y);
/* Y is white noise, projected outside the spectrum. It comes after the bands. */
PetscErrorCode colouring_measure_outside(colouring *c, const block *Y);

/* These three take the spectrum that was coloured, for any of its targets, and are not collective. */

/* Adds beta^2 to the sum of each band. */
void colouring_add_squares(const colouring *c, const spectrum *s, const double *beta, double *sums);
/* From a value for each band and the outside, to one for each singular value and the outside. */
void colouring_spread(const colouring *c, const spectrum *s, const double *of_bands, double *of_values);
/* The colour of term i of a trace, under correlation k. */
double colouring_of_term(const colouring *c, const spectrum *s, int k, int64_t i);

/* For each column, the sum of squares, and the correlation of neighbouring rows. */
PetscErrorCode lag_correlations(const block *Y, double *squares, double *lags);
