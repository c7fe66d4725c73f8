/* What the files of the route by sparse factorisation share. */
#pragma once

#include "routes/factor/factor.h"
#include "routes/stacked/measurements.h"

enum { WIDTH = 16 }; /* the most right-hand sides that a process solves at once */

/* What is known at one alpha, beside the measurements. */
typedef struct {
  double dof, freedom; /* exact, or NaN */
  block X;             /* the solutions of the first right-hand sides, if there was room to keep them */
  double *left_out;    /* under leave-one-out: the two sums of the method `left_out`, for each target */
} factored_point;

typedef struct {
  fit head;
  demand d;
  stacked_matrix S;
  measurements found;
  normal_equations *N;    /* NULL if it is too large */
  bool analysed;          /* N is as it will stay */
  int64_t count;          /* of the measurements' alphas, the first are done */
  factored_point *points; /* one for each of those */
} factor_fit;

static inline bool wants_traces(const demand *d)
{
  return d->quantities & TRACES;
}

static inline bool leaves_out(const demand *d)
{
  return d->quantities & SET(LOO);
}

/* The targets, and the probes of the paths. */
static inline int64_t kept_sides(const tikho_outline *o, const demand *d)
{
  return o->targets + (d->quantities & SET(RISK) ? path_probe_count(o->m, d) : 0);
}

static inline double kept_bytes(const tikho_outline *o, const demand *d)
{
  return sizeof(double) * ceil((double)o->n / o->processes) * (double)kept_sides(o, d);
}

static inline tikho_outline outline_of(const factor_fit *f)
{
  tikho_outline o = f->S.outline;
  o.targets = f->S.e->targets;
  return o;
}

/* ---- rounds.c ---- */

/* What the solver of a column tells the others. */
typedef struct {
  double converged, change, bend;
} column_notes;

/* Makes X for the columns of B, each at its alpha. No process may be dealt more than WIDTH. */
PetscErrorCode factor_solve_dealt(const factor_fit *f, const block *B, const double *alphas,
                                  const layout *deal, block *X, column_notes *notes);
/* Factors and measures the next alphas, one for each process. */
PetscErrorCode factor_take_round(factor_fit *f);
/* What one process will have to do for a demand. Not collective. */
normal_work factor_work(const tikho_outline *o, const demand *d);
/* Makes the normal equations, unless that has been tried. A resumed fit has none yet. */
PetscErrorCode factor_analyse(factor_fit *f);

/* ---- results.c: methods of the fit ---- */

PetscErrorCode factor_evaluate(fit *head, table *t);
void factor_left_out(const fit *head, const table *t, double *sums);
PetscErrorCode factor_expand(fit *head, const selection *wanted, block *X, bool *converged);
PetscErrorCode factor_path(fit *head, int64_t side, int64_t count, const tikho_point *points, block *b,
                           block *X);
