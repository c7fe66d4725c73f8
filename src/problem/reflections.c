/* Subtracting a fit by Z would reduce a heavily weighted row to a rounding error that outweighs the light
 * rows, or add a large row to the small ones. So Householder reflections take the weighted Z to a few pivot
 * rows instead. Those serve only to find the covariates' coefficients, and are dropped. With rows and columns
 * both pivoted, every other row keeps its own accuracy (Powell and Reid, 1969).
 *
 * Rows of like size form a group. The groups are reflected in turn, with the pivots standing for all the rows
 * before. For an intercept alone, this gives Helmert's contrasts. */
#include "problem/reflections.h"

#include <float.h>

enum { MOST_GROUPS = 12, NO_GROUP = -1 };
static const double cancelled = 64 * DBL_EPSILON; /* of the terms of an entry, which is then rounding error */

/* A pivot is the first entry with this share of the largest, so that rounding does not break ties. An earlier
 * pivot needs less, since it would receive the next group's rows if it were replaced. */
static const double pivot_share = 0.7137, earlier_pivot_share = 0.01;

typedef enum { ABSENT, JOINING, EARLIER_PIVOT } row_role;

typedef struct {
  problem *p;
  block Z, levels; /* independent columns, weighted and scaled; the largest term that each entry has had */
  block z_sizes;   /* of the rows of the scaled Z, without their weights */
  block amplification; /* by how much cancellation in Z has raised each row's rounding errors; at least 1 */
  int64_t *sources;    /* each column's number in the given Z, */
  double *scales;      /* and what it was divided by */
  int *groups;
  int64_t pivots, *pivot_columns, *pivot_rows; /* a row is local, or -1 on the other processes */
  block V;
  int64_t reflections;
} triangulation;

static void triangulation_destroy(triangulation *t)
{
  block *blocks[] = {&t->Z, &t->levels, &t->z_sizes, &t->amplification, &t->V};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  void *arrays[] = {&t->sources, &t->scales, &t->groups, &t->pivot_columns, &t->pivot_rows};
  for (int i = 0; i < LENGTH(arrays); i++) free_scratch(arrays[i]);
}

/* Of a row of A without its weight, over that of the median row. */
static double row_size(const problem *p, int64_t i)
{
  return p->e.scales.unweighted.values ? p->e.scales.unweighted.values[i] : 1;
}

/* ---- The columns ---- */

/* A large row of A may have been multiplied in Z too, and must not set the scale of a column. */
static PetscErrorCode measure_covariates(triangulation *t, const block *Z)
{
  NEW(t->scales, Z->width);
  TRY(block_create(Z->rows, 1, &t->z_sizes));
  for (int64_t i = 0; i < Z->rows->count; i++)
    for (int64_t j = 0; root_weight(t->p, i) > 0 && j < Z->width; j++)
      t->scales[j] += fabs(block_row(Z, i)[j]) / fmax(1, row_size(t->p, i)) / (double)t->p->e.data;
  TRY(sum_all(Z->rows->comm, Z->width, t->scales));
  for (int64_t j = 0; j < Z->width; j++) t->scales[j] = power_of_two_near(1.5 * t->scales[j]);
  for (int64_t i = 0; i < Z->rows->count; i++)
    for (int64_t j = 0; j < Z->width; j++)
      t->z_sizes.values[i] = fmax(t->z_sizes.values[i], fabs(block_row(Z, i)[j]) / t->scales[j]);
  return OK;
}

/* One heavy row would make all columns look dependent, so they are tested without the weights, and without
 * any factor that a row has in both A and Z. */
