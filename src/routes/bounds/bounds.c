/* Rounds of two steps. All processes together find every solution's gradient from A and L themselves, and
 * check the optimality conditions. Then groups of processes each correct their share of the solutions that
 * failed. */
#include "routes/bounds.h"

#include "parallel/redistribute.h"
#include "routes/bounds/quadratic.h"
#include "routes/stacked/survey.h"

#include <float.h>

enum { BATCH_ENTRIES = 1 << 21 /* of each block, on each process */ };

typedef struct {
  stack stack;
  const demand *d;
  const block *B, *lower, *upper;
  hessian hessian;
  quadratic quadratic;
  block group_lower, group_upper;
} bounded;

typedef struct {
  double violation, allowed; /* the norm of the projected gradient, and its limit */
  double objective;
  bool open; /* another correction is due */
} standing;

/* Some consecutive pairs. */
typedef struct {
  selection pairs;
  block X, G; /* solutions, and half their gradients */
  standing *standings;
  bounded_outcome *outcomes;
} batch;

/* The scaled sums are in units that give every column of the stack, before centring, a norm of 1. */
enum { RESIDUAL_SUM, PENALTY_SUM, VIOLATION_SUM, SIZE_SUM, SCALED_VIOLATION, SCALED_SIZE, TRACE, SUMS };

static double squared_column_norm(const stack *s, int64_t j, double alpha)
{
  const double *diagonals = block_row(&s->diagonals, j), uncentred = s->e->column_norms.values[j];
  return fmax(diagonals[0], uncentred * uncentred) + alpha * diagonals[1];
}

static PetscErrorCode find_gradients(const bounded *p, batch *b, double *sums)
{
  const int64_t width = b->pairs.count;
  const stack *s = &p->stack;
  SCRATCH(double, keep, width);
  SCRATCH_BLOCK(residual, s->A->rows, width);
  SCRATCH_BLOCK(image, s->L->rows, width);
  SCRATCH_BLOCK(rough, s->A->columns, width);
  for (int64_t t = 0; t < width; t++) {
    keep[t] = 1;
    block_copy_columns(p->B, b->pairs.targets[t], 1, &residual, t);
  }
  TRY(matrix_step(s->A, &(fused_step){.keep = keep, .squares = sums + RESIDUAL_SUM * width}, &b->X, &residual,
                  &b->G));
  TRY(normal_product(s->L, &b->X, &image, &rough, sums + PENALTY_SUM * width));
  for (int64_t j = 0; j < b->X.rows->count; j++)
    for (int64_t t = 0; t < width; t++) {
      const double x = block_row(&b->X, j)[t];
      const double g = block_row(&b->G, j)[t] += b->pairs.points[t].alpha * block_row(&rough, j)[t];
      const bool blocked = g > 0 ? x <= p->lower->values[j] : x >= p->upper->values[j];
      const double violation = blocked ? 0 : g * g,
                   column = squared_column_norm(s, j, b->pairs.points[t].alpha);
      sums[VIOLATION_SUM * width + t] += violation;
      sums[SIZE_SUM * width + t] += x * x;
      sums[SCALED_VIOLATION * width + t] += column > 0 ? violation / column : 0;
      sums[SCALED_SIZE * width + t] += column * x * x;
      sums[TRACE * width + t] += column;
    }
  return sum_all(matrix_comm(s->A), SUMS * width, sums);
}

/* The violation over what rounding alone would leave. Columns are scaled first, or a large one would hide
 * what is wrong in a small one. */
static double above_rounding(const stack *s, double alpha, const double *sums, int64_t stride)
{
  const double n = (double)s->A->columns->size;
  const double scaled_norm = fmax(1, stack_norm(&s->facts, alpha) * n / sums[TRACE * stride]);
  const double size = sqrt(sums[SCALED_SIZE * stride]) + sqrt(sums[RESIDUAL_SUM * stride]);
  return sqrt(sums[SCALED_VIOLATION * stride]) / (16 * DBL_EPSILON * scaled_norm * size);
}

/* By strong convexity x is within violation / floor of the solution. Where that cannot show the tolerance,
 * the violation must be at the level of rounding. A solution that stops improving is given up. */
static PetscErrorCode check_optimality(const bounded *p, batch *b, int round, bool *any_open)
{
  const int64_t width = b->pairs.count;
  const stack *s = &p->stack;
  SCRATCH(double, sums, SUMS *width);
  TRY(find_gradients(p, b, sums));
  *any_open = false;
  for (int64_t t = 0; t < width; t++) {
    const double alpha = b->pairs.points[t].alpha, size = sqrt(sums[SIZE_SUM * width + t]);
    const double residual = sums[RESIDUAL_SUM * width + t], penalty = sums[PENALTY_SUM * width + t];
    const double violation = sqrt(sums[VIOLATION_SUM * width + t]);
    const double rounding = violation > 0 ? violation / above_rounding(s, alpha, sums + t, width) : 0;
    const standing before = b->standings[t];
    standing now = {.violation = violation,
                    .allowed = fmax(p->d->tol * stack_floor(s, alpha) * size, rounding),
                    .objective = residual + alpha * penalty};
    const bool improving = !round || now.violation < before.violation / 2 || now.objective < before.objective;
    now.open = now.violation > now.allowed && improving && round < 3 + s->max_iterations / 500;
    *any_open |= now.open;
    b->standings[t] = now;
    b->outcomes[t] = (bounded_outcome){residual, penalty, NAN, now.violation <= now.allowed};
  }
  return OK;
}

/* The columns that each group works on: runs of consecutive pairs, each contiguous on the group's
 * processes. */
typedef struct {
  int64_t *starts, first, count;
  double *x, *gradients;
} share;

