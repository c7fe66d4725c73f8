#include "problem/problem.h"

#include "operator/operator.h"
#include "parallel/random.h"
#include "problem/covariates.h"
#include "problem/reflections.h"

static PetscErrorCode weigh_rows(problem *p, const block *weights)
{
  const layout *rows = p->in->A->rows;
  double data = (double)rows->count;
  if (weights->values) {
    NEW(p->e.row_scale, max64(1, rows->count));
    TRY(block_create(rows, 1, &p->root_weights));
    for (int64_t i = 0; i < rows->count; i++) {
      p->e.row_scale[i] = p->root_weights.values[i] = sqrt(weights->values[i]);
      data -= weights->values[i] == 0;
    }
  }
  p->total_weight = weights->values ? 0 : (double)rows->count;
  for (int64_t i = 0; weights->values && i < rows->count; i++) p->total_weight += weights->values[i];
  TRY(sum_all(rows->comm, 1, &p->total_weight));
  TRY(sum_all(rows->comm, 1, &data));
  p->e.data = (int64_t)data;
  return p->e.data ? OK : refuse("every weight is zero");
}

/* A <- D_r (A less its fit by Z) D_c / matrix_scale */
static PetscErrorCode compose_matrix(problem *p, const block *weights)
{
  const inputs *in = p->in;
  SCOPED(moments_destroy) moments m = {0};
  TRY(moments_along(in->A, weights->values, in->noise.ones.values, in->intercept || in->standardize, &m));
  if (m.weight == 0 && (in->intercept || in->standardize))
    return refuse("under this covariance, the rows that are fitted say nothing of a mean");
  TRY(scales_measure_rows(in->A, &m, p->e.row_scale, &p->e.scales));
  p->e.A = matrix_share(in->A);
  TRY(covariates_eliminate(p, &m));
  EMPTY_BLOCK(cleared);
  TRY(find_cancelled_rows(p, &cleared));
  const double *row_scale = cleared.values ? cleared.values : p->e.row_scale;
  TRY(scales_find_empty_rows(&m, row_scale, p->e.eliminated, &p->e.scales));
  TRY(problem_measure_columns(p, &m));
  block_destroy(&p->e.scales.unweighted);
  TRY(covariates_find_dependence(p));
  if (p->e.eliminated && matrix_has_sparse_rows(in->A)) {
    p->e.uncentred = matrix_share(in->A);
    TRY(operator_scale(&p->e.uncentred, 1 / p->matrix_scale, row_scale, p->column_factors.values));
  }
  return operator_scale(&p->e.A, 1 / p->matrix_scale, row_scale, p->column_factors.values);
}

/* B <- D_r (B - A origin, less its fit by Z) / data_scale */
static PetscErrorCode make_targets(problem *p, int64_t width)
{
  const inputs *in = p->in;
  const layout *rows = in->A->rows;
  block *B = &p->e.B;
  SCRATCH_BLOCK(explained, rows, 1);
  if (problem_is_shifted(p)) {
    double shift, data;
    TRY(matrix_multiply(in->A, &in->prior, &explained));
    TRY(block_largest(&explained, &shift));
    TRY(block_largest(&in->B, &data));
    p->shift_growth = data > 0 ? shift / data : 0;
  }
  TRY(block_create(rows, width, B));
  for (int64_t i = 0; i < rows->count; i++)
    for (int64_t t = 0; t < p->targets; t++)
      block_row(B, i)[t] = block_row(&in->B, i)[t] - explained.values[i];
  TRY(covariates_enter_targets(p));

  double largest;
  TRY(block_largest(B, &largest));
  if (largest > 0 && largest < SMALLEST_VALUE)
    return refuse("every value in b is below %g; rescale it", SMALLEST_VALUE);
  p->data_scale = unit_for(largest, p->in->resumed_scales[1]);
  block_scale(B, 1 / p->data_scale);
  return OK;
}

/* Solutions are linear in b, so a model's data and an ensemble's noise are further right-hand sides. */
static PetscErrorCode add_model_and_noise(problem *p, int64_t noise_columns, uint64_t seed)
{
  if (p->in->model.values) {
    COPIED_BLOCK(model, &p->in->model);
    SCRATCH_BLOCK(image, p->e.A->rows, 1);
    problem_enter(p, &model);
    TRY(matrix_multiply(p->e.A, &model, &image));
    block_copy_columns(&image, 0, 1, &p->e.B, p->targets);
    TRY(covariates_load_model(p));
  }
  if (!noise_columns) return OK;
  SCRATCH_BLOCK(noise, p->e.A->rows, noise_columns);
  random_add_series(&noise, NULL, p->in->noise.drawn_correlation, random_stream(seed, "ensemble"), 0);
  TRY(covariates_load_noise(p, &noise));
  TRY(equations_project(&p->e, &noise));
  block_copy_columns(&noise, 0, noise_columns, &p->e.B, problem_first_noise_column(p));
  return OK;
}

