/* The scalar recurrences of LSQR with damping (Paige and Saunders, 1982), without square roots. They give the
 * iterate for one alpha from the entries of a bidiagonal. Nothing here is collective.
 *
 * With B^T B + alpha = L D L^T, the iterate is x = sum_j stride_j w_j, where w_j = v_j - carry_j w_{j-1}.
 * Every pivot and every norm is a sum of positive terms, so none cancels, whatever alpha is. */
#pragma once

#include "routes/lsqr/golub_kahan.h"

/* The norms of x and w, as x grows along w. */
typedef struct {
  double xx, xw, ww;
} growth;

typedef struct {
  double alpha;
  int64_t steps;
  double gradient;      /* A^T r - alpha x = gradient v_steps */
  double pivot, stride; /* of the last step */
  double carry;
  double open_pivot; /* the next pivot, before B's subdiagonal adds to it */
  double explained;  /* |b|^2 - |r|^2 - alpha |x|^2 */
  growth x;
  double x_truth, w_truth;

  /* The same for r = alpha (B B^T + alpha)^-1 b: taking alpha |x|^2 from the objective would cancel. */
  double dual_gradient, dual_pivot; /* the pivot is over alpha */
  growth r;
} damped;

typedef struct {
  double tol;
  double sigma_max;
  double rounding; /* the level of the rounding errors in a product with a unit vector */
  bool uneven;     /* some columns or rows are far smaller, so only rounding may pass for zero */
} stopping;

damped damped_start(bidiagonal_entry first, double alpha);
void damped_step(damped *d, bidiagonal_entry now, bidiagonal_entry next);
/* The next step along a bidiagonal that has been kept. */
void damped_follow(damped *d, bidiagonal l);
double damped_residual(const damped *d); /* squared */

/* y <- alpha (B B^T + alpha)^-1 y, which takes the coordinates of a vector along u_0, ..., u_steps to those
 * of its residual. The work has as many entries. */
void damped_filter(bidiagonal l, double alpha, double *y, double *work);

/* Whether tol can be promised at this alpha, or rounding in the products could exceed it. */
bool stopping_is_strict(const stopping *stop, double alpha);
/* The relative error of x: a bound where stopping is strict, and elsewhere an estimate. */
double damped_error(const damped *d, const stopping *stop);
/* The same measure for a probe, which needs only its quadrature for the traces. */
double damped_probe_error(const damped *d, const stopping *stop);
/* Whether x is as good as rounding allows. It then stays frozen: going on would pick up the null space. */
bool damped_exhausted(const damped *d, const stopping *stop);

/* Takes the rest of the bidiagonal's steps, or all of them from the start, until x freezes. */
void damped_catch_up(damped *d, bidiagonal l, const stopping *stop);
damped damped_replay(bidiagonal l, double alpha, const stopping *stop);
