/* The SVD of a matrix of low numerical rank, in a few passes over it: the randomised range finder
 * of Halko, Martinsson and Tropp (2011). */
#pragma once

#include "dense/rank.h"

/* Looks for a basis of at most `most` vectors outside which A is no more than rounding errors. If there is
 * one, makes the SVD on it, and bounds the Frobenius norm of the rest. If not, leaves *out empty, usually
 * after a glance at a sample. A must have rows to give. */
PetscErrorCode sketch_try(const matrix *A, const rounding_model *p, int64_t most, uint64_t seed, monitor *m,
                          svd *out, double *bound);

/* The root mean square of the norms of the columns. */
PetscErrorCode mean_column_norm(const block *X, double *out);
/* A bound on the Frobenius norm of A (I - V V^T), from random probes. It fails with a chance below 1e-5. */
PetscErrorCode remainder_bound(const matrix *A, const block *V, uint64_t seed, double *bound);
