/* Householder reflections of distributed vectors. */
#pragma once

#include "parallel/block.h"

/* Y <- (I - 2 v v^T) Y, for a single column v of norm 1. */
PetscErrorCode block_reflect(const block *v, block *Y);
