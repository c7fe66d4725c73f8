/* Quantities from a spectral model. Points that differ only by a growing rank form a run, which shares its
 * filter factors and its partial sums: a run costs O(n), and each point in it O(1). Not collective. */
#pragma once

#include "fit/spectrum.h"
#include "fit/table.h"

/* Part of the model's targets and of the table's points. The model's target 0 is the table's `row`. */
typedef struct {
  int64_t row, first_target, end_target, first_point, end_point;
} patch;

/* Fills RESIDUAL, PENALTY, CHANGE or BEND, without a reference. Any other q is the squared distance from each
 * solution to the reference, which has coordinates in V for each target of the patch. */
PetscErrorCode model_squares(const spectrum *s, patch part, const double *reference, quantity q, table *t);

/* One truth for all of a table's targets, or one for each. */
typedef struct {
  int64_t width;
  const double *inside; /* count x width: coordinates in V */
  const double *beyond; /* the squared norms of the rest */
} split_truth;

/* ERROR, for the model's targets, of which the first is the table's `row`. */
PetscErrorCode model_errors(const spectrum *s, int64_t row, split_truth truth, table *t);

typedef struct {
  double dof, dof_square, freedom, log_det;
} traces;

/* Over the penalised directions of a data space that has `dimension` of them. NaN when unknown. */
void model_traces(const spectrum *s, int64_t dimension, int64_t count, const tikho_point *points,
                  traces *out);

/* Whether keeping this many singular values would split a repeated one, so that the solution is arbitrary. */
bool model_splits_tie(const spectrum *s, int64_t rank);

/* Whether a solution is right to `tol` although the model leaves out singular values up to `remainder`. */
bool model_suffices(const spectrum *s, int64_t target, tikho_point point, double remainder, double tol);
