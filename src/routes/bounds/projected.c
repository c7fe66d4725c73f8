/* K is A^T A + alpha L^T L, with A capped, and D is its diagonal. Lengths are |D^(1/2) x| for unknowns and
 * |D^(-1/2) g| for gradients, which no scaling of the columns changes.
 *
 * A row with the cap c has the residual c (a.x - b) + y. The multiplier y is right for the full weight when
 * it is 1 - c^2 times that residual. */
#include "routes/bounds/projected.h"

#include "parallel/random.h"

#include <float.h>

/* While the face changes, a step lowers the gradient on it by this factor. */
#define LOOSE 0.1
/* A step ends when the bounds would undo this many times what it gains. */
#define MOST_UNDONE 2.0
/* A face is left early if it holds less than this part of the violation. */
#define EXHAUSTED 0.3
/* A probe's dof may fall short by about this part. */
#define PROBE_ERROR 0.01

enum {
  MOST_PROBES = 16,
  PROBED_DOF = 1000, /* over all probes, which leaves an error of about 10% in the variance */
  HALVINGS = 40,     /* of a step, at most */
  STALLS = 200,      /* updates of the multipliers that bring them no nearer */
};

typedef struct {
  double *x, *gradient; /* of half the objective */
  double misfit, penalty;
  double change; /* the squared norm of the update that the multipliers are due */
} feasible_point;

typedef struct {
  const projected *p;
  const bounded_pair *pair;
  int64_t n; /* local unknowns */
  feasible_point now, next;
  double *diagonal, *scaling; /* the second is its inverse on the face, and 0 elsewhere */
  double *step, *direction, *curved, *remainder;
  double *multipliers;
  block image_a, image_l, rough;
  double norm; /* of K, scaled, from below */
  double progress;
} projection_state;

/* out = K x - keep A^T c, where image_a holds c before and A x - keep c after. Gives the local parts of the
 * squared norms of that and of L x. */
static PetscErrorCode apply(projection_state *it, double *x, double keep, double *out, double squares[2])
{
  const projected *p = it->p;
  const block X = {p->A->columns, 1, x};
  TRY(pair_poll(it->pair, it->progress));
  it->pair->outcome->iterations++;
  TRY(matrix_step(p->A, &(fused_step){.keep = &keep, .squares = squares}, &X, &it->image_a,
                  &(block){p->A->columns, 1, out}));
  squares[1] = 0;
  if (it->pair->alpha == 0) return OK;
  if (p->L)
    TRY(normal_product(p->L, &X, &it->image_l, &it->rough, &squares[1]));
  else
    squares[1] = dot_product(it->n, x, x);
  add_multiple(it->n, it->pair->alpha, p->L ? it->rough.values : x, out);
  return OK;
}

/* Leaves in image_a the multipliers that the capped rows are due. */
static PetscErrorCode evaluate(projection_state *it, feasible_point *at)
{
  const double *caps = it->p->caps.values, *b = it->pair->b, *y = it->multipliers;
  const int64_t rows = it->p->A->rows->count;
  double squares[3] = {0};
  for (int64_t i = 0; i < rows; i++) it->image_a.values[i] = caps ? caps[i] * b[i] - y[i] : b[i];
  TRY(apply(it, at->x, 1, at->gradient, squares));
  for (int64_t i = 0; caps && i < rows; i++) {
    it->image_a.values[i] *= 1 - caps[i] * caps[i];
    squares[2] += pow(it->image_a.values[i] - y[i], 2);
  }
  TRY(sum_all(it->p->group.comm, 3, squares));
  *at = (feasible_point){at->x, at->gradient, squares[0], it->pair->alpha * squares[1], squares[2]};
  return OK;
}

static void accept_next(projection_state *it)
{
  const feasible_point old = it->now;
  it->now = it->next;
  it->next = old;
}

/* Starts from the best of the guesses, or from the point nearest 0 if they are far worse than that. */
static PetscErrorCode start(projection_state *it)
{
  const bounded_pair *pair = it->pair;
  double best = 0;
  for (int g = -1; g < LENGTH(pair->guesses); g++) {
    if (g >= 0 && !pair->guesses[g]) continue;
    for (int64_t j = 0; j < it->n; j++) it->next.x[j] = pair_clamp(pair, j, g < 0 ? 0 : pair->guesses[g][j]);
    TRY(evaluate(it, &it->next));
    const double objective = it->next.misfit + it->next.penalty;
    if (g >= 0 && !(objective < best)) continue;
    best = g < 0 ? 10 * objective : objective;
    accept_next(it);
  }
  return OK;
}

