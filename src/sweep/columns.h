/* The sweep of the first targets as the user sees it: named columns, in the user's units and order. Only the
 * last function is collective. */
#pragma once

#include "sweep/sweep.h"

/* Shows scale * value + offset, or with `root` the value's square root in its place. The values are in the
 * order of the grid; NULL stands for NaN. */
PetscErrorCode columns_record(sweep *w, const char *name, int64_t target, const double *values, bool root,
                              double scale, double offset);
PetscErrorCode columns_record_curve(sweep *w, int64_t target, const curve *c);
PetscErrorCode columns_record_scores(sweep *w, int64_t target, const rule *r, const double *scores);

/* The column "converged", for all swept targets. */
double *columns_converged(const sweep *w);
/* Makes it NaN at the points that a search which settled never asked for, unless they converged anyway. */
void columns_mark_unneeded(sweep *w);
/* The least regularised point with at most so many degrees of freedom; or else the most regularised. */
tikho_point columns_point_within(const sweep *w, double dof);
void columns_destroy(sweep *w);

/* Nodes with different CPUs may round one formula differently. So the columns, the picks, the choices and the
 * findings become those of the first process. */
PetscErrorCode columns_share(sweep *w);
