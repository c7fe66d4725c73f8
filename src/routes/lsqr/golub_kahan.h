/* Golub-Kahan bidiagonalisation without reorthogonalisation, from several starting vectors at once. Each one
 * is a lane, and lanes share nothing but the pass over A:
 *
 *   norm_u[0] u_0 = b,                                 norm_v[0] v_0 = A^T u_0,
 *   norm_u[j] u_j = A v_{j-1} - norm_v[j-1] u_{j-1},   norm_v[j] v_j = A^T u_j - norm_u[j] v_{j-1}.
 *
 * After k steps A V = U B, where B is (k + 1) x k, with norm_v on its diagonal and norm_u[1 ...] below. */
#pragma once

#include "matrix/matrix.h"
#include "store/store.h"

typedef struct {
  double norm_u, norm_v;
  double truth; /* v_j . truth, where that is tracked */
} coupling;

/* One lane's couplings 0 to steps. Valid until the next step. */
typedef struct {
  const coupling *first;
  int64_t steps, stride;
} lane;

typedef struct {
  const matrix *A;
  const block *truth; /* one column for all lanes, or one for each of the first lanes; or NULL */
  int64_t lanes, steps, capacity;
  coupling *couplings; /* (steps + 1) x lanes, the same on every process */
  block U, V, Z;       /* V holds norm_v v, since dividing would take one more pass; Z is scratch */
} golub_kahan;

/* Takes over the starting vectors, which are on A's rows, and zeroes the caller's struct. */
PetscErrorCode golub_kahan_start(const matrix *A, const block *truth, block *start, golub_kahan *out);
/* One pass over A, and two reductions. A lane that has exhausted its Krylov space gives zeros. */
PetscErrorCode golub_kahan_step(golub_kahan *g);
PetscErrorCode golub_kahan_checkpoint(golub_kahan *g, store *s);
void golub_kahan_destroy(golub_kahan *g);

/* The largest norm of a column of any lane's B: at least 0.7 of the largest Ritz value. */
double golub_kahan_norm(const golub_kahan *g);

static inline lane golub_kahan_lane(const golub_kahan *g, int64_t index)
{
  return (lane){g->couplings + index, g->steps, g->lanes};
}

static inline coupling lane_at(lane l, int64_t step)
{
  return l.first[step * l.stride];
}
