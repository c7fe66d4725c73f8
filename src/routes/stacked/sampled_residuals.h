/* A sample of the rows of every subproblem's residual, from which leave-one-out is estimated. */
#pragma once

#include "routes/row_sample.h"
#include "routes/stacked/kept_columns.h"

/* A zeroed struct may be destroyed. */
typedef struct {
  row_sample sample;
  kept_columns kept;
} sampled_residuals;

/* The bytes on each process that a sweep is likely to keep. Not collective. */
double sampled_residuals_bytes(const tikho_outline *o, const demand *d);
PetscErrorCode sampled_residuals_create(const measurements *found, const tikho_outline *o,
                                        sampled_residuals *out);
PetscErrorCode sampled_residuals_record(sampled_residuals *s, const subproblem *p,
                                        const subproblem_vectors *solved);
/* The fit's methods `slacks` and `residuals`. A point that has not been solved gets zeros. */
PetscErrorCode sampled_residuals_slacks(const sampled_residuals *s, int64_t count, const tikho_point *points,
                                        sampled_slacks *out);
void sampled_residuals_of(const sampled_residuals *s, int64_t target, const tikho_point *points, block *R);
void sampled_residuals_destroy(sampled_residuals *s);
