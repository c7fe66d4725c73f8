#include "routes/nonsmooth/nonsmooth.h"

#include "routes/nonsmooth/alpha_range.h"
#include "routes/nonsmooth/sizes.h"
#include "routes/size_range.h"

static const double heaviest_row = 1e6;   /* over the median row; A^T A loses the others beyond */
static const double least_column = 1e-10; /* over the largest, for a search to wait for it */

/* ---- Answering requests ---- */

/* Under tv a score needs few digits, since the error in x falls much sooner than the subgradient does. Under
 * l1 it need not: correlated columns have nearly the same slope, wherever x is among them. */
static optimality sweep_tolerance(const nonsmooth_fit *f)
{
  const demand *d = &f->d;
  const nonsmooth_terms *terms = &f->e->nonsmooth;
  if (!d->choosing || terms->l1 > terms->tv * terms->D_norm) return (optimality){d->tol, d->tol};
  return (optimality){fmax(d->tol, fmin(0.05, 50 * d->tol)), fmax(d->tol, fmin(0.005, 5 * d->tol))};
}

static record *record_of(const nonsmooth_fit *f, const request *q, int64_t j)
{
  return records_find(&f->found[q->pairs.targets[j]], q->pairs.points[j].alpha);
}

static bool is_answered(const nonsmooth_fit *f, const request *q, int64_t j)
{
  const record *r = record_of(f, q, j);
  if (!r || (q->traces && !r->traced) || (q->X && !r->X.values)) return false;
  return !q->X || is_within(r->found, q->tol) || is_within(r->asked, q->tol);
}

static void deliver(const nonsmooth_fit *f, const request *q, int64_t j)
{
  if (!q->X) return;
  const record *r = record_of(f, q, j);
  block_copy_columns(&r->X, 0, 1, q->X, j);
  q->converged[j] = is_within(r->found, q->tol);
}

PetscErrorCode nonsmooth_keep(nonsmooth_fit *f, const request *q, int64_t j, record *solved)
{
  record *r;
  TRY(records_claim(&f->found[q->pairs.targets[j]], q->pairs.points[j].alpha, f->capacity, &r));
  if (isnan(r->figures.residual) || q->traces) {
    r->figures = solved->figures;
    r->figures.converged = is_within(solved->found, q->tol);
    r->traced = q->traces;
  }
  r->asked = solved->asked;
  r->found = solved->found;
  r->sizes = solved->sizes;
  block_replace(&r->X, &solved->X);
  block_replace(&r->P, &solved->P);
  deliver(f, q, j);
  return OK;
}

static int64_t group_size(const nonsmooth_fit *f)
{
  return f->solver->iterates ? 1 : f->e->A->columns->processes;
}

static PetscErrorCode answer(nonsmooth_fit *f, const request *q)
{
  SCRATCH(int64_t, listed, group_size(f));
  OPEN_SECTION(pairs, f->d.monitor, .name = "pairs");
  for (int64_t j = 0; j < q->pairs.count;) {
    int64_t count = 0;
    for (; j < q->pairs.count && count < group_size(f); j++)
      if (is_answered(f, q, j))
        deliver(f, q, j);
      else
        listed[count++] = j;
    if (!count) break;
    section_parts(&pairs, listed[0], j - listed[0], q->pairs.count);
    TRY(f->solver->solve(f, q, count, listed));
  }
  return OK;
}

/* ---- The methods of a fit ---- */

/* Takes the next few pairs of the goal. Each target's alphas come in descending order. */
static PetscErrorCode advance(fit *head, const fit_goal *goal, bool *finished)
{
  nonsmooth_fit *f = (nonsmooth_fit *)head;
  const int64_t all = f->e->targets * goal->count, most = group_size(f) * (1 + all / 64);
  SCRATCH(int64_t, targets, most);
  SCRATCH(tikho_point, points, most);
  request q = {{0, targets, points}, sweep_tolerance(f), .traces = f->d.quantities & TRACES};
  int64_t next = 0, done = 0;
  for (; next < all && q.pairs.count < most; next++) {
    targets[q.pairs.count] = next / goal->count;
    points[q.pairs.count] = goal->points[next % goal->count];
    if (is_answered(f, &q, q.pairs.count))
      done++;
    else
      q.pairs.count++;
  }
  OPEN_SECTION(part, f->d.monitor, .name = "goal");
  section_parts(&part, done, q.pairs.count, max64(1, all));
  TRY(answer(f, &q));
  *finished = next == all;
  head->progress = all ? (double)next / (double)all : NAN;
  return OK;
}