static PetscErrorCode take_independent_columns(triangulation *t, const block *Z)
{
  SCRATCH_BLOCK(even, Z->rows, 1);
  for (int64_t i = 0; i < Z->rows->count; i++)
    if (root_weight(t->p, i) > 0) even.values[i] = 1 / fmax(1, fmin(row_size(t->p, i), t->z_sizes.values[i]));
  COPIED_BLOCK(evened, Z);
  block_scale_rows(&evened, even.values);
  SCOPED(covariate_basis_destroy) covariate_basis tested = {0};
  TRY(covariate_basis_create(&evened, NULL, &tested));
  NEW(t->sources, Z->width);
  int64_t count = 0;
  for (int64_t j = 0; j < Z->width; j++)
    if (covariate_basis_uses(&tested, j)) t->sources[count++] = j;
  TRY(block_create(Z->rows, count, &t->Z));
  for (int64_t i = 0; i < Z->rows->count; i++)
    for (int64_t j = 0; j < count; j++)
      block_row(&t->Z, i)[j] =
          root_weight(t->p, i) * (block_row(Z, i)[t->sources[j]] / t->scales[t->sources[j]]);
  TRY(block_create(Z->rows, 1, &t->amplification));
  block_fill(&t->amplification, 1);
  return block_create(Z->rows, count, &t->levels);
}

/* ---- The groups ---- */

/* Groups are taken in the order of this: from the heaviest down where weights are uneven, so that heavy rows
 * that agree cancel exactly, and otherwise from the smallest up. */
static double order_of(const problem *p, int64_t i)
{
  return p->e.scales.uneven_weights ? 1 / root_weight(p, i) : row_size(p, i);
}

/* A group reaches from its first row to UNEVEN times that. Empty rows of A are in the first. */
static PetscErrorCode form_groups(triangulation *t, int *count)
{
  const layout *rows = t->Z.rows;
  NEW(t->groups, rows->count + 1);
  for (int64_t i = 0; i < rows->count; i++) t->groups[i] = root_weight(t->p, i) > 0 ? 0 : NO_GROUP;
  double limit = 0;
  for (*count = 0; *count < MOST_GROUPS; ++*count) {
    double next = INFINITY;
    for (int64_t i = 0; i < rows->count; i++)
      if (t->groups[i] != NO_GROUP && order_of(t->p, i) > limit) {
        t->groups[i] = *count;
        next = fmin(next, order_of(t->p, i));
      }
    TRY(reduce_all(rows->comm, MPI_MIN, 1, &next));
    if (isinf(next)) break;
    limit = UNEVEN * next;
  }
  *count = (int)max64(1, *count);
  return OK;
}

/* ---- Reflecting ---- */

/* Y <- (I - 2 v v^T) Y for a column v of V. */
static PetscErrorCode reflect_and_clear(const block *V, int64_t column, block *Y, block *levels)
{
  const int64_t width = Y->width;
  SCRATCH(double, sums, 2 * width); /* of the terms of 2 v^T Y, and then of their sizes */
  for (int64_t i = 0; i < Y->rows->count; i++)
    for (int64_t j = 0; block_row(V, i)[column] != 0 && j < width; j++) {
      const double term = 2 * block_row(V, i)[column] * block_row(Y, i)[j];
      sums[j] += term;
      sums[width + j] += fabs(term);
    }
  TRY(sum_all(Y->rows->comm, 2 * width, sums));
  for (int64_t i = 0; i < Y->rows->count; i++) {
    const double v = block_row(V, i)[column];
    double *y = block_row(Y, i);
    for (int64_t j = 0; v != 0 && j < width; j++) {
      double *level = block_row(levels, i) + j;
      *level = fmax(*level, fmax(fabs(y[j]), fabs(v) * sums[width + j]));
      y[j] -= v * sums[j];
      if (fabs(y[j]) <= cancelled * *level) y[j] = 0;
    }
  }
  return OK;
}

/* *largest is 0 if the rows hold nothing more. */
static PetscErrorCode choose_column(const triangulation *t, const row_role *roles, int64_t *column,
                                    double *largest)
{
  SCRATCH(double, sizes, t->Z.width);
  for (int64_t i = 0; i < t->Z.rows->count; i++)
    for (int64_t j = 0; roles[i] && j < t->Z.width; j++)
      sizes[j] = fmax(sizes[j], fabs(block_row(&t->Z, i)[j]));
  TRY(reduce_all(t->Z.rows->comm, MPI_MAX, t->Z.width, sizes));
  double best = 0;
  for (int64_t j = 0; j < t->Z.width; j++) best = fmax(best, sizes[j]);
  for (*column = 0; sizes[*column] < pivot_share * best;) ++*column;
  *largest = sizes[*column];
  return OK;
}

