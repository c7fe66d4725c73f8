#include "drivers/likelihood/banded.h"

typedef struct jobs {
  const banded_fit *fit;
  const selection *pairs;
  bool with_dof;
  int64_t count, record_width;
  /* Does one of so many jobs. It may make a column of x, and fill a record of numbers. */
  PetscErrorCode (*run)(likelihood *l, const struct jobs *j, int64_t job, block *x, double *record);
} jobs;

/* Makes X, or in the dual form the residuals. Gives every process all the records, which start as zeros. */
static PetscErrorCode deal_out(likelihood *l, const jobs *j, block *X, double *records)
{
  const layout *columns = l->terms.M[0]->columns;
  SCRATCH_BLOCK(found, l->images.rows, j->count);
  for (int64_t k = l->whole ? columns->process : 0; k < j->count; k += l->whole ? columns->processes : 1) {
    EMPTY_BLOCK(x);
    TRY(j->run(l, j, k, &x, records + k * j->record_width));
    if (x.rows) block_copy_columns(&x, 0, 1, &found, k);
  }
  if (l->whole) TRY(sum_all(columns->comm, block_local_size(&found), found.values));
  if (l->whole) TRY(sum_all(columns->comm, j->count * j->record_width, records));
  const layout *along = l->dual ? l->terms.M[0]->rows : columns;
  TRY(block_create(along, j->count, X));
  return PetscArraycpy(X->values, block_row(&found, l->whole ? along->first : 0), block_local_size(X));
}

/* Replaces the dual form's residuals y by x = D^-1 A^T y. NULL pairs are the fit's next targets. */
static PetscErrorCode leave_dual(const likelihood *l, const banded_fit *f, const selection *pairs, block *X)
{
  EMPTY_BLOCK(Y);
  block_replace(&Y, X);
  TRY(matrix_product(l->terms.M[0], TRANSPOSED, &Y, X));
  for (int64_t i = 0; i < X->rows->count; i++)
    for (int64_t k = 0; k < X->width; k++) {
      const double alpha = pairs ? pairs->points[k].alpha * banded_alpha(f, pairs->targets[k], i)
                                 : banded_alpha(f, f->searched + k, i);
      if (alpha > 0) block_row(X, i)[k] /= alpha;
    }
  return OK;
}

/* The record of a search is followed by its components. */
enum { STEPS, SETTLED, SEARCH_RECORD };

/* Every target starts from the alphas that suit them all. */
static PetscErrorCode search_one(likelihood *l, const jobs *j, int64_t job, block *x, double *record)
{
  const banded_fit *f = j->fit;
  variance_component found[1 + MOST_TERMS];
  reml_search s = {0};
  memcpy(s.alphas, f->common.alphas, sizeof s.alphas);
  TRY(reml_maximise_one(l, f->searched + job, &s, found, x));
  record[STEPS] = s.number;
  record[SETTLED] = s.converged;
  memcpy(record + SEARCH_RECORD, found, (size_t)f->terms * sizeof *found);
  return OK;
}

PetscErrorCode search_each_target(likelihood *l, int64_t count, banded_fit *f)
{
  const size_t bytes = (size_t)f->terms * sizeof *f->components;
  const int64_t width = SEARCH_RECORD + (int64_t)(bytes / sizeof(double));
  SCRATCH(double, records, count *width);
  EMPTY_BLOCK(X);
  TRY(deal_out(l, &(jobs){f, .count = count, .record_width = width, .run = search_one}, &X, records));
  for (int64_t k = 0, target = f->searched; k < count; k++, target++) {
    const double *record = records + k * width;
    f->outcomes[target] = (banded_outcome){(int64_t)record[STEPS], record[SETTLED] != 0, INFINITY};
    memcpy(f->components + target * f->terms, record + SEARCH_RECORD, bytes);
  }
  if (l->dual) TRY(leave_dual(l, f, NULL, &X));
  block_copy_columns(&X, 0, count, &f->X, f->searched);
  f->searched += count;
  return OK;
}

static PetscErrorCode solve_one(likelihood *l, const jobs *j, int64_t job, block *x, double *record)
{
  const int64_t target = j->pairs->targets[job];
  const double factor = j->pairs->points[job].alpha;
  solve_record found;
  double values[1 + MOST_TERMS];
  if (factor == 0) return OK;
  for (int k = 0; k < j->fit->terms; k++)
    values[k] = factor * j->fit->components[target * j->fit->terms + k].alpha;
  TRY(block_columns(&l->images, target, 1, x));
  TRY((l->dual ? dual_solve : primal_solve)(l, values, j->with_dof, x, &found));
  memcpy(record, &found, sizeof found);
  return OK;
}

PetscErrorCode solve_each_target(likelihood *l, const banded_fit *f, const selection *pairs, bool with_dof,
                                 block *X, solve_record *records)
{
  const int64_t width = sizeof *records / sizeof(double);
  SCRATCH(double, found, pairs->count *width);
  TRY(deal_out(l, &(jobs){f, pairs, with_dof, pairs->count, width, solve_one}, X, found));
  if (records) memcpy(records, found, (size_t)pairs->count * sizeof *records);
  return l->dual ? leave_dual(l, f, pairs, X) : OK;
}
