/* Least squares on a face of the box: some unknowns are free, and the others are held where they are. Each
 * process has the reduced equations whole, so nothing here is collective but face_create. */
#pragma once

#include "routes/bounds/reduced_matrix.h"
#include "routes/bounds/tableau.h"

typedef struct {
  const bounded_sizes *sizes;
  reduced_matrix A, L;         /* L has no values for the identity */
  double *typical, *uncentred; /* norms of the columns of A */
  double *prior;               /* if the equations keep one; or NULL */
  bool uneven_rows, wide;

  const bounded_pair *pair;
  enum {
    STACKED_FORM, /* the free unknowns are the basis of a tableau of [A; sqrt(alpha) L] */
    DUAL_FORM     /* for a wide A, L = I and alpha > 0, in memory of order m n */
  } form;
  bool *free;
  bool pivoted; /* the basis should come from complete pivoting, which updates do not keep up */
  tableau t, dual;
  double *work;    /* three rows' worth */
  int64_t *places; /* one row's worth */
} face;

/* Whether the rows of L count as heavy beside those of A. */
static inline bool is_heavy_alpha(const bounded_sizes *sizes, double alpha)
{
  return sizes->outline.penalty && alpha > UNEVEN * UNEVEN * sizes->balance;
}

/* On each process: the bytes, and the seconds for one pair. */
route_cost face_cost(const bounded_sizes *sizes);
/* For the given columns of B. It borrows the sizes. A zeroed face may be destroyed. */
PetscErrorCode face_create(const equations *e, const block *B, const bounded_sizes *sizes, monitor *m,
                           face *f);
void face_destroy(face *f);
/* Fills the tableau for the pair, with an empty basis. */
void face_load(face *f);

/* Frees those of the unknowns that the equations can tell from the free ones. */
PetscErrorCode face_release(face *f, int64_t count, const int *unknowns, admission rule);
/* Follows the caller, who has cleared some of the flags in `free`. */
PetscErrorCode face_hold(face *f);
/* Replaces the free entries of x by those that minimise the objective, whatever their bounds. */
PetscErrorCode face_minimise(face *f, double *x);
/* At that minimum, for each held unknown: about the root of what moving it would take off the objective, with
 * the sign of the move. It is 0 if that is lost in rounding, and NaN if the sign alone may be. */
void face_gains(face *f, const double *x, double *gains);
/* The trace of the influence matrix of the free unknowns, and an outcome's variance unless that is NULL. */
PetscErrorCode face_traces(face *f, double *dof, double *variance);

/* Solves a pair by moving from face to face. The context is the face. */
PetscErrorCode active_set_solve(void *context, const bounded_pair *pair);
