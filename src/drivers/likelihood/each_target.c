/* Banded ridge: an alpha for each group of columns and each target. Where each process has the whole
 * likelihood, the targets are dealt out. */
#include "drivers/likelihood/likelihood.h"

enum { TARGETS_IN_A_ROUND = 8, MOST_REFINEMENTS = 6 };
static const double correction_tolerance = 1e-4;

void banded_fit_destroy(banded_fit *f)
{
  block_destroy(&f->X);
  block_destroy(&f->residuals);
  free_scratch(&f->components);
  free_scratch(&f->outcomes);
}

/* Gives a change in one target's x, and may set that target's part of the fit. */
typedef PetscErrorCode target_task(likelihood *l, int64_t target, banded_fit *f, block *change);

static PetscErrorCode search_target(likelihood *l, int64_t target, banded_fit *f, block *change)
{
  reml_search s = {0};
  memcpy(s.alphas, f->common.alphas, sizeof s.alphas);
  TRY(reml_maximise_one(l, target, &s, f->components + target * l->terms.count, change));
  f->outcomes[target] = (banded_outcome){.steps = s.number, .settled = s.converged, .error = INFINITY};
  return OK;
}

/* The likelihood's images hold the gradients by now. */
static PetscErrorCode correct_target(likelihood *l, int64_t target, banded_fit *f, block *change)
{
  double alphas[1 + MOST_TERMS];
  if (f->outcomes[target].error <= f->tol) return OK;
  for (int j = 0; j < l->terms.count; j++) alphas[j] = f->components[target * l->terms.count + j].alpha;
  TRY(block_columns(&l->images, target, 1, change));
  TRY(form_factor(l->posterior, alphas));
  return l->posterior->methods->solve(l->posterior, correction_tolerance, change);
}

/* Runs the task for targets [first, first + count), and makes their changes on A's columns. */
static PetscErrorCode deal_out(likelihood *l, target_task *task, int64_t first, int64_t count, banded_fit *f,
                               block *changes)
{
  const layout *columns = f->X.rows;
  SCRATCH_BLOCK(found, l->images.rows, count);
  for (int64_t k = l->whole ? columns->process : 0; k < count; k += l->whole ? columns->processes : 1) {
    EMPTY_BLOCK(change);
    TRY(task(l, first + k, f, &change));
    if (change.rows) block_copy_columns(&change, 0, 1, &found, k);
  }
  if (l->whole) TRY(sum_all(columns->comm, block_local_size(&found), found.values));
  TRY(block_create(columns, count, changes));
  TRY(PetscArraycpy(changes->values, block_row(&found, l->whole ? columns->first : 0),
                    block_local_size(changes)));
  for (int64_t i = 0; i < columns->count; i++)
    add_multiple(count, 1, block_row(changes, i), block_row(&f->X, i) + first);
  return OK;
}

static int64_t round_length(const likelihood *l, const banded_fit *f, int64_t first)
{
  return min64(l->whole ? TARGETS_IN_A_ROUND * (int64_t)f->X.rows->processes : 1, f->X.width - first);
}

static PetscErrorCode checkpoint_fit(void *state, store *file)
{
  banded_fit *f = state;
  TRY(store_shared(file, "common", &f->common, sizeof f->common));
  TRY(store_shared(file, "searched", &f->searched, sizeof f->searched));
  TRY(store_shared(file, "components", f->components,
                   (size_t)(f->searched * f->terms) * sizeof *f->components));
  TRY(store_shared(file, "outcomes", f->outcomes, (size_t)f->searched * sizeof *f->outcomes));
  return store_block(file, "x", &f->X);
}

/* Every target starts from the alphas that suit them all. */
static PetscErrorCode search_targets(likelihood *l, banded_fit *f)
{
  MPI_Comm comm = f->X.rows->comm;
  if (!f->common.finished) TRY(reml_maximise(l, &f->common, 0, f->components));
  while (f->searched < f->X.width) {
    const int64_t first = f->searched, count = round_length(l, f, first);
    EMPTY_BLOCK(changes);
    TRY(deal_out(l, search_target, first, count, f, &changes));
    if (l->whole) {
      const int64_t size = count * (int64_t)(sizeof *f->components / sizeof(double));
      TRY(sum_all(comm, size * f->terms, &f->components[first * f->terms].alpha));
      TRY(sum_all(comm, count * (int64_t)(sizeof *f->outcomes / sizeof(double)), &f->outcomes[first].steps));
    }
    f->searched += count;
    TRY(monitor_pause(l->monitor, f->searched, (double)f->searched / (double)f->X.width));
  }
  return OK;
}

