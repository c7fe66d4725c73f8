#include "drivers/likelihood/banded.h"

static const double solve_tolerance = 1e-6;

typedef struct jobs {
  const banded_fit *fit;
  const selection *pairs;
  bool with_dof;
  int64_t count, record_width;
  /* Does one of so many jobs. It may make a column of x, and fill a record of numbers. */
  PetscErrorCode (*run)(likelihood *l, const struct jobs *j, int64_t job, block *x, double *record);
} jobs;

/* Makes X, and gives every process all the records, which start as zeros. */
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
  TRY(block_create(columns, j->count, X));
  return PetscArraycpy(X->values, block_row(&found, l->whole ? columns->first : 0), block_local_size(X));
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
  block_copy_columns(&X, 0, count, &f->X, f->searched);
  for (const double *record = records; record < records + count * width; record += width, f->searched++) {
    f->outcomes[f->searched] = (banded_outcome){(int64_t)record[STEPS], record[SETTLED] != 0, INFINITY};
    memcpy(f->components + f->searched * f->terms, record + SEARCH_RECORD, bytes);
  }
  return OK;
}

static PetscErrorCode solve_one(likelihood *l, const jobs *j, int64_t job, block *x, double *record)
{
  const int64_t target = j->pairs->targets[job];
  const double factor = j->pairs->points[job].alpha;
  form *K = l->posterior;
  double values[1 + MOST_TERMS];
  if (factor == 0) return OK;
  for (int k = 0; k < j->fit->terms; k++)
    values[k] = factor * j->fit->components[target * j->fit->terms + k].alpha;
  TRY(form_factor(K, values));
  TRY(block_columns(&l->images, target, 1, x));
  TRY(K->methods->solve(K, solve_tolerance, x));
  solve_record found = {.slowness = 1};
  for (int64_t i = 0; i < x->rows->count; i++) {
    const double own = dot_product(l->terms.count - 1, values + 1, block_row(&l->terms.diagonals, i) + 1);
    found.slowness = fmax(found.slowness, 1 + K->ridge * K->diagonal.values[i] / own);
  }
  TRY(reduce_all(x->rows->comm, MPI_MAX, 1, &found.slowness));
  if (j->with_dof) TRY(K->methods->traces(K, values));
  found.dof = j->with_dof ? values[0] : NAN;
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
  return OK;
}
