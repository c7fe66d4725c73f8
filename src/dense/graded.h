/* The SVD of a matrix whose columns differ widely in scale, with errors relative to each column. */
#pragma once

#include "dense/svd.h"

#define TINIEST 1e-60 /* relative to the largest, the least that counts: sigma^4 stays clear of underflow */

/* T has independent rows, dealt out evenly, and `terms` has the size of the terms in each entry. If it is
 * `stiff`, its rows differ widely in size too, and come from a pivoted QR. Makes U, sigma and V, on even
 * layouts. */
PetscErrorCode graded_svd(const block *T, const block *terms, bool stiff, svd *out);
