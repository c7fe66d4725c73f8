/* The SVD of a matrix of low numerical rank, in a few passes over it. */
#pragma once

#include "dense/rank.h"

/* Looks for a basis of at most `most` vectors outside which A is no more than rounding errors. If there is
 * one, makes the SVD on it, and bounds the Frobenius norm of the rest. If not, leaves *out empty, usually
 * after a glance at a sample. A must have rows to give. */
PetscErrorCode sketch_try(const matrix *A, const pedigree *p, int64_t most, uint64_t seed, svd *out,
                          double *bound);

/* A bound on the Frobenius norm of A (I - V V^T), from random probes. It fails with a chance below 1e-5. */
PetscErrorCode remainder_bound(const matrix *A, const block *V, uint64_t seed, double *bound);
