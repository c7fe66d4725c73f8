/* A primal-dual interior-point method with Mehrotra's predictor and corrector (1992), on one process. It
 * takes some twenty Cholesky factorisations, whatever the condition of A and the sizes of its columns. */
#pragma once

#include "routes/nonsmooth/normal_form.h"

typedef struct {
  const normal_form *form;
  strengths strengths;
  const double *projection; /* A^T b */
  double data;              /* |b|^2 */
  double tol;
  int64_t max_steps;
  int64_t probes;   /* none if no traces are wanted */
  monitor *monitor; /* which this process may poll alone */
  int64_t steps_before;
} interior_problem;

typedef struct {
  double *x, *p;     /* n and n x axes values, which the caller provides: the best point that was met */
  double *responses; /* n x probes: A^T Z comes in, and is replaced by the derivatives of x along Z */
  double dof, dof_square;
  int64_t steps;
} interior_solution;

/* Not collective. */
PetscErrorCode interior_solve(const interior_problem *problem, interior_solution *out);