typedef struct {
  double violation; /* the length of the gradient, less the parts that push against a bound */
  double inside;    /* the same for the unknowns between their bounds */
  double allowed;   /* the violation that shows x to be optimal */
  double changes;   /* unknowns that would join or leave the face */
} optimality;

static bool is_blocked(const projection_state *it, int64_t j)
{
  const double x = it->now.x[j], g = it->now.gradient[j];
  return (g >= 0 && x <= it->pair->lower[j]) || (g <= 0 && x >= it->pair->upper[j]);
}

/* By strong convexity, x is within |g| / floor of the solution, where the floor lies under the eigenvalues of
 * K. Where that cannot show the tolerance, the violation must be at the level of rounding, which a few huge
 * terms are not allowed to set. */
static PetscErrorCode assess(const projection_state *it, optimality *out)
{
  enum { SCALED, INSIDE, PLAIN_VIOLATION, SIZE, PLAIN_SIZE, LOGS, TERMS, CHANGES, SUMS };
  const projected *p = it->p;
  double sums[SUMS] = {0};
  for (int64_t j = 0; j < it->n; j++) {
    const bool blocked = is_blocked(it, j);
    const double x = it->now.x[j], g = blocked ? 0 : it->now.gradient[j];
    const double scaled = it->diagonal[j] > 0 ? g * g / it->diagonal[j] : 0;
    sums[SCALED] += scaled;
    sums[PLAIN_VIOLATION] += g * g;
    sums[INSIDE] += pair_is_inside(it->pair, j, x) ? scaled : 0;
    sums[SIZE] += it->diagonal[j] * x * x;
    sums[PLAIN_SIZE] += x * x;
    const bool counts = !p->even && it->diagonal[j] * x * x > 0;
    sums[LOGS] += counts ? log(it->diagonal[j] * x * x) : 0;
    sums[TERMS] += counts;
    sums[CHANGES] += it->diagonal[j] > 0 && blocked == (it->scaling[j] > 0);
  }
  TRY(sum_all(it->p->group.comm, SUMS, sums));
  if (sums[TERMS])
    sums[SIZE] = fmin(sums[SIZE], UNEVEN * UNEVEN * sums[TERMS] * exp(sums[LOGS] / sums[TERMS]));
  const double size = sqrt(sums[SIZE]) + sqrt(it->now.misfit);
  const double floor = p->even ? eigenvalue_bound(&p->whole, it->pair->alpha) : 0;
  *out = (optimality){sqrt(sums[SCALED]), sqrt(sums[INSIDE]),
                      16 * DBL_EPSILON * it->norm * p->cancellation * size, sums[CHANGES]};
  if (sums[PLAIN_VIOLATION] > 0)
    out->allowed =
        fmax(out->allowed, out->violation * p->tol * floor * sqrt(sums[PLAIN_SIZE] / sums[PLAIN_VIOLATION]));
  return OK;
}

/* Advances conjugate gradients by `length`. Gives the local parts of the squared remainder, and of the
 * squared length by which the step overshoots the bounds. */
VECTORISED static void move(projection_state *it, double length, double sums[2])
{
  const double *x = it->now.x, *lower = it->pair->lower, *upper = it->pair->upper;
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
  sums[0] = left;
  sums[1] = overshoot;
}

/* Gives the local part of the new direction's squared length. */
VECTORISED static double turn(projection_state *it, double keep)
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

/* Conjugate gradients on the face. All of this is summed over the group. */
typedef struct {
  double remainder, overshoot; /* squared lengths */
  double gain;                 /* g^T K^-1 g, from below */
  double keep;                 /* of the last direction, in the next */
  bool ended;                  /* no product is left, or no curvature */
} cg_state;

static PetscErrorCode cg_move(projection_state *it, double length, cg_state *cg)
{
  double sums[2];
  move(it, length, sums);
  TRY(sum_all(it->p->group.comm, 2, sums));
  cg->remainder = sums[0];
  cg->overshoot = sums[1];
  cg->ended = (double)it->pair->outcome->iterations >= it->p->max_products;
  return OK;
}

