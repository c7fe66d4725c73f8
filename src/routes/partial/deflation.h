/* Finds the leading triplets in batches, each from A with the earlier ones deflated. Lanczos may skip copies
 * of a repeated value, so a triplet is certain only once everything not yet found is known to be no larger.
 */
#pragma once

#include "routes/route.h"

enum { FIRST_ROOM = 24 };

/* Singular triplets of A, with the targets' coordinates. */
typedef struct {
  int64_t count;
  double *sigma;   /* descending */
  double *beta;    /* targets x count */
  double *outside; /* for each target, the squared residual outside all of them */
  block V;         /* any columns beyond the count await the Rayleigh-Ritz step */
  block U;         /* without columns unless it was asked for */
} triplets;

/* Checkpoints hold these values. A batch goes from READY through the last two, and back. */
typedef enum { READY, OUT_OF_ITERATIONS, OUT_OF_MEMORY, OUT_OF_DIGITS, RAYLEIGH_RITZ, BOUNDING } batch_status;

typedef struct {
  double remainder; /* bounds the singular values not yet found; 0 when there are none */
  double estimate;  /* of the largest of them, from below */
  double largest;   /* the norm that sets the level of rounding errors */
  int64_t batches, products;
  int64_t room; /* the least number of Lanczos vectors beside the wanted ones */
  batch_status status;
} deflation_state;

typedef struct {
  const equations *e;
  demand d;
  /* Among columns or rows of very different sizes, the least singular value that products resolve; else 0. */
  double resolved;
  double residual_tol; /* of a Lanczos vector, relative to its value */
  triplets found;
  matrix *rest; /* A with those deflated */
  deflation_state state;
} deflation;

/* `out` must stay where it is. Its first advance only estimates the largest singular value. */
PetscErrorCode deflation_create(const equations *e, const demand *d, deflation *out);
/* Finishes one batch towards `count` certain triplets, and all those above the cutoff if that is positive. */
PetscErrorCode deflation_advance(deflation *s, int64_t count, double cutoff);
/* How many of the triplets found are certain to be the leading ones. */
int64_t deflation_certain(const deflation *s);
/* Whether the leading triplets, up to this certain one, are far enough from the rest to be within tol. */
bool deflation_resolves(const deflation *s, int64_t rank);

/* The peak for each process, on the way to so many triplets. */
double deflation_bytes(const tikho_outline *o, const demand *d, int64_t count, int64_t room);

/* ---- lanczos.c ---- */

typedef struct {
  int64_t wanted, basis, most; /* vectors to find, to hold meanwhile, and to return if more converge */
} batch_sizes;

/* Makes the vectors that converge, largest first, and gives the first one's singular value. No later one is
 * under the floor. If they converge slowly there may be none, and the next batch has twice as much room. */
PetscErrorCode lanczos_vectors(deflation *s, batch_sizes sizes, double floor, double *top, block *out);

/* ---- triplets.c ---- */

/* Zeros. These two are not collective. */
PetscErrorCode triplets_create(const equations *e, int64_t count, bool left, triplets *out);
void triplets_destroy(triplets *t);
/* Replaces those found by the triplets of A on the span of V, without the null directions. */
PetscErrorCode triplets_rayleigh_ritz(deflation *s);
/* The same from equations that have A V in place of A; or all the triplets of A, from s->e itself. */
PetscErrorCode triplets_decompose(deflation *s, const equations *reduced);
/* Makes U = A V / sigma, if the triplets have no left vectors. */
PetscErrorCode triplets_restore_left(triplets *t, const equations *e);
PetscErrorCode triplets_checkpoint(triplets *t, const equations *e, store *s);
