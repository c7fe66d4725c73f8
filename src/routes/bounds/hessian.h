/* K = A^T A + alpha L^T L as a PETSc matrix, once for each group of processes. A small K is formed, and every
 * process is then a group. A large one stays a product, of copies of A and L while those fit in memory. */
#pragma once

#include "parallel/groups.h"
#include "routes/stacked/stack.h"

typedef struct {
  group group;     /* all of one size */
  layout *columns; /* on the group */
  Mat K;
  double alpha;
  stack_facts facts;

  double *gram_a, *gram_l, *uncentred; /* when K is formed; the last are the equations' column norms */
  const matrix *A, *L;                 /* when it is not; L is NULL for the identity */
  matrix *copies[2];
  block image_a, image_l, rough;
} hessian;

/* For at most `jobs` groups. *out must not move. */
PetscErrorCode hessian_create(const stack *s, const demand *d, int64_t jobs, hessian *out);
PetscErrorCode hessian_destroy(hessian *h);

/* These are collective on the group. */
PetscErrorCode hessian_set(hessian *h, double alpha);
/* The trace of K^-1 A^T A over the unknowns strictly between their bounds. K must be formed. */
PetscErrorCode hessian_free_dof(const hessian *h, const double *lower, const double *x, const double *upper,
                                double *dof);
