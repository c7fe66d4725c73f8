/* The search for the leading triplets. Lanczos finds true triplets, but may skip copies of a repeated value,
 * so a triplet counts as certain only once everything not yet found is known to be no larger. */
#pragma once

#include "routes/partial/triplets.h"

typedef struct {
  double remainder; /* bounds the singular values not yet found; 0 when there are none */
  double estimate;  /* of the largest of them, from below */
  double largest;   /* the norm that sets the level of rounding errors */
  int64_t stages, products;
  int64_t room; /* the least number of Lanczos vectors beside the wanted ones */
  enum { SEARCHING, OUT_OF_ITERATIONS, OUT_OF_MEMORY, OUT_OF_DIGITS } status;
} search_state;

typedef struct {
  const equations *e;
  const demand *d;
  /* Among columns or rows of very different sizes, the least singular value that products resolve; else 0. */
  double resolved;
  triplets found;
  search_state state;
} search;

PetscErrorCode search_create(const equations *e, const demand *d, search *out);
/* Estimates the largest singular value. */
PetscErrorCode search_start(search *s);
/* One stage towards `count` certain triplets, and all those above the cutoff if that is positive. */
PetscErrorCode search_advance(search *s, int64_t count, double cutoff);
/* How many of the triplets found are certain to be the leading ones. */
int64_t search_certain(const search *s);
/* Whether the leading triplets, up to this certain one, are far enough from the rest to be within tol. */
bool search_resolves(const search *s, int64_t rank);

/* The peak for each process in a search for so many triplets. */
double search_bytes(int64_t m, int64_t n, int64_t count, int processes);
