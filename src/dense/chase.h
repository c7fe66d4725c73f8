/* The second step of the SVD: bulge chasing takes the band to a bidiagonal (Lang, 1996; Bischof, Lang and
 * Sun, 2000), in O(n^2) flops on data that stays in cache. Its reflectors, n^2 doubles, are dealt out over
 * the processes. */
#pragma once

#include "dense/band.h"

typedef struct {
  MPI_Comm comm;
  int process, processes;
  int64_t n, size;       /* the order; the doubles of each side that this process keeps */
  double *reflectors[2]; /* by side */
  int64_t done;          /* batches of sweeps */
  double *band;          /* as those have left it on the first process, until all are done */
} chase;

/* Not collective. */
PetscErrorCode chase_create(MPI_Comm comm, int64_t n, chase *out);
void chase_destroy(chase *c);

/* Begins, or goes on. Gives the diagonal and the superdiagonal, n values each, on every process. */
PetscErrorCode chase_run(chase *c, const band *b, monitor *m, double *d, double *e);

/* The vectors need this many entries past their n, all zero. */
enum { CHASE_PADDING = CYCLIC_TILE };

/* Up to this many vectors must all be on the first process, and travel to the reflectors. */
enum { CHASE_FEW = 4 };

/* X <- op(Q) X, for each process's own vectors, of `total`. */
PetscErrorCode chase_apply(const chase *c, side s, orientation op, int64_t total, local_vectors X,
                           monitor *m);

/* At any poll. Any number of processes can read it into a new chase. */
PetscErrorCode chase_store(chase *c, store *s);
