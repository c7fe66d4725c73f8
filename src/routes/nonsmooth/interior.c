#include "routes/nonsmooth/interior.h"

#include "linalg/lapack.h"
#include "routes/nonsmooth/cone.h"

#include <float.h>

static const double good_enough = 1e-9;  /* a step gains two digits, so it aims this far whatever is asked */
static const double to_boundary = 0.99;  /* the share of the way that a step may go */
static const double stiffest_cell = 1e8; /* over A^T A, where the degrees of freedom are counted */
enum { PATIENCE = 4 };                   /* steps without gain, once the gap is negligible */

/* A term |z| of the objective, with z_k = weight_k (x[next_k] - own x[cell]). `own` is 1 for tv, 0 for l1. */
typedef struct {
  int64_t cell, next[CONE_AXES];
  double own, weight[CONE_AXES];
  cone cone;
} norm_term;

/* sign (x[unknown] - limit) = slack >= 0, which need not hold until the end. */
typedef struct {
  int64_t unknown;
  double sign, limit;
  double slack, multiplier;
  double aim; /* for the change in their product */
  double slack_step, multiplier_step;
} bound;

typedef struct {
  const interior_problem *problem;
  const normal_form *form;
  int64_t n, term_count, bound_count;
  norm_term *terms; /* those of tv come first, by cell */
  bound *bounds;
  double *K;                       /* Newton's matrix, and then its Cholesky factor */
  double *x, *step, *slope;        /* the slope is that of the smooth terms, at x */
  double *candidate, *p, *scratch; /* a point to test, and room for the test */
} path;

static void path_destroy(path *h)
{
  void *arrays[] = {&h->terms, &h->bounds,    &h->K, &h->x,      &h->step,
                    &h->slope, &h->candidate, &h->p, &h->scratch};
  for (int i = 0; i < LENGTH(arrays); i++) free_scratch(arrays[i]);
}

/* ---- The terms ---- */

static void term_apply(const norm_term *t, const double *x, double z[CONE_AXES])
{
  for (int k = 0; k < CONE_AXES; k++) z[k] = t->weight[k] * (x[t->next[k]] - t->own * x[t->cell]);
}

/* Adds the transpose of that map, applied to `scale` times the force. */
static void term_spread(const norm_term *t, double scale, const double force[CONE_AXES], double *sums)
{
  for (int k = 0; k < CONE_AXES; k++) {
    sums[t->next[k]] += scale * t->weight[k] * force[k];
    sums[t->cell] -= scale * t->own * t->weight[k] * force[k];
  }
}

static void term_stiffen(const norm_term *t, double stiffness[CONE_AXES][CONE_AXES], int64_t n, double *K)
{
  for (int k = 0; k < CONE_AXES; k++) {
    term_spread(t, t->weight[k], stiffness[k], K + t->next[k] * n);
    term_spread(t, -t->own * t->weight[k], stiffness[k], K + t->cell * n);
  }
}

static void list_terms(path *h)
{
  const strengths s = h->problem->strengths;
  const int axes = h->form->all.axes;
  for (int64_t j = 0; axes && j < h->n; j++) {
    norm_term *t = &h->terms[h->term_count++];
    *t = (norm_term){.cell = j, .own = 1};
    for (int k = 0; k < axes; k++) {
      t->next[k] = h->form->differences[j * axes + k].next;
      t->weight[k] = s.tv * h->form->differences[j * axes + k].weight;
    }
  }
  for (int64_t j = 0; s.l1 > 0 && j < h->n; j++)
    h->terms[h->term_count++] = (norm_term){.cell = j, .next = {j}, .weight = {s.l1}};
  for (int64_t j = 0; j < h->n; j++) {
    const double lower = h->form->all.lower[j], upper = h->form->all.upper[j];
    if (isfinite(lower)) h->bounds[h->bound_count++] = (bound){.unknown = j, .sign = 1, .limit = lower};
    if (isfinite(upper)) h->bounds[h->bound_count++] = (bound){.unknown = j, .sign = -1, .limit = upper};
  }
}

static double bound_distance(const bound *b, const double *x)
{
  return b->sign * (x[b->unknown] - b->limit);
}

/* The second derivative of the smooth terms along one unknown. Under tv its neighbours hold it too. */
static double curvature(const path *h, int64_t j)
{
  const normal_form *f = h->form;
  const double penalty = f->penalty ? f->penalty[j * h->n + j] : 1;
  const double own = f->gram[j * h->n + j] + h->problem->strengths.quadratic * penalty;
  return f->all.axes || own == 0 ? fmax(own, f->typical) : own;
}

