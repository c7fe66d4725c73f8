/* The memory of a sweep on each process, apart from its route's own. Not collective. */
#pragma once

#include "plan/specification.h"

/* What is held from first to last: A, the vectors and the results. */
double footprint_of_data(const specification *s, const demand *d);

/* How many solutions to form and check at once: enough for matrix products, if there is the memory. */
int64_t footprint_batch(const tikho_outline *o, ledger memory);

/* How many groups of processes score `count` folds side by side, each on its own copy of A. */
int64_t footprint_fold_groups(const tikho_outline *o, int64_t count, ledger memory);

/* The most that any driver takes beside the fit, whose cost is given. The demand's ledger holds that fit. */
double footprint_of_drivers(const specification *s, const demand *d, const route_cost *fit_cost);

/* Whether each process has room to choose the penalty's weights on dense matrices of its own. */
bool footprint_allows_dense_search(const tikho_outline *o, ledger memory);
/* The same for the kernels of groups of columns, if A is wide. */
bool footprint_allows_dual_search(const tikho_outline *o, ledger memory);
/* What a dense route keeps of A from one set of weights to the next. */
double footprint_of_kept_compression(const specification *s);
