/* Integral equations of the first kind in one dimension, g(s) = integral of K(s, t) f(t) dt, discretised as
 * in Hansen's Regularization Tools (1994): by the midpoint rule, or by Galerkin's method with orthonormal box
 * functions. */
#include "gallery/family.h"

static double midpoint(int64_t index, int64_t count)
{
  return ((double)index + 0.5) / (double)count;
}

static double square(double x)
{
  return x * x;
}

/* ---- shaw: K = (cos s + cos t)^2 (sin u / u)^2 with u = pi (sin s + sin t), on [-pi/2, pi/2] ---- */

static double shaw_element(const recipe *r, int64_t i, int64_t j)
{
  const double s = M_PI * (midpoint(i, r->m) - 0.5), t = M_PI * (midpoint(j, r->n) - 0.5);
  const double u = M_PI * (sin(s) + sin(t));
  return M_PI / (double)r->n * square((cos(s) + cos(t)) * (u == 0 ? 1 : sin(u) / u));
}

static double shaw_truth(const recipe *r, int64_t j)
{
  const double t = M_PI * (midpoint(j, r->n) - 0.5);
  return 2 * exp(-6 * square(t - 0.8)) + exp(-2 * square(t + 0.5));
}

/* ---- phillips: K = f(s - t) on [-6, 6], where f(t) = 1 + cos(pi t / 3) for |t| < 3, and 0 beyond ---- */

/* f, integrated once and twice from its edge to a depth y inside it. */
static double bump_integral(double y)
{
  y = fmin(fmax(y, 0), 6);
  return y - 3 / M_PI * sin(M_PI * y / 3);
}

static double bump_second_integral(double y)
{
  const double inside = fmin(fmax(y, 0), 6);
  return inside * inside / 2 - 2 * square(3 / M_PI * sin(M_PI * inside / 6)) + 6 * fmax(y - 6, 0);
}

/* The second difference of the second integral, in a form that does not cancel where f is smooth. */
static double phillips_element(const recipe *r, int64_t i, int64_t j)
{
  const double h = 12 / (double)r->n, y = 3 - fabs((double)(i - j)) * h;
  if (y >= h) return h - square(6 / M_PI * sin(M_PI * h / 6)) * cos(M_PI * y / 3) / h;
  return (bump_second_integral(y + h) - 2 * bump_second_integral(y)) / h;
}

static double phillips_truth(const recipe *r, int64_t j)
{
  const double h = 12 / (double)r->n, y = (double)j * h - 3;
  return (bump_integral(y + h) - bump_integral(y)) / sqrt(h);
}

/* ---- baart: K = exp(s cos t) on [0, pi/2] x [0, pi], and f = sin t. Exact in s, Simpson's rule in t ---- */

static double baart_element(const recipe *r, int64_t i, int64_t j)
{
  const double hs = M_PI / 2 / (double)r->m, ht = M_PI / (double)r->n;
  double sum = 0;
  for (int k = 0; k <= 2; k++) {
    const double c = cos(((double)j + 0.5 * k) * ht); /* no double has a cosine of exactly 0 */
    sum += (k == 1 ? 4 : 1) * exp((double)i * hs * c) * expm1(hs * c) / c;
  }
  return sum / 6 * sqrt(ht / hs);
}

static double baart_truth(const recipe *r, int64_t j)
{
  const double h = M_PI / (double)r->n;
  return 2 * sin(M_PI * midpoint(j, r->n)) * sin(h / 2) / sqrt(h);
}

/* ---- foxgood: K = sqrt(s^2 + t^2) on [0, 1], and f = t ---- */

static double foxgood_element(const recipe *r, int64_t i, int64_t j)
{
  return sqrt(square(midpoint(i, r->m)) + square(midpoint(j, r->n))) / (double)r->n;
}

static double foxgood_truth(const recipe *r, int64_t j)
{
  return midpoint(j, r->n);
}

/* ---- gravity: K = d (d^2 + (s - t)^2)^(-3/2) on [0, 1], for a mass at depth d ---- */

static double gravity_element(const recipe *r, int64_t i, int64_t j)
{
  const double depth = r->value[0], distance2 = square(depth) + square(midpoint(i, r->m) - midpoint(j, r->n));
  return depth / (distance2 * sqrt(distance2) * (double)r->n);
}

static double gravity_truth(const recipe *r, int64_t j)
{
  const double t = M_PI * midpoint(j, r->n);
  return sin(t) + 0.5 * sin(2 * t);
}

/* ---- heat: K = k(s - t) for 0 < t < s < 1, k(t) = exp(-1 / (4 kappa^2 t)) / (2 kappa sqrt(pi t^3)) ---- */

static double heat_element(const recipe *r, int64_t i, int64_t j)
{
  if (j > i) return 0;
  const double kappa = r->value[0], t = midpoint(i - j, r->n);
  return exp(-1 / (4 * kappa * kappa * t)) / (2 * kappa * t * sqrt(M_PI * t) * (double)r->n);
}

