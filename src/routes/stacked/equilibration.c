#include "routes/stacked/equilibration.h"

#include "operator/operator.h"
#include "routes/size_range.h"

#include <float.h>

/* Scales each heavy row to the size of the median row. */
static void flatten_rows(equilibration *q)
{
  const block *sizes = &q->plain->e->scales.rows;
  for (int64_t i = 0; i < sizes->rows->count; i++) q->row_factors.values[i] = 1 / fmax(1, sizes->values[i]);
}

/* Makes the norms of the columns of A (term 0) or of L (term 1), as they were last measured. */
static PetscErrorCode measured_norms(const equilibration *q, int term, block *norms)
{
  TRY(block_columns(&q->S.diagonals, term, 1, norms));
  for (int64_t j = 0; j < norms->rows->count; j++) norms->values[j] = sqrt(norms->values[j]);
  return OK;
}

static PetscErrorCode measure_columns(equilibration *q)
{
  const equations *e = q->plain->e;
  const bool known = e->A->storage != TIKHO_MATRIX_FREE && e->scales.columns.values,
             heavy = q->row_factors.values;
  TRY(stacked_matrix_measure(&q->S));
  TRY(measured_norms(q, 0, &q->whole));
  TRY(measured_norms(q, 1, &q->penalty));
  if (heavy) flatten_rows(q);
  if (heavy && !known) TRY(stacked_matrix_measure(&q->S));
  TRY(known ? block_duplicate(&e->scales.columns, &q->light) : measured_norms(q, 0, &q->light));
  for (int64_t j = 0; j < q->light.rows->count; j++) {
    double *light = &q->light.values[j], *whole = &q->whole.values[j];
    /* What probes find in a column that centring has emptied is rounding. */
    if (!known && e->eliminated && !heavy && *whole <= 16 * DBL_EPSILON * e->column_norms.values[j])
      *light = 0;
    *whole = heavy && *light > 0 ? fmax(*whole, *light) : *light;
  }
  return OK;
}

/* An automatic grid hangs from the balance. Far above the bulk, all its points would have one solution. */
static PetscErrorCode find_balance(equilibration *q)
{
  size_range range;
  double norm_a = q->S.known.norm_a;
  TRY(size_range_of(q->plain->e, &range));
  if (size_range_has_gap(&range)) {
    for (int64_t j = 0; j < q->scales.rows->count; j++)
      q->a_factors.values[j] = q->light.values[j] > 0 ? fmin(1, range.bulk / q->light.values[j]) : 0;
    TRY(squared_spectral_norm(&q->S, q->equations.A, random_stream(q->plain->d->seed, "bulk"), &norm_a));
  }
  q->balance = norm_a > 0 ? norm_a / q->S.known.norm_l : 1;
  return OK;
}

PetscErrorCode equilibration_measure(equilibration *q)
{
  const stacked_matrix *plain = q->plain;
  const equations *e = plain->e;
  if (q->balance > 0) return OK;
  TRY(equilibration_destroy(q)); /* what a stop may have left */
  if (has_heavy_rows(&e->scales)) {
    double heavy = 0;
    for (int64_t i = 0; i < e->A->rows->count; i++) heavy += e->scales.rows.values[i] > UNEVEN;
    TRY(sum_all(matrix_comm(e->A), 1, &heavy));
    q->can_meet_heavy_rows = heavy <= (double)e->A->columns->size;
    TRY(block_create(e->A->rows, 1, &q->row_factors));
    block_fill(&q->row_factors, 1);
  }
  TRY(block_create(e->A->columns, 1, &q->scales));
  block_fill(&q->scales, 1);
  TRY(block_duplicate(&q->scales, &q->a_factors));
  TRY(block_duplicate(&q->scales, &q->l_factors));
  q->equations =
      (equations){.A = matrix_share(e->A), .L = matrix_share(plain->L), .column_norms = e->column_norms};
  TRY(operator_scale_varying(&q->equations.A, q->row_factors.values, q->a_factors.values));
  TRY(operator_scale_varying(&q->equations.L, NULL, q->l_factors.values));
  TRY(stacked_matrix_create(&q->equations, plain->d, &q->S));
  q->S.passes = plain->passes;
  q->S.max_width = stacked_cost_of(&plain->outline, plain->d->memory, true, MAX_STACKED_WIDTH).width;
  TRY(measure_columns(q));
  return find_balance(q);
}

