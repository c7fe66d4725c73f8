/* Where rows are alike, the centre is their mean. Otherwise subtracting the mean would reduce a heavily
 * weighted row to a rounding error that outweighs the light rows, or add a large row to the small ones. So
 * Householder reflections eliminate the intercept instead.
 *
 * Let u hold the roots of the weights, and p be one row. The reflection along u + |u| e_p takes u to a
 * multiple of e_p, and any other weighted row u_i a_i to u_i (a_i - centre), where
 *
 *   centre = mean + share (a_p - mean),    share = u_p / (|u| + u_p).
 *
 * Row p then serves only to find the intercept, and is dropped. Rows of like size form a group. The groups
 * are reflected in turn, with row p standing for all the rows before, as in Helmert's contrasts. */
#include "problem/intercept.h"

#include "matrix/probes.h"

#include <float.h>

enum { MOST_GROUPS = 12 };

/* Groups are taken in the order of this: from the heaviest down where weights are uneven, so that heavy rows
 * that agree cancel exactly, and otherwise from the smallest up. */
static double order_of(const problem *p, int64_t i)
{
  if (root_weight(p, i) == 0) return 0;
  return p->e.scales.uneven_weights ? 1 / root_weight(p, i) : p->e.scales.unweighted.values[i];
}

/* Row p is the first in that order. *row is its local index, or -1 on the other processes. */
static PetscErrorCode choose_dropped_row(const problem *p, int64_t *row)
{
  const layout *rows = p->in->A->rows;
  struct {
    double order;
    int process;
  } first = {INFINITY, rows->process};
  for (int64_t i = 0; i < rows->count; i++)
    if (root_weight(p, i) > 0 && order_of(p, i) < first.order) {
      first.order = order_of(p, i);
      *row = i;
    }
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_DOUBLE_INT, MPI_MINLOC, rows->comm));
  if (first.process != rows->process) *row = -1;
  return OK;
}

/* A group reaches from its first row to UNEVEN times that. Row p is in the first, and does not count. */
static PetscErrorCode form_groups(problem *p, int64_t dropped, int *count)
{
  const layout *rows = p->in->A->rows;
  NEW(p->groups, rows->count + 1);
  double limit = 0;
  for (*count = 0; *count < MOST_GROUPS; ++*count) {
    double next = INFINITY;
    for (int64_t i = 0; i < rows->count; i++)
      if (i != dropped && order_of(p, i) > limit) {
        p->groups[i] = *count;
        next = fmin(next, order_of(p, i));
      }
    TRY(reduce_all(rows->comm, MPI_MIN, 1, &next));
    if (isinf(next)) break;
    limit = UNEVEN * next;
  }
  *count = (int)max64(1, *count);
  return OK;
}

/* The moments of the groups up to the given one; or, for -1, of row p alone. */
static PetscErrorCode pool(const problem *p, int64_t dropped, int last, moments *out)
{
  SCRATCH_BLOCK(weights, p->in->A->rows, 1);
  for (int64_t i = 0; i < weights.rows->count; i++)
    if (i == dropped || p->groups[i] <= last) weights.values[i] = pow(root_weight(p, i), 2);
  return moments_create(p->in->A, weights.values, true, out);
}

/* Each reflection changes the sign of row p. */
static void reflect_group(problem *p, int64_t dropped, int group, const moments *before, const moments *now)
{
  const double root = sqrt(now->weight), both = root + sqrt(before->weight);
  const double share = sqrt(before->weight) / both, scale = 1 / sqrt(2 * root * both);
  for (int64_t j = 0; j < p->centres.rows->count; j++)
    block_row(&p->centres, j)[group] =
        now->mean.values[j] + share * (before->mean.values[j] - now->mean.values[j]);
  for (int64_t i = 0; i < p->e.reflectors.rows->count; i++)
    if (p->groups[i] == group) block_row(&p->e.reflectors, i)[group] = scale * root_weight(p, i);
  if (dropped >= 0) block_row(&p->e.reflectors, dropped)[group] = (group % 2 ? -scale : scale) * both;
}