static PetscErrorCode choose_row(const triangulation *t, const row_role *roles, int64_t column,
                                 double largest, int64_t *row)
{
  const layout *rows = t->Z.rows;
  struct {
    double order;
    int process;
  } first = {INFINITY, rows->process};
  for (int64_t i = 0; i < rows->count; i++) {
    const bool earlier = roles[i] == EARLIER_PIVOT;
    if (!roles[i] ||
        fabs(block_row(&t->Z, i)[column]) < (earlier ? earlier_pivot_share : pivot_share) * largest)
      continue;
    const double order = earlier ? -1 : order_of(t->p, i);
    if (order >= first.order) continue;
    first.order = order;
    *row = i;
  }
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_DOUBLE_INT, MPI_MINLOC, rows->comm));
  if (first.process != rows->process) *row = -1;
  return OK;
}

/* Takes a column of the rows that have a role to the pivot row, unless it is there already. */
static PetscErrorCode reflect_column(triangulation *t, const row_role *roles, int64_t column, int64_t row,
                                     double largest)
{
  const layout *rows = t->Z.rows;
  enum { SQUARES, PIVOT, NONZEROS, SUMS };
  double sums[SUMS] = {0};
  for (int64_t i = 0; i < rows->count; i++) {
    const double z = roles[i] ? block_row(&t->Z, i)[column] / largest : 0;
    sums[SQUARES] += z * z;
    sums[PIVOT] += i == row ? z : 0;
    sums[NONZEROS] += z != 0;
    if (z != 0)
      t->amplification.values[i] =
          fmax(t->amplification.values[i], block_row(&t->levels, i)[column] / largest);
  }
  TRY(sum_all(rows->comm, SUMS, sums));
  const double norm = copysign(sqrt(sums[SQUARES]), sums[PIVOT]),
               length = sqrt(2 * norm * (norm + sums[PIVOT]));
  if (sums[NONZEROS] > 1) {
    for (int64_t i = 0; i < rows->count; i++)
      if (roles[i])
        block_row(&t->V, i)[t->reflections] =
            (block_row(&t->Z, i)[column] / largest + (i == row ? norm : 0)) / length;
    TRY(reflect_and_clear(&t->V, t->reflections++, &t->Z, &t->levels));
  }
  for (int64_t i = 0; i < rows->count; i++)
    if (roles[i] && i != row) block_row(&t->Z, i)[column] = 0;
  return OK;
}

/* A QR factorisation of the pivots and one group, which leaves new pivots. */
static PetscErrorCode reflect_group(triangulation *t, int group)
{
  SCRATCH(row_role, roles, t->Z.rows->count + 1);
  for (int64_t i = 0; i < t->Z.rows->count; i++) roles[i] = t->groups[i] == group ? JOINING : ABSENT;
  for (int64_t k = 0; k < t->pivots; k++)
    if (t->pivot_rows[k] >= 0) roles[t->pivot_rows[k]] = EARLIER_PIVOT;
  for (t->pivots = 0; t->pivots < t->Z.width; t->pivots++) {
    int64_t *column = &t->pivot_columns[t->pivots], *row = &t->pivot_rows[t->pivots];
    double largest;
    TRY(choose_column(t, roles, column, &largest));
    if (largest == 0) break;
    TRY(choose_row(t, roles, *column, largest, row));
    TRY(reflect_column(t, roles, *column, *row, largest));
    if (*row >= 0) roles[*row] = ABSENT;
  }
  return OK;
}

/* The datum of a row that has cancelled is left with larger errors than the others. */
PetscErrorCode reflect_targets(const problem *p, block *B)
{
  const equations *e = &p->e;
  SCRATCH_BLOCK(levels, B->rows, B->width);
  for (int64_t q = 0; q < e->reflectors.width; q++) TRY(reflect_and_clear(&e->reflectors, q, B, &levels));
  for (int64_t k = 0; k < block_local_size(B); k++)
    if (is_empty_row(&e->scales, k / B->width) &&
        fabs(B->values[k]) <= cancelled * p->amplification * levels.values[k])
      B->values[k] = 0;
  return equations_project(e, B);
}