/* For the step that zeroes the gradient g. */
static PetscErrorCode cg_start(projection_state *it, const double *g, cg_state *cg)
{
  *cg = (cg_state){0};
  for (int64_t j = 0; j < it->n; j++) it->step[j] = it->direction[j] = 0;
  for (int64_t j = 0; j < it->n; j++) it->remainder[j] = -g[j];
  return cg_move(it, 0, cg);
}

static PetscErrorCode cg_advance(projection_state *it, cg_state *cg)
{
  double squares[3];
  const double left = cg->remainder, length_squared = turn(it, cg->keep);
  TRY(apply(it, it->direction, 0, it->curved, squares));
  squares[2] = length_squared;
  TRY(sum_all(it->p->group.comm, 3, squares));
  const double curvature = squares[0] + it->pair->alpha * squares[1];
  cg->ended = !(curvature > DBL_EPSILON * DBL_EPSILON * squares[2]);
  if (cg->ended) return OK;
  it->norm = fmax(it->norm, curvature / squares[2]);
  TRY(cg_move(it, left / curvature, cg));
  cg->gain += left * left / curvature;
  cg->keep = cg->remainder / left;
  return OK;
}

/* Until the remainder is down to `goal`, or until the bounds would undo much more than the step gains. */
static PetscErrorCode find_step(projection_state *it, double goal)
{
  cg_state cg;
  TRY(cg_start(it, it->now.gradient, &cg));
  while (!cg.ended && cg.remainder > goal * goal && cg.overshoot <= MOST_UNDONE * cg.gain)
    TRY(cg_advance(it, &cg));
  return OK;
}

/* Halves the projected step until it lowers the objective. For a quadratic, the mean of the slopes at both
 * ends gives the change exactly, without cancellation. *fraction is 0 if no step does. */
static PetscErrorCode line_search(projection_state *it, double *fraction)
{
  for (int halving = 0; halving < HALVINGS; halving++) {
    *fraction = ldexp(1, -halving);
    double slopes[2] = {0};
    for (int64_t j = 0; j < it->n; j++)
      it->next.x[j] = pair_clamp(it->pair, j, it->now.x[j] + *fraction * it->step[j]);
    TRY(evaluate(it, &it->next));
    for (int64_t j = 0; j < it->n; j++) {
      const double moved = it->next.x[j] - it->now.x[j];
      slopes[0] += moved * it->now.gradient[j];
      slopes[1] += moved * it->next.gradient[j];
    }
    TRY(sum_all(it->p->group.comm, 2, slopes));
    if (slopes[0] == 0) break;
    if (slopes[0] < 0 && slopes[1] < -0.99 * slopes[0]) {
      accept_next(it);
      return OK;
    }
  }
  *fraction = 0;
  return OK;
}

static PetscErrorCode iterate(projection_state *it, bool *converged)
{
  double reduction = LOOSE, fraction = 1, least_change = INFINITY, first_violation = 0;
  TRY(start(it));
  for (int stalls = 0, failures = 0; stalls < STALLS && failures < 2;) {
    optimality s;
    TRY(assess(it, &s));
    memcpy(it->pair->x, it->now.x, (size_t)it->n * sizeof *it->now.x);
    const double change = sqrt(it->now.change);
    *converged = s.violation <= s.allowed && change <= s.allowed;
    if (*converged || (double)it->pair->outcome->iterations >= it->p->max_products || !isfinite(s.violation))
      break;
    first_violation = fmax(first_violation, s.violation);
    it->progress =
        fmax(it->progress, fmin(1, log(first_violation / s.violation) / log(first_violation / s.allowed)));
    const double enough = fmax(s.allowed, change / 10);
    if (s.violation <= enough) {
      stalls = change < least_change / 2 ? 0 : stalls + 1;
      if (!stalls) least_change = change;
      TRY(evaluate(it, &it->now));
      memcpy(it->multipliers, it->image_a.values, (size_t)it->image_a.rows->count * sizeof *it->multipliers);
      TRY(evaluate(it, &it->now));
      continue;
    }
    /* After a step that the bounds cut short, freeing more unknowns would lead to a zigzag. */
    const bool frees = fraction == 1 || fraction == 0 || s.inside < EXHAUSTED * s.violation;
    for (int64_t j = 0; j < it->n; j++)
      it->scaling[j] =
          it->diagonal[j] > 0 && (frees ? !is_blocked(it, j) : pair_is_inside(it->pair, j, it->now.x[j]))
              ? 1 / it->diagonal[j]
              : 0;
    reduction = s.changes ? LOOSE : reduction * reduction * LOOSE;
    TRY(find_step(it, fmax(enough / 2, reduction * (frees ? s.violation : s.inside))));
    TRY(line_search(it, &fraction));
    failures = fraction == 0 ? failures + 1 : 0;
  }
  return OK;
}

