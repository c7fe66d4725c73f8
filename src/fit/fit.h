/* What every route yields. The solver owns the loop: it advances a fit in bounded steps, evaluates the grid,
 * chooses, and expands. Points and results are in the units of the equations. Every method is collective. */
#pragma once

#include "fit/spectrum.h"
#include "fit/table.h"
#include "parallel/block.h"
#include "store/store.h"

typedef struct fit fit;

/* The points that should converge next, for every target. None asks only for enough to know sigma_max. */
typedef struct {
  int64_t count;
  const tikho_point *points;
  double cutoff; /* if positive, every singular value above it is wanted too */
  bool final;    /* no other points will be asked for during this sweep */
} fit_goal;

/* Pairs of target and point. */
typedef struct {
  int64_t count;
  const int64_t *targets;
  const tikho_point *points;
} selection;

typedef struct {
  /* Works towards the goal for a short while: a second or so, or one stage of a reduction. How the work is
   * cut into calls must not change the result. *finished: the goal is met, or nothing more can be done. */
  PetscErrorCode (*advance)(fit *f, const fit_goal *goal, bool *finished);

  /* The model of targets from `first`: at least one and at most `count`. Valid until the next call of any
   * method. NULL when the fit has no spectral model. */
  PetscErrorCode (*describe)(fit *f, int64_t first, int64_t count, spectrum *out);

  /* Runs after the model has filled the table, with CONVERGED at 1, and writes whatever the fit knows
   * better or alone. What nobody knows stays NaN. May be NULL. */
  PetscErrorCode (*evaluate)(fit *f, table *t);

  /* Fills a column of X, on A's columns, for each pair, and says whether that very column has converged. Any
   * point may come, evaluated before or not. */
  PetscErrorCode (*expand)(fit *f, const selection *wanted, block *X, bool *converged);

  /* Singular vectors, which the fit owns; NULL methods when it has none. U has the model's `count` columns,
   * then `unpenalised` more that span the image of L's null space. V is for L = I only. */
  PetscErrorCode (*left_vectors)(fit *f, const block **U);
  PetscErrorCode (*right_vectors)(fit *f, const block **V);

  /* For each point, a column of the diagonal of K^+ and of K^+ A^T A, where K = A^T A + alpha L^T L over the
   * directions that a truncation keeps. NULL when the fit cannot give them exactly. */
  PetscErrorCode (*spread)(fit *f, int64_t count, const tikho_point *points, block *variance,
                           block *resolution);

  /* Writes the state between two advances, or reads it into a new fit. */
  PetscErrorCode (*checkpoint)(fit *f, store *s);

  PetscErrorCode (*destroy)(fit *f);
} fit_methods;

/* The head of a route's own struct. Fields are the same on every process, and current after each advance. */
struct fit {
  const fit_methods *methods;
  MPI_Comm comm;
  int64_t freedom;     /* the dimension of the data space */
  int64_t unpenalised; /* directions that no filter damps: the rank of A on L's null space, when known */
  double sigma_max;    /* or an estimate; without a model, the root of an alpha that damps nearly all */
  bool complete;       /* the model holds every nonzero singular value */
  bool stiff;          /* U is accurate row by row, however the rows of A differ in size */
  bool shared_null;    /* A and L are known to share a null vector; x has minimum norm along it */

  int64_t iterations;
  double progress; /* towards the goal, from 0 to 1, or NaN */
  double error;    /* the largest estimated relative error of x in the goal, or NaN */

  const char *method; /* the method that ran, and */
  char remark[160];   /* why, if it is not the one planned, or anything else that the plan could not know */
};

/* Fills the table from the model and the fit's own evaluate, with the points dealt out over processes. */
PetscErrorCode fit_evaluate(fit *f, table *t);

static inline PetscErrorCode fit_destroy(fit **f)
{
  if (*f) TRY((*f)->methods->destroy(*f));
  *f = NULL;
  return OK;
}