/* ---- What the problem keeps ---- */

static void remove_weights(const problem *p, block *b)
{
  for (int64_t i = 0; i < b->rows->count; i++)
    for (int64_t j = 0; root_weight(p, i) > 0 && j < b->width; j++) block_row(b, i)[j] /= root_weight(p, i);
}

/* The basis is what the reflections take to the pivot rows, and T is the inverse of the triangle in those. */
static PetscErrorCode make_basis(const triangulation *t, covariate_basis *b)
{
  const int64_t k = b->rank = t->pivots;
  SCRATCH(double, L, k *k); /* the transpose of the triangle */
  SCRATCH(double, inverse, k *k);
  NEW(b->squares, k);
  NEW(b->T, b->count * k);
  TRY(block_create(t->Z.rows, k, &b->G));
  for (int64_t q = 0; q < k; q++) {
    b->squares[q] = inverse[q * k + q] = 1;
    if (t->pivot_rows[q] < 0) continue;
    block_row(&b->G, t->pivot_rows[q])[q] = 1;
    for (int64_t l = q; l < k; l++) L[l * k + q] = block_row(&t->Z, t->pivot_rows[q])[t->pivot_columns[l]];
  }
  TRY(sum_all(t->Z.rows->comm, k * k, L));
  solve_lower(TRANSPOSED, (int)k, (int)k, L, inverse);
  for (int64_t l = 0; l < k; l++) {
    const int64_t source = t->sources[t->pivot_columns[l]];
    add_multiple(k, 1 / t->scales[source], inverse + l * k, b->T + source * k);
  }
  TRY(equations_leave_rows(&t->p->e, &b->G));
  remove_weights(t->p, &b->G);
  return OK;
}

/* Reflection q takes v_q f_q^T Y from Y, where f_q is 2 v_q after the earlier reflections in reverse. */
static PetscErrorCode make_centres(problem *p)
{
  const block *V = &p->e.reflectors;
  SCRATCH_BLOCK(F, V->rows, V->width);
  for (int64_t q = V->width - 1; q >= 0; q--) {
    EMPTY_BLOCK(v);
    TRY(block_columns(V, q, 1, &v));
    TRY(block_reflect(&v, &F));
    block_scale(&v, 2);
    block_copy_columns(&v, 0, 1, &F, q);
  }
  block_scale_rows(&F, p->root_weights.values);
  TRY(matrix_product(p->in->A, TRANSPOSED, &F, &p->centres));
  TRY(block_duplicate(V, &p->multiples));
  remove_weights(p, &p->multiples);
  return OK;
}

/* What the leading reflections take from a row, for each unit of its size in Z. */
static PetscErrorCode describe_centre(const triangulation *t, int64_t leading)
{
  problem *p = t->p;
  const layout *rows = t->Z.rows;
  SCRATCH(double, sums, 2 * leading + 1); /* of the multiples, and then their number */
  for (int64_t i = 0; i < rows->count; i++)
    for (int64_t q = 0; p->e.row_scale[i] > 0 && t->z_sizes.values[i] > 0 && q < leading; q++) {
      sums[q] += fabs(block_row(&p->multiples, i)[q]) / t->z_sizes.values[i];
      sums[leading + q] += block_row(&p->multiples, i)[q] != 0;
    }
  TRY(sum_all(rows->comm, 2 * leading, sums));
  block *centre = &p->e.centre;
  TRY(block_create(p->centres.rows, 1, centre));
  for (int64_t j = 0; j < centre->rows->count; j++)
    for (int64_t q = 0; q < leading; q++)
      centre->values[j] =
          fmax(centre->values[j], fabs(block_row(&p->centres, j)[q]) * sums[q] / fmax(1, sums[leading + q]));
  TRY(block_duplicate(&t->z_sizes, &p->e.centre_multiples));
  block_scale_rows(&p->e.centre_multiples, p->e.row_scale);
  block_scale_rows(&p->e.centre_multiples, t->amplification.values);
  return block_largest(&t->amplification, &p->amplification);
}

