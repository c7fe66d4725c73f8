/* The primal-dual hybrid gradient method of Chambolle and Pock (2011), over-relaxed as by Condat (2013). It
 * takes one pass over A for each step. The smooth terms and tv each have a dual variable, and a step size
 * that follows the distances travelled, as the primal weight of Applegate and others (2021) does. */
#pragma once

#include "routes/nonsmooth/influence.h"
#include "store/store.h"

/* What depends on the equations alone. */
typedef struct {
  const equations *e;
  block metric; /* the squared norms of A's columns, where 0 is replaced */
  const data_probes *probes;
} primal_dual_setup;

/* It borrows the probes, and the caller destroys the metric. */
PetscErrorCode primal_dual_setup_create(const equations *e, const data_probes *probes, primal_dual_setup *s);

/* What the iteration has learnt, and hands on to that for another alpha. */
typedef struct {
  double A_bound, L_bound;  /* A^T A <= A_bound diag(metric), and L^T L <= L_bound I */
  double smooth, variation; /* the dual steps */
  double shift;             /* column k + 1 has the data b + shift Z(:, k) */
} step_sizes;

PetscErrorCode primal_dual_first_steps(const primal_dual_setup *s, uint64_t seed, step_sizes *out);

/* The first column of each block is the target's. The others follow the probes, by the same steps, so that
 * their differences from it show the Jacobian of the fit (Ramani, Blu and Unser, 2008). */
typedef struct {
  const primal_dual_setup *setup;
  struct {
    int64_t target, steps, next_adaptation;
    double alpha;
    step_sizes sizes;
  } now;
  block X, P, slope;                /* the iterate. The slope is the dual of the smooth terms, times A^T */
  block last_x, last_p, last_slope; /* the first column at the last adaptation */
  block share;                      /* of the bound on A^T A, for each unknown */
  block feasible_X, feasible_P;     /* the last step's own result, before it was relaxed */
  block projection, extrapolated, primal_step; /* A^T b for each column; and room for a step */
  evaluation work;
} primal_dual;

/* Starts from X and P, each of which may have no values, a single column, or one for each of ours. They
 * belong to the alpha `from`. */
typedef struct {
  const block *X, *P;
  double from;
  step_sizes sizes;
} primal_dual_start;

PetscErrorCode primal_dual_begin(const primal_dual_setup *s, int64_t target, double alpha, bool probed,
                                 primal_dual_start start, primal_dual *it);
/* Not collective. It leaves a zeroed struct. */
void primal_dual_destroy(primal_dual *it);

/* One step. After every few it tests the feasible point, and always if this is the `last`. Otherwise the
 * measures are infinite. */
PetscErrorCode primal_dual_step(primal_dual *it, bool last, optimality *found);
/* After a test: all but `converged`. */
PetscErrorCode primal_dual_measure(const primal_dual *it, solution_figures *out);

/* Reading makes the iteration anew, if one was under way. */
PetscErrorCode primal_dual_checkpoint(const primal_dual_setup *s, primal_dual *it, store *file);
