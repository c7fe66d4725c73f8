/* The lowest eigenvalue of an equilibrated K, which turns a gradient into a bound on the error, and the
 * scaling that keeps the solution of least norm if K is singular. */
#pragma once

#include "routes/stacked/equilibration.h"

typedef struct {
  double alpha, cap;
  double lowest; /* the lowest eigenvalue that is not zero; 0 if the search for it did not converge */
  bool singular; /* to working precision */
  /* If singular: the common scale that keeps the least norm, and `lowest` under it, or 0 if none serves. */
  common_scale common;
  double common_lowest;
} conditioning;

/* The latest findings. A zeroed struct has none. */
typedef struct {
  int64_t count;
  bool shared_null; /* A and L are known to share a null vector */
  conditioning found[64];
} conditioning_history;

/* Infers it from the history, or else searches for it, which changes the scales. */
PetscErrorCode conditioning_find(conditioning_history *known, equilibration *scaled, double alpha, double cap,
                                 conditioning *out);
