/* Solves and traces with  K = sum_j alpha_j M_j^T M_j,  where M_0 is A and the others are terms of the
 * penalty. With alpha_0 = 1, K is the precision of the posterior. With alpha_0 = 0, it is that of the prior.
 *
 * Either may be singular, so a small multiple of its diagonal is added: the ridge. */
#pragma once

#include "dense/kept_compression.h"
#include "problem/equations.h"
#include "routes/factor/normal.h"

enum { MOST_TERMS = 100 }; /* of a penalty whose weights are chosen */

typedef struct {
  const equations *e;
  int count; /* A included */
  matrix *M[1 + MOST_TERMS];
  block diagonals;              /* of each M_j^T M_j, roughly */
  bool diagonal;                /* every row of the penalty has one entry, and its diagonals are exact */
  bool shared;                  /* the processes make one search together */
  compression_kind compression; /* of A, which the sweep after that search will need */
} quadratic_terms;

typedef struct form form;

/* Collective over the processes that share the terms' diagonals, whose layout the blocks follow. */
typedef struct {
  PetscErrorCode (*factor)(form *f, bool *definite); /* may be NULL */
  /* X <- K^-1 X. An iteration stops at this relative error in the norm of K. */
  PetscErrorCode (*solve)(form *f, double tol, block *X);
  /* alpha_j trace(K^-1 M_j^T M_j) for each term. */
  PetscErrorCode (*traces)(form *f, double *out);
  PetscErrorCode (*destroy)(form *f); /* of what follows the head; may be NULL */
} form_methods;

/* The head of each form's own struct. */
struct form {
  const form_methods *methods;
  const char *name;
  const quadratic_terms *terms;
  bool with_data;
  double alphas[1 + MOST_TERMS];
  block diagonal; /* of K, roughly, and 1 where that is 0 */
  double ridge;   /* the multiple */
  bool inexact;   /* a solve has not converged */
};

/* Each borrows the terms, and is collective over A's processes. All but the last then need the penalty's
 * terms and the diagonals whole on each. They deal out a shared search, and otherwise work on one process
 * alone. */

/* For the prior of diagonal terms, which may also stay distributed. */
PetscErrorCode diagonal_form_create(const quadratic_terms *t, form **out);
/* By Cholesky's factorisation of a dense matrix. It takes one pass over A. */
PetscErrorCode dense_form_create(const quadratic_terms *t, bool with_data, monitor *m, form **out);
/* By a sparse one. *out is NULL if a matrix is not sparse, or the limit would be passed. */
PetscErrorCode sparse_form_create(const quadratic_terms *t, bool with_data, normal_cost limit, form **out);
/* By conjugate gradients, with traces from probes. */
PetscErrorCode probed_form_create(const quadratic_terms *t, bool with_data, uint64_t seed,
                                  int64_t max_iterations, monitor *m, form **out);

/* alphas[0] is not read. */
PetscErrorCode form_factor(form *f, const double *alphas);
PetscErrorCode form_destroy(form **f);
