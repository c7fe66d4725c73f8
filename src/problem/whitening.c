#include "problem/whitening.h"

#include "operator/operator.h"
#include "parallel/memory.h"
#include "problem/covariance.h"

static PetscErrorCode apply_whitener(inputs *in)
{
  noise_model *n = &in->noise;
  SCRATCH_BLOCK(ones, n->W->columns, 1);
  block_fill(&ones, 1);
  block_destroy(&n->ones);
  block_destroy(&in->B);
  TRY(matrix_product(n->W, PLAIN, &ones, &n->ones));
  TRY(matrix_product(n->W, PLAIN, &n->given_B, &in->B));
  block_destroy(&in->covariates);
  if (n->given_covariates.width) TRY(matrix_product(n->W, PLAIN, &n->given_covariates, &in->covariates));
  TRY(tikho_matrix_destroy(&n->whitened_A));
  n->whitened_A = matrix_share(n->given_A);
  TRY(operator_premultiply(&n->whitened_A, n->W));
  in->A = n->whitened_A;
  return OK;
}

PetscErrorCode inputs_set_ar1(inputs *in, double rho)
{
  noise_model *n = &in->noise;
  n->ar1 = rho;
  TRY(tikho_matrix_destroy(&n->W));
  TRY(series_whitener(&n->series, &n->root_weights, rho, &n->W));
  return apply_whitener(in);
}

PetscErrorCode inputs_whiten_targets(inputs *in)
{
  noise_model *n = &in->noise;
  if (!n->W) return OK;
  block_replace(&n->given_B, &in->B);
  return matrix_product(n->W, PLAIN, &n->given_B, &in->B);
}

/* Truncation removes the constant if the data were centred before their covariance was found. W then leaves
 * only rounding errors of it, which are far below what it leaves of a vector that varies. */
static PetscErrorCode require_constant(const noise_model *n)
{
  SCRATCH_BLOCK(varying, n->W->columns, 1);
  EMPTY_BLOCK(image);
  for (int64_t i = 0; i < varying.rows->count; i++)
    varying.values[i] = sin(1 + pow((double)(varying.rows->first + i), 2));
  TRY(matrix_product(n->W, PLAIN, &varying, &image));
  double constant, typical;
  TRY(block_largest(&n->ones, &constant));
  TRY(block_largest(&image, &typical));
  if (constant > 1e-9 * typical) return OK;
  return refuse(
      "the covariance is singular along a constant, so the data have no mean; leave out the intercept "
      "and standardising");
}

static PetscErrorCode whiten_by_covariance(const tikho_problem *p, const tikho_options *o, inputs *in)
{
  noise_model *n = &in->noise;
  double room = o->memory;
  if (room == 0) TRY(memory_budget(matrix_comm(p->A), &room));
  block_destroy(&in->weights);
  TRY(covariance_whitener(p, &n->root_weights, o->balance ? &n->groups : NULL, room, &n->W, &in->weights));
  n->covariance_entries = n->W->nonzeros;
  double used;
  TRY(block_largest(&in->weights, &used));
  if (used == 0) return refuse("no row has both a positive variance and a positive weight");
  TRY(apply_whitener(in));
  return p->intercept || p->standardize ? require_constant(n) : OK;
}

static PetscErrorCode check_model(const tikho_problem *p, const tikho_options *o)
{
  const bool autoregressive = p->ar1 != 0 || o->estimate_ar1, covariance = p->covariance_blocks;
  if (!(fabs(p->ar1) < 1)) return refuse("the AR(1) correlation must lie between -1 and 1, not %g", p->ar1);
  if (covariance && autoregressive)
    return refuse("the noise has either a covariance or an AR(1) correlation");
  if (o->balance && !p->row_groups) return refuse("balancing needs groups of rows");
  const bool has_columns = product_storage(p->A->storage, !covariance) != TIKHO_MATRIX_FREE;
  if (p->standardize && (covariance || autoregressive) && !has_columns)
    return refuse(
        "with this correlation a %s A is whitened inside its products, and has no columns to standardise",
        p->A->storage == TIKHO_SPARSE ? "sparse" : "streamed");
  return OK;
}

PetscErrorCode inputs_whiten(const tikho_problem *p, const tikho_options *o, inputs *in)
{
  noise_model *n = &in->noise;
  const layout *rows = p->A->rows;
  TRY(check_model(p, o));
  if (!p->covariance_blocks && p->ar1 == 0 && !o->estimate_ar1) return OK;
  n->given_A = p->A;
  block_replace(&n->given_B, &in->B);
  block_replace(&n->given_covariates, &in->covariates);
  TRY(block_create(rows, 1, &n->root_weights));
  block_fill(&n->root_weights, 1);
  for (int64_t i = 0; in->weights.values && i < rows->count; i++) {
    n->root_weights.values[i] = sqrt(in->weights.values[i]);
    in->weights.values[i] = in->weights.values[i] > 0;
  }
  if (p->covariance_blocks) return whiten_by_covariance(p, o, in);
  TRY(series_create(&n->root_weights, &n->groups, &n->series));
  return inputs_set_ar1(in, p->ar1);
}
