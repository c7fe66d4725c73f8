/* Newton's method on the restricted likelihood, in log alpha (Wood, 2011), with the average information for
 * its Hessian (Gilmour, Thompson and Cullis, 1995). That needs only solves, and one trace for each term.
 *
 * With S_j = alpha_j L_j^T L_j, their sum S, and K = A^T A + S, minus twice the log likelihood is
 *
 *   k log(|A x - b|^2 + x^T S x) + log det K - log det S,
 *
 * over the k directions of the data that are penalised. The noise's variance v is the first sum over k.
 *
 *   The slope is      p_j - d_j,  with  p_j = x^T S_j x / v  and  d_j = trace((S^+ - K^-1) S_j).
 *   The Hessian is    (S_j x)^T (S^+ - K^-1) (S_k x) / v - p_j p_k / k.
 *
 * Targets that share their alphas have a variance each, and their slopes and Hessians add up. */
#include "drivers/likelihood/evaluation.h"
#include "linalg/lapack.h"

enum { USUAL_STEPS = 20, MOST_STEPS = 100, MOST_APPROACHES = 12, ARRAY = 1 + MOST_TERMS };
static const double longest_step = 3, first_damping = 0.2;
static const double first_alpha = 1, least_alpha = 1e-14, greatest_alpha = 1e10; /* over the balance */
/* A search ends when a step would gain less than this. A gain of 1 is a step of one standard error. */
static const double least_common_gain = 1e-3, least_own_gain = 1e-2;

static void evaluation_destroy(evaluation *v)
{
  free_scratch(&v->shares);
  free_scratch(&v->hessian);
  block_destroy(&v->X);
}

/* Completes the Hessian from its first part. */
static PetscErrorCode evaluate(likelihood *l, const double *alphas, evaluation *v)
{
  const int count = l->terms.count;
  TRY(PetscArrayzero(v->hessian, count * count));
  TRY(PetscArrayzero(v->resistance, count));
  TRY((l->dual ? dual_evaluate : primal_evaluate)(l, alphas, v));
  v->informative = 0;
  for (int64_t t = 0; t < v->targets; t++) v->informative += l->squares[v->first + t] > 0;
  for (int j = 1; j < count; j++)
    for (int k = 1; k <= j; k++) {
      for (const double *p = v->shares; p < v->shares + v->targets * count; p += count)
        v->hessian[j * count + k] -= p[j] * p[k] / v->freedom;
      v->hessian[k * count + j] = v->hessian[j * count + k];
    }
  return OK;
}

/* ---- Steps ---- */

static double balance_of(const term_extent *e)
{
  return e->data > 0 ? e->data / e->own : 1;
}

/* The step for one term, and what it rests on. p and d are summed over the targets. */
typedef struct {
  double p, d, low, high, step;
} term_step;

static double clamp(const term_step *t, double step)
{
  return fmin(fmax(step, t->low), t->high);
}

/* Minimises the quadratic model within the limits, by projected Gauss-Seidel. The slope is replaced by
 * p log(p / d), which is the same near the maximum. Far from it, that gives a step like the update
 * alpha d / p of Wood and Fasiolo (2017), which also stands in if the step would lead uphill. */
static void solve_model(int count, const double *hessian, term_step *t)
{
  for (int round = 0; round < 200; round++)
    for (int j = 1; j < count; j++) {
      if (t[j].low == t[j].high) continue;
      double slope = t[j].p * log(t[j].p / t[j].d);
      for (int k = 1; k < count; k++) slope += k == j ? 0 : hessian[j * count + k] * t[k].step;
      t[j].step = clamp(&t[j], -slope / fmax(hessian[j * count + j], 1e-4 * t[j].p));
    }
  double change = 0;
  for (int j = 1; j < count; j++) change += (t[j].p - t[j].d) * t[j].step;
  for (int j = 1; change > 0 && j < count; j++) t[j].step = clamp(&t[j], log(t[j].d / t[j].p));
}

