/* Solves jobs on a stack whose columns or rows differ greatly in size. A job has converged when its error is
 * within tol both in the plain norm and with each unknown weighted by the norm of its column. */
#pragma once

#include "routes/stacked/floors.h"
#include "routes/stacked/lanes.h"

typedef struct equilibrated {
  const demand *d;
  equilibration scaled;
  int first_cap;
  struct {
    int64_t passes;  /* apart from the surveys' */
    double too_slow; /* the largest alpha under the balance that ran out of iterations, or -1 */
    floors floors;
  } state;
  /* While a job is being finished: b - A x, which a product with x would lose in the heavy rows. */
  const block *residual;
} equilibrated;

/* `out` must stay where it is, and borrows the demand. A zeroed struct may be destroyed. */
PetscErrorCode equilibrated_create(const equations *e, const demand *d, equilibrated *out);
PetscErrorCode equilibrated_destroy(equilibrated *q);

/* As lanes_solve on the equations' own stack. Neighbours in the queue share passes if they share an alpha. A
 * finished lane has its job, number and `converged`. */
PetscErrorCode equilibrated_solve(equilibrated *q, const job_queue *queue);
/* How many jobs run side by side. Not collective. */
int64_t equilibrated_width(const equilibrated *q);
