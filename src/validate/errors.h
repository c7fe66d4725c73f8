/* Squared errors of prediction, summed over parts (folds, or single rows) of the data. */
#pragma once

#include "fit/fit.h"
#include "fit/grid.h"
#include "monitor/monitor.h"
#include "problem/problem.h"

/* With e the mean squared error of a part and w its weight, in the units of the equations. */
typedef struct {
  double sum, square; /* of w e, and of w e^2 */
} error_sums;

/* For every target, at the first `count` points of a grid. The same on every process. */
typedef struct {
  int64_t targets, count;
  error_sums *sums; /* targets x count */
  double weight, parts;
} prediction_errors;

PetscErrorCode errors_create(int64_t targets, int64_t count, prediction_errors *out);
void errors_destroy(prediction_errors *e);

/* Writes the mean and its standard error into the table. The errors' target 0 is the table's
 * `first_target`. */
void errors_report(const prediction_errors *e, int64_t first_target, quantity mean, quantity standard_error,
                   table *t);

/* Rows to predict. Weights may be NULL. */
typedef struct {
  const matrix *A;
  const block *B;
  const double *weights;
  double unit;   /* of an error */
  int64_t batch; /* how many solutions to form at once */
} held_rows;

/* Adds the errors on those rows of the fit's solutions at the given points, each row as one part. It goes
 * on from pair *done of target and point, which it advances. */
PetscErrorCode errors_of_rows(const problem *p, fit *f, const tikho_point *points, held_rows held, monitor *m,
                              int64_t *done, prediction_errors *e);

/* Fills LOO and LOO_SE, exactly if the fit has left singular vectors. The table's points are the grid's. */
PetscErrorCode leave_one_out(const problem *p, fit *f, const grid *g, monitor *m, table *t);
/* Its part for any other fit: sets the sums for each of the table's targets and points. */
PetscErrorCode sampled_leave_one_out(const problem *p, fit *f, monitor *m, const table *t, error_sums *sums);
