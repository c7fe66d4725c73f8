/* The span of a matrix's rows, where its columns differ widely in scale. */
#pragma once

#include "parallel/block.h"

/* T has independent rows, dealt out evenly, and `levels` has the size of the terms in each of its entries.
 * Makes an orthonormal basis, on an even layout, whose every row is accurate relative to its column of T. */
PetscErrorCode row_space(const block *T, const block *levels, block *V);