/* Sets the two parts of the gradient of the smooth terms, and gives |A x - b|^2. */
static double smooth_gradients(const path *h, const double *x, double *gradient, double *damping)
{
  const interior_problem *q = h->problem;
  const int64_t n = h->n;
  for (int64_t j = 0; j < n; j++) {
    gradient[j] = dot_product(n, h->form->gram + j * n, x) - q->projection[j];
    damping[j] =
        q->strengths.quadratic * (h->form->penalty ? dot_product(n, h->form->penalty + j * n, x) : x[j]);
  }
  return fmax(0, q->data + dot_product(n, x, gradient) - dot_product(n, x, q->projection));
}

/* The start is centred, at a mu that no term of the objective exceeds. So it does not depend on the units. */
static void begin(path *h)
{
  const interior_problem *q = h->problem;
  const unknowns *all = &h->form->all;
  for (int64_t j = 0; j < h->n; j++) h->x[j] = clamp(0, all->lower[j], all->upper[j]);
  double energy = smooth_gradients(h, h->x, h->slope, h->scratch) + dot_product(h->n, h->x, h->scratch);
  if (energy == 0) energy = 1;
  double mu = energy + q->strengths.tv * all->D_norm * sqrt(energy / h->form->typical), z[CONE_AXES];
  for (const norm_term *t = h->terms; t < h->terms + h->term_count; t++) {
    term_apply(t, h->x, z);
    mu = fmax(mu, sqrt(dot_product(CONE_AXES, z, z)));
  }
  for (norm_term *t = h->terms; t < h->terms + h->term_count; t++) {
    term_apply(t, h->x, z);
    t->cone = cone_centred(z, mu);
  }
  for (bound *b = h->bounds; b < h->bounds + h->bound_count; b++) {
    const double reach = sqrt(energy / curvature(h, b->unknown));
    b->slack = fmax(bound_distance(b, h->x), q->strengths.l1 > 0 ? fmin(reach, mu / q->strengths.l1) : reach);
    b->multiplier = mu / b->slack;
  }
}

static PetscErrorCode path_create(const interior_problem *problem, path *h)
{
  const int64_t n = problem->form->all.count;
  *h = (path){.problem = problem, .form = problem->form, .n = n};
  NEW(h->terms, 2 * n);
  NEW(h->bounds, 2 * n);
  NEW(h->K, n * n);
  double **vectors[] = {&h->x, &h->step, &h->slope, &h->candidate};
  for (int i = 0; i < LENGTH(vectors); i++) NEW(*vectors[i], n);
  NEW(h->p, CONE_AXES * n);
  NEW(h->scratch, (3 + CONE_AXES) * n);
  list_terms(h);
  begin(h);
  return OK;
}

/* ---- Newton's method ---- */

static void set_smooth_hessian(path *h)
{
  const double quadratic = h->problem->strengths.quadratic;
  memcpy(h->K, h->form->gram, (size_t)(h->n * h->n) * sizeof *h->K);
  if (h->form->penalty) add_multiple(h->n * h->n, quadratic, h->form->penalty, h->K);
  for (int64_t j = 0; !h->form->penalty && j < h->n; j++) h->K[j * h->n + j] += quadratic;
}

static void set_newton_matrix(path *h)
{
  set_smooth_hessian(h);
  for (const norm_term *t = h->terms; t < h->terms + h->term_count; t++) {
    double stiffness[CONE_AXES][CONE_AXES];
    cone_stiffness(&t->cone, stiffness);
    term_stiffen(t, stiffness, h->n, h->K);
  }
  for (const bound *b = h->bounds; b < h->bounds + h->bound_count; b++)
    h->K[b->unknown * (h->n + 1)] += b->multiplier / b->slack;
}

/* Where the minimiser is not unique, K is singular to rounding. Its diagonal then grows by a small share. */
static bool factor(path *h, void (*set_matrix)(path *), double least_share)
{
  for (int attempt = 0; attempt < 5; attempt++) {
    set_matrix(h);
    const double growth = 1 + least_share * pow(30, attempt);
    for (int64_t k = 0; k < h->n * h->n; k += h->n + 1) h->K[k] = h->K[k] > 0 ? growth * h->K[k] : 1;
    if (cholesky_lower((int)h->n, h->K)) return true;
  }
  return false;
}

