/* With Q = A^T A + quadratic L^T L and g = A^T b, a step from (x, q, p) is
 *
 *   x' = prox(x - T (q + D^T p)),    which shrinks for l1 and then clips to the bounds,
 *   q' = (q + smooth (Q (2 x' - x) - g)) / (1 + smooth),
 *   p' = p + variation D (2 x' - x), scaled down to the length tv in each cell where it is longer.
 *
 * It converges if the diagonal T^-1 is at least smooth Q + variation D^T D. */
#include "routes/nonsmooth/primal_dual.h"

#include "matrix/probes.h"

enum { TEST_STEPS = 16, POWER_STEPS = 12 };
static const double relaxation = 1.85;
static const double margin = 1.1;          /* of a bound, over the largest Rayleigh quotient seen */
static const double adaptation_gap = 1.25; /* each adaptation comes this much later than the last */
static const double probe_share = 0.25;    /* the shift, over the root mean square of the residual */

/* ---- What depends on the equations alone ---- */

PetscErrorCode primal_dual_setup_create(const equations *e, const data_probes *probes, primal_dual_setup *s)
{
  double smallest, largest;
  *s = (primal_dual_setup){.e = e, .probes = probes};
  TRY(block_duplicate(&e->scales.columns, &s->metric));
  TRY(positive_range(s->metric.rows, s->metric.values, &smallest, &largest));
  for (double *size = s->metric.values; size < s->metric.values + s->metric.rows->count; size++)
    *size = pow(fmax(*size, smallest), 2);
  return level_if_alike(&s->metric);
}

/* The largest eigenvalue of M^T M in the metric, from below, by the power method. A NULL metric is I, and
 * an infinite entry leaves its column out. */
static PetscErrorCode largest_eigenvalue(const matrix *M, const block *metric, uint64_t seed, double *value)
{
  SCRATCH_BLOCK(x, M->columns, 1);
  SCRATCH_BLOCK(z, M->columns, 1);
  SCRATCH_BLOCK(y, M->rows, 1);
  random_fill(&x, random_uniform, random_stream(seed, "nonsmooth norms"), 0);
  for (int64_t j = 0; metric && j < x.rows->count; j++) x.values[j] /= sqrt(metric->values[j]);
  for (int step = 0; step < POWER_STEPS; step++) {
    double square = 0;
    TRY(normal_product(M, &x, &y, &z, &(double){0}));
    for (int64_t j = 0; j < x.rows->count; j++) {
      x.values[j] = z.values[j] / (metric ? metric->values[j] : 1);
      square += x.values[j] * z.values[j];
    }
    TRY(sum_all(x.rows->comm, 1, &square));
    *value = square > 0 ? sqrt(square) : 1;
    block_scale(&x, 1 / *value);
  }
  return OK;
}

/* The step for tv starts where both duals weigh alike in T. */
PetscErrorCode primal_dual_first_steps(const primal_dual_setup *s, uint64_t seed, step_sizes *out)
{
  const equations *e = s->e;
  double largest;
  *out = (step_sizes){.L_bound = 1, .smooth = 0.2};
  TRY(largest_eigenvalue(e->A, &s->metric, seed, &out->A_bound));
  if (e->L) TRY(largest_eigenvalue(e->L, NULL, seed, &out->L_bound));
  out->A_bound *= margin;
  out->L_bound *= margin;
  TRY(block_largest(&s->metric, &largest));
  if (e->nonsmooth.D) out->variation = out->smooth * out->A_bound * largest / pow(e->nonsmooth.D_norm, 2);
  return broadcast_bytes(matrix_comm(e->A), out, sizeof *out);
}

/* ---- An iteration ---- */

static strengths strengths_of(const primal_dual *it)
{
  return strengths_at(it->setup->e, it->now.alpha);
}

