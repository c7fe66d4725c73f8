/* The scales and the sizes of the equations' columns. */
#include "matrix/probes.h"
#include "problem/problem.h"

enum { PROBES = 8 };
static const double rounding = 1e-13;   /* of a column's norm: what is left of one that the covariates fit */
static const double resolvable = 1e-10; /* of the terms of a difference of squares */

/* Makes the norms of the columns of diag(factors) A, as they are and with Z projected out. The second are
 * estimates, and are the first again for a matrix-free A. `plain` may be NULL. */
static PetscErrorCode norms_under(const problem *p, const block *factors, block *plain, block *projected)
{
  const bool probed = p->e.eliminated && matrix_has_entries(p->in->A);
  SCOPED(moments_destroy) moments m = {0};
  if (plain || !probed) {
    COPIED_BLOCK(weights, factors);
    block_scale_rows(&weights, factors->values);
    TRY(moments_create(p->in->A, weights.values, false, &m));
  }
  const probe_set normal = {random_stream(0, "projected columns"), random_normal, .count = PROBES};
  TRY(probed ? probe_squares(p->e.A, TRANSPOSED, factors->values, normal, PROBES, projected)
             : block_duplicate(&m.norm, projected));
  for (int64_t j = 0; probed && j < projected->rows->count; j++)
    projected->values[j] = sqrt(projected->values[j]);
  if (plain) block_replace(plain, &m.norm);
  return OK;
}

/* Makes a factor for each row: the root of its weight, or else 1 if it counts at all; over its size, if
 * `sizes` has values and that is above 1. */
static PetscErrorCode row_factors(const problem *p, bool weighted, const block *sizes, block *out)
{
  TRY(block_create(p->in->A->rows, 1, out));
  for (int64_t i = 0; i < out->rows->count; i++) {
    const double root = is_empty_row(&p->e.scales, i) ? 0 : p->e.row_scale ? p->e.row_scale[i] : 1;
    out->values[i] = (weighted ? root : root > 0) / (sizes->values ? fmax(1, sizes->values[i]) : 1);
  }
  return OK;
}

/* Takes the further covariates' parts from the sizes, by Pythagoras. *resolved is false if that cancels. */
static PetscErrorCode subtract_loadings(const problem *p, const block *norms, block *sizes, bool *resolved)
{
  const covariate_basis *b = &p->basis;
  SCRATCH_BLOCK(doubtful, sizes->rows, 1);
  for (int64_t j = 0; j < sizes->rows->count; j++) {
    const double size = sizes->values[j], *loadings = block_row(&p->loadings, j);
    double share = 1;
    for (int64_t q = p->in->intercept; size > 0 && q < b->rank; q++)
      share -= b->squares[q] * pow(loadings[q] / size, 2);
    doubtful.values[j] = share * size < resolvable * norms->values[j] && size > 0;
    sizes->values[j] *= sqrt(fmax(0, share));
  }
  index_list_fill(&p->in->unpenalised, 0, &doubtful);
  double any;
  TRY(block_largest(&doubtful, &any));
  *resolved = any == 0;
  return OK;
}

/* Marks the columns that lie in the span of Z. One heavy row would make every column look so. */
static PetscErrorCode find_absorbed_columns(const problem *p, block *absorbed)
{
  EMPTY_BLOCK(factors);
  EMPTY_BLOCK(plain);
  EMPTY_BLOCK(projected);
  TRY(row_factors(p, false, &p->e.scales.unweighted, &factors));
  TRY(norms_under(p, &factors, &plain, &projected));
  for (int64_t j = 0; j < plain.rows->count; j++)
    if (projected.values[j] < rounding * plain.values[j]) absorbed->values[j] = 1;
  return OK;
}

