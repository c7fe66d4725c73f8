/* The parts of the check: the error in x that a gradient implies, and the test of light rows. */
#pragma once

#include "check/check.h"
#include "matrix/probes.h"

enum { NORM_PROBES = 8 };

/* The sizes of A's columns and of B's, over some of the rows. The blocks are borrowed single columns. */
typedef struct {
  const block *columns; /* their norms */
  const block *levels;  /* the same before centring, which set their rounding errors */
  const block *penalty; /* the norms of L's columns; without values for the identity */
  const double *data;   /* the norm of each pair's b */
} problem_norms;

/* The norm of column j of [A; sqrt(alpha) L], where that of A has the norm `a`. */
static inline double stack_norm(const problem_norms *g, int64_t j, double a, double alpha)
{
  const double l = g->penalty->values ? g->penalty->values[j] : 1;
  return sqrt(a * a + alpha * l * l);
}

/* For each pair, the error that its column of G implies. A further absolute rounding error in each entry of
 * the scaled gradient is allowed for, if there is `noise`. */
PetscErrorCode gradient_errors(const candidates *c, const problem_norms *g, const block *G,
                               const double *noise, double *errors);

/* Whether a point minimises the whole objective, as one with a truncation or with gradient steps does not. */
static inline bool is_tikhonov(const candidates *c, tikho_point point)
{
  const int64_t full_rank = min64(c->e->A->rows->size, c->e->A->columns->size);
  return point.steps == TIKHO_UNSET && (point.rank == TIKHO_UNSET || point.rank >= full_rank);
}

/* What the pass over all rows has made, with a column for each pair. */
typedef struct {
  const block *residuals;                /* A x - b */
  const block *gradients, *penalty_part; /* half the objective's gradient, and the penalty's part of that */
  const block *penalty;                  /* as in problem_norms */
} first_pass;

/* Raises the errors to those that the lighter rows imply. The equations' rows must be uneven. */
PetscErrorCode check_light_rows(const candidates *c, const first_pass *f, double *errors);
