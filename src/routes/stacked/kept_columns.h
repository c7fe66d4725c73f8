/* A column for each of the first right-hand sides at each measured alpha: all of them, or none. Only the
 * checkpoint is collective. */
#pragma once

#include "routes/lsqr/basis.h"
#include "routes/stacked/measurements.h"

typedef struct {
  const measurements *found;
  const layout *rows;
  int64_t sides, budget; /* the budget is in alphas */

  krylov_basis blocks;
  bool lost; /* the alphas have passed the budget */
} kept_columns;

/* The bytes that a sweep is likely to keep, if one alpha takes `each` and there is room for `budget`. */
static inline double kept_columns_bytes(const demand *d, double each, int64_t budget)
{
  const int64_t usual_search = 40; /* alphas */
  return each * (double)min64(budget, isnan(d->least_alpha) ? usual_search : d->points);
}

/* Takes the column of a subproblem, if its side is one that is kept. */
PetscErrorCode kept_columns_record(kept_columns *k, int64_t number, const block *column);
/* NULL if that alpha has none. */
const block *kept_columns_at(const kept_columns *k, double alpha);
/* Those of the alpha that is nearest by ratio; NULL if there are none at all. */
const block *kept_columns_near(const kept_columns *k, double alpha);
PetscErrorCode kept_columns_checkpoint(kept_columns *k, store *file);
