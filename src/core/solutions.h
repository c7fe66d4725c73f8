/* Solutions for pairs of target and point, in the units of the equations. */
#pragma once

#include "core/core.h"

typedef struct {
  int64_t count;
  int64_t *targets;
  tikho_point *points;
  const block *B; /* whose columns the targets are */

  block X;
  bool *converged;
  bool expanded;              /* X holds the fit's solutions, or others to begin from */
  const block *lower, *upper; /* which X obeys; or NULL */
  block *residuals;           /* for the check to set to A X - B; or NULL */
} solutions;

/* Declares solutions for the equations' own B, which last to the end of their scope. The caller fills in the
 * targets and the points. */
#define SCRATCH_SOLUTIONS(name, c, count)         \
  SCOPED(solutions_destroy) solutions name = {0}; \
  TRY(solutions_create(c, count, &name))

/* These two are not collective. */
PetscErrorCode solutions_create(const core *c, int64_t count, solutions *out);
void solutions_destroy(solutions *x);

/* Forms the fit's own solutions, unchecked. Checkpoints hold them until the caller closes the section. */
PetscErrorCode core_expand(core *c, solutions *x, section *kept);
/* Leaves `converged` set only for those that pass the check, and may set the core's remedy. */
PetscErrorCode core_verify(core *c, solutions *x);

static inline selection solutions_pairs(const solutions *x)
{
  return (selection){x->count, x->targets, x->points};
}
