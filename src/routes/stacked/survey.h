/* Finds a stack's facts. No residual shows a small eigenvalue that the right-hand side barely touches, so the
 * survey solves K x = 0 from a random start, where the error is x itself and holds every eigenvector. If x
 * vanishes, K is definite, and x's least Rayleigh quotient on the way is about its lowest eigenvalue. If not,
 * x is a null vector, and a second solve starts from the rest. */
#pragma once

#include "routes/stacked/lanes.h"

/* Singular values of the stack below this fraction of its norm count as zero. */
#define NULL_LEVEL 1e-12

typedef struct {
  stack *stack;
  lanes lanes;
  int64_t solves; /* 0 before the start */
  block null_part;
} survey;

/* These are not collective. */
survey survey_for(stack *s, const demand *d);
void survey_destroy(survey *v);
bool survey_done(const survey *v);

PetscErrorCode survey_advance(survey *v, int64_t passes);
/* With the stack's facts. */
PetscErrorCode survey_checkpoint(survey *v, store *s);

/* Creates a stack and surveys it. */
PetscErrorCode stack_create_surveyed(const equations *e, const demand *d, stack *out);
