/* K is A^T A + alpha L^T L, with A capped, and D is its diagonal. Lengths are |D^(1/2) x| for unknowns and
 * |D^(-1/2) g| for gradients, which no scaling of the columns changes.
 *
 * A row with the cap c has the residual c (a.x - b) + y. The multiplier y is right for the full weight when
 * it is 1 - c^2 times that residual. */
#include "routes/bounds/projected.h"

#include "linalg/blas.h"

#include <float.h>

/* While the face changes, a step lowers the gradient on it by this factor. */
#define LOOSE 0.1
/* A step ends when the bounds would undo this many times what it gains. */
#define MOST_UNDONE 2.0
/* A face is left early if it holds less than this part of the violation. */
#define EXHAUSTED 0.3

enum {
  HALVINGS = 40, /* of a step, at most */
  STALLS = 200,  /* updates of the multipliers that bring them no nearer */
};

/* A feasible point, and what is known there. */
typedef struct {
  double *x, *gradient; /* of half the objective */
  double misfit, penalty;
  double change; /* the squared norm of the update that the multipliers are due */
} point;

typedef struct {
  const projected *p;
  const bounded_task *task;
  int64_t n, products; /* local unknowns; products with K so far */
  point now, next;
  double *diagonal, *scaling; /* the second is its inverse on the face, and 0 elsewhere */
  double *step, *direction, *curved, *remainder;
  block image_a, image_l, rough, multipliers, updates;
  double norm; /* of K, scaled, from below */
} iteration;

static PetscErrorCode sum(const iteration *it, int count, double *values)
{
  return sum_all(matrix_comm(it->p->A), count, values);
}

/* out = A^T (A x - b) + alpha L^T L x, or K x if there is no b. Gives the local parts of the two squared
 * norms and of the multipliers' update. */
static PetscErrorCode apply(iteration *it, const double *x, const double *b, double *out, double squares[3])
{
  const projected *p = it->p;
  const block X = {p->A->columns, 1, (double *)x};
  block Z = {p->A->columns, 1, out};
  double *image = it->image_a.values;
  squares[0] = squares[1] = squares[2] = 0;
  it->products++;
  if (p->caps.values) {
    TRY(matrix_multiply(p->A, &X, &it->image_a));
    for (int64_t i = 0; i < p->A->rows->count; i++) {
      const double cap = p->caps.values[i], y = b ? it->multipliers.values[i] : 0;
      const double own = cap * (image[i] - (b ? b[i] : 0)), residual = own + y;
      const double update = it->updates.values[i] = (1 - cap * cap) * own - cap * cap * y;
      squares[0] += residual * residual, squares[2] += update * update;
      image[i] = cap * residual;
    }
    TRY(matrix_multiply_transposed(p->A, &it->image_a, &Z));
  } else {
    if (b) memcpy(image, b, (size_t)p->A->rows->count * sizeof *b);
    TRY(matrix_step(p->A, &(fused_step){.keep = &(double){b != NULL}, .squares = squares}, &X, &it->image_a,
                    &Z));
  }
  if (it->task->alpha == 0) return OK;
  if (p->L)
    TRY(normal_product(p->L, &X, &it->image_l, &it->rough, &squares[1]));
  else
    squares[1] = dot_product(it->n, x, x);
  add_multiple(it->n, it->task->alpha, p->L ? it->rough.values : x, out);
  return OK;
}

static PetscErrorCode evaluate(iteration *it, point *at)
{
  double squares[3];
  TRY(apply(it, at->x, it->task->b, at->gradient, squares));
  TRY(sum(it, 3, squares));
  at->misfit = squares[0], at->penalty = it->task->alpha * squares[1], at->change = squares[2];
  return OK;
}

static void accept_next(iteration *it)
{
  const point old = it->now;
  it->now = it->next, it->next = old;
}

/* Starts from the best of the guesses, or from the point nearest 0 if they are far worse than that. */
static PetscErrorCode start(iteration *it)
{
  const bounded_task *task = it->task;
  const double *guesses[] = {NULL, task->x, task->neighbour};
  double best = 0;
  for (int g = 0; g < 2 + (task->neighbour != NULL); g++) {
    for (int64_t j = 0; j < it->n; j++) it->next.x[j] = task_clamp(task, j, g ? guesses[g][j] : 0);
    TRY(evaluate(it, &it->next));
    const double objective = it->next.misfit + it->next.penalty;
    if (g && !(objective < best)) continue;
    best = g ? objective : 10 * objective;
    accept_next(it);
  }
  return OK;
}

typedef struct {
  double violation; /* the length of the gradient, less the parts that push against a bound */
  double inside;    /* the same for the unknowns between their bounds */
  double allowed;   /* the violation that shows x to be optimal */
  double changes;   /* unknowns that would join or leave the face */
} standing;

