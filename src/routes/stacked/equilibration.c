#include "routes/stacked/equilibration.h"

#include "operator/operator.h"
#include "routes/size_range.h"
#include "routes/stacked/lanes.h"

#include <float.h>

enum { ROW_PROBES = 8 };

/* Scales each heavy row to the size of the median row. */
static void flatten_rows(equilibration *q)
{
  const block *sizes = &q->plain.e->scales.rows;
  for (int64_t i = 0; i < sizes->rows->count; i++) q->a.rows.values[i] = 1 / fmax(1, sizes->values[i]);
}

static double probed_norm(const equilibration *q, int64_t j, int term)
{
  return sqrt(block_row(&q->stack.diagonals, j)[term]);
}

static PetscErrorCode measure_columns(equilibration *q, int64_t width)
{
  const equations *e = q->plain.e;
  const int64_t count = e->A->columns->count;
  const double *known = e->A->storage == TIKHO_MATRIX_FREE ? NULL : e->scales.columns.values;
  const bool heavy = q->a.rows.values;
  NEW(q->norms, count + 1);
  TRY(stack_measure(&q->stack, width));
  for (int64_t j = 0; j < count; j++)
    q->norms[j] = (column_norms){.whole = probed_norm(q, j, 0), .penalty = probed_norm(q, j, 1)};
  if (heavy) flatten_rows(q);
  if (heavy && !known) TRY(stack_measure(&q->stack, width));
  for (int64_t j = 0; j < count; j++) {
    column_norms *n = &q->norms[j];
    /* What probes find in a column that centring has emptied is rounding. */
    const bool emptied = e->centred && !heavy && n->whole <= 16 * DBL_EPSILON * e->column_norms.values[j];
    n->light = known ? known[j] : emptied ? 0 : probed_norm(q, j, 0);
    n->whole = heavy && n->light > 0 ? fmax(n->whole, n->light) : n->light;
  }
  return OK;
}

/* An automatic grid hangs from the balance. Far above the bulk, all its points would have one solution. */
static PetscErrorCode find_balance(equilibration *q)
{
  size_range range;
  double norm_a = q->stack.facts.norm_a;
  TRY(size_range_of(q->plain.e, &range));
  if (size_range_has_gap(&range)) {
    for (int64_t j = 0; j < q->scales.rows->count; j++)
      q->a.columns.values[j] = q->norms[j].light > 0 ? fmin(1, range.bulk / q->norms[j].light) : 0;
    TRY(squared_spectral_norm(q->equations.A, random_stream(q->plain.seed, "bulk"), &norm_a));
  }
  q->balance = norm_a > 0 ? norm_a / q->stack.facts.norm_l : 1;
  return OK;
}

PetscErrorCode equilibration_create(const equations *e, const demand *d, equilibration *out)
{
  equilibration *q = out;
  TRY(stack_create(e, d, &q->plain));
  if (has_heavy_rows(&e->scales)) TRY(block_create(e->A->rows, 1, &q->a.rows));
  TRY(block_create(e->A->columns, 1, &q->a.columns));
  TRY(block_create(e->A->columns, 1, &q->l.columns));
  TRY(block_create(e->A->columns, 1, &q->scales));
  if (q->a.rows.values) block_fill(&q->a.rows, 1);
  block_fill(&q->a.columns, 1);
  block_fill(&q->l.columns, 1);
  q->equations =
      (equations){.A = matrix_share(e->A), .L = matrix_share(q->plain.L), .column_norms = e->column_norms};
  TRY(operator_scale_varying(&q->equations.A, q->a.rows.values, q->a.columns.values));
  TRY(operator_scale_varying(&q->equations.L, NULL, q->l.columns.values));
  TRY(stack_create(&q->equations, d, &q->stack));
  TRY(measure_columns(q, lanes_for(&q->stack, d).max_width));
  return find_balance(q);
}

