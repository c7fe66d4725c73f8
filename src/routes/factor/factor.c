/* The route by sparse factorisation. Each alpha takes a Cholesky factor of A^T A + alpha L^T L, and each
 * process factors alphas of its own. The solutions then go back to the equations' layouts to be measured, as
 * on the stacked route. An iteration here is one alpha. */
#include "routes/factor/factor_fit.h"

normal_equations *factorisation_of(const fit *f)
{
  return fit_offers(f, FACTOR) ? ((const factor_fit *)f)->N : NULL;
}

/* ---- The start ---- */

/* Tries K at the least alpha that is named; or else where both terms have one norm, around which an automatic
 * grid is laid out. */
static PetscErrorCode start(factor_fit *f)
{
  TRY(factor_analyse(f));
  double norm_a = 0, norm_l = 1;
  const bool automatic = isnan(f->d.least_alpha);
  const uint64_t stream = random_stream(f->d.seed, "stack");
  if (f->N && automatic) TRY(squared_spectral_norm(&f->S, f->S.A, stream, &norm_a));
  if (f->N && automatic) TRY(squared_spectral_norm(&f->S, f->S.L, stream, &norm_l));
  const double balance = norm_a > 0 ? norm_a / norm_l : 1, alpha = automatic ? balance : f->d.least_alpha;
  bool definite = false;
  if (f->N && is_first_process(f->head.comm)) TRY(normal_factor(f->N, &alpha, &definite));
  TRY(broadcast_bytes(f->head.comm, &definite, sizeof definite));
  if (!definite && !f->d.automatic)
    return refuse("the method factor cannot solve this problem, since A^T A + alpha L^T L is singular to "
                  "rounding%s; use svd or lsqr",
                  automatic ? "" : " at the least alpha");
  f->head.declined = !definite;
  f->head.sigma_max = sqrt(10 * balance);
  return OK;
}

static PetscErrorCode advance(fit *head, const fit_goal *goal, bool *finished)
{
  factor_fit *f = (factor_fit *)head;
  const bool started = head->sigma_max > 0;
  TRY(started ? factor_analyse(f) : start(f));
  if (f->count == f->found.alpha_count) TRY(measurements_enqueue(&f->found, goal));
  if (started && f->count < f->found.alpha_count) TRY(factor_take_round(f));
  if (f->count == f->found.alpha_count) TRY(measurements_enqueue(&f->found, goal));
  const int64_t left = f->found.alpha_count - f->count;
  *finished = !left;
  head->progress = goal->count ? fmax(0, 1 - (double)left / (double)goal->count) : NAN;
  head->iterations = f->count;
  return OK;
}

/* ---- The fit ---- */

/* The analysis and the factor are made again. */
static PetscErrorCode checkpoint(fit *head, store *file)
{
  factor_fit *f = (factor_fit *)head;
  int64_t count = f->count;
  TRY(store_shared(file, "sigma_max", &head->sigma_max, sizeof head->sigma_max));
  TRY(measurements_checkpoint(&f->found, file));
  TRY(store_shared(file, "factored", &count, sizeof count));
  if (store_reading(file)) NEW(f->points, count + 1);
  head->iterations = f->count = count;
  for (factored_point *p = f->points; p < f->points + count; p++) {
    TRY(store_shared(file, "dof", &p->dof, sizeof p->dof));
    TRY(store_shared(file, "freedom", &p->freedom, sizeof p->freedom));
    const size_t bytes = 2 * (size_t)f->S.e->targets * sizeof *p->left_out;
    if (leaves_out(&f->d) && store_reading(file)) TRY(PetscMalloc(bytes, &p->left_out));
    if (leaves_out(&f->d)) TRY(store_shared(file, "left out", p->left_out, bytes));
    TRY(store_new_block(file, "solutions", f->S.A->columns, &p->X));
    if (!p->X.width) head->offers &= ~PATHS;
  }
  return OK;
}

static PetscErrorCode destroy(fit *head)
{
  factor_fit *f = (factor_fit *)head;
  for (int64_t i = 0; i < f->count; i++) {
    block_destroy(&f->points[i].X);
    FREE(f->points[i].left_out);
  }
  measurements_destroy(&f->found);
  TRY(normal_destroy(&f->N));
  TRY(stacked_matrix_destroy(&f->S));
  FREE(f->points);
  return PetscFree(f);
}

static PetscErrorCode create(const equations *e, const demand *d, fit **out)
{
  static const fit_methods methods = {.advance = advance,
                                      .evaluate = factor_evaluate,
                                      .expand = factor_expand,
                                      .path = factor_path,
                                      .left_out = factor_left_out,
                                      .checkpoint = checkpoint,
                                      .destroy = destroy};
  factor_fit *f;
  NEW(f, 1);
  *out = &f->head;
  *f = (factor_fit){fit_unstarted(&factor_route, &methods, e), .d = *d};
  TRY(stacked_matrix_create(e, &f->d, &f->S));
  return measurements_create(&f->S, &f->found);
}

/* The fill is not known yet, so the peak and the time are the least possible. The fit may keep a factor as
 * large as it is allowed. If the outline does not describe L, this takes first differences. */
static route_cost cost(const tikho_outline *o, const demand *d)
{
  factor_sizes sizes = factor_least_sizes(o, outline_eliminated(o));
  const int64_t rows = o->penalty_rows ? o->penalty_rows : o->n;
  factor_add_term(&sizes, rows, max64(o->penalty_nonzeros, o->penalty ? 2 * rows : rows));
  const normal_cost least = factor_cost(&sizes, factor_work(o, d));
  const double probes = (double)trace_probe_count(o->m, d), m = (double)o->m, n = (double)o->n;
  const double width = fmin(WIDTH, (double)o->targets + probes);
  const double vectors =
      sizeof(double) * (width * (5 * m + 8 * n + (double)rows) + probes * m / o->processes);
  const double solutions = fmin((double)d->points * kept_bytes(o, d), ledger_allowance(d->memory, FOR_BASIS));
  return (route_cost){.bytes = least.bytes + vectors,
                      .kept = fmax(least.bytes, ledger_allowance(d->memory, FOR_FACTOR)) + solutions,
                      .seconds = least.seconds,
                      .grid_rows = o->processes,
                      .grid_columns = 1,
                      .iterations = factor_work(o, d).factorisations};
}

const route factor_route = {"factor", "factor", PENALTY_MATRIX | EQUILIBRATION | FACTOR | PATHS | LEVERAGES,
                            cost, create};