static void share_destroy(share *s)
{
  free_scratch(&s->starts);
  free_scratch(&s->x);
  free_scratch(&s->gradients);
}

static view share_view(const hessian *h, const share *s, double *values)
{
  const layout *l = h->columns;
  return (view){
      .rows = {.size = l->size, .parts = l->processes, .period = 1, .starts = l->starts, .stride = 1},
      .columns = {.size = s->starts[h->group.count],
                  .parts = h->group.count,
                  .period = l->processes,
                  .starts = s->starts,
                  .stride = l->count},
      .values = values};
}

/* Every group gets about as many open pairs; or, if there are none, as many pairs. */
static PetscErrorCode deal_out(const hessian *h, const batch *b, share *s)
{
  const int groups = h->group.count;
  int64_t open = 0;
  for (int64_t t = 0; t < b->pairs.count; t++) open += b->standings[t].open;
  NEW(s->starts, groups + 1);
  for (int64_t g = 1, t = 0, seen = 0; g <= groups; g++) {
    while (seen < even_start(open ? open : b->pairs.count, groups, g))
      seen += b->standings[t++].open || !open;
    s->starts[g] = g < groups ? t : b->pairs.count;
  }
  s->first = s->starts[h->group.index];
  s->count = s->starts[h->group.index + 1] - s->first;
  NEW(s->x, s->count * h->columns->count + 1);
  NEW(s->gradients, s->count * h->columns->count + 1);
  TRY(redistribute(h->group.parent, view_of_block(&b->X), share_view(h, s, s->x)));
  return redistribute(h->group.parent, view_of_block(&b->G), share_view(h, s, s->gradients));
}

static PetscErrorCode correct(bounded *p, batch *b, int round)
{
  const hessian *h = &p->hessian;
  SCOPED(share_destroy) share s = {0};
  TRY(deal_out(h, b, &s));
  for (int64_t t = s.first, at = 0; t < s.first + s.count; t++, at += h->columns->count) {
    const standing *now = &b->standings[t];
    if (!now->open) continue;
    const bool follows = !round && t > s.first && b->pairs.targets[t] == b->pairs.targets[t - 1];
    const correction c = {s.gradients + at, follows ? s.x + at - h->columns->count : NULL, now->violation,
                          now->allowed};
    TRY(hessian_set(&p->hessian, b->pairs.points[t].alpha));
    TRY(quadratic_correct(&p->quadratic, &c, s.x + at));
  }
  return redistribute(h->group.parent, share_view(h, &s, s.x), view_of_block(&b->X));
}

static PetscErrorCode count_freedom(bounded *p, batch *b)
{
  const hessian *h = &p->hessian;
  SCOPED(share_destroy) share s = {0};
  SCRATCH(double, dof, b->pairs.count);
  TRY(deal_out(h, b, &s));
  for (int64_t t = s.first, at = 0; t < s.first + s.count; t++, at += h->columns->count) {
    TRY(hessian_set(&p->hessian, b->pairs.points[t].alpha));
    TRY(hessian_free_dof(h, p->group_lower.values, s.x + at, p->group_upper.values, &dof[t]));
  }
  TRY(sum_all(h->group.parent, b->pairs.count, dof));
  for (int64_t t = 0; t < b->pairs.count; t++) b->outcomes[t].dof = dof[t];
  return OK;
}

static PetscErrorCode solve_batch(bounded *p, selection pairs, block *X, int64_t first,
                                  bounded_outcome *outcomes)
{
  SCRATCH(standing, standings, pairs.count);
  SCRATCH_BLOCK(solutions, X->rows, pairs.count);
  SCRATCH_BLOCK(gradients, X->rows, pairs.count);
  for (int64_t j = 0; j < X->rows->count; j++)
    for (int64_t t = 0; t < pairs.count; t++)
      block_row(&solutions, j)[t] =
          fmin(fmax(block_row(X, j)[first + t], p->lower->values[j]), p->upper->values[j]);
  batch b = {pairs, solutions, gradients, standings, outcomes};
  for (int round = 0;; round++) {
    bool any_open;
    TRY(check_optimality(p, &b, round, &any_open));
    if (!any_open) break;
    TRY(correct(p, &b, round));
  }
  block_copy_columns(&solutions, 0, pairs.count, X, first);
  return p->hessian.gram_a ? count_freedom(p, &b) : OK;
}

PetscErrorCode bounded_solve(const equations *e, const block *B, const block *lower, const block *upper,
                             const demand *d, const selection *wanted, block *X, bounded_outcome *outcomes)
{
  bounded p = {.d = d, .B = B, .lower = lower, .upper = upper};
  TRY(stack_create_surveyed(e, d, &p.stack));
  TRY(hessian_create(&p.stack, d, wanted->count, &p.hessian));
  TRY(block_regroup(lower, p.hessian.columns, &p.group_lower));
  TRY(block_regroup(upper, p.hessian.columns, &p.group_upper));
  TRY(quadratic_create(&p.hessian, p.group_lower.values, p.group_upper.values, p.stack.max_iterations,
                       &p.quadratic));

  const int64_t longest = max64(X->rows->size, max64(e->A->rows->size, p.stack.L->rows->size));
  const int64_t width =
      max64(p.hessian.group.count, min64(4096, (int64_t)BATCH_ENTRIES * X->rows->processes / longest));
  for (int64_t first = 0; first < wanted->count; first += width) {
    const selection pairs = {min64(width, wanted->count - first), wanted->targets + first,
                             wanted->points + first};
    TRY(solve_batch(&p, pairs, X, first, outcomes + first));
  }
  TRY(quadratic_destroy(&p.quadratic));
  block_destroy(&p.group_lower), block_destroy(&p.group_upper);
  TRY(hessian_destroy(&p.hessian));
  return stack_destroy(&p.stack);
}
