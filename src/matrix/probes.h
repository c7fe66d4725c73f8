/* Probes: random vectors z with E[z z^T] = I. Then E[z^T M z] is the trace of M (Hutchinson, 1989), and the
 * mean square of (M z)_i is the squared norm of row i. An entry depends on no process count. */
#pragma once

#include "matrix/matrix.h"
#include "parallel/random.h"

typedef struct {
  uint64_t stream;
  double (*draw)(uint64_t, int64_t); /* of mean 0 and variance 1; NULL gives sqrt(count) */
  int64_t count;
  /* Probe j is zero but on the rows j, j + count, ..., so the outer products of the draws sum to I. That
   * leaves less variance where M couples neighbouring rows, and none once each probe has a single row. */
  bool interleaved;
} probe_set;

/* Random signs; or multiples of the unit vectors, if there are as many probes as entries. */
static inline probe_set sign_probes(uint64_t stream, int64_t count, int64_t length)
{
  return (probe_set){stream, count < length ? random_sign : NULL, count, count >= length};
}

/* Sets Z to the probes from `first` on, and to their entries from `offset` on. Not collective. */
void probes_fill(probe_set p, int64_t first, int64_t offset, block *Z);

/* Makes op(M) diag(factors) Z, for `width` probes Z from `first` on. NULL factors are ones. */
PetscErrorCode probe_images(const matrix *M, orientation op, const double *factors, probe_set p,
                            int64_t first, int64_t width, block *out);

/* Makes estimates of the squared norms of the rows of op(M) diag(factors), from `width` probes at a time. */
PetscErrorCode probe_squares(const matrix *M, orientation op, const double *factors, probe_set p,
                             int64_t width, block *out);
/* The norms themselves, from `count` uniform probes, one at a time. */
PetscErrorCode probe_norms(const matrix *M, orientation op, const double *factors, int64_t count, block *out);

/* Makes M diag(z) X for a normal probe z: about the size of the terms that M X sums, before any cancel. */
PetscErrorCode probe_term_sizes(const matrix *M, const block *X, block *out);

/* Replaces the positive squares by their mean, if they are nearly equal. Scaling by such a diagonal gains
 * nothing, and its noise would spread clustered eigenvalues. */
PetscErrorCode level_if_alike(block *squares);