/* An entry of the diagonal matrix that bounds Q. */
static double smooth_bound(const primal_dual *it, strengths s, int64_t j)
{
  const step_sizes *sizes = &it->now.sizes;
  return sizes->A_bound * it->share.values[j] * it->setup->metric.values[j] + s.quadratic * sizes->L_bound;
}

static void set_primal_steps(primal_dual *it)
{
  const strengths s = strengths_of(it);
  const double variation = it->now.sizes.variation * pow(it->setup->e->nonsmooth.D_norm, 2);
  for (int64_t j = 0; j < it->X.rows->count; j++)
    it->primal_step.values[j] = 1 / (it->now.sizes.smooth * smooth_bound(it, s, j) + variation);
}

/* Column 0 of B is column `source` of `from`, and each other has a shifted probe added. */
static void perturb(const block *from, int64_t source, double shift, const block *probes, block *B)
{
  for (int64_t i = 0; i < B->rows->count; i++)
    for (int64_t k = 0; k < B->width; k++)
      block_row(B, i)[k] = block_row(from, i)[source] + (k ? shift * block_row(probes, i)[k - 1] : 0);
}

static void set_probe_projections(primal_dual *it)
{
  perturb(&it->projection, 0, it->now.sizes.shift, &it->setup->probes->images, &it->projection);
}

/* Makes all the blocks, for the target and the shift that are set. */
static PetscErrorCode allocate(primal_dual *it, int64_t width)
{
  const equations *e = it->setup->e;
  block *wide[] = {&it->X, &it->slope, &it->feasible_X, &it->projection, &it->extrapolated};
  block *single[] = {&it->last_x, &it->last_slope, &it->share, &it->primal_step};
  for (int i = 0; i < LENGTH(wide); i++) TRY(block_create(e->A->columns, width, wide[i]));
  for (int i = 0; i < LENGTH(single); i++) TRY(block_create(e->A->columns, 1, single[i]));
  if (e->nonsmooth.D) {
    TRY(block_create(e->nonsmooth.D->rows, width, &it->P));
    TRY(block_create(e->nonsmooth.D->rows, width, &it->feasible_P));
    TRY(block_create(e->nonsmooth.D->rows, 1, &it->last_p));
  }
  block_fill(&it->share, 1);
  TRY(evaluation_create(e, width, &it->work));
  perturb(&e->B, it->now.target, 0, &it->setup->probes->Z, &it->work.residual);
  TRY(matrix_multiply_transposed(e->A, &it->work.residual, &it->projection));
  set_probe_projections(it);
  set_primal_steps(it);
  return OK;
}

void primal_dual_destroy(primal_dual *it)
{
  block *blocks[] = {&it->X,          &it->P,          &it->slope,      &it->last_x,     &it->last_p,
                     &it->last_slope, &it->feasible_X, &it->feasible_P, &it->projection, &it->extrapolated,
                     &it->share,      &it->primal_step};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  evaluation_destroy(&it->work);
  *it = (primal_dual){0};
}

/* Leaves the whole slope of the smooth terms in the gradient. */
static PetscErrorCode test(primal_dual *it, const block *X, const block *P, optimality *found)
{
  const equations *e = it->setup->e;
  perturb(&e->B, it->now.target, it->now.sizes.shift, &it->setup->probes->Z, &it->work.residual);
  TRY(evaluate_points(e, strengths_of(it), X, P, &it->work, found));
  block_add(1, &it->work.damping, &it->work.gradient);
  return OK;
}

static void remember(primal_dual *it, const block *X, const block *P)
{
  block_copy_columns(X, 0, 1, &it->last_x, 0);
  block_copy_columns(&it->work.gradient, 0, 1, &it->last_slope, 0);
  if (P->values) block_copy_columns(P, 0, 1, &it->last_p, 0);
}

static void take_columns(const block *from, double factor, block *to)
{
  if (!from || !from->values || !to->values) return;
  for (int64_t k = 0; k < to->width; k++) block_copy_columns(from, k < from->width ? k : 0, 1, to, k);
  block_scale(to, factor);
}

