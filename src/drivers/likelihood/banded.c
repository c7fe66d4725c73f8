#include "drivers/likelihood/banded.h"

enum { TARGETS_IN_A_ROUND = 8, MOST_REFINEMENTS = 6 }; /* the first for each process */

void banded_fit_destroy(banded_fit *f)
{
  section_close(&f->kept);
  block_destroy(&f->X);
  block_destroy(&f->residuals);
  errors_destroy(&f->errors);
  free_scratch(&f->components);
  free_scratch(&f->outcomes);
}

static PetscErrorCode checkpoint_fit(void *state, store *file)
{
  banded_fit *f = state;
  prediction_errors *e = &f->errors;
  int64_t *counts[] = {&f->searched, &f->validated, &f->rescaled};
  for (int i = 0; i < LENGTH(counts); i++) TRY(store_shared(file, "count", counts[i], sizeof *counts[i]));
  TRY(store_shared(file, "common", &f->common, sizeof f->common));
  TRY(store_shared(file, "components", f->components,
                   (size_t)(f->searched * f->terms) * sizeof *f->components));
  TRY(store_shared(file, "outcomes", f->outcomes, (size_t)f->searched * sizeof *f->outcomes));
  TRY(store_shared(file, "errors", e->sums, (size_t)(e->targets * e->count) * sizeof *e->sums));
  return store_block(file, "x", &f->X);
}

static int64_t round_length(const likelihood *l, const banded_fit *f, int64_t first)
{
  return min64(l->whole ? TARGETS_IN_A_ROUND * (int64_t)f->X.rows->processes : 1, f->X.width - first);
}

/* Makes X for so many targets from the first, each with a factor on its alphas. */
static PetscErrorCode solve_round(likelihood *l, const banded_fit *f, int64_t first, int64_t count,
                                  const double *factors, bool with_dof, block *X, solve_record *records)
{
  SCRATCH(int64_t, targets, count);
  SCRATCH(tikho_point, points, count);
  for (int64_t k = 0; k < count; k++) {
    targets[k] = first + k;
    points[k].alpha = factors[k];
  }
  return solve_each_target(l, f, &(selection){count, targets, points}, with_dof, X, records);
}

static PetscErrorCode search_targets(likelihood *l, banded_fit *f)
{
  if (!f->common.finished) TRY(reml_maximise(l, &f->common, 0, f->components));
  while (f->searched < f->X.width) {
    TRY(search_each_target(l, round_length(l, f, f->searched), f));
    TRY(monitor_pause(l->monitor, f->searched, (double)f->searched / (double)f->X.width));
  }
  return OK;
}

/* Takes the next round of targets to the scales that predicted best. */
static PetscErrorCode rescale(likelihood *l, banded_fit *f)
{
  const int64_t count = round_length(l, f, f->rescaled);
  SCRATCH(double, factors, count);
  SCRATCH(solve_record, records, count);
  EMPTY_BLOCK(X);
  for (int64_t k = 0; k < count; k++) factors[k] = banded_best_scale(f, f->rescaled + k);
  TRY(solve_round(l, f, f->rescaled, count, factors, true, &X, records));
  block_copy_columns(&X, 0, count, &f->X, f->rescaled);
  for (int64_t k = 0; k < count; k++, f->rescaled++) {
    variance_component *terms = f->components + f->rescaled * f->terms;
    terms[0].dof = records[k].dof;
    for (int j = 1; j < f->terms; j++) terms[j].alpha *= factors[k];
  }
  return monitor_poll(l->monitor, f->rescaled, NAN);
}

/* Replaces the likelihood's images by those of the gradients g. By Woodbury's formula, a dual correction is
 * D^-1 g - D^-1 A^T V^-1 A D^-1 g, where D has the alphas. Its first term is left in place of g. */
static PetscErrorCode take_gradients(likelihood *l, const banded_fit *f, block *gradients)
{
  EMPTY_BLOCK(images);
  EMPTY_BLOCK(moved);
  if (l->dual) {
    for (int64_t i = 0; i < gradients->rows->count; i++)
      for (int64_t t = 0; t < gradients->width; t++) block_row(gradients, i)[t] /= banded_alpha(f, t, i);
    TRY(matrix_product(l->terms.M[0], PLAIN, gradients, &images));
    block_scale(&images, -1);
  }
  TRY(block_move(l->dual ? &images : gradients, l->images.rows, &moved));
  block_replace(&l->images, &moved);
  return OK;
}

/* Finds the residuals, and the gradients g from A itself. The error of x is at most |g| over the least alpha.
 */