PetscErrorCode equilibration_destroy(equilibration *q)
{
  block *blocks[] = {&q->a.rows, &q->a.columns, &q->l.columns, &q->scales};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  FREE(q->norms);
  TRY(stack_destroy(&q->stack));
  TRY(tikho_matrix_destroy(&q->equations.A));
  TRY(tikho_matrix_destroy(&q->equations.L));
  return stack_destroy(&q->plain);
}

static double scale_of(double in_a, double in_l, double alpha, shared_scale shared)
{
  const double norm = hypot(in_a, sqrt(shared.alpha) * in_l);
  return norm > 0 && norm >= shared.low && norm <= shared.high
             ? hypot(shared.high, sqrt(alpha - shared.alpha))
             : hypot(in_a, sqrt(alpha) * in_l);
}

static PetscErrorCode scale_columns(equilibration *q, double alpha, bool capped, shared_scale shared)
{
  const equations *e = q->plain.e;
  double largest[] = {-INFINITY, 0, 0}; /* of minus the scale, and of the scaled norms in A */
  for (int64_t j = 0; j < q->scales.rows->count; j++) {
    const double in_a = capped ? q->norms[j].light : q->norms[j].whole;
    const double scale = q->scales.values[j] = scale_of(in_a, q->norms[j].penalty, alpha, shared);
    q->a.columns.values[j] = in_a > 0 ? 1 / scale : 0;
    q->l.columns.values[j] = scale > 0 ? sqrt(alpha) / scale : 0;
    if (in_a > 0 || (e->L && scale > 0)) largest[0] = fmax(largest[0], -scale);
    if (in_a == 0) continue;
    largest[1] = fmax(largest[1], in_a / scale);
    largest[2] =
        fmax(largest[2], (e->centred && !capped ? fmax(in_a, e->column_norms.values[j]) : in_a) / scale);
  }
  TRY(reduce_all(matrix_comm(e->A), MPI_MAX, LENGTH(largest), largest));
  q->least_scale = -largest[0], q->share_of_a = largest[1], q->cancelled = largest[2];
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
  const uint64_t stream = random_stream(q->plain.seed, "row caps");
  double light_square;
  flatten_rows(q);
  TRY(squared_spectral_norm(A, stream, &light_square));
  q->row_cap = cap * sqrt(fmax(1, light_square));

  EMPTY_BLOCK(squares);
  block_fill(&q->a.rows, 1);
  TRY(probe_squares(A, PLAIN, NULL, (probe_set){stream, near_sign, .count = ROW_PROBES}, ROW_PROBES,
                    &squares));
  for (int64_t i = 0; i < A->rows->count; i++)
    q->a.rows.values[i] = fmin(1, q->row_cap / sqrt(squares.values[i]));
  return OK;
}

/* Centring subtracts the same values from each row, times its weight. A capped row's errors count only in
 * proportion to its norm. */
static PetscErrorCode add_cancellation(equilibration *q)
{
  const equations *e = q->plain.e;
  double weight = 0;
  for (int64_t i = 0; i < e->A->rows->count; i++) {
    const double factor = q->a.rows.values[i];
    weight += pow(equations_intercept_entry(e, i) * (factor < 1 ? factor / q->row_cap : 1), 2);
  }
  TRY(sum_all(matrix_comm(e->A), 1, &weight));
  for (int64_t j = 0; j < e->A->columns->count; j++)
    q->cancelled = fmax(q->cancelled, sqrt(weight) * fabs(e->centre.values[j]) * q->a.columns.values[j]);
  return reduce_all(matrix_comm(e->A), MPI_MAX, 1, &q->cancelled);
}

PetscErrorCode equilibration_set(equilibration *q, double alpha, double cap, shared_scale shared)
{
  const bool capped = q->a.rows.values && isfinite(cap);
  TRY(scale_columns(q, alpha, capped, shared));
  if (q->a.rows.values) block_fill(&q->a.rows, 1);
  q->row_cap = 0;
  if (capped) TRY(cap_rows(q, cap));
  if (capped && q->plain.e->centre.values) TRY(add_cancellation(q));
  q->stack.facts = (stack_facts){.norm_a = 1, .balance = 1, .uncentred = q->cancelled};
  return OK;
}
