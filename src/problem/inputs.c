#include "problem/inputs.h"

#include "matrix/given.h"
#include "problem/diagonal.h"
#include "problem/operator_checks.h"

enum { SEVERAL = 1, CONSTANT = 2, UNBOUNDED = 4 }; /* what may stand where one vector is expected */

typedef struct {
  const char *name;
  int64_t first_row;
  PetscErrorCode outcome;
} value_check;

static void check_row(void *context, int64_t row, int64_t count, const int64_t *columns, const double *values)
{
  value_check *c = context;
  if (!c->outcome) c->outcome = check_row_values(c->name, false, c->first_row + row, count, columns, values);
}

static PetscErrorCode check_matrix(const matrix *A, const char *name)
{
  if (!matrix_has_entries(A)) return A->borrowed ? check_adjoint(A, name) : OK;
  value_check c = {.name = name, .first_row = A->rows->first};
  const PetscErrorCode visited = matrix_visit_rows(A, check_row, &c);
  return agree(matrix_comm(A), visited ? visited : c.outcome);
}

static PetscErrorCode check_communicator(const matrix *M, const char *name, const matrix *A)
{
  int same = MPI_IDENT;
  if (M) TRY_MPI(MPI_Comm_compare(matrix_comm(M), matrix_comm(A), &same));
  const bool alike = same == MPI_IDENT || same == MPI_CONGRUENT;
  return agree(matrix_comm(A), alike ? OK : refuse("%s and A are on different communicators", name));
}

static PetscErrorCode fill(const layout *l, double value, block *out)
{
  TRY(block_create(l, 1, out));
  block_fill(out, value);
  return OK;
}

/* Vectors as long as one side of a matrix, which `side` names, whether they came as columns or as one row. */
static PetscErrorCode take(const matrix *v, const char *name, const layout *l, const char *side, int allowed,
                           block *out)
{
  if (!v) return OK;
  const int64_t m = v->rows->size, n = v->columns->size;
  const bool columns = m == l->size && (n == 1 || (n > 1 && allowed & SEVERAL));
  const bool row = m == 1 && n == l->size, constant = m == 1 && n == 1 && allowed & CONSTANT;
  if (!columns && !row && !constant)
    return refuse("%s is %" PRId64 " x %" PRId64 ", but needs %s for each of the %" PRId64 " %s", name, m, n,
                  allowed & SEVERAL ? "a row" : "one value", l->size, side);
  if (columns) {
    TRY(matrix_to_block(v, l, out));
  } else {
    EMPTY_BLOCK(given);
    double value = 0;
    TRY(matrix_to_block(v, NULL, &given));
    if (!row) TRY(block_gather(&given, 0, 1, &value));
    TRY(row ? block_transpose(&given, l, out) : fill(l, value, out));
  }
  PetscErrorCode outcome = OK;
  for (int64_t i = 0; !outcome && i < l->count; i++)
    outcome = check_row_values(name, allowed & UNBOUNDED, l->first + i, out->width, NULL, block_row(out, i));
  return agree(l->comm, outcome);
}

static PetscErrorCode check_weights(const block *w)
{
  for (int64_t i = 0; w->values && i < w->rows->count; i++)
    if (w->values[i] < 0)
      return refuse("the weight of row %" PRId64 " is negative: %g", w->rows->first + i + 1, w->values[i]);
  return OK;
}

static PetscErrorCode check_bounds(const block *lower, const block *upper)
{
  for (int64_t j = 0; j < lower->rows->count; j++)
    if (lower->values[j] > upper->values[j] || lower->values[j] > LARGEST_VALUE ||
        upper->values[j] < -LARGEST_VALUE)
      return refuse("no value of unknown %" PRId64 " lies between its lower bound %g and its upper bound %g",
                    lower->rows->first + j + 1, lower->values[j], upper->values[j]);
  return OK;
}

/* A constant bound passes over the unpenalised columns, and a vector must leave them free. */
static PetscErrorCode free_unpenalised(const matrix *given, const index_list *list, double none, block *bound)
{
  const bool constant = !given || given->rows->size * given->columns->size == 1;
  for (int64_t u = 0; !constant && u < list->count; u++)
    if (listed_row(list, u, bound) && *listed_row(list, u, bound) != none)
      return refuse("unknown %" PRId64
                    " is unpenalised, and so cannot be bounded. Make its bounds infinite, or give "
                    "it a zero in a diagonal penalty instead",
                    list->indices[u] + 1);
  index_list_fill(list, none, bound);
  return OK;
}