/* Finds the step towards the central path at mu. Gives the length at which it meets the boundary. */
static double find_step(path *h, double mu, bool correct)
{
  double force[CONE_AXES], dz[CONE_AXES], rate = 0;
  for (int64_t j = 0; j < h->n; j++) h->step[j] = -h->slope[j];
  for (norm_term *t = h->terms; t < h->terms + h->term_count; t++) {
    cone_aim(&t->cone, mu, correct, force);
    term_spread(t, -1, force, h->step);
  }
  for (bound *b = h->bounds; b < h->bounds + h->bound_count; b++) {
    b->aim = mu - b->slack * b->multiplier - (correct ? b->slack_step * b->multiplier_step : 0);
    const double shortfall = bound_distance(b, h->x) - b->slack;
    h->step[b->unknown] += b->sign * (b->multiplier + (b->aim - b->multiplier * shortfall) / b->slack);
  }
  solve_lower(PLAIN, (int)h->n, 1, h->K, h->step);
  solve_lower(TRANSPOSED, (int)h->n, 1, h->K, h->step);

  for (norm_term *t = h->terms; t < h->terms + h->term_count; t++) {
    term_apply(t, h->step, dz);
    rate = fmax(rate, cone_find_step(&t->cone, dz));
  }
  for (bound *b = h->bounds; b < h->bounds + h->bound_count; b++) {
    b->slack_step = b->sign * h->step[b->unknown] + (bound_distance(b, h->x) - b->slack);
    b->multiplier_step = (b->aim - b->multiplier * b->slack_step) / b->slack;
    rate = fmax(rate, fmax(-b->slack_step / b->slack, -b->multiplier_step / b->multiplier));
  }
  return rate > 0 ? 1 / rate : INFINITY;
}

/* The duality gap after that much of the step. */
static double gap_after(const path *h, double length)
{
  double sum = 0;
  for (const norm_term *t = h->terms; t < h->terms + h->term_count; t++) sum += cone_gap(&t->cone, length);
  for (const bound *b = h->bounds; b < h->bounds + h->bound_count; b++)
    sum += (b->slack + length * b->slack_step) * (b->multiplier + length * b->multiplier_step);
  return sum;
}

/* False if rounding allows no further step. */
static bool take_step(path *h)
{
  for (norm_term *t = h->terms; t < h->terms + h->term_count; t++)
    if (!cone_scale(&t->cone)) return false;
  if (!factor(h, set_newton_matrix, 4 * DBL_EPSILON)) return false;
  smooth_gradients(h, h->x, h->slope, h->scratch);
  add_multiple(h->n, 1, h->scratch, h->slope);

  const double gap = gap_after(h, 0), predicted = gap_after(h, fmin(1, find_step(h, 0, false)));
  const double mu = clamp(pow(predicted / gap, 3), 0, 1) * gap / (double)(h->term_count + h->bound_count);
  const double length = fmin(1, to_boundary * find_step(h, mu, true));
  add_multiple(h->n, length, h->step, h->x);
  for (norm_term *t = h->terms; t < h->terms + h->term_count; t++) cone_move(&t->cone, length);
  for (bound *b = h->bounds; b < h->bounds + h->bound_count; b++) {
    b->slack += length * b->slack_step;
    b->multiplier += length * b->multiplier_step;
  }
  return isfinite(gap_after(h, 0));
}

/* ---- The answer ---- */

/* The iterates never reach zero or a bound. An unknown is put there if the multiplier that holds it is larger
 * than the force that it takes to move it. Among several places, the firmest hold wins. */
static void round_off(path *h)
{
  const unknowns *all = &h->form->all;
  double *firmness = h->scratch;
  for (int64_t j = 0; j < h->n; j++) {
    h->candidate[j] = h->x[j];
    firmness[j] = curvature(h, j);
  }
  for (const norm_term *t = h->terms; t < h->terms + h->term_count; t++) {
    const int64_t j = t->cell;
    for (int k = 0; t->own != 0 && k < all->axes; k++)
      h->p[j * all->axes + k] = -h->problem->strengths.tv * t->cone.y.tail[k];
    const double hold = t->weight[0] * (1 - fabs(t->cone.y.tail[0])) / fmax(fabs(h->x[j]), DBL_MIN);
    if (t->own != 0 || hold <= firmness[j]) continue;
    firmness[j] = hold;
    h->candidate[j] = 0;
  }
  for (const bound *b = h->bounds; b < h->bounds + h->bound_count; b++) {
    if (b->multiplier / b->slack <= firmness[b->unknown]) continue;
    firmness[b->unknown] = b->multiplier / b->slack;
    h->candidate[b->unknown] = b->limit;
  }
  for (int64_t j = 0; j < h->n; j++) h->candidate[j] = clamp(h->candidate[j], all->lower[j], all->upper[j]);
}

