/* A refit of a solution under tv or l1, in which large differences and entries are hardly shrunk. */
#pragma once

#include "monitor/monitor.h"
#include "problem/equations.h"

/* Replaces x, a target's solution at alpha. The noise has that variance. */
PetscErrorCode reweighted_refit(const equations *e, int64_t target, double alpha, double variance, monitor *m,
                                block *x);

/* What that takes on each process. Not collective. */
double reweighted_bytes(const tikho_outline *o, double axes);