static PetscErrorCode make_reflectors(problem *p)
{
  const matrix *A = p->in->A;
  int64_t dropped = -1;
  int count;
  TRY(choose_dropped_row(p, &dropped));
  TRY(form_groups(p, dropped, &count));
  TRY(block_create(A->columns, count, &p->centres));
  TRY(block_create(A->rows, count, &p->e.reflectors));
  SCOPED(moments_destroy) moments before = {0};
  TRY(pool(p, dropped, -1, &before));
  for (int group = 0; group < count; group++) {
    SCOPED(moments_destroy) moments now = {0};
    TRY(pool(p, dropped, group, &now));
    if (group == 0) TRY(block_duplicate(&now.mean, &p->mean));
    reflect_group(p, dropped, group, &before, &now);
    block_replace(&before.mean, &now.mean);
    before.weight = now.weight;
  }

  /* Rows that are grouped by their weights may still differ in size, and centring costs the small ones. */
  double least, largest;
  TRY(positive_range(A->rows, p->e.scales.uneven_weights ? p->e.scales.unweighted.values : NULL, &least,
                     &largest));
  p->centring_error = largest > UNEVEN ? DBL_EPSILON * largest : 0;

  if (!p->e.row_scale) NEW(p->e.row_scale, A->rows->count + 1);
  for (int64_t i = 0; i < A->rows->count; i++) p->e.row_scale[i] = i == dropped ? 0 : root_weight(p, i);
  return scales_drop_row(&p->e.scales, dropped);
}

PetscErrorCode intercept_eliminate(problem *p, const block *mean)
{
  const scales *s = &p->e.scales;
  if (!p->e.ones && (s->uneven_weights || s->unweighted.values)) return make_reflectors(p);
  /* The reflections need a column of ones, so whitened rows lose their mean whatever that costs. */
  if (has_heavy_rows(s)) p->centring_error = DBL_EPSILON * s->heaviest;
  TRY(block_duplicate(mean, &p->mean));
  return block_duplicate(mean, &p->centres);
}

/* The mean is that of the first group of rows. */
PetscErrorCode intercept_centre_targets(problem *p)
{
  block *B = &p->e.B;
  const int64_t targets = p->targets;
  for (int pass = 0; pass < 2; pass++) { /* the second removes the rounding of a large mean */
    SCRATCH(double, sums, targets + 1);
    for (int64_t i = 0; i < B->rows->count; i++) {
      const double weight = p->groups && p->groups[i] > 0 ? 0 : pow(root_weight(p, i), 2);
      const double one = whitened_one(p, i);
      for (int64_t t = 0; t < targets; t++) sums[t] += weight * one * block_row(B, i)[t];
      sums[targets] += weight * one * one;
    }
    TRY(sum_all(B->rows->comm, targets + 1, sums));
    for (int64_t t = 0; t < targets; t++) p->target_means[t] += sums[t] /= sums[targets];
    for (int64_t i = 0; i < B->rows->count; i++)
      for (int64_t t = 0; t < targets; t++) block_row(B, i)[t] -= whitened_one(p, i) * sums[t];
  }
  return OK;
}

/* The later groups move the intercept by their residuals. A residual at the rounding level of its row's terms
 * is left out, since the true one is then far smaller still. */
static PetscErrorCode add_later_groups(const problem *p, const int64_t *targets, const block *X,
                                       double *intercepts)
{
  const matrix *A = p->in->A;
  const int64_t count = X->width;
  EMPTY_BLOCK(fitted);
  EMPTY_BLOCK(terms);
  SCRATCH(double, sums, 2 * count);
  TRY(matrix_product(A, PLAIN, X, &fitted));
  TRY(probe_term_sizes(A, X, &terms));
  for (int64_t i = 0; i < A->rows->count; i++)
    for (int64_t t = 0; t < count; t++) {
      const double b = block_row(&p->in->B, i)[targets[t]], weight = root_weight(p, i) * root_weight(p, i);
      const double residual = b - block_row(&fitted, i)[t] - intercepts[t];
      const bool real = fabs(residual) > 1e3 * DBL_EPSILON * (fabs(b) + fabs(block_row(&terms, i)[t]));
      if (p->groups[i] > 0 && real) sums[t] += weight * residual;
      if (p->groups[i] == 0 || real) sums[count + t] += weight;
    }
  TRY(sum_all(matrix_comm(A), 2 * count, sums));
  for (int64_t t = 0; t < count; t++) intercepts[t] += sums[t] / sums[count + t];
  return OK;
}

PetscErrorCode intercept_values(const problem *p, const int64_t *targets, const block *X, double *intercepts)
{
  for (int64_t t = 0; t < X->width; t++) intercepts[t] = 0;
  if (!p->in->intercept) return OK;
  for (int64_t j = 0; j < X->rows->count; j++)
    for (int64_t t = 0; t < X->width; t++)
      intercepts[t] -= p->mean.values[j] * (block_row(X, j)[t] - problem_origin(p, j));
  TRY(sum_all(X->rows->comm, X->width, intercepts));
  for (int64_t t = 0; t < X->width; t++) intercepts[t] += p->target_means[targets[t]];
  return p->centres.width > 1 ? add_later_groups(p, targets, X, intercepts) : OK;
}
