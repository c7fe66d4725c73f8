/* One run of SLEPc's thick-restart Lanczos, for the leading right singular vectors of a deflated matrix. */
#pragma once

#include "matrix/matrix.h"

typedef struct {
  int64_t wanted, basis; /* vectors to find, and to hold meanwhile */
  double top;            /* about the largest singular value */
  double floor;          /* after the first value, none below this is wanted */
  double tol;            /* of a residual, relative to its value */
  int64_t max_products;
  uint64_t stream;
} stage_request;

typedef struct {
  block vectors; /* converged, largest first; there may be none */
  double top;    /* the first one's singular value */
  int64_t products;
} stage_result;

PetscErrorCode stage_run(const matrix *A, const stage_request *request, stage_result *out);
