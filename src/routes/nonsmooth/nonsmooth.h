/* What the two routes for the penalties tv and l1 share. Their solutions are not linear in b, so each pair of
 * target and alpha is a problem of its own, bounds included. A route says how to solve some pairs. This fit
 * keeps the records, and answers from them whatever it can. */
#pragma once

#include "routes/nonsmooth/records.h"
#include "routes/route.h"

typedef struct nonsmooth_fit nonsmooth_fit;

/* What is wanted of some pairs. */
typedef struct {
  selection pairs;
  optimality tol;
  bool traces;
  block *X; /* for a column for each pair, with `converged`; or NULL */
  bool *converged;
} request;

typedef struct {
  bool iterates; /* all processes then share one pair; otherwise each takes its own */
  /* Solves the listed pairs of the request, tests them against A and b, and calls nonsmooth_keep for each. */
  PetscErrorCode (*solve)(nonsmooth_fit *f, const request *q, int64_t count, const int64_t *listed);
  /* The fit's method of this name, given the solution in x. The noise has that variance. */
  PetscErrorCode (*refit)(nonsmooth_fit *f, int64_t target, const record *from, double variance, block *x);
  PetscErrorCode (*checkpoint)(nonsmooth_fit *f, store *file); /* may be NULL */
  void (*destroy)(nonsmooth_fit *f);                           /* the route's own fields */
} pair_solver;

/* The head of a route's own struct. */
struct nonsmooth_fit {
  fit head;
  const pair_solver *solver;
  demand d;
  const equations *e;
  records *found;   /* for each column of B */
  int64_t columns;  /* of B, which may be replaced before the fit is destroyed */
  int64_t capacity; /* how many solutions of each keep their vectors */
  data_probes probes;
};

enum { NONSMOOTH_OFFERS = NONSMOOTH | PENALTY_MATRIX | EQUILIBRATION };

/* Makes a route's struct of that size, in which its own fields are zero. */
PetscErrorCode nonsmooth_create(const route *r, const pair_solver *solver, size_t size, const equations *e,
                                const demand *d, fit **out);

/* Records a solution of pair j, whose vectors it takes over, and delivers it. */
PetscErrorCode nonsmooth_keep(nonsmooth_fit *f, const request *q, int64_t j, record *solved);
