#include "routes/lsqr/damped.h"

#include <float.h>

static const double trace_tolerance = 1e-4; /* far below the scatter of the probes */

/* x += stride w, then w <- v + carry w for a new unit vector v. Signs always agree, and are left out. */
static growth grow(growth g, double stride, double carry)
{
  return (growth){.xx = g.xx + stride * (2 * g.xw + stride * g.ww),
                  .xw = carry * (g.xw + stride * g.ww),
                  .ww = 1 + carry * carry * g.ww};
}

damped damped_start(bidiagonal_entry first, double alpha)
{
  return (damped){.alpha = alpha,
                  .gradient = first.norm_u * first.norm_v,
                  .open_pivot = first.norm_v * first.norm_v + alpha,
                  .x.ww = 1,
                  .w_truth = first.truth,
                  .dual_gradient = first.norm_u,
                  .dual_pivot = 1,
                  .r.ww = 1};
}

void damped_step(damped *d, bidiagonal_entry now, bidiagonal_entry next)
{
  const double diagonal = now.norm_v, below = next.norm_u;
  d->steps++;
  d->pivot = d->open_pivot + below * below;
  d->stride = d->gradient / d->pivot;
  d->carry = next.norm_v * below / d->pivot;
  d->explained += d->gradient * d->stride;
  d->gradient *= -d->carry;
  d->open_pivot = next.norm_v * next.norm_v * (d->open_pivot / d->pivot) + d->alpha;
  d->x = grow(d->x, fabs(d->stride), d->carry);
  d->x_truth += d->stride * d->w_truth;
  d->w_truth = next.truth - d->carry * d->w_truth;

  const double inverse = 1 / (diagonal * diagonal + d->alpha * d->dual_pivot);
  const double dual_carry = diagonal * below * inverse;
  d->r = grow(d->r, d->dual_gradient * (d->alpha * inverse), dual_carry);
  d->dual_gradient *= dual_carry;
  d->dual_pivot = 1 + below * below * d->dual_pivot * inverse;
}

void damped_follow(damped *d, bidiagonal l)
{
  damped_step(d, entry_at(l, d->steps), entry_at(l, d->steps + 1));
}

double damped_residual(const damped *d)
{
  return grow(d->r, d->dual_gradient / d->dual_pivot, 0).xx;
}

void damped_filter(bidiagonal l, double alpha, double *y, double *work)
{
  double dual_pivot = 1, *carry = work;
  int64_t j = 0;
  for (; j < l.steps && entry_at(l, j).norm_v > 0; j++) {
    const double diagonal = entry_at(l, j).norm_v, below = entry_at(l, j + 1).norm_u;
    const double inverse = 1 / (diagonal * diagonal + alpha * dual_pivot);
    carry[j] = diagonal * below * inverse;
    y[j + 1] -= carry[j] * y[j];
    y[j] *= alpha * inverse;
    if (fabs(y[j + 1]) < 1e-100) y[j + 1] = 0; /* arithmetic on subnormal numbers is slow */
    dual_pivot = 1 + below * below * dual_pivot * inverse;
  }
  y[j] /= dual_pivot;
  for (j--; j >= 0; j--) y[j] -= carry[j] * y[j + 1];
}

static double objective(const damped *d)
{
  return damped_residual(d) + d->alpha * d->x.xx;
}

/* The smallest |A^T r - alpha x| in the Krylov space. Its square over alpha bounds the iterate's squared
 * error in the norm of A^T A + alpha (Gauss-Radau, with a node at alpha), and it never rises. */
static double least_gradient(const damped *d)
{
  return fabs(d->gradient) / sqrt(d->x.ww);
}

/* The norm of a change to A that would make x exact, over the norm that we accept. Least squares has no other
 * test. Its error is up to the condition number times as large, so it asks for tol^2. */
static double backward_ratio(const damped *d, const stopping *stop)
{
  const double asked =
      d->alpha == 0 && !stop->uneven ? fmin(stop->tol * stop->tol, 1e-8) * stop->sigma_max : 0;
  const double residual = sqrt(objective(d));
  return fmin(fabs(d->gradient) / residual, residual / sqrt(d->x.xx)) / fmax(asked, stop->rounding);
}

bool stopping_is_strict(const stopping *stop, double alpha)
{
  return alpha * stop->tol > DBL_EPSILON * stop->sigma_max * stop->sigma_max;
}

double damped_error(const damped *d, const stopping *stop)
{
  if (d->gradient == 0) return 0;
  const double bound = least_gradient(d) / (d->alpha * sqrt(d->x.xx));
  return stopping_is_strict(stop, d->alpha) ? bound : fmin(bound, stop->tol * backward_ratio(d, stop));
}

/* For a probe, the objective estimates m - dof from above, and `explained` estimates dof from below. */
double damped_probe_error(const damped *d, const stopping *stop)
{
  const double gradient = least_gradient(d), gap = gradient * gradient / d->alpha;
  return fmin(damped_error(d, stop),
              stop->tol * sqrt(gap / (trace_tolerance * fmin(objective(d), d->explained))));
}

bool damped_exhausted(const damped *d, const stopping *stop)
{
  return d->gradient == 0 || (backward_ratio(d, stop) <= 1 && damped_error(d, stop) <= stop->tol);
}

void damped_catch_up(damped *d, bidiagonal l, const stopping *stop)
{
  while (d->steps < l.steps && !damped_exhausted(d, stop)) damped_follow(d, l);
}

damped damped_replay(bidiagonal l, double alpha, const stopping *stop)
{
  damped d = damped_start(entry_at(l, 0), alpha);
  damped_catch_up(&d, l, stop);
  return d;
}
