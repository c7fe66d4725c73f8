#include "sweep/general_decay.h"

#include "choose/decay/constants.h"
#include "choose/decay/general.h"
#include "fit/recovery.h"

enum { WIDTH = 8 }; /* solutions that are formed at a time */

bool uses_general_decay(const sweep *w)
{
  const rule *r = w->core->plan.rule;
  return r && r->needs & SET(RISK) && (w->core->problem->e.L || !fit_offers(w->core->fit, SPECTRUM));
}

/* ---- The ladder ---- */

static void ladder_destroy(ladder *l)
{
  free_scratch(&l->targets);
}

static bool holds_for_all(const table *t, int64_t point, bool modelled)
{
  bool holds = true;
  for (int64_t row = 0; row < t->targets; row++)
    holds &= modelled ? table_row(t, CONVERGED, row)[point] == 1 : is_solved(t, row, point);
  return holds;
}

/* Two rungs a decade, through the spectrum. An iteration's solutions serve for a decade below those that have
 * converged. */
static PetscErrorCode lay_rungs_on_model(fit *f, const table *t, ladder *l)
{
  spectrum s;
  TRY(f->methods->describe(f, t->first_target, 1, &s));
  if (!s.count) return OK;
  double least = f->complete ? 0 : INFINITY;
  for (int64_t i = 0; i < t->point_count; i++)
    if (holds_for_all(t, i, true)) least = fmin(least, t->points[i].alpha);
  least = fmax(least / 10, pow(s.sigma[s.count - 1], 2)) / 10;
  double alpha = 30 * pow(s.sigma[0], 2);
  while (alpha > least && l->rungs < MAX_RUNGS) {
    l->alpha[l->rungs++] = alpha;
    alpha /= sqrt(10);
  }
  return OK;
}

/* The solved points, from the least regularised, that are at least a factor of 2 apart. */
static void lay_rungs_on_points(const table *t, ladder *l)
{
  double ascending[MAX_RUNGS];
  for (int64_t i = t->point_count - 1; i >= 0 && l->rungs < MAX_RUNGS; i--)
    if (holds_for_all(t, i, false) && (!l->rungs || t->points[i].alpha > 2 * ascending[l->rungs - 1]))
      ascending[l->rungs++] = t->points[i].alpha;
  for (int k = 0; k < l->rungs; k++) l->alpha[k] = ascending[l->rungs - 1 - k];
}

/* One right-hand side's way down the ladder. */
typedef struct {
  fit *f;
  const equations *e;
  const ladder *l;
  int64_t side, width;
  int rung;   /* the next */
  block b, x; /* x is the solution at the rung before */
} descent;

static void descent_destroy(descent *d)
{
  block_destroy(&d->b);
  block_destroy(&d->x);
}

/* Makes the steps to the next few rungs. The first leads from zero to rung 0. `norms` takes each rung's
 * |x|^2, unless it is NULL. */
static PetscErrorCode descend(descent *d, block *steps, double *norms)
{
  const int64_t count = min64(d->width, d->l->rungs - d->rung);
  tikho_point points[WIDTH];
  for (int64_t k = 0; k < count; k++)
    points[k] = (tikho_point){d->l->alpha[d->rung + k], TIKHO_UNSET, TIKHO_UNSET};
  if (!d->rung) TRY(block_create(d->e->A->rows, 1, &d->b));
  if (!d->rung) TRY(block_create(d->e->A->columns, 1, &d->x));
  TRY(block_create(d->e->A->columns, count, steps));
  TRY(d->f->methods->path(d->f, d->side, count, points, &d->b, steps));
  if (norms) TRY(block_dots(steps, steps, norms + d->rung));
  for (int64_t i = 0; i < steps->rows->count; i++)
    for (int64_t k = 0; k < count; k++) {
      const double x = block_row(steps, i)[k];
      block_row(steps, i)[k] -= d->x.values[i];
      d->x.values[i] = x;
    }
  d->rung += (int)count;
  return OK;
}

/* A product loses the residual of a heavy row in rounding. */
static void clear_heavy_rows(const equations *e, block *Y)
{
  for (int64_t i = 0; has_heavy_rows(&e->scales) && i < Y->rows->count; i++)
    if (e->scales.rows.values[i] > UNEVEN) memset(block_row(Y, i), 0, (size_t)Y->width * sizeof *Y->values);
}

static PetscErrorCode last_residual(const descent *d, block *residual)
{
  TRY(matrix_product(d->e->A, PLAIN, &d->x, residual));
  block_add(-1, &d->b, residual);
  clear_heavy_rows(d->e, residual);
  return OK;
}

