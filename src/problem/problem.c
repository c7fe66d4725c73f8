#include "problem/problem.h"

#include "parallel/random.h"
#include "problem/intercept.h"
#include "problem/operand.h"

static double power_of_two_near(double size)
{
  return size > 0 ? ldexp(1, ilogb(size)) : 1;
}

static PetscErrorCode weigh_rows(problem *p, const block *weights)
{
  const layout *rows = p->in->A->rows;
  double totals[] = {(double)rows->count, (double)rows->count}; /* rows of positive weight, and the weight */
  if (weights->values) {
    NEW(p->e.row_scale, max64(1, rows->count));
    TRY(block_create(rows, 1, &p->root_weights));
    totals[0] = totals[1] = 0;
    for (int64_t i = 0; i < rows->count; i++) {
      p->e.row_scale[i] = p->root_weights.values[i] = sqrt(weights->values[i]);
      totals[0] += weights->values[i] > 0;
      totals[1] += weights->values[i];
    }
  }
  TRY(sum_all(rows->comm, 2, totals));
  p->e.data = (int64_t)totals[0];
  p->total_weight = totals[1];
  return p->e.data ? OK : refuse("every weight is zero");
}

/* A column that the intercept accounts for is scaled to nothing in the operand, so that its rounding errors
 * are never fitted. Its unknown keeps its unit, since the penalty, the prior and the bounds still act on it.
 */
static PetscErrorCode scale_columns(problem *p, const moments *m)
{
  const layout *columns = p->in->A->columns;
  double counts[2] = {0};
  TRY(block_create(columns, 1, &p->column_scale));
  TRY(block_create(columns, 1, &p->operand_scale));
  for (int64_t j = 0; j < columns->count; j++) {
    const bool zero = m->norm.values[j] == 0, flat = m->spread.values && m->spread.values[j] == 0;
    const bool absorbed = flat && !zero && p->in->intercept;
    const bool standardised = p->in->standardize && m->spread.values && !flat;
    counts[0] += zero;
    counts[1] += absorbed;
    p->column_scale.values[j] = standardised ? sqrt(p->total_weight) / m->spread.values[j] : 1;
    p->operand_scale.values[j] = absorbed ? 0 : p->column_scale.values[j];
  }
  TRY(sum_all(columns->comm, 2, counts));
  p->untouched = (int64_t)counts[0];
  p->constant = (int64_t)counts[1];
  if (!p->in->standardize) block_destroy(&p->column_scale);
  if (!p->in->standardize && !p->constant) block_destroy(&p->operand_scale);
  return OK;
}

/* Makes the norms of the columns over the rows that the equations keep, as they are and about the centre.
 * With `sizes`, each row is first divided by its size, if that is above 1. */
static PetscErrorCode norms_of_kept_rows(const problem *p, const block *sizes, block *plain, block *centred)
{
  const layout *rows = p->in->A->rows;
  SCRATCH_BLOCK(weights, rows, 1);
  double total = 0;
  for (int64_t i = 0; i < rows->count; i++) {
    const double root = (p->e.row_scale ? p->e.row_scale[i] : 1) / (sizes ? fmax(1, sizes->values[i]) : 1);
    total += weights.values[i] = root * root;
  }
  TRY(sum_all(rows->comm, 1, &total));
  SCOPED(moments_destroy) moments m = {0};
  TRY(moments_create(p->in->A, weights.values, p->in->intercept && total > 0, &m));
  TRY(block_duplicate(m.spread.values ? &m.spread : &m.norm, centred));
  for (int64_t j = 0; m.mean.values && j < m.mean.rows->count; j++)
    centred->values[j] = hypot(centred->values[j], sqrt(total) * (m.mean.values[j] - p->centre.values[j]));
  if (plain) block_replace(plain, &m.norm);
  return OK;
}

/* From the user's units for the columns of A to those of the equations. */
static void enter_columns(const problem *p, block *values)
{
  for (int64_t j = 0; j < values->rows->count; j++)
    values->values[j] *= (p->operand_scale.values ? p->operand_scale.values[j] : 1) / p->matrix_scale;
}

static PetscErrorCode measure_columns(problem *p, const moments *m)
{
  equations *e = &p->e;
  block *sizes = &e->scales.columns;
  if (e->reflector.values) {
    TRY(norms_of_kept_rows(p, NULL, &e->column_norms, sizes));
  } else {
    TRY(block_duplicate(&m->norm, &e->column_norms));
    TRY(block_duplicate(p->in->intercept && m->spread.values ? &m->spread : &m->norm, sizes));
  }
  double smallest, largest = 0;
  for (int64_t j = 0; j < sizes->rows->count; j++) {
    e->column_norms.values[j] = fmax(e->column_norms.values[j], sizes->values[j]);
    largest = fmax(largest, (p->operand_scale.values ? p->operand_scale.values[j] : 1) * sizes->values[j]);
  }
  TRY(reduce_all(matrix_comm(p->in->A), MPI_MAX, 1, &largest));
  if (isinf(largest)) return refuse("the weighted values of A overflow; rescale A or the weights");
  p->matrix_scale = power_of_two_near(largest);

  if (has_heavy_rows(&e->scales)) {
    block_destroy(sizes);
    TRY(norms_of_kept_rows(p, &e->scales.rows, NULL, sizes));
  }
  enter_columns(p, sizes);
  enter_columns(p, &e->column_norms);
  if (p->in->intercept) {
    TRY(block_duplicate(&p->centre, &e->centre));
    enter_columns(p, &e->centre);
  }
  TRY(positive_range(sizes->rows, sizes->values, &smallest, &largest));
  e->scales.column_span = largest / smallest;
  return OK;
}

