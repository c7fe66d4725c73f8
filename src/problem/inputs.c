#include "problem/inputs.h"

#include "problem/penalty.h"

enum { SEVERAL = 1, CONSTANT = 2, UNBOUNDED = 4 }; /* what may stand where one vector is expected */

static PetscErrorCode check_values(const block *b, const char *name, bool unbounded)
{
  for (int64_t i = 0; i < block_local_size(b); i++) {
    const double value = b->values[i];
    if (fabs(value) <= LARGEST_VALUE || (unbounded && !isnan(value))) continue;
    return refuse("%s holds %g in row %" PRId64 ", column %" PRId64 "; values must be finite and at most %g",
                  name, value, b->rows->first + i / b->width + 1, i % b->width + 1, LARGEST_VALUE);
  }
  return OK;
}

static PetscErrorCode fill(const layout *l, double value, block *out)
{
  TRY(block_create(l, 1, out));
  for (int64_t i = 0; i < l->count; i++) out->values[i] = value;
  return OK;
}

/* Vectors as long as one side of a matrix, which `side` names, whether they came as columns or as one row. */
static PetscErrorCode take(const matrix *v, const char *name, const layout *l, const char *side, int allowed,
                           block *out)
{
  if (!v) return OK;
  int same;
  TRY_MPI(MPI_Comm_compare(matrix_comm(v), l->comm, &same));
  if (same != MPI_IDENT && same != MPI_CONGRUENT)
    return refuse("%s and A are on different communicators", name);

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
  return agree(l->comm, check_values(out, name, allowed & UNBOUNDED));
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

static PetscErrorCode take_bounds(const tikho_problem *p, inputs *in)
{
  const layout *l = p->A->columns;
  if (!p->lower && !p->upper) return OK;
  TRY(p->lower ? take(p->lower, "the lower bound", l, "columns of A", CONSTANT | UNBOUNDED, &in->lower)
               : fill(l, -INFINITY, &in->lower));
  TRY(p->upper ? take(p->upper, "the upper bound", l, "columns of A", CONSTANT | UNBOUNDED, &in->upper)
               : fill(l, INFINITY, &in->upper));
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
  TRY(take(p->holdout_B, "the held-out b", A->rows, "held-out rows", SEVERAL, &in->holdout_B));
  if (in->holdout_B.width != in->B.width)
    return refuse("the held-out b has %" PRId64 " targets, but b has %" PRId64, in->holdout_B.width,
                  in->B.width);
  return OK;
}

PetscErrorCode inputs_create(const tikho_problem *p, inputs *in)
{
  const layout *rows = p->A->rows, *columns = p->A->columns;
  *in = (inputs){.A = p->A, .intercept = p->intercept, .standardize = p->standardize};
  if (!rows->size || !columns->size)
    return refuse("A is empty: %" PRId64 " x %" PRId64, rows->size, columns->size);
  if (p->standardize && p->A->storage == TIKHO_MATRIX_FREE)
    return refuse("a matrix-free A has no columns to standardise");

  TRY(take(p->B, "b", rows, "rows of A", SEVERAL, &in->B));
  TRY(take(p->weights, "the vector of weights", rows, "rows of A", 0, &in->weights));
  TRY(agree(rows->comm, check_weights(&in->weights)));
  TRY(take(p->folds, "the vector of folds", rows, "rows of A", 0, &in->folds));
  TRY(take(p->prior, "the prior", columns, "columns of A", CONSTANT, &in->prior));
  TRY(take(p->model, "the model to recover", columns, "columns of A", CONSTANT, &in->model));
  TRY(take(p->truth, "the truth", columns, "columns of A", SEVERAL, &in->truth));
  if (in->truth.width > 1 && in->truth.width != in->B.width)
    return refuse("the truth has %" PRId64 " columns, but b has %" PRId64, in->truth.width, in->B.width);
  TRY(take_bounds(p, in));
  TRY(take_holdout(p, in));
  memcpy(in->shape, p->shape, sizeof in->shape);
  return penalty_create(p, columns, &in->L, &in->penalty_scale);
}

PetscErrorCode inputs_destroy(inputs *in)
{
  block *blocks[] = {&in->B,     &in->weights, &in->prior, &in->lower,    &in->upper,
                     &in->truth, &in->model,   &in->folds, &in->holdout_B};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  return tikho_matrix_destroy(&in->L);
}