static PetscErrorCode evaluate(fit *head, table *t)
{
  const nonsmooth_fit *f = (nonsmooth_fit *)head;
  for (int64_t row = 0; row < t->targets; row++)
    for (int64_t i = 0; i < t->point_count; i++) {
      const record *r = records_find(&f->found[t->first_target + row], t->points[i].alpha);
      if (t->values[CONVERGED]) table_row(t, CONVERGED, row)[i] = r && r->figures.converged;
      if (!r) continue;
      const solution_figures *known = &r->figures;
      const quantity which[] = {RESIDUAL, PENALTY, ERROR, DOF, DOF_SQUARE, UNEVENNESS, FREEDOM};
      const double values[] = {known->residual,
                               known->penalty,
                               known->error,
                               known->dof,
                               known->dof_square,
                               known->unevenness,
                               (double)head->freedom - known->dof};
      for (int k = 0; k < LENGTH(which); k++)
        if (t->values[which[k]]) table_row(t, which[k], row)[i] = values[k];
    }
  return OK;
}

static PetscErrorCode expand(fit *head, const selection *wanted, block *X, bool *converged)
{
  nonsmooth_fit *f = (nonsmooth_fit *)head;
  return answer(f, &(request){*wanted, sweep_tolerance(f), .X = X, .converged = converged});
}

static PetscErrorCode complete(fit *head, const selection *wanted, block *X, bool *converged)
{
  nonsmooth_fit *f = (nonsmooth_fit *)head;
  return answer(f, &(request){*wanted, {f->d.tol, f->d.tol}, .X = X, .converged = converged});
}

/* A search asks again whenever it has gone further, so the last refit of each target is kept. */
static PetscErrorCode refit(fit *head, int64_t target, tikho_point point, const block **out)
{
  nonsmooth_fit *f = (nonsmooth_fit *)head;
  records *list = &f->found[target];
  *out = &list->refit;
  if (list->refit.values && list->refit_alpha == point.alpha) return OK;
  SCRATCH_BLOCK(x, f->e->A->columns, 1);
  TRY(expand(head, &(selection){1, &target, &point}, &x, &(bool){false}));
  const record *from = records_find(list, point.alpha);
  const double variance = from->figures.residual / ((double)head->freedom - from->figures.dof);
  if (variance > 0 && isfinite(variance)) TRY(f->solver->refit(f, target, from, variance, &x));
  block_replace(&list->refit, &x);
  list->refit_alpha = point.alpha;
  return OK;
}

static PetscErrorCode checkpoint(fit *head, store *file)
{
  nonsmooth_fit *f = (nonsmooth_fit *)head;
  TRY(store_shared(file, "sigma_max", &head->sigma_max, sizeof head->sigma_max));
  TRY(store_shared(file, "iterations", &head->iterations, sizeof head->iterations));
  for (int64_t t = 0; t < f->columns; t++) TRY(records_checkpoint(&f->found[t], f->e, file));
  return f->solver->checkpoint ? f->solver->checkpoint(f, file) : OK;
}

static PetscErrorCode destroy(fit *head)
{
  nonsmooth_fit *f = (nonsmooth_fit *)head;
  for (int64_t t = 0; t < f->columns; t++) records_destroy(&f->found[t]);
  f->solver->destroy(f);
  data_probes_destroy(&f->probes);
  FREE(f->found);
  FREE(f);
  return OK;
}

/* An iteration would be slow at the alpha of a single tiny column, and at one that flattens large regions. */
static PetscErrorCode place_search(nonsmooth_fit *f)
{
  const bool iterates = f->solver->iterates;
  size_range sizes;
  alpha_range range;
  TRY(size_range_of(f->e, &sizes));
  TRY(alpha_range_of(f->e, iterates ? sizes.bulk : fmax(sizes.smallest, least_column * sizes.bulk), &range));
  f->head.sigma_max = sqrt((iterates ? range.likely : range.top) / 10);
  f->head.required_alpha = range.required;
  return OK;
}

PetscErrorCode nonsmooth_create(const route *r, const pair_solver *solver, size_t size, const equations *e,
                                const demand *d, fit **out)
{
  static const fit_methods methods = {.advance = advance,
                                      .evaluate = evaluate,
                                      .expand = expand,
                                      .complete = complete,
                                      .refit = refit,
                                      .checkpoint = checkpoint,
                                      .destroy = destroy};
  if (e->scales.heaviest > heaviest_row)
    return refuse(
        "the penalties tv and l1 take no pinned rows, but one row is %.0e times as large as the median "
        "row; keep that ratio below %.0e",
        e->scales.heaviest, heaviest_row);
  nonsmooth_fit *f;
  TRY(PetscCalloc(size, &f));
  *out = &f->head;
  *f = (nonsmooth_fit){fit_unstarted(r, &methods, e), solver, *d, e, .columns = e->B.width};
  NEW(f->found, f->columns);
  tikho_outline outline = matrix_outline(e->A);
  outline.targets = e->targets;
  outline.penalty = e->nonsmooth.D;
  memcpy(outline.shape, e->shape, sizeof outline.shape);
  f->capacity = nonsmooth_capacity(&outline, d, solver->iterates);
  TRY(place_search(f));
  return data_probes_create(e, nonsmooth_probes(&outline, d, solver->iterates), d->seed, &f->probes);
}