static PetscErrorCode take_bounds(const tikho_problem *p, inputs *in)
{
  const layout *l = p->A->columns;
  if (!p->lower && !p->upper) return OK;
  TRY(p->lower ? take(p->lower, "the lower bound", l, "columns of A", CONSTANT | UNBOUNDED, &in->lower)
               : fill(l, -INFINITY, &in->lower));
  TRY(p->upper ? take(p->upper, "the upper bound", l, "columns of A", CONSTANT | UNBOUNDED, &in->upper)
               : fill(l, INFINITY, &in->upper));
  TRY(agree(l->comm, free_unpenalised(p->lower, &in->unpenalised, -INFINITY, &in->lower)));
  TRY(agree(l->comm, free_unpenalised(p->upper, &in->unpenalised, INFINITY, &in->upper)));
  return agree(l->comm, check_bounds(&in->lower, &in->upper));
}

static PetscErrorCode take_holdout(const tikho_problem *p, inputs *in)
{
  const matrix *A = in->holdout_A = p->holdout_A;
  if (!A != !p->holdout_B) return refuse("a held-out set needs both its matrix and its targets");
  if (!A) return OK;
  if (A->columns->size != p->A->columns->size)
    return refuse("the held-out matrix has %" PRId64 " columns, but A has %" PRId64, A->columns->size,
                  p->A->columns->size);
  if (!A->rows->size) return refuse("the held-out matrix has no rows");
  TRY(check_matrix(A, "the held-out matrix"));
  return take(p->holdout_B, "the held-out b", A->rows, "held-out rows", SEVERAL, &in->holdout_B);
}

static PetscErrorCode take_covariates(const tikho_problem *p, inputs *in)
{
  TRY(take(p->covariates, "the matrix of covariates", p->A->rows, "rows of A", SEVERAL, &in->covariates));
  if (p->holdout_covariates && !p->holdout_A) return refuse("held-out covariates need a held-out set");
  if (!p->holdout_A) return OK;
  TRY(take(p->holdout_covariates, "the matrix of held-out covariates", p->holdout_A->rows, "held-out rows",
           SEVERAL, &in->holdout_covariates));
  if (in->holdout_covariates.width == in->covariates.width) return OK;
  return refuse("the held-out set has %" PRId64 " covariates, but the fit has %" PRId64,
                in->holdout_covariates.width, in->covariates.width);
}

static PetscErrorCode take_groups(const tikho_problem *p, noise_model *n)
{
  EMPTY_BLOCK(given);
  if (!p->row_groups) return OK;
  TRY(take(p->row_groups, "the vector of groups", p->A->rows, "rows of A", 0, &given));
  TRY(labels_create(&given, &n->groups));
  NEW(n->group_weights, n->groups.count);
  for (int64_t g = 0; g < n->groups.count; g++) n->group_weights[g] = 1;
  return OK;
}

static PetscErrorCode check_covariance(const tikho_problem *p)
{
  if (p->covariance_blocks < 0 || (p->covariance_blocks && !p->covariance))
    return refuse("the covariance lacks its %d blocks", p->covariance_blocks);
  for (int k = 0; k < p->covariance_blocks; k++) {
    if (!p->covariance[k] || !matrix_has_entries(p->covariance[k]))
      return refuse("the covariance must be a dense or a sparse matrix");
    TRY(check_matrix(p->covariance[k], "the covariance"));
  }
  /* Whitening would spread a bad entry of A to other rows. */
  return (p->covariance_blocks || p->ar1 != 0) && matrix_has_entries(p->A) ? check_matrix(p->A, "A") : OK;
}

static PetscErrorCode check_target_count(const inputs *in, int64_t targets)
{
  if (in->truth.width > 1 && in->truth.width != targets)
    return refuse("the truth has %" PRId64 " columns, but b has %" PRId64, in->truth.width, targets);
  if (in->holdout_A && in->holdout_B.width != targets)
    return refuse("the held-out b has %" PRId64 " targets, but b has %" PRId64, in->holdout_B.width, targets);
  return OK;
}

PetscErrorCode inputs_set_targets(inputs *in, const matrix *B)
{
  EMPTY_BLOCK(targets);
  if (!B) return refuse("b is NULL");
  TRY(check_communicator(B, "b", in->A));
  TRY(take(B, "b", in->A->rows, "rows of A", SEVERAL, &targets));
  TRY(check_target_count(in, targets.width));
  if (in->start.width > 1 && in->start.width != targets.width) block_destroy(&in->start);
  block_replace(&in->B, &targets);
  return OK;
}

