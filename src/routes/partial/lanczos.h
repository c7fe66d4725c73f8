/* The leading right singular vectors, by SLEPc's thick-restart Lanczos method (Wu and Simon, 2000). */
#pragma once

#include "matrix/matrix.h"
#include "monitor/monitor.h"

typedef struct {
  const matrix *A;
  int64_t wanted, basis, most; /* vectors to find, to hold meanwhile, and to return if more converge */
  double floor;                /* after the first singular value, none below this is wanted */
  double tol;                  /* of a residual, relative to its value */
  uint64_t stream;
  monitor *monitor;
  int64_t products, max_products; /* the count goes on from where it is */

  double top;    /* out: the first singular value */
  block vectors; /* out: converged, largest first; there may be none */
} lanczos;

PetscErrorCode lanczos_run(lanczos *l);