/* These terms grow with x and not with its square, so their weights depend on the unit of b. */
static PetscErrorCode enter_nonsmooth_terms(problem *p)
{
  const inputs *in = p->in;
  const double factor = 1 / (in->penalty_scale * problem_penalty_unit(p));
  p->e.nonsmooth = in->nonsmooth;
  p->e.nonsmooth.l1 *= factor;
  p->e.nonsmooth.tv *= factor;
  const block *given[] = {&in->lower, &in->upper};
  block *bounds[] = {&p->e.lower, &p->e.upper};
  for (int i = 0; i < LENGTH(bounds); i++) {
    TRY(given[i]->values ? block_duplicate(given[i], bounds[i]) : block_create(in->A->columns, 1, bounds[i]));
    if (!given[i]->values) block_fill(bounds[i], i ? INFINITY : -INFINITY);
    problem_enter(p, bounds[i]);
  }
  return OK;
}

/* Makes all that depends on the inputs' B, and brings the prior and the truth into its units. */
static PetscErrorCode add_targets(problem *p, int64_t noise_columns, uint64_t seed)
{
  const block *truth = &p->in->truth;
  p->targets = p->e.targets = p->in->B.width;
  TRY(make_targets(p, problem_first_noise_column(p) + noise_columns));
  TRY(add_model_and_noise(p, noise_columns, seed));
  if (has_nonsmooth_terms(&p->in->nonsmooth)) TRY(enter_nonsmooth_terms(p));
  if (p->in->prior.values && !problem_is_shifted(p)) {
    p->e.prior_columns = problem_first_noise_column(p);
    TRY(block_duplicate(&p->in->prior, &p->e.prior));
    problem_enter(p, &p->e.prior);
  } else if (truth->values && !p->column_scale.values && !p->in->unpenalised.count) {
    TRY(block_create(truth->rows, truth->width > 1 ? p->e.B.width : 1, &p->e.truth));
    block_copy_columns(truth, 0, truth->width, &p->e.truth, 0);
    problem_enter(p, &p->e.truth);
  }
  return OK;
}

static void destroy_targets(problem *p)
{
  block_destroy(&p->e.B);
  block_destroy(&p->e.truth);
  block_destroy(&p->e.prior);
  block_destroy(&p->e.lower);
  block_destroy(&p->e.upper);
  free_scratch(&p->target_loadings);
}

PetscErrorCode problem_set_targets(problem *p, int64_t noise_columns, uint64_t seed)
{
  problem next = *p;
  next.e.B = next.e.truth = next.e.prior = next.e.lower = next.e.upper = (block){0};
  next.target_loadings = NULL;
  const PetscErrorCode outcome = add_targets(&next, noise_columns, seed);
  destroy_targets(outcome ? &next : p);
  if (!outcome) *p = next;
  return outcome;
}

PetscErrorCode problem_create(const inputs *in, const block *weights, int64_t noise_columns, uint64_t seed,
                              problem *p)
{
  *p = (problem){.in = in, .e = {.L = in->L, .standardised = in->standardize || in->diagonal.values}};
  memcpy(p->e.shape, in->shape, sizeof in->shape);
  TRY(weigh_rows(p, weights));
  TRY(compose_matrix(p, weights));
  return add_targets(p, noise_columns, seed);
}

PetscErrorCode problem_destroy(problem *p)
{
  TRY(tikho_matrix_destroy(&p->e.A));
  TRY(tikho_matrix_destroy(&p->e.uncentred));
  covariate_basis_destroy(&p->basis);
  block *blocks[] = {&p->e.column_norms,     &p->e.basis,      &p->e.reflectors, &p->e.centre,
                     &p->e.centre_multiples, &p->e.dependence, &p->root_weights, &p->column_scale,
                     &p->column_factors,     &p->loadings,     &p->multiples,    &p->centres,
                     &p->outsized_rows};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  destroy_targets(p);
  scales_destroy(&p->e.scales);
  return PetscFree(p->e.row_scale);
}