static PetscErrorCode make_operand(problem *p, const block *weights)
{
  const inputs *in = p->in;
  SCOPED(moments_destroy) moments m = {0};
  TRY(moments_create(in->A, weights->values, in->intercept || in->standardize, &m));
  TRY(scale_columns(p, &m));
  if (in->intercept) TRY(intercept_eliminate(p, &m.mean));
  TRY(scales_measure_rows(in->A, &m, p->e.row_scale, &p->e.scales));
  TRY(measure_columns(p, &m));
  return operand_create(
      (operand_parts){in->A, 1 / p->matrix_scale, p->e.row_scale, &p->centre, &p->operand_scale}, &p->e.A);
}

/* B <- D_r (B - A prior - 1 means^T) / data_scale */
static PetscErrorCode make_targets(problem *p, int64_t width)
{
  const inputs *in = p->in;
  const layout *rows = in->A->rows;
  block *B = &p->e.B;
  SCRATCH_BLOCK(explained, rows, 1);
  if (in->prior.values) TRY(matrix_multiply(in->A, &in->prior, &explained));
  TRY(block_create(rows, width, B));
  for (int64_t i = 0; i < rows->count; i++)
    for (int64_t t = 0; t < p->targets; t++)
      block_row(B, i)[t] = block_row(&in->B, i)[t] - explained.values[i];
  NEW(p->target_means, width);
  if (in->intercept) TRY(intercept_centre_targets(p));
  for (int64_t i = 0; p->e.row_scale && i < rows->count; i++)
    for (int64_t t = 0; t < p->targets; t++) block_row(B, i)[t] *= p->e.row_scale[i];

  double largest = 0;
  for (int64_t i = 0; i < block_local_size(B); i++)
    if (fabs(B->values[i]) > largest) largest = fabs(B->values[i]);
  TRY(reduce_all(rows->comm, MPI_MAX, 1, &largest));
  if (largest > 0 && largest < SMALLEST_VALUE)
    return refuse("every value in b is below %g; rescale it", SMALLEST_VALUE);
  p->data_scale = power_of_two_near(largest);
  block_scale(B, 1 / p->data_scale);
  return OK;
}

/* Solutions are linear in b, so a model's data and an ensemble's noise ride along as more right-hand
 * sides. */
static PetscErrorCode add_passengers(problem *p, int64_t noise_columns, uint64_t seed)
{
  if (p->in->model.values) {
    EMPTY_BLOCK(model);
    SCRATCH_BLOCK(image, p->e.A->rows, 1);
    TRY(block_duplicate(&p->in->model, &model));
    problem_enter(p, &model);
    TRY(matrix_multiply(p->e.A, &model, &image));
    block_copy_columns(&image, 0, 1, &p->e.B, p->targets);
  }
  if (!noise_columns) return OK;
  SCRATCH_BLOCK(noise, p->e.A->rows, noise_columns);
  random_fill(&noise, random_normal, random_stream(seed, "ensemble"), 0);
  TRY(equations_project(&p->e, &noise));
  block_copy_columns(&noise, 0, noise_columns, &p->e.B, problem_first_noise_column(p));
  return OK;
}

static PetscErrorCode add_truth(problem *p)
{
  const block *truth = &p->in->truth;
  if (!truth->values || p->column_scale.values) return OK;
  TRY(block_create(truth->rows, truth->width > 1 ? p->e.B.width : 1, &p->e.truth));
  block_copy_columns(truth, 0, truth->width, &p->e.truth, 0);
  problem_enter(p, &p->e.truth);
  return OK;
}

PetscErrorCode problem_create(const inputs *in, const block *weights, int64_t noise_columns, uint64_t seed,
                              problem *p)
{
  *p = (problem){
      .in = in, .targets = in->B.width, .e = {.targets = in->B.width, .L = in->L, .centred = in->intercept}};
  memcpy(p->e.shape, in->shape, sizeof in->shape);
  TRY(weigh_rows(p, weights));
  TRY(make_operand(p, weights));
  TRY(make_targets(p, problem_first_noise_column(p) + noise_columns));
  TRY(add_passengers(p, noise_columns, seed));
  return add_truth(p);
}

PetscErrorCode problem_destroy(problem *p)
{
  TRY(tikho_matrix_destroy(&p->e.A));
  block *blocks[] = {&p->e.B,  &p->e.column_norms, &p->e.truth,      &p->e.reflector,  &p->e.centre,
                     &p->mean, &p->centre,         &p->column_scale, &p->root_weights, &p->operand_scale};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  scales_destroy(&p->e.scales);
  FREE(p->e.row_scale);
  FREE(p->target_means);
  return OK;
}
