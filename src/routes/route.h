/* The ways to make a fit, and what each can serve. */
#pragma once

#include "fit/fit.h"
#include "problem/equations.h"

/* What a sweep will ask of its fit. */
typedef struct {
  quantity_set quantities; /* traces cost probes, and LOO needs left vectors */
  int64_t points;          /* about how many */
  int64_t max_rank;        /* the largest truncation rank named; 0 for none, or an automatic axis */
  bool truncation, steps, tikhonov;
  bool vectors, spread; /* explicit U and V; exact uncertainty */
  bool automatic;       /* the user named no method, so the route may take any shortcut that loses nothing */

  bool thorough; /* a quicker reduction has failed the final check, so this one takes no shortcut */

  double tol;
  int64_t max_iterations; /* 0 lets the route decide */
  double memory;          /* bytes that each process may use, A included */
  uint64_t seed;
  const matrix *U, *sigma, *V; /* saved triplets of A / svd_scale, or NULL */
  double svd_scale;
} demand;

/* The bytes that each process has left once it holds its share of A. */
static inline double demand_spare_bytes(const demand *d, const tikho_outline *o)
{
  return d->memory - matrix_stored_bytes(o) / o->processes;
}

typedef struct {
  double bytes; /* peak for each process, apart from A, B and the results; INFINITY if it overflows the
                   32-bit sizes of a library on this many processes */
  /* Rough, to compare routes: a core does 5e10 flops in DGEMM and reads 2e10 bytes a second. */
  double seconds;
  int grid_rows, grid_columns;
  double iterations; /* the guess on which the seconds rest; 0 for a direct route */
} route_cost;

typedef struct {
  route_cost (*cost)(const tikho_outline *outline, const demand *d); /* not collective */
  /* Quick: the work is done in advance. The fit borrows the equations and copies the demand. */
  PetscErrorCode (*create)(const equations *e, const demand *d, fit **out);
} route;

/* The head of a fit that has done nothing yet. */
static inline fit fit_unstarted(const fit_methods *methods, const equations *e, const char *method)
{
  return (fit){.methods = methods,
               .comm = matrix_comm(e->A),
               .freedom = equations_freedom(e),
               .progress = NAN,
               .error = NAN,
               .method = method};
}

extern const route svd_route;          /* any L */
extern const route gram_route;         /* any L; turns into svd_route where it would lose accuracy */
extern const route saved_route;        /* L = I, from the demand's triplets */
extern const route partial_route;      /* L = I */
extern const route lsqr_route;         /* L = I */
extern const route stacked_route;      /* any L: "lsqr" on [A; sqrt(alpha) L], one alpha at a time */
extern const route equilibrated_route; /* the same, for columns or rows of very different sizes */
