/* The SVD of a matrix whose columns differ widely in scale, with errors relative to each column. */
#pragma once

#include "dense/svd.h"

#define TINIEST 1e-60 /* relative to the largest, the least that counts: sigma^4 stays clear of underflow */

/* T has independent rows, dealt out evenly. If it is `stiff`, they differ widely in size too, and come from a
 * pivoted QR. Makes U, sigma and V, on even layouts. */
PetscErrorCode graded_svd(const block *T, bool stiff, svd *out);