PetscErrorCode primal_dual_begin(const primal_dual_setup *s, int64_t target, double alpha, bool probed,
                                 primal_dual_start start, primal_dual *it)
{
  *it = (primal_dual){
      s, .now = {.target = target, .next_adaptation = TEST_STEPS, .alpha = alpha, .sizes = start.sizes}};
  TRY(allocate(it, 1 + (probed ? s->probes->Z.width : 0)));
  take_columns(start.X, 1, &it->X);
  take_columns(start.P, fmin(1, alpha / start.from), &it->P);
  TRY(test(it, &it->X, &it->P, &(optimality){0}));
  block_copy_columns(&it->work.gradient, 0, it->X.width, &it->slope, 0);
  remember(it, &it->X, &it->P);
  return OK;
}

VECTORISED static void update_x(primal_dual *it, double l1)
{
  const equations *e = it->setup->e;
  const int64_t width = it->X.width;
  const double *slope = it->slope.values, *divergence = it->work.divergence.values;
  double *x = it->X.values, *feasible = it->feasible_X.values, *extrapolated = it->extrapolated.values;
  for (int64_t j = 0; j < it->X.rows->count; j++) {
    const double step = it->primal_step.values[j], lower = e->lower.values[j], upper = e->upper.values[j];
    for (int64_t k = j * width; k < (j + 1) * width; k++) {
      const double moved = x[k] - step * (slope[k] + divergence[k]);
      const double next = clamp(moved - clamp(moved, -step * l1, step * l1), lower, upper);
      feasible[k] = next;
      extrapolated[k] = 2 * next - x[k];
      x[k] += relaxation * (next - x[k]);
    }
  }
}

VECTORISED static void update_slope(primal_dual *it)
{
  const double share = relaxation * it->now.sizes.smooth / (1 + it->now.sizes.smooth);
  const double *product = it->work.gradient.values, *damping = it->work.damping.values,
               *projection = it->projection.values;
  double *slope = it->slope.values;
  const int64_t size = block_local_size(&it->slope);
#pragma omp simd
  for (int64_t k = 0; k < size; k++) slope[k] += share * (product[k] + damping[k] - projection[k] - slope[k]);
}

/* The differences come in the place of the feasible multipliers. */
VECTORISED static void update_p(primal_dual *it, double tv)
{
  const int64_t width = it->P.width, cell = it->setup->e->nonsmooth.axes * width;
  const double step = it->now.sizes.variation;
  for (int64_t j = 0; j < it->X.rows->count; j++)
    for (int64_t column = 0; column < width; column++) {
      double *p = it->P.values + j * cell, *next = it->feasible_P.values + j * cell, square = 0;
      for (int64_t k = column; k < cell; k += width) {
        next[k] = p[k] + step * next[k];
        square += next[k] * next[k];
      }
      const double factor = tv / clamp(sqrt(square), tv, INFINITY);
      for (int64_t k = column; k < cell; k += width) {
        next[k] *= factor;
        p[k] += relaxation * (next[k] - p[k]);
      }
    }
}

static double squared_distance(const block *X, const block *last)
{
  double sum = 0;
  for (int64_t i = 0; last->values && i < X->rows->count; i++)
    sum += pow(block_row(X, i)[0] - last->values[i], 2);
  return sum;
}

/* Halfway to the new value on a logarithmic scale, and by a factor of 4 at most. */
static void move_towards(double wanted, double *size)
{
  if (wanted > 0 && isfinite(wanted)) *size *= clamp(sqrt(wanted / *size), 0.25, 4);
}

/* Under l1 few unknowns move, and their columns alone have a far smaller norm than A has. So they take longer
 * steps, and the others shorter ones. That is safe however they are split, since for any c > 0
 *
 *   |A (u + v)|^2 <= (1 + c) |A u|^2 + (1 + 1 / c) |A v|^2. */