static double heat_truth(const recipe *r, int64_t j)
{
  const double t = 20 * (double)(j + 1) / (double)r->n;
  if (2 * j >= r->n) return 0;
  if (t < 2) return 0.75 * t * t / 4;
  return t < 3 ? 0.75 + (t - 2) * (3 - t) : 0.75 * exp(-2 * (t - 3));
}

/* deriv2: K = min(s, t) (max(s, t) - 1) on [0, 1], Green's function of the second derivative; f = t */

static double deriv2_element(const recipe *r, int64_t i, int64_t j)
{
  const double h = 1 / (double)r->n;
  return h * (midpoint(min64(i, j), r->n) * (midpoint(max64(i, j), r->n) - 1) + (i == j ? h / 6 : 0));
}

static double deriv2_truth(const recipe *r, int64_t j)
{
  return midpoint(j, r->n) / sqrt((double)r->n);
}

/* ---- i_laplace: K = exp(-s t) for s in (0, 10], by Gauss-Laguerre quadrature in t; f = exp(-t / 2) ---- */

/* Newton's step towards a root of the Laguerre polynomial L_n, and log |L_n'(t)|, which may pass any
 * double. */
static double laguerre_step(int64_t n, double t, double *log_slope)
{
  double value = 1, difference = 0; /* L_k and L_k - L_(k-1), over 2^exponent */
  int64_t exponent = 0;
  for (int64_t k = 0; k < n; k++) {
    difference = ((double)k * difference - t * value) * (1 / (double)(k + 1));
    value += difference;
    if (!(fabs(value) > 0x1p256)) continue;
    value *= 0x1p-256;
    difference *= 0x1p-256;
    exponent += 256;
  }
  const double slope = (double)n * difference / t;
  *log_slope = log(fabs(slope)) + (double)exponent * M_LN2;
  return value / slope;
}

/* Tricomi's estimate of root j: nu cos^2(theta / 2), where theta - sin theta = pi (4 (n - j) - 1) / nu. */
static double laguerre_guess(int64_t n, int64_t j)
{
  const double nu = 4 * (double)n + 2, angle = M_PI * (4 * (double)(n - j) - 1) / nu;
  double theta = cbrt(6 * angle);
  for (int i = 0; i < 6; i++) theta -= (theta - sin(theta) - angle) / (1 - cos(theta));
  return nu * square(cos(theta / 2));
}

/* The table holds each node t and the logarithm of its weight 1 / (t L_n'(t)^2). */
static PetscErrorCode laguerre_rule(recipe *r)
{
  NEW(r->table, 2 * r->n);
  for (int64_t j = 0; j < r->n; j++) {
    double t = laguerre_guess(r->n, j), log_slope = 0, step = INFINITY;
    for (int i = 0; i < 8 && fabs(step) > 1e-14 * t; i++) t -= step = laguerre_step(r->n, t, &log_slope);
    r->table[2 * j] = t;
    r->table[2 * j + 1] = -log(t) - 2 * log_slope;
  }
  return OK;
}

static double i_laplace_element(const recipe *r, int64_t i, int64_t j)
{
  const double s = 10 * (double)(i + 1) / (double)r->m;
  return exp(r->table[2 * j + 1] + (1 - s) * r->table[2 * j]);
}

static double i_laplace_truth(const recipe *r, int64_t j)
{
  return exp(-r->table[2 * j] / 2);
}

const family integral_families[INTEGRAL_FAMILIES] = {
    {{"shaw", "1-D image restoration through a slit; severely ill-posed"},
     2,
     shaw_truth,
     .element = shaw_element},
    {{"phillips", "1-D convolution with a cosine bump; mildly ill-posed"},
     1,
     phillips_truth,
     .element = phillips_element},
    {{"baart", "1-D, kernel exp(s cos t); severely ill-posed"}, 2, baart_truth, .element = baart_element},
    {{"foxgood", "1-D, kernel sqrt(s^2 + t^2); severely ill-posed"},
     2,
     foxgood_truth,
     .element = foxgood_element},
    {{"gravity", "1-D gravity survey (depth=0.25)"},
     2,
     gravity_truth,
     .element = gravity_element,
     .parameters = {{.key = "depth", .fallback = 0.25, .low = 1e-6, .high = 1e6}}},
    {{"heat", "1-D inverse heat conduction (kappa=1)"},
     1,
     heat_truth,
     .element = heat_element,
     .parameters = {{.key = "kappa", .fallback = 1, .low = 0.1, .high = 1e3}}},
    {{"deriv2", "1-D second derivative; mildly ill-posed"}, 1, deriv2_truth, .element = deriv2_element},
    {{"i_laplace", "1-D inverse Laplace transform; severely ill-posed"},
     2,
     i_laplace_truth,
     .element = i_laplace_element,
     .prepare = laguerre_rule},
};
