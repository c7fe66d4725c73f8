/* The jobs of a sweep that solves for one alpha at a time, and what each found. The right-hand sides are the
 * targets, then probes z for traces of the hat matrix H. Job number = alpha's index * sides + side. */
#pragma once

#include "routes/stacked/lanes.h"

typedef struct {
  double residual, penalty, fitted, error; /* the squares of |A x - b|, |L x|, |A x| and |x - truth| */
  bool solved, converged, in_span;
} record;

typedef struct {
  const equations *e;
  int64_t targets, sides;
  block probes; /* scaled so that sums over them are traces */
  int64_t alpha_count;
  double *alphas;
  record *items;
} records;

/* Not collective. */
int64_t records_probe_count(int64_t m, const demand *d);

PetscErrorCode records_create(const equations *e, const demand *d, records *out);
void records_destroy(records *r);
PetscErrorCode records_checkpoint(records *r, store *s);

/* These are not collective. */
static inline int64_t records_job_count(const records *r)
{
  return r->alpha_count * r->sides;
}
/* Adds jobs for the alphas of the goal that have none. */
PetscErrorCode records_enqueue(records *r, const fit_goal *goal);
bool records_cover(const records *r, const fit_goal *goal);
/* The record of a side at an alpha; NULL if that was never a goal. */
const record *records_find(const records *r, double alpha, int64_t side);
void records_copy_side(const records *r, int64_t side, block *b);
/* Describes a job, and fills its right-hand side. */
job records_job(const records *r, const stack *s, int64_t number, double tol, block *b);
/* Fills all that the records know. */
void records_evaluate(const records *r, table *t);

/* Records a finished job from its right-hand side, its solution and b - A x. */
PetscErrorCode records_fill(records *r, const stack *s, const lane *done, const block *b, const block *x,
                            const block *residual);

/* The quantities CHANGE and BEND of one job. */
typedef struct {
  double change, bend;
} slopes;

static inline void slopes_report(slopes found, int64_t row, int64_t point, table *t)
{
  if (t->values[CHANGE]) table_row(t, CHANGE, row)[point] = found.change;
  if (t->values[BEND]) table_row(t, BEND, row)[point] = found.bend;
}
