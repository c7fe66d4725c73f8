/* The memory of a sweep on each process, apart from its route's own. Not collective. */
#pragma once

#include "plan/specification.h"

/* What is held from first to last: A, the vectors and the results. */
double footprint_of_data(const specification *s, const demand *d);

/* The most that any driver takes beside the fit, whose cost is given. The demand's ledger holds that fit. */
double footprint_of_drivers(const specification *s, const demand *d, const route_cost *fit_cost);