static bool is_blocked(const iteration *it, int64_t j)
{
  const double x = it->now.x[j], g = it->now.gradient[j];
  return (g >= 0 && x <= it->task->lower[j]) || (g <= 0 && x >= it->task->upper[j]);
}

static bool is_inside(const iteration *it, int64_t j)
{
  return it->task->lower[j] < it->now.x[j] && it->now.x[j] < it->task->upper[j];
}

/* By strong convexity, x is within |g| / floor of the solution, where the floor lies under the eigenvalues of
 * K. Where that cannot show the tolerance, the violation must be at the level of rounding, which a few huge
 * terms are not allowed to set. */
static PetscErrorCode assess(const iteration *it, standing *out)
{
  enum { SCALED, INSIDE, PLAIN_VIOLATION, SIZE, PLAIN_SIZE, LOGS, TERMS, CHANGES, SUMS };
  const projected *p = it->p;
  double sums[SUMS] = {0};
  for (int64_t j = 0; j < it->n; j++) {
    const bool blocked = is_blocked(it, j);
    const double x = it->now.x[j], g = blocked ? 0 : it->now.gradient[j];
    const double scaled = it->diagonal[j] > 0 ? g * g / it->diagonal[j] : 0;
    sums[SCALED] += scaled, sums[PLAIN_VIOLATION] += g * g;
    sums[INSIDE] += is_inside(it, j) ? scaled : 0;
    sums[SIZE] += it->diagonal[j] * x * x, sums[PLAIN_SIZE] += x * x;
    if (!p->even && it->diagonal[j] * x * x > 0) sums[LOGS] += log(it->diagonal[j] * x * x), sums[TERMS]++;
    sums[CHANGES] += it->diagonal[j] > 0 && blocked == (it->scaling[j] > 0);
  }
  TRY(sum(it, SUMS, sums));
  if (sums[TERMS])
    sums[SIZE] = fmin(sums[SIZE], UNEVEN * UNEVEN * sums[TERMS] * exp(sums[LOGS] / sums[TERMS]));
  const double alpha = it->task->alpha, size = sqrt(sums[SIZE]) + sqrt(it->now.misfit);
  const double floor = !p->even ? 0 : p->L ? p->lowest * fmin(1, alpha / p->balance) : alpha;
  *out = (standing){sqrt(sums[SCALED]), sqrt(sums[INSIDE]),
                    16 * DBL_EPSILON * it->norm * p->cancellation * size, sums[CHANGES]};
  if (sums[PLAIN_VIOLATION] > 0)
    out->allowed =
        fmax(out->allowed, out->violation * p->tol * floor * sqrt(sums[PLAIN_SIZE] / sums[PLAIN_VIOLATION]));
  return OK;
}

/* Advances conjugate gradients by `length`. Gives the local parts of the squared remainder, and of the
 * squared length by which the step overshoots the bounds. */
VECTORISED static void move(iteration *it, double length, double sums[2])
{
  const double *x = it->now.x, *lower = it->task->lower, *upper = it->task->upper;
  const double *direction = it->direction, *curved = it->curved, *scaling = it->scaling,
               *diagonal = it->diagonal;
  double *step = it->step, *remainder = it->remainder, left = 0, overshoot = 0;
#pragma omp simd reduction(+ : left, overshoot)
  for (int64_t j = 0; j < it->n; j++) {
    step[j] += length * direction[j];
    remainder[j] -= length * curved[j];
    const double below = lower[j] - (x[j] + step[j]), above = x[j] + step[j] - upper[j];
    const double beyond = below > 0 ? below : above > 0 ? above : 0;
    left += scaling[j] * remainder[j] * remainder[j];
    overshoot += diagonal[j] * beyond * beyond;
  }
  sums[0] = left, sums[1] = overshoot;
}

/* Gives the local part of the new direction's squared length. */
VECTORISED static double turn(iteration *it, double keep)
{
  const double *remainder = it->remainder, *scaling = it->scaling, *diagonal = it->diagonal;
  double *direction = it->direction, square = 0;
#pragma omp simd reduction(+ : square)
  for (int64_t j = 0; j < it->n; j++) {
    direction[j] = scaling[j] * remainder[j] + keep * direction[j];
    square += diagonal[j] * direction[j] * direction[j];
  }
  return square;
}

/* Conjugate gradients on the face, until the remainder is down to `goal`, or until the bounds would undo much
 * more than the step gains. */
static PetscErrorCode find_step(iteration *it, double goal)
{
  double sums[2], gain = 0, keep = 0;
  for (int64_t j = 0; j < it->n; j++)
    it->step[j] = it->direction[j] = 0, it->remainder[j] = -it->now.gradient[j];
  move(it, 0, sums);
  TRY(sum(it, 2, sums));
  while (sums[0] > goal * goal && sums[1] <= MOST_UNDONE * gain && it->products < it->p->max_products) {
    double squares[3];
    const double left = sums[0], length_squared = turn(it, keep);
    TRY(apply(it, it->direction, NULL, it->curved, squares));
    squares[2] = length_squared;
    TRY(sum(it, 3, squares));
    const double curvature = squares[0] + it->task->alpha * squares[1];
    if (!(curvature > DBL_EPSILON * DBL_EPSILON * squares[2])) break;
    it->norm = fmax(it->norm, curvature / squares[2]);
    move(it, left / curvature, sums);
    TRY(sum(it, 2, sums));
    gain += left * left / curvature;
    keep = sums[0] / left;
  }
  return OK;
}