/* Sets the equations' column norms and sizes, in the units of A. */
static PetscErrorCode measure(problem *p, const moments *m, block *absorbed)
{
  equations *e = &p->e;
  block *sizes = &e->scales.columns;
  const bool centred = p->in->intercept && m->spread.values;
  const bool further = e->eliminated > p->in->intercept && matrix_has_entries(p->in->A);
  for (int64_t j = 0; centred && j < absorbed->rows->count; j++)
    absorbed->values[j] = m->spread.values[j] == 0 && m->norm.values[j] > 0;
  TRY(block_duplicate(&m->norm, &e->column_norms));
  TRY(block_duplicate(centred ? &m->spread : &m->norm, sizes));
  bool resolved = !e->reflectors.values;
  if (resolved && further) TRY(subtract_loadings(p, &m->norm, sizes, &resolved));
  if (resolved) return OK;
  EMPTY_BLOCK(factors);
  block_destroy(sizes);
  TRY(row_factors(p, true, &(block){0}, &factors));
  TRY(norms_under(p, &factors, &e->column_norms, sizes));
  return further ? find_absorbed_columns(p, absorbed) : OK;
}

/* A column that the covariates account for is scaled to nothing in the equations, so that its rounding errors
 * are never fitted. Its unknown keeps its unit, since the penalty, the prior and the bounds still act on it.
 */
static PetscErrorCode scale_columns(problem *p, const moments *m, const block *absorbed)
{
  const inputs *in = p->in;
  const layout *columns = in->A->columns;
  SCRATCH_BLOCK(unpenalised, columns, 1);
  index_list_fill(&in->unpenalised, 1, &unpenalised);
  double counts[2] = {0};
  TRY(block_create(columns, 1, &p->column_scale));
  TRY(block_create(columns, 1, &p->column_factors));
  block_fill(&p->column_scale, 1);
  for (int64_t j = 0; j < columns->count; j++) {
    if (unpenalised.values[j] > 0) continue;
    double *scale = &p->column_scale.values[j];
    counts[0] += m->norm.values[j] == 0;
    counts[1] += absorbed->values[j];
    if (in->standardize && m->spread.values && m->spread.values[j] > 0)
      *scale = sqrt(m->weight) / m->spread.values[j];
    if (in->diagonal.values) *scale /= in->diagonal.values[j];
    p->column_factors.values[j] = absorbed->values[j] > 0 ? 0 : *scale;
  }
  TRY(sum_all(columns->comm, 2, counts));
  p->untouched = (int64_t)counts[0];
  p->absorbed = (int64_t)counts[1];
  if (!p->e.standardised) block_destroy(&p->column_scale);
  if (!p->e.standardised && !p->absorbed && !in->unpenalised.count) block_destroy(&p->column_factors);
  return OK;
}

PetscErrorCode problem_measure_columns(problem *p, const moments *m)
{
  equations *e = &p->e;
  block *sizes = &e->scales.columns;
  SCRATCH_BLOCK(absorbed, p->in->A->columns, 1);
  TRY(measure(p, m, &absorbed));
  TRY(scale_columns(p, m, &absorbed));
  double smallest, largest = 0;
  for (int64_t j = 0; j < sizes->rows->count; j++) {
    e->column_norms.values[j] = fmax(e->column_norms.values[j], sizes->values[j]);
    largest = fmax(largest, (p->column_factors.values ? p->column_factors.values[j] : 1) * sizes->values[j]);
  }
  TRY(reduce_all(matrix_comm(p->in->A), MPI_MAX, 1, &largest));
  if (isinf(largest)) return refuse("the weighted values of A overflow; rescale A or the weights");
  p->matrix_scale = unit_for(largest, p->in->resumed_scales[0]);

  if (has_heavy_rows(&e->scales)) {
    EMPTY_BLOCK(factors);
    block_destroy(sizes);
    TRY(row_factors(p, true, &e->scales.rows, &factors));
    TRY(norms_under(p, &factors, NULL, sizes));
  }
  problem_enter_columns(p, sizes);
  problem_enter_columns(p, &e->column_norms);
  if (e->centre.values) problem_enter_columns(p, &e->centre);
  TRY(positive_range(sizes->rows, sizes->values, &smallest, &largest));
  e->scales.column_span = largest / smallest;
  return OK;
}
