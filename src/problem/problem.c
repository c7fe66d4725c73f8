#include "problem/problem.h"

#include "parallel/random.h"
#include "problem/moments.h"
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
    totals[0] = totals[1] = 0;
    for (int64_t i = 0; i < rows->count; i++) {
      p->e.row_scale[i] = sqrt(weights->values[i]);
      totals[0] += weights->values[i] > 0;
      totals[1] += weights->values[i];
    }
  }
  TRY(sum_all(rows->comm, 2, totals));
  p->e.data = (int64_t)totals[0];
  p->total_weight = totals[1];
  return p->e.data ? OK : refuse("every weight is zero");
}

/* A column that the intercept accounts for is scaled to nothing, so that its rounding errors are never
 * fitted. */
static PetscErrorCode scale_columns(problem *p, const moments *m)
{
  const layout *columns = p->in->A->columns;
  double counts[2] = {0};
  TRY(block_create(columns, 1, &p->column_scale));
  for (int64_t j = 0; j < columns->count; j++) {
    const bool zero = m->norm.values[j] == 0, flat = m->spread.values && m->spread.values[j] == 0;
    const bool absorbed = flat && !zero && p->in->intercept && !p->in->L;
    counts[0] += zero;
    counts[1] += absorbed;
    p->column_scale.values[j] = absorbed ? 0
                                : p->in->standardize && m->spread.values && !flat
                                    ? sqrt(p->total_weight) / m->spread.values[j]
                                    : 1;
  }
  TRY(sum_all(columns->comm, 2, counts));
  p->untouched = (int64_t)counts[0];
  p->constant = (int64_t)counts[1];
  if (!p->in->standardize && !p->constant) block_destroy(&p->column_scale);
  return OK;
}

static PetscErrorCode make_operand(problem *p, const block *weights)
{
  const inputs *in = p->in;
  SCOPED(moments_destroy) moments m = {0};
  TRY(moments_create(in->A, weights->values, p->total_weight, in->intercept || in->standardize, &m));
  TRY(scale_columns(p, &m));
  if (in->intercept) TRY(block_duplicate(&m.mean, &p->mean));

  const double *sizes = in->intercept && m.spread.values ? m.spread.values : m.norm.values;
  double largest = 0;
  TRY(block_create(in->A->columns, 1, &p->e.column_norms));
  for (int64_t j = 0; j < in->A->columns->count; j++) {
    const double scale = p->column_scale.values ? p->column_scale.values[j] : 1;
    p->e.column_norms.values[j] = scale * m.norm.values[j];
    largest = fmax(largest, scale * sizes[j]);
  }
  TRY(reduce_all(matrix_comm(in->A), MPI_MAX, 1, &largest));
  if (isinf(largest)) return refuse("the weighted values of A overflow; rescale A or the weights");
  p->matrix_scale = power_of_two_near(largest);
  block_scale(&p->e.column_norms, 1 / p->matrix_scale);
  return operand_create(
      (operand_parts){in->A, 1 / p->matrix_scale, p->e.row_scale, &p->mean, &p->column_scale}, &p->e.A);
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
      block_row(B, i)[t] =
          (p->e.row_scale ? p->e.row_scale[i] : 1) * (block_row(&in->B, i)[t] - explained.values[i]);

  NEW(p->target_means, width);
  for (int pass = 0; in->intercept && pass < 2; pass++) /* the second removes the rounding of a large mean */
    TRY(equations_centre(&p->e, B, p->target_means));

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
  block *blocks[] = {&p->e.B, &p->e.column_norms, &p->e.truth, &p->mean, &p->column_scale};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  FREE(p->e.row_scale);
  FREE(p->target_means);
  return OK;
}
