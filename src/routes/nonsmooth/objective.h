/* The objective with the penalties tv and l1, halved, at one alpha:
 *
 *   F(x) = |A x - b|^2 / 2 + quadratic |L x|^2 / 2 + l1 |x|_1 + tv sum_i |(D x)_i|,    lower <= x <= upper,
 *
 * where (D x)_i holds the forward differences of cell i. A point x is optimal if there are multipliers p,
 * with |p_i| <= tv in each cell, for which both measures of `optimality` vanish. */
#pragma once

#include "matrix/sparse.h"
#include "problem/equations.h"

typedef struct {
  double quadratic, l1, tv;
} strengths;

/* Not collective. */
strengths strengths_at(const equations *e, double alpha);

/* Both leave out what rounding explains. They are infinite if any value is not finite. */
typedef struct {
  /* The least subgradient of F that p allows, over the part of it that comes from the penalty. */
  double stationarity;
  /* sum_i tv |(D x)_i| - p_i . (D x)_i, over F. If x is stationary, it bounds F(x) - min F. */
  double gap;
} optimality;

static inline bool is_within(optimality found, optimality tol)
{
  return found.stationarity <= tol.stationarity && found.gap <= tol.gap;
}

/* Some unknowns, of which the other processes of the communicator hold the rest. */
typedef struct {
  MPI_Comm comm;
  int64_t count;
  int axes;
  const double *lower, *upper, *column_norms;
  double L_norm, D_norm; /* about */
} unknowns;

/* The process's own unknowns. Not collective. */
unknowns unknowns_of(const equations *e);

/* All that the test needs to know of a point. Consecutive values lie `stride` apart. */
typedef struct {
  int64_t stride;
  const double *x, *p;
  const double *gradient;    /* A^T (A x - b) */
  const double *damping;     /* quadratic L^T L x */
  const double *differences; /* D x */
  const double *divergence;  /* D^T p */
  double misfit, data;       /* |A x - b|^2 and |b|^2 */
} evaluated_point;

PetscErrorCode measure_optimality(const unknowns *u, strengths s, const evaluated_point *at, optimality *out);

/* The products of that test with the equations' own matrices, for up to SPARSE_LANES points at once. */
typedef struct {
  block residual, gradient, damping, image, differences, divergence; /* the image is L x */
} evaluation;

/* These two are not collective. */
PetscErrorCode evaluation_create(const equations *e, int64_t width, evaluation *out);
void evaluation_destroy(evaluation *v);

/* Sets v->damping for the columns of X. */
PetscErrorCode evaluate_damping(const equations *e, strengths s, const block *X, evaluation *v);
/* Takes the data in v->residual, and leaves A X - B there. Gives the worst measures of any column. */
PetscErrorCode evaluate_points(const equations *e, strengths s, const block *X, const block *P, evaluation *v,
                               optimality *out);

/* What is known of the solution for one target and alpha. */
typedef struct {
  bool converged;
  double residual, penalty, error;    /* as in a table, like the rest, */
  double dof, dof_square, unevenness; /* which are NaN unless they were wanted */
} solution_figures;

/* Fills the residual, the penalty and the error, from the first columns of X and of A X - B. The traces
 * become NaN. */
PetscErrorCode measure_solution(const equations *e, int64_t target, const block *X, const block *residual,
                                solution_figures *out);

/* Whether a bound keeps an unknown from going down its slope. */
static inline bool is_blocked(double x, double slope, double lower, double upper)
{
  return slope > 0 ? x <= lower : x >= upper;
}

/* Without branches or calls, unlike fmin and fmax. */
static inline double clamp(double value, double lower, double upper)
{
  const double raised = value < lower ? lower : value;
  return raised > upper ? upper : raised;
}