static PetscErrorCode check(likelihood *l, double tol, banded_fit *f, block *gradients, double *norms,
                            bool *passed)
{
  const equations *e = l->terms.e;
  const int64_t targets = f->X.width;
  SCRATCH(double, sizes, targets);
  TRY(matrix_multiply(e->A, &f->X, &f->residuals));
  for (int64_t i = 0; i < f->residuals.rows->count; i++)
    add_multiple(targets, -1, block_row(&e->B, i), block_row(&f->residuals, i));
  TRY(matrix_product(e->A, TRANSPOSED, &f->residuals, gradients));
  for (int64_t i = 0; i < f->X.rows->count; i++)
    for (int64_t t = 0; t < targets; t++)
      block_row(gradients, i)[t] += banded_alpha(f, t, i) * block_row(&f->X, i)[t];
  TRY(block_column_norms(gradients, sizes));
  TRY(block_column_norms(&f->X, norms));
  for (int64_t t = 0; t < targets; t++) {
    double least = INFINITY;
    for (int j = 1; j < f->terms; j++) least = fmin(least, f->components[t * f->terms + j].alpha);
    f->outcomes[t].error = fmin(f->outcomes[t].error, sizes[t] > 0 ? sizes[t] / least / norms[t] : 0);
  }
  TRY(broadcast_bytes(f->X.rows->comm, f->outcomes, targets * (int64_t)sizeof *f->outcomes));
  *passed = true;
  for (int64_t t = 0; t < targets; t++) *passed &= f->outcomes[t].error <= tol;
  return OK;
}

/* Where that bound is not enough, x is corrected, and the size of the correction stands for its error. */
static PetscErrorCode correct(likelihood *l, double tol, const block *gradients, const double *norms,
                              int64_t first, banded_fit *f)
{
  const int64_t count = round_length(l, f, first);
  SCRATCH(double, wanted, count);
  SCRATCH(double, sizes, count);
  SCRATCH(solve_record, records, count);
  EMPTY_BLOCK(changes);
  for (int64_t k = 0; k < count; k++) wanted[k] = !(f->outcomes[first + k].error <= tol);
  if (l->posterior) l->posterior->inexact = l->prior->inexact = false;
  TRY(solve_round(l, f, first, count, wanted, false, &changes, records));
  for (int64_t i = 0; l->dual && i < changes.rows->count; i++)
    for (int64_t k = 0; k < count; k++)
      block_row(&changes, i)[k] += wanted[k] * block_row(gradients, i)[first + k];
  TRY(block_column_norms(&changes, sizes));
  for (int64_t i = 0; i < changes.rows->count; i++)
    add_multiple(count, -1, block_row(&changes, i), block_row(&f->X, i) + first);
  for (int64_t k = 0; !likelihood_is_inexact(l) && k < count; k++)
    if (wanted[k] != 0) f->outcomes[first + k].error = records[k].slowness * sizes[k] / norms[first + k];
  return monitor_poll(l->monitor, 0, NAN);
}

static PetscErrorCode refine(likelihood *l, double tol, banded_fit *f)
{
  SCRATCH(double, norms, f->X.width);
  for (int round = 0;; round++) {
    bool passed;
    EMPTY_BLOCK(gradients);
    TRY(check(l, tol, f, &gradients, norms, &passed));
    if (passed || round == MOST_REFINEMENTS) return OK;
    TRY(take_gradients(l, f, &gradients));
    for (int64_t first = 0; first < f->X.width; first += round_length(l, f, first))
      TRY(correct(l, tol, &gradients, norms, first, f));
  }
}

PetscErrorCode banded_fit_create(const core *c, const folds *by, likelihood *l, const labels *groups,
                                 uint64_t key, banded_fit *f)
{
  const equations *e = l->terms.e;
  const bool validated = c->plan.rule && c->plan.rule->needs & (SET(CV) | SET(HOLDOUT)) &&
                         !specification_refits_scale(&c->plan.spec);
  *f = (banded_fit){groups, .terms = l->terms.count, .method = l->method};
  TRY(block_create(e->A->columns, e->targets, &f->X));
  TRY(block_create(e->A->rows, e->targets, &f->residuals));
  TRY(errors_create(e->targets, validated ? BANDED_SCALES : 0, &f->errors));
  NEW(f->components, e->targets * f->terms);
  NEW(f->outcomes, e->targets);
  f->kept = (section){"alphas", key, checkpoint_fit, .state = f};
  TRY(section_open(l->monitor, &f->kept));
  TRY(search_targets(l, f));
  if (validated && !f->rescaled) {
    monitor_phase(l->monitor, "validate");
    TRY(banded_validate(c, by, f));
  }
  monitor_phase(l->monitor, "expand");
  while (validated && f->rescaled < e->targets) TRY(rescale(l, f));
  return refine(l, c->plan.spec.options.tol, f);
}