/* Halves the projected step until it lowers the objective. For a quadratic, the mean of the slopes at both
 * ends gives the change exactly, without cancellation. *fraction is 0 if no step does. */
static PetscErrorCode search(iteration *it, double *fraction)
{
  for (int halving = 0; halving < HALVINGS; halving++) {
    *fraction = ldexp(1, -halving);
    double slopes[2] = {0};
    for (int64_t j = 0; j < it->n; j++)
      it->next.x[j] = task_clamp(it->task, j, it->now.x[j] + *fraction * it->step[j]);
    TRY(evaluate(it, &it->next));
    for (int64_t j = 0; j < it->n; j++) {
      const double moved = it->next.x[j] - it->now.x[j];
      slopes[0] += moved * it->now.gradient[j], slopes[1] += moved * it->next.gradient[j];
    }
    TRY(sum(it, 2, slopes));
    if (slopes[0] == 0) break;
    if (slopes[0] < 0 && slopes[1] < -0.99 * slopes[0]) {
      accept_next(it);
      return OK;
    }
  }
  *fraction = 0;
  return OK;
}

static PetscErrorCode update_multipliers(iteration *it)
{
  TRY(evaluate(it, &it->now));
  block_add(1, &it->updates, &it->multipliers);
  return evaluate(it, &it->now);
}

static PetscErrorCode iterate(iteration *it, bool *converged)
{
  double reduction = LOOSE, fraction = 1, least_change = INFINITY;
  TRY(start(it));
  for (int stalls = 0, failures = 0; stalls < STALLS && failures < 2;) {
    standing s;
    TRY(assess(it, &s));
    const double change = sqrt(it->now.change);
    *converged = s.violation <= s.allowed && change <= s.allowed;
    if (*converged || it->products >= it->p->max_products || !isfinite(s.violation)) break;
    const double enough = fmax(s.allowed, change / 10);
    if (s.violation <= enough) {
      stalls = change < least_change / 2 ? 0 : stalls + 1;
      if (!stalls) least_change = change;
      TRY(update_multipliers(it));
      continue;
    }
    /* After a step that the bounds cut short, freeing more unknowns would lead to a zigzag. */
    const bool frees = fraction == 1 || fraction == 0 || s.inside < EXHAUSTED * s.violation;
    for (int64_t j = 0; j < it->n; j++)
      it->scaling[j] =
          it->diagonal[j] > 0 && (frees ? !is_blocked(it, j) : is_inside(it, j)) ? 1 / it->diagonal[j] : 0;
    reduction = s.changes ? LOOSE : reduction * reduction * LOOSE;
    TRY(find_step(it, fmax(enough / 2, reduction * (frees ? s.violation : s.inside))));
    TRY(search(it, &fraction));
    failures = fraction == 0 ? failures + 1 : 0;
  }
  return OK;
}

PetscErrorCode projected_solve(const projected *p, bounded_task *task)
{
  const int64_t n = p->A->columns->count;
  iteration it = {.p = p, .task = task, .n = n, .norm = 1};
  double **vectors[] = {&it.now.x,   &it.now.gradient, &it.next.x,    &it.next.gradient, &it.diagonal,
                        &it.scaling, &it.step,         &it.direction, &it.curved,        &it.remainder};
  SCRATCH(double, room, LENGTH(vectors) * n + 1);
  SCRATCH_BLOCK(image_a, p->A->rows, 1);
  SCRATCH_BLOCK(image_l, p->L ? p->L->rows : p->A->columns, p->L != NULL);
  SCRATCH_BLOCK(rough, p->A->columns, p->L != NULL);
  SCRATCH_BLOCK(multipliers, p->A->rows, p->caps.width);
  SCRATCH_BLOCK(updates, p->A->rows, p->caps.width);
  it.image_a = image_a, it.image_l = image_l, it.rough = rough, it.multipliers = multipliers,
  it.updates = updates;
  for (int v = 0; v < LENGTH(vectors); v++) *vectors[v] = room + v * n;
  for (int64_t j = 0; j < n; j++)
    it.diagonal[j] = block_row(&p->diagonals, j)[0] + task->alpha * block_row(&p->diagonals, j)[1];

  TRY(iterate(&it, &task->converged));
  memcpy(task->x, it.now.x, (size_t)n * sizeof *task->x);
  task->dof = NAN;
  task->converged &= p->least_alpha <= task->alpha && task->alpha <= p->most_alpha;
  return OK;
}