/* A residual near the rounding of b is not noise. */
static PetscErrorCode measure_target(descent *d, ladder_target *out)
{
  double squares[MAX_RUNGS], whole, rest;
  while (d->rung < d->l->rungs) {
    EMPTY_BLOCK(X);
    TRY(descend(d, &X, out->norm));
    TRY(block_dots(&X, &X, squares + d->rung - X.width));
  }
  TRY(PetscArraycpy(out->step, squares + 1, d->l->rungs - 1));
  EMPTY_BLOCK(residual);
  TRY(last_residual(d, &residual));
  clear_heavy_rows(d->e, &d->b);
  TRY(block_dots(&d->b, &d->b, &whole));
  TRY(lag_correlations(&residual, &rest, &out->lag));
  if (!(rest > 1e-20 * whole)) out->lag = NAN;
  for (int64_t i = 0; !isnan(out->lag) && i < residual.rows->count; i++)
    out->fourth_power += pow(residual.values[i] * residual.values[i] / rest, 2);
  return sum_all(d->f->comm, 1, &out->fourth_power);
}

/* Sums over the probes, for the step to each rung. */
typedef struct {
  double plain[MAX_RUNGS], rough[MAX_RUNGS], fitted[MAX_RUNGS]; /* |dx|^2, |L dx|^2 and |A dx|^2 */
  double coloured[MAX_RUNGS][NOISE_MODELS];                     /* the last, times the colours */
  int64_t line;                                                 /* which the first probe's first steps show */
} probe_sums;

static double colour_of(const colouring *c, int band, int model)
{
  return (model < CORRELATIONS ? c->colour[band] : c->across[band])[model_correlation(model)];
}

static PetscErrorCode add_steps(const descent *d, const block *X, probe_sums *sums)
{
  double plain[WIDTH], rough[WIDTH], fitted[WIDTH];
  const equations *e = d->e;
  const int first = d->rung - (int)X->width;
  const int band = d->side == -1 && !first ? 0 : 1; /* only band 0 looks for lines */
  colouring c = {.line = sums->line};
  EMPTY_BLOCK(Y);
  TRY(block_dots(X, X, plain));
  if (e->L) TRY(matrix_product(e->L, PLAIN, X, &Y));
  TRY(block_dots(e->L ? &Y : X, e->L ? &Y : X, rough));
  block_destroy(&Y);
  TRY(matrix_product(e->A, PLAIN, X, &Y));
  clear_heavy_rows(e, &Y);
  TRY(block_dots(&Y, &Y, fitted));
  TRY(colouring_measure_bands(&c, band, &Y));
  sums->line = c.line;
  for (int j = 0; j < X->width; j++) {
    sums->plain[first + j] += plain[j];
    sums->rough[first + j] += rough[j];
    sums->fitted[first + j] += fitted[j];
    for (int model = 0; model < NOISE_MODELS; model++)
      sums->coloured[first + j][model] += fitted[j] * colour_of(&c, band + j, model);
  }
  return OK;
}

static PetscErrorCode measure_probes(descent start, ladder *l)
{
  probe_sums sums = {0};
  double variance = 0; /* of the probes, summed */
  SCRATCH_BLOCK(residuals, start.e->A->rows, PATH_PROBES);
  for (int probe = 0; probe < PATH_PROBES; probe++) {
    SCOPED(descent_destroy) descent d = start;
    d.side = -1 - probe;
    while (d.rung < l->rungs) {
      EMPTY_BLOCK(X);
      TRY(descend(&d, &X, NULL));
      TRY(add_steps(&d, &X, &sums));
    }
    double square;
    TRY(block_dots(&d.b, &d.b, &square));
    variance += square / (double)start.f->freedom;
    EMPTY_BLOCK(residual);
    TRY(last_residual(&d, &residual));
    block_copy_columns(&residual, 0, 1, &residuals, probe);
  }
  colouring outside;
  colouring_create(0, NULL, &outside);
  outside.line = l->line = sums.line;
  l->undamped = variance > 0 ? sums.plain[0] / variance : 0;
  TRY(colouring_measure_outside(&outside, &residuals));
  for (int model = 0; model < NOISE_MODELS; model++)
    l->colour[l->rungs - 1][model] = colour_of(&outside, 0, model);
  memcpy(l->lag, outside.outside_lag, sizeof l->lag);
  for (int k = 1; k < l->rungs; k++) {
    const bool moved = sums.rough[k] > 0 && sums.fitted[k] > 0;
    l->norm[k - 1] = moved ? sums.plain[k] / sums.rough[k] : k > 1 ? l->norm[k - 2] : 1;
    for (int j = 0; j < NOISE_MODELS; j++)
      l->colour[k - 1][j] = moved ? sums.coloured[k][j] / sums.fitted[k] : 1;
  }
  return OK;
}