/* Makes the face that of the unknowns between their bounds. Gives the penalty's mean share of its diagonal,
 * which stands for the least eigenvalue of the scaled K. */
static PetscErrorCode enter_face(projection_state *it, double *share)
{
  double sums[2] = {0};
  for (int64_t j = 0; j < it->n; j++) {
    const bool free = it->diagonal[j] > 0 && pair_is_inside(it->pair, j, it->now.x[j]);
    it->scaling[j] = free ? 1 / it->diagonal[j] : 0;
    sums[0] += it->scaling[j] * it->pair->alpha * (it->p->L ? it->p->squares_l.values[j] : 1);
    sums[1] += free;
  }
  TRY(sum_all(it->p->group.comm, 2, sums));
  *share = sums[0] / fmax(1, sums[1]);
  return OK;
}

/* For data z of unit noise, the fit y on the face has the variance as its mean square, and z^T A y has the
 * mean dof (Hutchinson, 1989). A probe with more degrees of freedom scatters less, so fewer are needed. */
static PetscErrorCode probe_face(projection_state *it, bool *converged)
{
  double share, dof = 0, variance = 0;
  int probes = 0;
  TRY(enter_face(it, &share));
  for (; *converged && probes < MOST_PROBES && dof < PROBED_DOF; probes++) {
    cg_state cg;
    random_fill(&it->image_a, random_sign, it->p->stream, probes);
    TRY(PetscArrayzero(it->next.x, it->n));
    TRY(apply(it, it->next.x, 1, it->next.gradient, (double[2]){0}));
    TRY(cg_start(it, it->next.gradient, &cg));
    while (!cg.ended && cg.remainder > PROBE_ERROR * share * cg.gain) TRY(cg_advance(it, &cg));
    *converged = !cg.ended;
    dof += cg.gain;
    variance += dot_product(it->n, it->step, it->step);
  }
  TRY(sum_all(it->p->group.comm, 1, &variance));
  it->pair->outcome->dof = dof / probes;
  it->pair->outcome->variance = variance / probes;
  return OK;
}

PetscErrorCode projected_solve(void *context, const bounded_pair *pair)
{
  const projected *p = context;
  const int64_t n = p->A->columns->count, m = p->A->rows->count, rows_l = p->L ? p->L->rows->count : 0;
  projection_state it = {p, pair, n, .rough = {p->A->columns, .width = 1}, .norm = 1};
  double **vectors[] = {&it.now.x,    &it.now.gradient, &it.next.x,      &it.next.gradient,
                        &it.diagonal, &it.scaling,      &it.step,        &it.direction,
                        &it.curved,   &it.remainder,    &it.rough.values};
  SCRATCH(double, room, LENGTH(vectors) * n + 1);
  SCRATCH(double, images, 2 * m + rows_l + 1);
  for (int v = 0; v < LENGTH(vectors); v++) *vectors[v] = room + v * n;
  it.image_a = (block){p->A->rows, 1, images};
  it.image_l = (block){p->L ? p->L->rows : NULL, 1, images + m};
  it.multipliers = images + m + rows_l;
  for (int64_t j = 0; j < n; j++)
    it.diagonal[j] = p->squares_a.values[j] + pair->alpha * (p->L ? p->squares_l.values[j] : 1);

  bool converged = false;
  TRY(iterate(&it, &converged));
  pair->outcome->dof = NAN;
  if (converged && pair->wants_variance) TRY(probe_face(&it, &converged));
  pair->outcome->converged = converged && p->least_alpha <= pair->alpha && pair->alpha <= p->most_alpha;
  return OK;
}
