/* The rule decay decides between models by their likelihoods, so an estimate of the spectrum can tip it into
 * another choice than the true one would. A small matrix takes less time to decompose than to probe. Its
 * spectrum and colours then come from the dense route, and only the solutions from the iteration. */
#pragma once

#include "routes/route.h"

/* The bytes on each process, if the decomposition should take the place of so many probes; otherwise 0. The
 * demand's ledger holds the iteration. Not collective. */
double exact_spectrum_bytes(const tikho_outline *o, const demand *d, int64_t probes);
/* Makes a finished dense fit. That is quick, so it never polls, and a checkpoint need not hold it. */
PetscErrorCode exact_spectrum_create(const equations *e, const demand *d, fit **out);
