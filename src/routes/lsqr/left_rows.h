/* A sample of the rows of the left Lanczos vectors, of the targets and the probes. From those follow the
 * rows' residuals and leverages at any alpha, with no further product. */
#pragma once

#include "fit/fit.h"
#include "matrix/probes.h"
#include "routes/lsqr/basis.h"
#include "routes/lsqr/golub_kahan.h"
#include "routes/row_sample.h"

/* It records nothing until the sample has been drawn. */
typedef struct {
  const equations *e;
  const golub_kahan *g; /* whose columns after those of B start from the probes */
  probe_set probes;
  int64_t budget; /* in steps */

  row_sample sample;
  krylov_basis basis; /* every step so far, or none */
} left_rows;

/* Call after g has started, and after each of its steps. */
PetscErrorCode left_rows_record(left_rows *s);
/* The fit's methods of these names. The sample is empty once the steps have passed the budget. */
PetscErrorCode left_rows_slacks(const left_rows *s, int64_t count, const tikho_point *points,
                                sampled_slacks *out);
PetscErrorCode left_rows_residuals(const left_rows *s, int64_t column, const tikho_point *points, block *R);
PetscErrorCode left_rows_checkpoint(left_rows *s, store *file);
void left_rows_destroy(left_rows *s);
