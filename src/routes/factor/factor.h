/* What others use of the route by sparse factorisation. */
#pragma once

#include "routes/factor/normal.h"
#include "routes/sampled_spread.h"

/* The factorisation of a fit that offers FACTOR, which the fit owns. NULL for any other fit, or if it was too
 * large. Not collective. */
normal_equations *factorisation_of(const fit *f);

/* What sampled_spread estimates, from the given factorisation; or else from a new one, if that fits in the
 * demand's memory and takes at most its `most_seconds` for each point. Unless they are *found, the means are
 * left as they were. The errors come empty, and are made only if something is sampled. */
PetscErrorCode factored_spread(const equations *e, const demand *d, normal_equations *given,
                               const tikho_point *points, const error_model *models,
                               block means[SPREAD_KINDS], block errors[SPREAD_KINDS], bool *found);