static PetscErrorCode favour_support(primal_dual *it)
{
  const double c = 0.3, l1 = strengths_of(it).l1;
  double support = 0, largest;
  COPIED_BLOCK(metric, &it->setup->metric);
  for (int64_t j = 0; j < metric.rows->count; j++) {
    const double slope = block_row(&it->work.gradient, j)[0] + block_row(&it->work.divergence, j)[0];
    const bool moves = block_row(&it->feasible_X, j)[0] != 0 || fabs(slope) > l1;
    if (!moves) metric.values[j] = INFINITY;
    support += moves;
  }
  TRY(sum_all(metric.rows->comm, 1, &support));
  block_fill(&it->share, 1);
  if (support == 0 || support > (double)metric.rows->size / 4) return OK;
  TRY(largest_eigenvalue(it->setup->e->A, &metric, (uint64_t)it->now.steps, &largest));
  TRY(broadcast_bytes(metric.rows->comm, &largest, sizeof largest));
  const double inside = (1 + c) * margin * largest / it->now.sizes.A_bound;
  for (int64_t j = 0; inside < 0.5 && j < metric.rows->count; j++)
    it->share.values[j] = isinf(metric.values[j]) ? 1 + 1 / c : inside;
  return OK;
}

/* The error after k steps is bounded by (|dx|^2 / T + dx^T Q dx / smooth + |dp|^2 / variation) / k, with dx
 * and dp the distances to the solution. The steps minimise that for the distances that were last travelled.
 * These also show if the bound on Q was too low, since the iterate then swings along the direction missed. */
static PetscErrorCode adapt_steps(primal_dual *it)
{
  enum { PLAIN_X, BOUNDED_X, SMOOTH_X, PLAIN_P, SUMS };
  const strengths s = strengths_of(it);
  step_sizes *sizes = &it->now.sizes;
  double sums[SUMS] = {[PLAIN_P] = squared_distance(&it->feasible_P, &it->last_p)};
  for (int64_t j = 0; j < it->X.rows->count; j++) {
    const double dx = block_row(&it->feasible_X, j)[0] - it->last_x.values[j];
    sums[PLAIN_X] += dx * dx;
    sums[BOUNDED_X] += dx * dx * smooth_bound(it, s, j);
    sums[SMOOTH_X] += dx * (block_row(&it->work.gradient, j)[0] - it->last_slope.values[j]);
  }
  TRY(sum_all(it->X.rows->comm, SUMS, sums));
  const double quotient = sums[SMOOTH_X] / sums[BOUNDED_X];
  move_towards(sqrt(clamp(quotient, 1e-12, 1)), &sizes->smooth);
  if (it->P.values) {
    const double D_norm = it->setup->e->nonsmooth.D_norm, smooth_part = sizes->smooth * sums[BOUNDED_X];
    const double share = smooth_part / (smooth_part + sizes->variation * D_norm * D_norm * sums[PLAIN_X]);
    const double lean =
        0.8 + 1.2 * share; /* below 1 where this step rules T, or it would feed its own growth */
    move_towards(lean * sqrt(sums[PLAIN_P] / sums[PLAIN_X]) / D_norm, &sizes->variation);
  }
  if (sums[BOUNDED_X] > 0 && quotient > 1) {
    sizes->A_bound *= margin * fmin(quotient, 2);
    sizes->L_bound *= margin * fmin(quotient, 2);
  }
  TRY(broadcast_bytes(it->X.rows->comm, sizes, sizeof *sizes));
  if (s.l1 > 0 && it->now.steps > TEST_STEPS) TRY(favour_support(it));
  set_primal_steps(it);
  remember(it, &it->feasible_X, &it->feasible_P);
  it->now.next_adaptation = (int64_t)(adaptation_gap * (double)it->now.steps);
  return OK;
}

/* Scales the differences of the other columns from the first. */
static void scale_probes(double factor, block *X)
{
  for (int64_t i = 0; X->values && i < X->rows->count; i++)
    for (int64_t k = 1; k < X->width; k++)
      block_row(X, i)[k] = block_row(X, i)[0] + factor * (block_row(X, i)[k] - block_row(X, i)[0]);
}

