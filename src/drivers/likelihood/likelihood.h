/* The restricted likelihood of a problem in which each term of the penalty has an alpha of its own, and the
 * search for its maximum. All is in the units of the equations. Term 0 stands for A, or for the noise. */
#pragma once

#include "drivers/likelihood/form.h"
#include "plan/plan.h"
#include "problem/labels.h"

/* On the unknowns that a term touches. */
typedef struct {
  double data, own; /* the traces of A^T A and of the term. At their ratio, the balance, both are as large */
  double shared;    /* how many other terms touch too */
} term_extent;

typedef struct dual_form dual_form;

/* Holds pointers into itself: do not copy it. */
typedef struct {
  quadratic_terms terms;
  term_extent extents[1 + MOST_TERMS];
  form *posterior, *prior; /* both NULL if there is */
  dual_form *dual;
  const char *method; /* NULL until it is made */
  bool whole;         /* each process has all of it, and can search alone */
  block images;       /* A^T b for each target; in the dual form, b itself */
  double *squares;    /* |b|^2 */
  monitor *monitor;
} likelihood;

/* The caller fills in the terms of the penalty, which the likelihood takes over, and their count with A. This
 * adds A, and picks the forms for so many searches. Destroy it after a refusal or a stop too. */
PetscErrorCode likelihood_create(const equations *e, const plan *how, int64_t searches, monitor *m,
                                 likelihood *l);
PetscErrorCode likelihood_destroy(likelihood *l);
/* Fills in those terms with the identity on each group of columns. */
PetscErrorCode likelihood_take_groups(const labels *groups, likelihood *l);

/* Leaves the equations the Gram matrix that a sweep at these alphas will need, if the dual form has its
 * parts. */
PetscErrorCode likelihood_leave_gram(const likelihood *l, const double *alphas);

/* Whether some solve has not converged. */
static inline bool likelihood_is_inexact(const likelihood *l)
{
  return l->posterior && (l->posterior->inexact || l->prior->inexact);
}

/* What a search needs to go on. Alphas of 0 mean that there is no first guess. */
typedef struct {
  double alphas[1 + MOST_TERMS];
  double steps[1 + MOST_TERMS]; /* the last, in log alpha */
  double dof[1 + MOST_TERMS];   /* before that step */
  double damping[1 + MOST_TERMS];
  int held;   /* a term whose alpha is given; or 0 */
  int number; /* of steps */
  bool begun, approaching, finished, converged;
} reml_search;

/* For one target and one term. The variance of term j is that of the entries of L_j x under the prior. */
typedef struct {
  double alpha, dof, variance, standard_error;
} variance_component;

/* Finds the alphas that suit all targets together. Gives the components of the first `shown`, each with all
 * its terms in turn. The search is the state of a section of the monitor. */
PetscErrorCode reml_maximise(likelihood *l, reml_search *s, int64_t shown, variance_component *out);

/* The same for one target, with its solution. If the likelihood is whole, this is not collective. */
PetscErrorCode reml_maximise_one(likelihood *l, int64_t target, reml_search *s, variance_component *out,
                                 block *x);
