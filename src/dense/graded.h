/* The SVD of a matrix whose columns differ widely in scale, with errors relative to each column. */
#pragma once

#include "dense/svd.h"

#define TINIEST 1e-60 /* relative to the largest, the least that counts: sigma^4 stays clear of underflow */

/* T has independent rows, dealt out evenly, and columns of the given scales. Makes U, sigma and V, on even
 * layouts. */
PetscErrorCode graded_svd(const block *T, const double *scales, svd *out);
