/* Named quantities, for a run of targets at every grid point. The same on every process. */
#pragma once

#include "parallel/status.h"

/* f are the filter factors. Traces include the null space of L, and leave out the covariates. */
typedef enum {
  RESIDUAL,   /* |A x - b|^2 */
  PENALTY,    /* |L x|^2 */
  CONVERGED,  /* 1 or 0 */
  DOF,        /* sum f */
  DOF_SQUARE, /* sum f^2 */
  FREEDOM,    /* sum (1 - f) over the whole data space: m - dof without the cancellation */
  LOG_DET,    /* -sum log(1 - f) over the penalised directions */
  CHANGE,     /* |alpha L dx/dalpha|^2, or the square of the last term that a truncation keeps */
  BEND,       /* -alpha d|L x|^2/dalpha / 2 = sum (1 - f) x_i^2, for the curvature of the L-curve */
  RISK,       /* the squared distance to the posterior mean under a fitted decay */
  ERROR,      /* |x - truth|^2 */
  LOO,        /* weighted mean squared errors of prediction, */
  LOO_SE,     /* each with its standard error */
  CV,
  CV_SE,
  HOLDOUT,
  HOLDOUT_SE,
  UNEVENNESS, /* the factor by which GCV grows if each run of rows has its own leverage */
  DISTANCE,   /* |x - the refit of a pilot solution|^2, under tv and l1 */
  QUANTITIES
} quantity;

typedef unsigned quantity_set;
#define SET(q) (1U << (q))
#define TRACES (SET(DOF) | SET(DOF_SQUARE) | SET(FREEDOM) | SET(LOG_DET))
/* Those that exist only where x is linear in b. */
#define LINEAR_ONLY (SET(LOG_DET) | SET(CHANGE) | SET(BEND) | SET(RISK) | SET(LOO))

typedef struct {
  quantity_set wanted;
  int64_t first_target, targets, point_count;
  const tikho_point *points;  /* borrowed */
  double *values[QUANTITIES]; /* targets x point_count, NaN until evaluated; NULL if not wanted */
} table;

/* Not collective. */
PetscErrorCode table_create(quantity_set wanted, int64_t first_target, int64_t targets, int64_t point_count,
                            const tikho_point *points, table *out);
void table_destroy(table *t);

/* One quantity along the grid, for the table's own target number `row`. */
static inline double *table_row(const table *t, quantity q, int64_t row)
{
  return t->values[q] + row * t->point_count;
}
