/* The free unknowns are the basis of a tableau of [A; sqrt(alpha) L]. */
#include "routes/bounds/face.h"
#include "routes/bounds/readout.h"

static PetscErrorCode load(face *f)
{
  f->pivoted = f->uneven_rows || f->task->alpha > f->heavy_alpha;
  return face_load(f, sqrt(f->task->alpha), f->pivoted);
}

static PetscErrorCode release(face *f, int64_t count, const int *unknowns, admission rule)
{
  if (f->pivoted) {
    for (int64_t i = 0; i < count; i++) f->free[unknowns[i]] = true;
    tableau_enter_pivoted(&f->t, f->free);
  } else
    TRY(tableau_enter(&f->t, count, unknowns, rule));
  for (int64_t j = 0; j < f->t.columns; j++) f->free[j] = tableau_is_basic(&f->t, j);
  return OK;
}

static PetscErrorCode hold(face *f)
{
  return tableau_keep(&f->t, f->free);
}

static PetscErrorCode minimise(face *f, double *x)
{
  tableau_substitute(&f->t, f->task, NULL, 0, x);
  return OK;
}

static PetscErrorCode find_gains(face *f, const double *x, double *gains)
{
  SCRATCH(double, squares, f->t.columns);
  TRY(tableau_descent(&f->t, x, gains, squares));
  for (int64_t j = 0; j < f->t.columns; j++) gains[j] = squares[j] > 0 ? gains[j] / sqrt(squares[j]) : 0;
  return OK;
}

/* The leverages of the rows of A and of sqrt(alpha) L add up to the rank. Those of heavy rows would cancel.
 */
static PetscErrorCode count_dof(face *f, double *dof)
{
  const tableau *t = &f->t;
  double penalty = 0;
  if (f->task->alpha > 0 && (!f->uneven_rows || f->task->alpha > f->heavy_alpha))
    return tableau_leverage(t, f->A.rows, f->A.values, dof);
  if (f->task->alpha > 0) TRY(tableau_leverage(t, f->L.values ? f->L.rows : t->rank, f->L.values, &penalty));
  *dof = fmax(0, (double)t->rank - f->task->alpha * penalty);
  return OK;
}

const face_methods stacked_face = {load, release, hold, minimise, find_gains, count_dof};
