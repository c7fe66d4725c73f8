/* What a rule needs to know of correlated noise, for any fit that can multiply by its left vectors U. */
#pragma once

#include "dense/blocks.h"
#include "fit/fit.h"
#include "problem/equations.h"

/* Makes `count` columns of white noise in the space of the data. The first is the same on every route. */
PetscErrorCode colours_draw_noise(const equations *e, int64_t count, block *Z);

/* `free` holds coordinates along the image of L's null space. It has no values if there is no L. */
typedef struct {
  /* Makes C = U^T Y. */
  PetscErrorCode (*project)(fit *f, const block *Y, block *C, block *free);
  /* Makes Y = U C, and adds the free part unless that is NULL. May overwrite C. */
  PetscErrorCode (*lift)(fit *f, block *C, const block *free, block *Y);
} left_products;

/* For a fit whose singular values are these. *out is unchanged on failure. */
PetscErrorCode colours_measure(fit *f, const equations *e, left_products U, int64_t count,
                               const double *sigma, colouring *out);

/* The correlation of neighbouring rows in the residuals of the targets from `first`. It is NaN for one whose
 * sum of squares is not the known one, or is near the rounding of b. Overwrites the fitted values. */
PetscErrorCode colours_residual_lags(const equations *e, int64_t first, const double *known, block *fitted,
                                     double *lags);
