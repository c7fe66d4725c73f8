/* How much the routes for tv and l1 solve and keep, from the outline alone. Nothing here is collective. */
#pragma once

#include "routes/route.h"

/* The differences of a cell under tv, at most. */
int nonsmooth_axes(const tikho_outline *o);
/* The pairs of target and alpha that a sweep solves, about. */
double nonsmooth_solves(const tikho_outline *o, const demand *d);

/* The rest depend on whether the route iterates. For an iteration, each probe is a further solve. */
int64_t nonsmooth_probes(const tikho_outline *o, const demand *d, bool iterates);
/* The vectors of one solution, on each process. */
double nonsmooth_solution_bytes(const tikho_outline *o, const demand *d, bool iterates);
/* How many solutions of each target keep them. */
int64_t nonsmooth_capacity(const tikho_outline *o, const demand *d, bool iterates);
/* The records with their refits, the differences as a sparse matrix, and the bounds. */
double nonsmooth_common_bytes(const tikho_outline *o, const demand *d, bool iterates);