PetscErrorCode equilibration_destroy(equilibration *q)
{
  block *blocks[] = {&q->light,     &q->whole,     &q->penalty, &q->row_factors,
                     &q->a_factors, &q->l_factors, &q->scales};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  TRY(stacked_matrix_destroy(&q->S));
  TRY(tikho_matrix_destroy(&q->equations.A));
  return tikho_matrix_destroy(&q->equations.L);
}

static PetscErrorCode scale_columns(equilibration *q, double alpha, bool capped, common_scale common)
{
  const equations *e = q->plain->e;
  double largest[] = {-INFINITY, 0, 0}; /* of minus the scale, and of the scaled norms in A */
  for (int64_t j = 0; j < q->scales.rows->count; j++) {
    const double in_a = capped ? q->light.values[j] : q->whole.values[j];
    const double in_l = q->penalty.values[j], norm = hypot(in_a, sqrt(common.alpha) * in_l);
    const double scale = norm > 0 && norm >= common.low && norm <= common.high
                             ? hypot(common.high, sqrt(alpha - common.alpha))
                             : hypot(in_a, sqrt(alpha) * in_l);
    q->scales.values[j] = scale;
    q->a_factors.values[j] = in_a > 0 ? 1 / scale : 0;
    q->l_factors.values[j] = scale > 0 ? sqrt(alpha) / scale : 0;
    if (in_a > 0 || (e->L && scale > 0)) largest[0] = fmax(largest[0], -scale);
    if (in_a == 0) continue;
    largest[1] = fmax(largest[1], in_a / scale);
    largest[2] =
        fmax(largest[2], (e->eliminated && !capped ? fmax(in_a, e->column_norms.values[j]) : in_a) / scale);
  }
  TRY(reduce_all(matrix_comm(e->A), MPI_MAX, LENGTH(largest), largest));
  q->least_scale = -largest[0];
  q->share_of_a = largest[1];
  q->cancelled = largest[2];
  return OK;
}

/* The probes are random signs, so a row of one entry gets its norm exactly, and many such rows become one
 * cluster of singular values. Their sizes vary a little, so that two equal entries cannot always cancel. */
static double near_sign(uint64_t stream, int64_t index)
{
  return random_sign(stream, index) * (1 + 1e-2 * random_uniform(mix_bits(stream), index));
}

static PetscErrorCode cap_rows(equilibration *q, double cap)
{
  const matrix *A = q->equations.A;
  const uint64_t stream = random_stream(q->plain->d->seed, "row caps");
  double light_square;
  flatten_rows(q);
  TRY(squared_spectral_norm(&q->S, A, stream, &light_square));
  q->row_cap = cap * sqrt(fmax(1, light_square));

  EMPTY_BLOCK(squares);
  block_fill(&q->row_factors, 1);
  TRY(probe_squares(A, PLAIN, NULL, (probe_set){stream, near_sign, .count = 8}, q->S.max_width, &squares));
  for (int64_t i = 0; i < A->rows->count; i++)
    q->row_factors.values[i] = fmin(1, q->row_cap / sqrt(squares.values[i]));
  return OK;
}

/* Centring subtracts the same values from each row, times its weight. A capped row's errors count only in
 * proportion to its norm. */
static PetscErrorCode add_cancellation(equilibration *q)
{
  const equations *e = q->plain->e;
  double weight = 0;
  for (int64_t i = 0; i < e->A->rows->count; i++) {
    const double factor = q->row_factors.values[i];
    weight += pow(equations_centre_multiple(e, i) * (factor < 1 ? factor / q->row_cap : 1), 2);
  }
  TRY(sum_all(matrix_comm(e->A), 1, &weight));
  for (int64_t j = 0; j < e->A->columns->count; j++)
    q->cancelled = fmax(q->cancelled, sqrt(weight) * fabs(e->centre.values[j]) * q->a_factors.values[j]);
  return reduce_all(matrix_comm(e->A), MPI_MAX, 1, &q->cancelled);
}

PetscErrorCode equilibration_set(equilibration *q, double alpha, double cap, common_scale common)
{
  const bool capped = q->row_factors.values && isfinite(cap);
  TRY(scale_columns(q, alpha, capped, common));
  if (q->row_factors.values) block_fill(&q->row_factors, 1);
  q->row_cap = 0;
  if (capped) TRY(cap_rows(q, cap));
  if (capped && q->plain->e->centre.values) TRY(add_cancellation(q));
  q->S.known = (stacked_estimates){.norm_a = 1, .balance = 1, .uncentred = q->cancelled};
  return OK;
}