/* Finds the residuals, and the gradients g from A itself. The error of x is at most |g| over the least alpha.
 */
static PetscErrorCode check(likelihood *l, const labels *groups, banded_fit *f, double *norms, bool *passed)
{
  const equations *e = l->terms.e;
  const int64_t targets = f->X.width;
  SCRATCH(double, sizes, targets);
  EMPTY_BLOCK(gradients);
  TRY(matrix_multiply(e->A, &f->X, &f->residuals));
  for (int64_t i = 0; i < f->residuals.rows->count; i++)
    add_multiple(targets, -1, block_row(&e->B, i), block_row(&f->residuals, i));
  TRY(matrix_product(e->A, TRANSPOSED, &f->residuals, &gradients));
  for (int64_t i = 0; i < f->X.rows->count; i++)
    for (int64_t t = 0; t < targets; t++)
      block_row(&gradients, i)[t] +=
          f->components[t * f->terms + 1 + label_index(groups, i)].alpha * block_row(&f->X, i)[t];
  block_scale(&gradients, -1);
  TRY(block_column_norms(&gradients, sizes));
  TRY(block_column_norms(&f->X, norms));
  *passed = true;
  for (int64_t t = 0; t < targets; t++) {
    double least = INFINITY;
    for (int j = 1; j < f->terms; j++) least = fmin(least, f->components[t * f->terms + j].alpha);
    f->outcomes[t].error = fmin(f->outcomes[t].error, sizes[t] > 0 ? sizes[t] / least / norms[t] : 0);
    *passed &= f->outcomes[t].error <= f->tol;
  }
  TRY(broadcast_bytes(f->X.rows->comm, passed, sizeof *passed));
  if (*passed) return OK;
  EMPTY_BLOCK(moved);
  TRY(block_move(&gradients, l->images.rows, &moved));
  block_replace(&l->images, &moved);
  return broadcast_bytes(f->X.rows->comm, f->outcomes, targets * (int64_t)sizeof *f->outcomes);
}

/* Where that bound is not enough, x is refined, and the size of the correction stands for its error. */
static PetscErrorCode refine(likelihood *l, const labels *groups, banded_fit *f)
{
  SCRATCH(double, norms, f->X.width);
  SCRATCH(double, sizes, f->X.width);
  for (int round = 0;; round++) {
    bool passed;
    TRY(check(l, groups, f, norms, &passed));
    if (passed || round == MOST_REFINEMENTS) return OK;
    for (int64_t first = 0, count; first < f->X.width; first += count) {
      EMPTY_BLOCK(changes);
      count = round_length(l, f, first);
      l->posterior->inexact = false;
      TRY(deal_out(l, correct_target, first, count, f, &changes));
      TRY(block_column_norms(&changes, sizes + first));
      for (int64_t t = first; !l->posterior->inexact && t < first + count; t++)
        if (f->outcomes[t].error > f->tol) f->outcomes[t].error = sizes[t] / norms[t];
      TRY(monitor_poll(l->monitor, 0, NAN));
    }
  }
}

PetscErrorCode banded_fit_create(likelihood *l, const labels *groups, double tol, uint64_t key, banded_fit *f)
{
  const equations *e = l->terms.e;
  *f = (banded_fit){.terms = l->terms.count, .tol = tol};
  TRY(block_create(e->A->columns, e->targets, &f->X));
  TRY(block_create(e->A->rows, e->targets, &f->residuals));
  NEW(f->components, e->targets * f->terms);
  NEW(f->outcomes, e->targets);
  OPEN_SECTION(kept, l->monitor, "alphas", key, checkpoint_fit, .state = f);
  TRY(search_targets(l, f));
  return refine(l, groups, f);
}