/* A shift near the level of the noise averages the Jacobian over its jumps, and stands out from the errors
 * of a loose solve. It follows the residual, but seldom, since the probes' columns must then settle again. */
static PetscErrorCode adapt_shift(primal_dual *it, bool *changed)
{
  double squares[SPARSE_LANES], *shift = &it->now.sizes.shift;
  TRY(block_dots(&it->work.residual, &it->work.residual, squares));
  TRY(broadcast_bytes(it->X.rows->comm, squares, sizeof *squares));
  const double wanted = probe_share * fmax(1e-9, sqrt(squares[0] / (double)it->setup->e->data));
  *changed = *shift > 2 * wanted || *shift < wanted / 2;
  if (!*changed) return OK;
  block *blocks[] = {&it->X, &it->P, &it->slope};
  for (int i = 0; *shift > 0 && i < LENGTH(blocks); i++) scale_probes(wanted / *shift, blocks[i]);
  *shift = wanted;
  set_probe_projections(it);
  return OK;
}

PetscErrorCode primal_dual_step(primal_dual *it, bool last, optimality *found)
{
  const equations *e = it->setup->e;
  const strengths s = strengths_of(it);
  evaluation *work = &it->work;
  if (it->P.values) TRY(matrix_multiply_transposed(e->nonsmooth.D, &it->P, &work->divergence));
  update_x(it, s.l1);
  TRY(normal_product(e->A, &it->extrapolated, &work->residual, &work->gradient, (double[SPARSE_LANES]){0}));
  TRY(evaluate_damping(e, s, &it->extrapolated, work));
  update_slope(it);
  if (it->P.values) TRY(matrix_multiply(e->nonsmooth.D, &it->extrapolated, &it->feasible_P));
  if (it->P.values) update_p(it, s.tv);

  *found = (optimality){INFINITY, INFINITY};
  if (++it->now.steps % TEST_STEPS && !last) return OK;
  TRY(test(it, &it->feasible_X, &it->feasible_P, found));
  if (last) return OK;
  bool shifted = false;
  if (it->X.width > 1) TRY(adapt_shift(it, &shifted));
  if (shifted) *found = (optimality){INFINITY, INFINITY};
  return it->now.steps >= it->now.next_adaptation ? adapt_steps(it) : OK;
}

/* J z is the finite difference (A x_k - A x_0) / shift. */
PetscErrorCode primal_dual_measure(const primal_dual *it, solution_figures *out)
{
  const equations *e = it->setup->e;
  const block *R = &it->work.residual;
  TRY(measure_solution(e, it->now.target, &it->feasible_X, R, out));
  if (R->width == 1 || it->now.sizes.shift == 0) return OK;
  COPIED_BLOCK(JZ, &it->setup->probes->Z);
  for (int64_t i = 0; i < R->rows->count; i++)
    for (int64_t k = 1; k < R->width; k++)
      block_row(&JZ, i)[k - 1] += (block_row(R, i)[k] - block_row(R, i)[0]) / it->now.sizes.shift;
  return measure_influence(e, it->setup->probes, &JZ, R, out);
}

PetscErrorCode primal_dual_checkpoint(const primal_dual_setup *s, primal_dual *it, store *file)
{
  int64_t width = it->X.width;
  TRY(store_shared(file, "width", &width, sizeof width));
  if (!width) return OK;
  TRY(store_shared(file, "iteration", &it->now, sizeof it->now));
  it->setup = s;
  if (store_reading(file)) TRY(allocate(it, width));
  block *blocks[] = {&it->X, &it->P, &it->slope, &it->last_x, &it->last_p, &it->last_slope, &it->share};
  for (int i = 0; i < LENGTH(blocks); i++)
    if (blocks[i]->width) TRY(store_block(file, "iterate", blocks[i]));
  set_primal_steps(it);
  return OK;
}