/* A row loses digits if the reflections add far more than a typical row to it. That happens where a pinned
 * row has a tiny covariate, or where rows that are grouped by their weights differ in size. */
static PetscErrorCode estimate_error(problem *p)
{
  const block *V = &p->e.reflectors;
  const scales *s = &p->e.scales;
  SCRATCH_BLOCK(sizes, V->rows, 1);
  for (int64_t i = 0; i < V->rows->count; i++) sizes.values[i] = root_weight(p, i) * row_size(p, i);
  for (int64_t q = 0; q < V->width; q++) {
    double sum = 0;
    for (int64_t i = 0; i < V->rows->count; i++) sum += fabs(block_row(V, i)[q]) * sizes.values[i];
    TRY(sum_all(V->rows->comm, 1, &sum));
    for (int64_t i = 0; i < V->rows->count; i++)
      sizes.values[i] = fmax(sizes.values[i], fabs(block_row(V, i)[q]) * sum);
  }
  double least, growth;
  TRY(positive_range(V->rows, s->uneven_weights ? s->unweighted.values : NULL, &least, &growth));
  for (int64_t i = 0; i < V->rows->count; i++)
    if (p->e.row_scale[i] > 0)
      growth = fmax(growth, sizes.values[i] / (p->e.row_scale[i] * fmax(1, row_size(p, i))));
  TRY(reduce_all(V->rows->comm, MPI_MAX, 1, &growth));
  p->centring_error = growth > UNEVEN ? DBL_EPSILON * growth : 0;
  return OK;
}

static PetscErrorCode find_outsized_rows(const triangulation *t)
{
  problem *p = t->p;
  if (p->e.scales.uneven_weights) return OK;
  SCRATCH_BLOCK(marks, t->Z.rows, 1);
  double least, largest;
  for (int64_t i = 0; i < marks.rows->count; i++)
    if (t->z_sizes.values[i] > 0) marks.values[i] = row_size(p, i) / t->z_sizes.values[i];
  TRY(positive_range(marks.rows, marks.values, &least, &largest));
  for (int64_t i = 0; i < marks.rows->count; i++)
    marks.values[i] = t->groups[i] > 0 && marks.values[i] > UNEVEN * least;
  TRY(block_largest(&marks, &largest));
  if (largest > 0) block_replace(&p->outsized_rows, &marks);
  return OK;
}

static PetscErrorCode drop_pivots(const triangulation *t)
{
  equations *e = &t->p->e;
  if (!e->row_scale) NEW(e->row_scale, t->Z.rows->count + 1);
  for (int64_t i = 0; i < t->Z.rows->count; i++) e->row_scale[i] = root_weight(t->p, i);
  for (int64_t k = 0; k < t->pivots; k++)
    if (t->pivot_rows[k] >= 0) e->row_scale[t->pivot_rows[k]] = 0;
  return scales_drop_rows(&e->scales, e->row_scale);
}

PetscErrorCode reflect_covariates(problem *p, const block *Z)
{
  SCOPED(triangulation_destroy) triangulation t = {.p = p};
  int groups;
  p->basis.count = Z->width;
  TRY(measure_covariates(&t, Z));
  TRY(take_independent_columns(&t, Z));
  if (!t.Z.width) return OK;
  TRY(form_groups(&t, &groups));
  NEW(t.pivot_columns, t.Z.width);
  NEW(t.pivot_rows, t.Z.width);
  TRY(block_create(Z->rows, groups * t.Z.width, &t.V));
  int64_t leading = 0; /* the reflections that take no large row's values */
  for (int group = 0; group < groups; group++) {
    TRY(reflect_group(&t, group));
    if (!leading || p->e.scales.uneven_weights) leading = t.reflections;
  }
  TRY(block_columns(&t.V, 0, max64(1, t.reflections), &p->e.reflectors)); /* a zero vector reflects nothing */
  block_destroy(&t.V);
  TRY(drop_pivots(&t));
  TRY(make_basis(&t, &p->basis));
  TRY(make_centres(p));
  TRY(describe_centre(&t, leading));
  TRY(find_outsized_rows(&t));
  return estimate_error(p);
}