static void limit_steps(int count, const evaluation *v, const term_extent *extents, const reml_search *s,
                        term_step *t)
{
  for (int j = 1; j < count; j++) {
    t[j] = (term_step){.p = 1e-100, .d = fmax(1e-100, (double)v->informative * v->dof[j])};
    for (int64_t target = 0; target < v->targets; target++) t[j].p += v->shares[target * count + j];
    if (j == s->held || !v->informative || (!s->approaching && v->dof[j] < 1e-9)) continue;
    const double radius = s->approaching ? INFINITY : longest_step,
                 at = s->alphas[j] / balance_of(&extents[j]);
    t[j].low = fmin(0, fmax(-radius, log(least_alpha / at)));
    t[j].high = fmax(0, fmin(radius, log(greatest_alpha / at)));
  }
}

/* Where one term hides another, the likelihood is flat and may have a false maximum. So a search first
 * approaches the right common scale, by Newton's steps, while it keeps the shares of overlapping terms equal.
 */
static void approach(int count, const evaluation *v, const term_extent *extents, reml_search *s)
{
  term_step t[ARRAY];
  limit_steps(count, v, extents, s, t);
  double p = 0, d = 0, curvature = 0, shared = 0, sharing = 0, longest = 0;
  for (int j = 1; j < count; j++) {
    p += t[j].p;
    d += t[j].d;
    shared += extents[j].shared > 0 ? t[j].p : 0;
    sharing += extents[j].shared > 0;
    for (int k = 1; k < count; k++) curvature += v->hessian[j * count + k];
  }
  const double common = fmin(longest_step, fmax(-longest_step, p * log(d / p) / fmax(curvature, 1e-4 * p)));
  for (int j = 1; j < count; j++) {
    const bool responds = extents[j].shared > 0 && v->resistance[j] < t[j].p / 2;
    t[j].step = common + (responds ? fmin(2 * longest_step, log(shared / sharing / t[j].p)) : 0);
  }
  const double held = s->held ? t[s->held].step : 0;
  for (int j = 1; j < count; j++) {
    t[j].step = clamp(&t[j], t[j].step - held);
    longest = fmax(longest, fabs(t[j].step));
  }
  s->approaching = longest > 1.5 && s->number <= MOST_APPROACHES;
  for (int j = 1; s->approaching && j < count; j++) s->alphas[j] *= exp(t[j].step);
}

/* Where the model fits the data poorly, the average information understates the curvature. So a term that has
 * overshot is damped, as by Levenberg and Marquardt. The search ends when there is little to gain, unless a
 * term is just emerging from a flat stretch. */
static PetscErrorCode take_step(int count, const evaluation *v, const term_extent *extents, double least_gain,
                                reml_search *s)
{
  term_step t[ARRAY];
  limit_steps(count, v, extents, s, t);
  SCRATCH(double, hessian, count *count);
  TRY(PetscArraycpy(hessian, v->hessian, count * count));
  for (int j = 1; j < count; j++) {
    const bool overshot = s->steps[j] * (t[j].p - t[j].d) > 0;
    if (overshot)
      s->damping[j] = fmax(first_damping, 2 * s->damping[j]);
    else if (s->number <
             USUAL_STEPS) /* later it only grows, which ends a search that rounding errors drive */
      s->damping[j] /= 2;
    hessian[j * count + j] += s->damping[j] * t[j].p;
  }
  solve_model(count, hessian, t);
  double gain = 0;
  bool emerging = false;
  for (int j = 1; j < count; j++) {
    gain += fabs((t[j].p - t[j].d) * t[j].step) / 2;
    emerging |= fabs(t[j].step) > 0.5 && t[j].step * s->steps[j] >= 0 && v->dof[j] > 1.5 * s->dof[j];
  }
  s->converged = gain < least_gain && !emerging;
  s->finished = s->converged || s->number >= MOST_STEPS;
  for (int j = 1; j < count; j++) {
    const double step = t[j].step;
    if (!s->finished) s->alphas[j] *= exp(step);
    s->steps[j] = step;
    s->dof[j] = v->dof[j];
  }
  return OK;
}

