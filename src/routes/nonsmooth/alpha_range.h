/* Where an automatic search for alpha should start under the penalties tv and l1, and how far it must go. */
#pragma once

#include "problem/equations.h"

typedef struct {
  double top;      /* damps all of x under l1, and much of it under tv */
  double likely;   /* no higher: under tv, one that would suit noise of about a tenth of the data */
  double required; /* lets the smaller columns in; INFINITY if they are all alike */
} alpha_range;

/* `smallest` is the norm of the smallest column that should count. */
PetscErrorCode alpha_range_of(const equations *e, double smallest, alpha_range *out);
