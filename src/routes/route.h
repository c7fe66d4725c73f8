/* The ways to make a fit. Each says what it offers and what it costs, and the plan picks one. */
#pragma once

#include "fit/fit.h"
#include "monitor/monitor.h"
#include "parallel/ledger.h"
#include "problem/equations.h"

/* The triplets of scale * A, from an earlier run. */
typedef struct {
  const matrix *U, *sigma, *V;
  double scale;
} saved_svd;

/* What a sweep will ask of its fit. */
typedef struct {
  quantity_set quantities; /* traces cost probes, and LOO needs left vectors */
  int64_t points;          /* about how many */
  double least_alpha;      /* of those that are named; NaN if none is */
  int64_t max_rank;        /* the largest truncation rank named; 0 for none, or an automatic axis */
  bool truncation, steps, tikhonov;
  bool vectors, uncertainty; /* explicit U and V; error bars */
  bool automatic; /* the user named no method, so the route may take any shortcut that loses nothing */
  bool choosing;  /* under tv or l1: the sweep serves a rule, which needs fewer digits */
  bool thorough;  /* a quicker reduction has failed the final check, so this one takes no shortcut */

  double tol;
  int64_t max_iterations; /* 0 lets the route decide */
  double most_seconds;    /* if positive, the route is on trial, and declines if it would take longer */
  ledger memory;          /* which holds A, B and the results already */
  uint64_t seed;

  saved_svd saved;    /* without matrices if there is none */
  const block *start; /* a guess at the solution: one column, or one for each target; NULL or empty if none */
  monitor *monitor;   /* or NULL */
  const void *context; /* for a route that a driver brings along */
} demand;

/* For each process, apart from what the demand's ledger holds. */
typedef struct {
  double bytes;   /* at the peak; INFINITY if this would overflow the 32-bit sizes of a library */
  double kept;    /* the most that the fit holds once it has met its goal */
  double seconds; /* by the model of machine.h */
  int grid_rows, grid_columns;
  double iterations; /* the guess on which the seconds rest; 0 for a direct route */
  double reusable;   /* the part of `kept` that is held only during an expansion */
} route_cost;

typedef struct {
  const char *name;   /* in checkpoints */
  const char *method; /* as users name it; several routes may share one */
  capabilities offers;
  route_cost (*cost)(const tikho_outline *outline, const demand *d); /* not collective */
  /* Quick: the work is done in advance. The fit borrows the equations and copies the demand. */
  PetscErrorCode (*create)(const equations *e, const demand *d, fit **out);
} route;

extern const route svd_route;
extern const route gram_route; /* turns into svd_route where it would lose accuracy */
extern const route partial_route;
extern const route lsqr_route;
extern const route factor_route;       /* a sparse Cholesky factorisation for each alpha */
extern const route stacked_route;      /* LSQR on [A; sqrt(alpha) L], one alpha at a time */
extern const route krylov_route;       /* one Krylov space for every alpha, with differences on a box as L */
extern const route equilibrated_route; /* the same, for columns or rows of very different sizes */
extern const route interior_route;     /* for the penalties tv and l1, as is the next */
extern const route primal_dual_route;

/* The head of a fit that has done nothing yet. */
static inline fit fit_unstarted(const route *r, const fit_methods *methods, const equations *e)
{
  return (fit){.methods = methods,
               .offers = r->offers,
               .comm = matrix_comm(e->A),
               .freedom = equations_freedom(e),
               .progress = NAN,
               .error = NAN,
               .method = r->method};
}