/* The larger measure of the candidate's optimality. */
static PetscErrorCode test_candidate(path *h, double *error)
{
  const int64_t n = h->n;
  const int axes = h->form->all.axes;
  double *gradient = h->scratch, *damping = gradient + n, *divergence = damping + n,
         *differences = divergence + n;
  const double misfit = smooth_gradients(h, h->candidate, gradient, damping);
  TRY(PetscArrayzero(divergence, n));
  for (int64_t i = 0; i < n * axes; i++) {
    const difference d = h->form->differences[i];
    differences[i] = d.weight * (h->candidate[d.next] - h->candidate[i / axes]);
    divergence[d.next] += d.weight * h->p[i];
    divergence[i / axes] -= d.weight * h->p[i];
  }
  const evaluated_point at = {1,           h->candidate, h->p,   gradient,        damping,
                              differences, divergence,   misfit, h->problem->data};
  optimality found;
  TRY(measure_optimality(&h->form->all, h->problem->strengths, &at, &found));
  *error = fmax(found.stationarity, found.gap);
  return OK;
}

/* The Hessian of the objective at the candidate. That of |z| is (I - p p^T) / |z|, which is huge in a flat
 * cell. An unknown at zero or at a bound does not move at all. */
static void set_hessian(path *h)
{
  const unknowns *all = &h->form->all;
  const strengths s = h->problem->strengths;
  const double flat = pow(s.tv * all->D_norm, 2) / (stiffest_cell * h->form->typical);
  set_smooth_hessian(h);
  for (int64_t j = 0; j < h->n; j++) {
    double z[CONE_AXES], stiffness[CONE_AXES][CONE_AXES] = {{0}};
    const double x = h->candidate[j], *p = h->p + j * all->axes;
    if ((s.l1 > 0 && x == 0) || x == all->lower[j] || x == all->upper[j])
      h->K[j * h->n + j] += curvature(h, j) / (DBL_EPSILON * DBL_EPSILON);
    if (!all->axes) continue;
    term_apply(&h->terms[j], h->candidate, z);
    const double size = fmax(sqrt(dot_product(CONE_AXES, z, z)), flat);
    for (int a = 0; a < all->axes; a++)
      for (int b = 0; b < all->axes; b++) stiffness[a][b] = ((a == b) - (p[a] / s.tv) * (p[b] / s.tv)) / size;
    term_stiffen(&h->terms[j], stiffness, h->n, h->K);
  }
}

/* With that Hessian C C^T, the Jacobian of the fit has the eigenvalues of C^-1 A^T A C^-T. For l1 alone its
 * trace counts the nonzeros (Zou, Hastie and Tibshirani, 2007). */
static PetscErrorCode count_freedom(path *h, interior_solution *out)
{
  const int64_t n = h->n;
  TRY(PetscArraycpy(h->candidate, out->x, n));
  TRY(PetscArraycpy(h->p, out->p, n * h->form->all.axes));
  if (!factor(h, set_hessian, 1e-13)) return OK;
  solve_lower(PLAIN, (int)n, (int)h->problem->probes, h->K, out->responses);
  solve_lower(TRANSPOSED, (int)n, (int)h->problem->probes, h->K, out->responses);
  SCRATCH(double, J, (size_t)(n * n));
  TRY(PetscArraycpy(J, h->form->gram, n * n));
  solve_lower(PLAIN, (int)n, (int)n, h->K, J);
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = 0; j < i; j++) {
      const double below = J[i * n + j];
      J[i * n + j] = J[j * n + i];
      J[j * n + i] = below;
    }
  solve_lower(PLAIN, (int)n, (int)n, h->K, J);
  out->dof = 0;
  for (int64_t j = 0; j < n; j++) out->dof += J[j * n + j];
  out->dof_square = dot_product(n * n, J, J);
  return OK;
}

PetscErrorCode interior_solve(const interior_problem *problem, interior_solution *out)
{
  SCOPED(path_destroy) path h = {0};
  TRY(path_create(problem, &h));
  const double aim = fmin(good_enough, problem->tol / 10), negligible = 1e-16 * gap_after(&h, 0);
  double best = INFINITY, error;
  out->dof = out->dof_square = NAN;
  for (int idle = 0;; out->steps++) {
    round_off(&h);
    TRY(test_candidate(&h, &error));
    idle = error < best / 2 || (best > problem->tol && gap_after(&h, 0) > negligible) ? 0 : idle + 1;
    if (error < best || !out->steps) {
      best = error;
      TRY(PetscArraycpy(out->x, h.candidate, h.n));
      TRY(PetscArraycpy(out->p, h.p, h.n * h.form->all.axes));
    }
    const bool stalled = idle >= (best > problem->tol ? 4 * PATIENCE : PATIENCE);
    if (best <= aim || stalled || out->steps == problem->max_steps || !take_step(&h)) break;
    TRY(monitor_poll(problem->monitor, problem->steps_before + out->steps, NAN));
  }
  return problem->probes ? count_freedom(&h, out) : OK;
}
