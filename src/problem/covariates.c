#include "problem/covariates.h"

#include "operator/operator.h"
#include "problem/reflections.h"

static PetscErrorCode copy_unpenalised_columns(const inputs *in, block *Z)
{
  const index_list *list = &in->unpenalised;
  SCRATCH_BLOCK(units, in->A->columns, list->count);
  EMPTY_BLOCK(columns);
  for (int64_t u = 0; u < list->count; u++)
    if (listed_row(list, u, &units)) listed_row(list, u, &units)[u] = 1;
  TRY(matrix_product(in->A, PLAIN, &units, &columns));
  block_copy_columns(&columns, 0, list->count, Z, inputs_first_unpenalised(in));
  return OK;
}

static PetscErrorCode gather_covariates(const problem *p, block *Z)
{
  const inputs *in = p->in;
  TRY(block_create(in->A->rows, inputs_covariate_count(in), Z));
  for (int64_t i = 0; in->intercept && i < Z->rows->count; i++) block_row(Z, i)[0] = whitened_one(p, i);
  if (in->covariates.width) block_copy_columns(&in->covariates, 0, in->covariates.width, Z, in->intercept);
  return in->unpenalised.count ? copy_unpenalised_columns(in, Z) : OK;
}

/* The moments have the intercept's loadings already, and to more digits than a product. */
static PetscErrorCode find_loadings(problem *p, const moments *m)
{
  const covariate_basis *b = &p->basis;
  const int64_t known = p->in->intercept && !p->e.reflectors.values;
  TRY(block_create(p->in->A->columns, b->rank, &p->loadings));
  for (int64_t j = 0; known && j < p->loadings.rows->count; j++)
    block_row(&p->loadings, j)[0] = m->mean.values[j] / b->T[0];
  if (b->rank == known) return OK;
  EMPTY_BLOCK(duals);
  EMPTY_BLOCK(found);
  TRY(block_columns(&b->G, known, b->rank - known, &duals));
  for (int64_t i = 0; i < duals.rows->count; i++)
    for (int64_t q = known; q < b->rank; q++)
      block_row(&duals, i)[q - known] *= root_weight(p, i) * root_weight(p, i) / b->squares[q];
  TRY(matrix_product(p->in->A, TRANSPOSED, &duals, &found));
  block_copy_columns(&found, 0, found.width, &p->loadings, known);
  return OK;
}

static PetscErrorCode normalise_basis(problem *p)
{
  const covariate_basis *b = &p->basis;
  SCRATCH(double, factors, b->rank);
  for (int64_t q = 0; q < b->rank; q++) factors[q] = 1 / sqrt(b->squares[q]);
  TRY(block_duplicate(&b->G, &p->e.basis));
  block_scale_rows(&p->e.basis, p->root_weights.values);
  block_scale_columns(&p->e.basis, factors);
  return OK;
}

/* Where rows are alike, each loses its fit by Z. The centre is the norm of each column's fit. */
static PetscErrorCode subtract_fit(problem *p)
{
  const covariate_basis *b = &p->basis;
  TRY(block_create(p->loadings.rows, 1, &p->e.centre));
  for (int64_t j = 0; j < p->loadings.rows->count; j++)
    for (int64_t q = 0; q < b->rank; q++)
      p->e.centre.values[j] =
          hypot(p->e.centre.values[j], sqrt(b->squares[q]) * block_row(&p->loadings, j)[q]);
  const bool ones = b->rank == 1 && p->in->intercept && !p->in->noise.W;
  return operator_centre(&p->e.A, &p->loadings, ones ? NULL : &b->G, false);
}

PetscErrorCode covariates_eliminate(problem *p, const moments *m)
{
  if (!inputs_covariate_count(p->in)) return OK;
  const bool uneven = p->e.scales.uneven_weights || p->e.scales.unweighted.values;
  EMPTY_BLOCK(Z);
  TRY(gather_covariates(p, &Z));
  TRY(uneven ? reflect_covariates(p, &Z) : covariate_basis_create(&Z, p->root_weights.values, &p->basis));
  block_destroy(&Z);
  p->e.eliminated = p->basis.rank;
  if (!p->basis.rank) return OK;
  TRY(find_loadings(p, m));
  TRY(normalise_basis(p));
  return uneven ? operator_centre(&p->e.A, &p->centres, &p->multiples, true) : subtract_fit(p);
}

PetscErrorCode covariates_enter_targets(problem *p)
{
  block *B = &p->e.B;
  const bool reflected = p->e.reflectors.values;
  NEW(p->target_loadings, p->basis.rank * B->width + 1);
  TRY(reflected ? covariate_loadings(&p->basis, p->root_weights.values, B, p->target_loadings)
                : covariate_basis_remove(&p->basis, p->root_weights.values, B, p->target_loadings));
  block_scale_rows(B, p->root_weights.values);
  return reflected ? reflect_targets(p, B) : OK;
}

PetscErrorCode covariates_load_model(problem *p)
{
  const int64_t rank = p->basis.rank;
  SCRATCH(double, sums, rank + 1);
  for (int64_t j = 0; rank && j < p->loadings.rows->count; j++)
    add_multiple(rank, p->in->model.values[j] - problem_origin(p, j), block_row(&p->loadings, j), sums);
  TRY(sum_all(p->e.B.rows->comm, rank, sums));
  for (int64_t q = 0; q < rank; q++) p->target_loadings[q * p->e.B.width + p->targets] = sums[q];
  return OK;
}

PetscErrorCode covariates_load_noise(problem *p, const block *noise)
{
  const int64_t rank = p->basis.rank;
  if (!rank || !p->in->unpenalised.count) return OK;
  COPIED_BLOCK(weighted, noise);
  SCRATCH(double, sums, rank * noise->width);
  TRY(equations_leave_rows(&p->e, &weighted));
  TRY(block_deflate_using(&p->e.basis, &weighted, sums));
  for (int64_t q = 0; q < rank; q++)
    add_multiple(noise->width, p->data_scale / sqrt(p->basis.squares[q]), sums + q * noise->width,
                 p->target_loadings + q * p->e.B.width + problem_first_noise_column(p));
  return OK;
}