/* The rule needs three rungs. */
static PetscErrorCode measure_ladder(const core *c, const table *t, ladder *l)
{
  fit *f = c->fit;
  if (fit_offers(f, SPECTRUM))
    TRY(lay_rungs_on_model(f, t, l));
  else
    lay_rungs_on_points(t, l);
  TRY(broadcast_bytes(f->comm, l, offsetof(ladder, norm)));
  if (l->rungs < 3) l->rungs = 0;
  if (!l->rungs) return OK;

  const descent start = {f, &c->problem->e, l, .width = min64(WIDTH, c->plan.batch)};
  NEW(l->targets, t->targets);
  TRY(measure_probes(start, l));
  for (int64_t row = 0; row < t->targets; row++) {
    SCOPED(descent_destroy) descent d = start;
    d.side = t->first_target + row;
    TRY(measure_target(&d, &l->targets[row]));
    TRY(monitor_poll(c->monitor, f->iterations, NAN));
  }
  return OK;
}

/* ---- The scores ---- */

/* With L = I and white noise, the rule is the one that a fit with a spectrum has. It knows of mixed units. */
static PetscErrorCode score_identity(const equations *e, const general_context *known, const spectrum *s,
                                     patch part, table *t)
{
  const decay_context white = {known->dimension, known->noise_variance, .column_span = e->scales.column_span};
  double *correlation = known->correlation + part.row;
  if (*correlation > 0 && !decay_allows_colours(s, e->A->columns->size, white.column_span)) *correlation = 0;
  return *correlation > 0 ? OK : decay_risk(&white, s, part, t);
}

/* The targets are dealt out over the processes. A point that has not been solved has no score. */
static PetscErrorCode score_recovered(const fit *f, const equations *e, const general_context *known,
                                      table *t)
{
  EVEN_LAYOUT(rows, f->comm, t->targets);
  TRY(PetscArrayzero(t->values[RISK], t->targets * t->point_count));
  for (int64_t row = rows->first; row < rows->first + rows->count; row++) {
    recovered_spectrum s;
    TRY(spectrum_recover(t, row, known->dimension, &s));
    general_context own = *known;
    own.dimension = s.dimension;
    const patch part = {row, 0, 1, 0, t->point_count};
    TRY(general_risk(&own, &s.model, part, t));
    if (!e->L) TRY(score_identity(e, &own, &s.model, part, t));
    for (int64_t i = 0; i < t->point_count; i++)
      if (!is_solved(t, row, i)) table_row(t, RISK, row)[i] = NAN;
  }
  return sum_all(f->comm, t->targets * t->point_count, t->values[RISK]);
}

/* The model gives the noise one size in every row. Measured noise is often largest in the rows that are
 * fitted most closely, and there passes for signal. Heavy tails in an ample residual show that, and the risk
 * is then made to rise below the alpha of robust GCV. */
static void allow_for_uneven_noise(const equations *e, double fourth_power, table *t, int64_t row)
{
  curve c = {.data = (double)e->data, .eliminated = (double)e->eliminated};
  for (int q = 0; q < QUANTITIES; q++) c.values[q] = t->values[q] ? table_row(t, q, row) : NULL;
  if (!c.values[FREEDOM] || !c.values[DOF_SQUARE]) return;
  double *risk = table_row(t, RISK, row), least = INFINITY, freedom = c.data;
  int64_t robust = -1;
  for (int64_t i = 0; i < t->point_count; i++) {
    const double score = rule_named("mgcv")->score(&c, i);
    if (!is_solved(t, row, i) || isnan(score)) continue;
    freedom = fmin(freedom, c.values[FREEDOM][i]);
    if (score < least) least = score, robust = i;
  }
  if (robust < 0 || freedom < general_ample_residual || fourth_power * freedom < general_most_kurtosis)
    return;
  const double alpha = t->points[robust].alpha;
  for (int64_t i = 0; i < t->point_count; i++)
    if (t->points[i].alpha < alpha && risk[i] < risk[robust] * (2 - t->points[i].alpha / alpha))
      risk[i] = risk[robust] * (2 - t->points[i].alpha / alpha);
}

PetscErrorCode general_decay_evaluate(const sweep *w, double noise_variance, table *t, double *correlation)
{
  fit *f = w->core->fit;
  SCOPED(ladder_destroy) ladder l = {0};
  const general_context known = {(double)(f->freedom - f->unpenalised), noise_variance, &l, correlation,
                                 w->result.n > w->result.m};
  const bool modelled = fit_offers(f, SPECTRUM);
  const bool thorough = !w->search.presumes_white && t->point_count > 1 && fit_offers(f, PATHS);
  if (thorough || !modelled) TRY(fit_evaluate(f, NULL, t));
  if (thorough) TRY(measure_ladder(w->core, t, &l));
  for (int64_t row = 0; row < t->targets; row++) correlation[row] = l.rungs ? 0 : NAN;
  TRY(modelled ? fit_evaluate(f, &(spectral_quantity){RISK, general_risk, &known}, t)
               : score_recovered(f, &w->core->problem->e, &known, t));
  for (int64_t row = 0; l.rungs && row < t->targets; row++)
    allow_for_uneven_noise(&w->core->problem->e, l.targets[row].fourth_power, t, row);
  return l.rungs ? reduce_all(f->comm, MPI_MAX, t->targets, correlation) : OK;
}
