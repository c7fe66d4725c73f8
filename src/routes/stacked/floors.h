/* The lowest eigenvalue of an equilibrated stack's K, which turns a gradient into a bound on the error, and
 * the scaling that keeps the solution of least norm if K is singular. */
#pragma once

#include "routes/stacked/equilibration.h"

enum { MAX_SURVEYS = 64 };

/* What the survey of one equilibrated stack found. */
typedef struct {
  double alpha, cap;
  double floor;  /* the lowest eigenvalue that is not zero; 0 if the survey did not converge */
  bool singular; /* to working precision; then, */
  /* the scale to be shared, if one keeps the solution of least norm, and the floor under it. */
  shared_scale shared;
  double shared_floor;
} spectrum_floor;

/* The latest surveys. A zeroed struct has none. */
typedef struct {
  int64_t surveys, passes;
  bool shared_null; /* A and L are known to share a null vector */
  spectrum_floor found[MAX_SURVEYS];
} floors;

/* Takes the floor from earlier surveys, or makes one. That changes the scales. */
PetscErrorCode floors_find(floors *known, equilibration *scaled, const demand *d, double alpha, double cap,
                           spectrum_floor *out);
