/* The points of a sweep: strengths (alpha, or gradient steps) by truncation ranks, ranks fastest. Along both,
 * regularisation falls. Only grid_share is collective. */
#pragma once

#include "fit/spectrum.h"

typedef enum { ALPHA_AXIS = 1, RANK_AXIS = 2, STEPS_AXIS = 4 } axis_kind;

typedef struct {
  int64_t strengths, ranks, count;
  tikho_point *points; /* in the units of the equations */
  tikho_point *shown;  /* in the user's units, and in the user's order, */
  int64_t *place;      /* where each of the points stands */
} grid;

/* What turns a user's grid into points. */
typedef struct {
  const spectrum *model; /* NULL when the fit has none */
  double sigma_max;
  double alpha_factor, sigma_factor; /* the equations' alpha and sigma over the user's */
  int64_t headroom;                  /* more points above the usual top of an automatic alpha */
  double smallest;                   /* the norm of the smallest column, if it is far below the rest; or 0 */
  bool positive;                     /* an automatic alpha stops short of 0 */
  bool fine; /* without a model: twice as many alphas, for a score that no parabola follows far */
} grid_basis;

/* Refuses values and combinations that have no meaning, for a matrix of at most this rank. */
PetscErrorCode grid_check(const tikho_grid *wanted, int64_t max_rank);

/* The axes that are named; alpha when none is. */
unsigned grid_axes(const tikho_grid *wanted);
bool grid_alpha_automatic(const tikho_grid *wanted);
bool grid_automatic(const tikho_grid *wanted);
/* The number of points; a guess when an axis is automatic. */
int64_t grid_size(const tikho_grid *wanted, int64_t max_rank);

PetscErrorCode grid_create(const tikho_grid *w, const grid_basis *b, grid *g);
/* Replaces every process's grid by the first one's, which rounding may have made different. */
PetscErrorCode grid_share(MPI_Comm comm, grid *g);
void grid_destroy(grid *g);

/* The equations' alpha for the user's. Past the cap every filter is zero, and squares would overflow. */
static inline double scaled_alpha(double alpha, double factor)
{
  return fmin(alpha * factor, 1e150);
}
