/* The space spanned by one right-hand side's solutions so far. x moves smoothly with alpha, so the best x in
 * that space is an ever better start for the next alpha, and soon needs no iteration at all. */
#pragma once

#include "routes/stacked/stack.h"

enum { MAX_SPAN = 32, SPAN_TRIANGLE = MAX_SPAN * (MAX_SPAN + 1) / 2 };

typedef struct {
  int64_t size;
  /* For the orthonormal basis V: the lower triangles of V^T A^T A V and V^T L^T L V by rows, and V^T A^T
   * b. */
  double gram_a[SPAN_TRIANGLE], gram_l[SPAN_TRIANGLE], right[MAX_SPAN];
  block basis[MAX_SPAN];
} span;

void span_destroy(span *v);

/* Takes in the part of x outside the span, unless it is below `negligible` times |x| or the size has reached
 * the capacity. *held: x now lies in the span, to some digits. */
PetscErrorCode span_add(span *v, const stack *s, const block *b, const block *x, double negligible,
                        int64_t capacity, bool *held);

/* Adds the minimiser within the span to x. Not collective. */
void span_guess(const span *v, double alpha, block *x);
/* The quantities CHANGE and BEND of that minimiser. Not collective. */
void span_slopes(const span *v, double alpha, double *change, double *bend);

PetscErrorCode span_checkpoint(span *v, const layout *columns, store *s);
