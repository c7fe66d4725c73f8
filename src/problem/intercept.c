/* Let u hold the roots of the weights, and p be the heaviest row. The reflection along u + |u| e_p takes u to
 * a multiple of e_p. It takes any other weighted row u_i a_i to u_i (a_i - centre), where
 *
 *   centre = mean + share (a_p - mean),    share = u_p / (|u| + u_p).
 *
 * So it is a centring too, about another point, after which row p only serves to find the intercept. */
#include "problem/intercept.h"

/* The local index of the row that the reflection drops: -1 on the other processes, or if there is none. */
static int64_t dropped_row(const problem *p)
{
  for (int64_t i = 0; p->e.reflector.values && i < p->e.reflector.rows->count; i++)
    if (p->e.row_scale[i] != p->root_weights.values[i]) return i;
  return -1;
}

static PetscErrorCode make_reflector(problem *p, double heaviest)
{
  const layout *rows = p->root_weights.rows;
  double first = INFINITY;
  for (int64_t i = rows->count - 1; i >= 0; i--)
    if (p->root_weights.values[i] == heaviest) first = (double)(rows->first + i);
  TRY(reduce_all(rows->comm, MPI_MIN, 1, &first));

  const int64_t own = (int64_t)first - rows->first;
  const double norm = sqrt(p->total_weight);
  TRY(block_duplicate(&p->root_weights, &p->e.reflector));
  if (own >= 0 && own < rows->count) p->e.reflector.values[own] += norm, p->e.row_scale[own] = 0;
  block_scale(&p->e.reflector, 1 / sqrt(2 * norm * (norm + heaviest)));
  return OK;
}

static double share_of(const problem *p, int64_t row)
{
  return p->root_weights.values[row] / (sqrt(p->total_weight) + p->root_weights.values[row]);
}

PetscErrorCode intercept_eliminate(problem *p, const block *mean)
{
  const matrix *A = p->in->A;
  double lightest, heaviest;
  TRY(block_duplicate(mean, &p->mean));
  TRY(block_duplicate(mean, &p->centre));
  TRY(positive_range(A->rows, p->root_weights.values, &lightest, &heaviest));
  if (heaviest <= UNEVEN * lightest) return OK;

  TRY(make_reflector(p, heaviest));
  SCRATCH_BLOCK(unit, A->rows, 1);
  SCRATCH_BLOCK(row, A->columns, 1);
  const int64_t dropped = dropped_row(p);
  double share = dropped < 0 ? 0 : share_of(p, dropped);
  if (dropped >= 0) unit.values[dropped] = 1;
  TRY(sum_all(matrix_comm(A), 1, &share));
  TRY(matrix_multiply_transposed(A, &unit, &row));
  for (int64_t j = 0; j < A->columns->count; j++)
    p->centre.values[j] += share * (row.values[j] - mean->values[j]);
  return OK;
}

/* Sums the shifts over the processes, and subtracts them from the targets. */
static PetscErrorCode shift_targets(problem *p, double *shifts)
{
  block *B = &p->e.B;
  TRY(sum_all(B->rows->comm, p->targets, shifts));
  for (int64_t i = 0; i < B->rows->count; i++)
    for (int64_t t = 0; t < p->targets; t++) block_row(B, i)[t] -= shifts[t];
  return OK;
}

PetscErrorCode intercept_centre_targets(problem *p)
{
  const block *B = &p->e.B;
  const double *roots = p->root_weights.values;
  for (int pass = 0; pass < 2; pass++) { /* the second removes the rounding of a large mean */
    SCRATCH(double, means, p->targets);
    for (int64_t i = 0; i < B->rows->count; i++) {
      const double weight = (roots ? roots[i] * roots[i] : 1) / p->total_weight;
      for (int64_t t = 0; t < p->targets; t++) means[t] += weight * block_row(B, i)[t];
    }
    TRY(shift_targets(p, means));
    for (int64_t t = 0; t < p->targets; t++) p->target_means[t] += means[t];
  }
  if (!p->e.reflector.values) return OK;

  SCRATCH(double, shifts, p->targets);
  const int64_t dropped = dropped_row(p);
  for (int64_t t = 0; dropped >= 0 && t < p->targets; t++)
    shifts[t] = share_of(p, dropped) * block_row(B, dropped)[t];
  return shift_targets(p, shifts);
}