static void begin(int count, const term_extent *extents, reml_search *s)
{
  for (int j = 1; j < count; j++) {
    s->approaching |= s->alphas[j] == 0 && extents[j].shared > 0;
    s->dof[j] = s->alphas[j] > 0 ? INFINITY : 0;
    s->steps[j] = 0;
    if (s->alphas[j] == 0) s->alphas[j] = first_alpha * balance_of(&extents[j]);
  }
  s->begun = true;
}

/* Leaves the evaluation at the search's alphas. Unless it is alone, each process takes the first one's
 * steps. */
static PetscErrorCode search(likelihood *l, bool alone, double least_gain, reml_search *s, evaluation *v)
{
  const int count = l->terms.count;
  const term_extent *extents = l->extents;
  NEW(v->shares, v->targets * count);
  NEW(v->hessian, count * count);
  if (!s->begun) begin(count, extents, s);
  for (s->finished = false; !s->finished;) {
    TRY(evaluate(l, s->alphas, v));
    s->number++;
    if (s->approaching) approach(count, v, extents, s);
    if (!s->approaching) TRY(take_step(count, v, extents, least_gain, s));
    if (!alone) TRY(broadcast_bytes(matrix_comm(l->terms.M[0]), s, sizeof *s));
    if (!alone && !s->finished) TRY(monitor_pause(l->monitor, s->number, NAN));
  }
  s->converged &= !likelihood_is_inexact(l);
  return OK;
}

/* ---- Standard errors ---- */

/* The covariance of the log alphas is twice the inverse Hessian. Given those, log v has the variance 2 / k,
 * and it moves by p_j / k with log alpha_j. The variance of a term is v / alpha_j. */
static PetscErrorCode describe(int count, const reml_search *s, const evaluation *v, int64_t shown,
                               variance_component *out)
{
  SCRATCH(double, factor, (int64_t)count *count);
  for (int j = 0; j < count; j++)
    for (int k = 0; k < count; k++) {
      const bool fixed = !j || !k || j == s->held || k == s->held;
      factor[j * count + k] = fixed ? j == k : v->hessian[j * count + k];
    }
  const bool definite = cholesky_lower(count, factor);
  for (int64_t i = 0; i < shown * count; i++) {
    const double *shares = v->shares + i / count * count;
    const int j = (int)(i % count);
    double slopes[ARRAY] = {0};
    for (int k = 1; k < count; k++) slopes[k] = k == s->held ? 0 : shares[k] / v->freedom - (k == j);
    if (definite) solve_lower(PLAIN, count, 1, factor, slopes);
    const double relative = definite ? sqrt(2 / v->freedom + 2 * dot_product(count, slopes, slopes)) : NAN;
    const double alpha = j ? s->alphas[j] : 1;
    out[i] = (variance_component){alpha, v->dof[j], shares[0] / alpha, relative * shares[0] / alpha};
  }
  return OK;
}

PetscErrorCode reml_maximise(likelihood *l, reml_search *s, int64_t shown, variance_component *out)
{
  const int count = l->terms.count;
  MPI_Comm comm = matrix_comm(l->terms.M[0]);
  SCOPED(evaluation_destroy) evaluation v = {.targets = l->images.width};
  TRY(search(l, false, l->whole ? least_common_gain : least_own_gain, s, &v));
  /* The last step leaves the alphas less dependent on the way to them. Only the components need its
   * evaluation. */
  for (int j = 1; s->converged && j < count; j++) s->alphas[j] *= exp(s->steps[j]);
  if (s->converged && shown) TRY(evaluate(l, s->alphas, &v));
  TRY(describe(count, s, &v, shown, out));
  return broadcast_bytes(comm, out, shown * count * (int64_t)sizeof *out);
}

PetscErrorCode reml_maximise_one(likelihood *l, int64_t target, reml_search *s, variance_component *out,
                                 block *x)
{
  SCOPED(evaluation_destroy) evaluation v = {.first = target, .targets = 1};
  TRY(search(l, l->whole, least_own_gain, s, &v));
  block_replace(x, &v.X);
  return describe(l->terms.count, s, &v, 1, out);
}
