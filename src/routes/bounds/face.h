/* Least squares on a face of the box: some unknowns are free, and the others are held where they are. The
 * equations are in short form, so nothing here is collective but face_create. */
#pragma once

#include "routes/bounds/short_form.h"
#include "routes/bounds/tableau.h"
#include "routes/bounds/task.h"

typedef struct face face;

typedef struct {
  /* Loads the task, with an empty basis. */
  PetscErrorCode (*load)(face *f);
  /* Frees those of the unknowns that the equations can tell from the free ones. */
  PetscErrorCode (*release)(face *f, int64_t count, const int *unknowns, admission rule);
  /* Follows the caller, who has cleared some of the flags in `free`. */
  PetscErrorCode (*hold)(face *f);
  /* Replaces the free entries of x by those that minimise the objective, whatever their bounds. */
  PetscErrorCode (*minimise)(face *f, double *x);
  /* At that minimum, for each held unknown: about the root of what moving it would take off the objective,
   * with the sign of the move. It is 0 if that is lost in rounding, and NaN if the sign alone may be. */
  PetscErrorCode (*gains)(face *f, const double *x, double *gains);
  /* The trace of the influence matrix of the free unknowns. */
  PetscErrorCode (*dof)(face *f, double *dof);
} face_methods;

struct face {
  short_form A, L;             /* L has no values for the identity */
  double *typical, *uncentred; /* norms of the columns of A */
  double *prior;               /* if the equations keep one; or NULL */
  bool uneven_rows, uneven_columns;
  bool wide; /* alpha > 0 takes ridge_face */
  double heavy_alpha;

  const face_methods *methods;
  const bounded_task *task;
  bool *free;
  bool pivoted; /* the basis should come from complete pivoting, which updates do not keep up */
  tableau t;

  tableau dual;        /* for ridge_face */
  double *multipliers; /* likewise */
};

extern const face_methods stacked_face; /* a tableau of [A; sqrt(alpha) L] */
extern const face_methods ridge_face;   /* for a wide A and L = I, in memory of order m n */

/* For the given columns of B, and any alpha in the selection. A zeroed face may be destroyed. */
PetscErrorCode face_create(const equations *e, const block *B, const selection *wanted, face *out);
void face_destroy(face *f);
/* What that would take on each process: bytes, and the seconds for one pair. Collective. */
PetscErrorCode face_cost(const equations *e, const selection *wanted, route_cost *cost);

/* Takes up a task, with every unknown held. */
PetscErrorCode face_start(face *f, const bounded_task *task);
/* Factorises a pivoted face again from the equations. It may hold unknowns that prove dependent. */
PetscErrorCode face_refresh(face *f);

/* ---- For the two kinds ---- */

/* Fills the tableau with A above `root` times L, or with A alone if that is 0. */
PetscErrorCode face_load(face *f, double root, bool stiff);