PetscErrorCode inputs_create(const tikho_problem *p, inputs *in)
{
  const layout *rows = p->A->rows, *columns = p->A->columns;
  *in = (inputs){.A = p->A, .intercept = p->intercept, .standardize = p->standardize};
  if (!rows->size || !columns->size)
    return refuse("A is empty: %" PRId64 " x %" PRId64, rows->size, columns->size);
  if (p->standardize && !matrix_has_entries(p->A))
    return refuse("a matrix-free A has no columns to standardise");
  for (int i = 0; i < given_count(p); i++) {
    const char *name;
    const matrix *M = given_matrix(p, i, &name);
    TRY(check_communicator(M, name, p->A));
  }
  TRY(check_communicator(p->start, "the start", p->A));
  /* The entries of a stored A are checked in the pass that measures its columns. */
  if (!matrix_has_entries(p->A)) TRY(check_matrix(p->A, "A"));

  TRY(take(p->B, "b", rows, "rows of A", SEVERAL, &in->B));
  TRY(take(p->weights, "the vector of weights", rows, "rows of A", 0, &in->weights));
  TRY(agree(rows->comm, check_weights(&in->weights)));
  TRY(take_groups(p, &in->noise));
  TRY(check_covariance(p));
  TRY(take(p->folds, "the vector of folds", rows, "rows of A", 0, &in->folds));
  TRY(take(p->column_groups, "the vector of column groups", columns, "columns of A", 0, &in->column_groups));
  TRY(take(p->prior, "the prior", columns, "columns of A", CONSTANT, &in->prior));
  TRY(take(p->model, "the model to recover", columns, "columns of A", CONSTANT, &in->model));
  TRY(take(p->truth, "the truth", columns, "columns of A", SEVERAL, &in->truth));
  TRY(take(p->start, "the start", columns, "columns of A", SEVERAL | CONSTANT, &in->start));
  if (in->start.width > 1 && in->start.width != in->B.width)
    return refuse("the start has %" PRId64 " columns, but b has %" PRId64, in->start.width, in->B.width);
  TRY(geometry_create(p, columns->size, &in->geometry));
  if (!in->geometry.runs) memcpy(in->shape, p->shape, sizeof in->shape);
  TRY(index_list_copy(in->geometry.outside, &in->unpenalised));
  TRY(take_bounds(p, in));
  TRY(take_holdout(p, in));
  TRY(take_covariates(p, in));
  TRY(check_target_count(in, in->B.width));
  for (int t = 0; p->penalty && t < p->penalty_terms; t++) {
    char name[48] = "the penalty";
    if (p->penalty_terms > 1) snprintf(name, sizeof name, "term %d of the penalty", t + 1);
    if (p->penalty[t].L) TRY(check_matrix(p->penalty[t].L, name));
  }
  TRY(inputs_set_penalty(p, in));
  return nonsmooth_terms_create(p, &in->geometry, columns, &in->nonsmooth);
}

PetscErrorCode inputs_set_penalty(const tikho_problem *p, inputs *in)
{
  TRY(tikho_matrix_destroy(&in->L));
  block_destroy(&in->diagonal);
  TRY(inputs_take_diagonal(p, in));
  index_list_fill(&in->unpenalised, 0, &in->prior);
  if (in->diagonal.values) return OK;
  return penalty_create(p, &in->geometry, p->A->columns, &in->L, &in->penalty_scale);
}

inputs inputs_without_penalty(const inputs *in)
{
  inputs plain = *in;
  plain.L = NULL;
  plain.penalty_scale = 1;
  plain.prior_apart = false;
  plain.diagonal = plain.truth = plain.model = (block){0};
  return plain;
}

PetscErrorCode inputs_destroy(inputs *in)
{
  block *blocks[] = {&in->B,
                     &in->weights,
                     &in->prior,
                     &in->lower,
                     &in->upper,
                     &in->truth,
                     &in->model,
                     &in->folds,
                     &in->holdout_B,
                     &in->start,
                     &in->diagonal,
                     &in->covariates,
                     &in->holdout_covariates};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  block_destroy(&in->column_groups);
  index_list_destroy(&in->unpenalised);
  geometry_destroy(&in->geometry);
  TRY(noise_model_destroy(&in->noise));
  TRY(tikho_matrix_destroy(&in->nonsmooth.D));
  return tikho_matrix_destroy(&in->L);
}
