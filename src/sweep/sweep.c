#include "sweep/answer.h"
#include "sweep/columns.h"
#include "sweep/path.h"
#include "sweep/row_groups.h"
#include "sweep/search.h"
#include "sweep/warnings.h"

#include "parallel/random.h"

/* A choice that followed the weights for ever could go round in a circle with them. It follows an
 * estimated correlation for four times as long, since that moves it far. */
enum { CHOOSING_ROUNDS = 15, MAX_ROUNDS = 300 };
static const double settled_change = 1e-3; /* in x, below which the choice is held sooner */

sweep sweep_create(core *c, const folds *f, loss_round round)
{
  const specification *spec = &c->plan.spec;
  const tikho_outline *o = &spec->outline;
  const int64_t swept = spec->options.all_targets ? o->targets : min64(o->targets, SWEPT_BY_DEFAULT);
  return (sweep){.core = c,
                 .folds = f,
                 .round = round,
                 .options = &spec->options,
                 .wanted = &spec->grid,
                 .result = {.m = o->m, .n = o->n, .targets = o->targets, .swept_targets = swept}};
}

void sweep_destroy(sweep *w)
{
  block *blocks[] = {&w->x, &w->residual, &w->recovered, &w->ensemble, &w->ensemble_std};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  block_destroy(&w->plain_residual);
  free_scratch(&w->groups);
  free_scratch(&w->coefficients);
  error_bars_destroy(&w->error_bars);
  search_destroy(&w->search);
  grid_destroy(&w->grid);
  columns_destroy(w);
  free_scratch(&w->choices);
  free_scratch(&w->findings);
  free_scratch(&w->picks);
  free_scratch(&w->path);
  free_scratch(&w->spectrum);
  free_scratch(&w->history);
  *w = (sweep){0};
}

/* ---- The steps that follow the search ---- */

static PetscErrorCode leave_node(sweep *w)
{
  w->core->remedy = NEXT_NODE;
  return OK;
}

static PetscErrorCode lower_alpha(sweep *w)
{
  return choose_within_bounds(w->core, w->choices, &w->x);
}

/* Asks for new weights until x has converged. It does so linearly, so the changes to come are a geometric
 * series. */
static PetscErrorCode test_weights(sweep *w)
{
  const double tol = w->options->tol, before = w->round.change;
  double change = INFINITY;
  if (w->round.number) TRY(relative_errors(&w->core->problem->in->start, &(int64_t){0}, &w->x, &change));
  TRY(broadcast_bytes(w->core->fit->comm, &change, sizeof change));
  const tikho_choice *c = &w->choices[0];
  const bool choosing = is_reweighted(w->options) && w->core->plan.rule && !w->round.held;
  const bool settled = change < settled_change || w->round.number + 1 >= CHOOSING_ROUNDS;
  w->round = (loss_round){
      w->round.number + 1, c->point, change, w->round.held || (choosing && settled), c->at_edge, c->dof,
      c->noise_correlation};
  if (has_absolute_loss(w->options) ? settled
                                    : !choosing && !(change > tol * fmax(0.01, 1 - change / before)))
    return OK;
  if (w->round.number < MAX_ROUNDS && !(w->findings[0] & X_UNCONVERGED))
    w->core->remedy = NEW_WEIGHTS;
  else
    w->findings[0] |= X_UNCONVERGED;
  return OK;
}

/* The ensemble's noise is solved with the targets, and so was drawn before its correlation was known. */
static PetscErrorCode test_drawn_noise(sweep *w)
{
  if (w->choices[0].noise_correlation > 0 && w->core->problem->in->noise.drawn_correlation == 0)
    w->core->remedy = COLOURED_NOISE;
  return OK;
}

static PetscErrorCode find_error_bars(sweep *w)
{
  SCOPED(error_bars_destroy) error_bars found = {0};
  bool converged;
  const rule *r = w->core->plan.rule;
  const bool by_decay = r && r->needs & SET(RISK) && w->grid.count > 1;
  TRY(error_bars_create(w->core, w->choices, by_decay, &found, &converged));
  w->error_bars = found;
  found = (error_bars){0};
  for (int64_t t = 0; !converged && t < w->result.targets; t++) w->findings[t] |= ERROR_BARS_UNCONVERGED;
  return OK;
}

/* The image of the model follows the targets in the equations' B. */
static PetscErrorCode recover_model(sweep *w)
{
  SCRATCH_SOLUTIONS(x, w->core, w->result.targets);
  for (int64_t t = 0; t < x.count; t++) {
    x.targets[t] = w->result.targets;
    x.points[t] = core_point(w->core, w->choices[t].point);
  }
  TRY(solve_within_bounds(w->core, &x, NULL));
  for (int64_t t = 0; t < x.count; t++)
    if (!x.converged[t]) w->findings[t] |= RECOVERY_UNCONVERGED;
  TRY(problem_leave(w->core->problem, x.targets, true, &x.X));
  block_replace(&w->recovered, &x.X);
  return OK;
}

static PetscErrorCode refit_ensemble(sweep *w)
{
  bool converged;
  TRY(ensemble_create(w->core, w->choices, &w->ensemble, &w->ensemble_std, &converged));
  if (!converged) w->findings[0] |= ENSEMBLE_UNCONVERGED;
  return OK;
}

static PetscErrorCode take_step(sweep *w)
{
  const bool chosen = w->choices;
  const struct {
    const char *phase;
    bool wanted;
    PetscErrorCode (*run)(sweep *w);
  } steps[FINISHED] = {
      [MAPPING] = {"sweep", w->core->plan.spec.mapping, leave_node},
      [LOWERING_ALPHA] = {"bounds", specification_chooses_within_bounds(&w->core->plan.spec), lower_alpha},
      [SOLVING] = {"expand", true, chosen ? answer_choices : answer_nothing},
      [REWEIGHTING] = {"expand", is_reweighted(w->options) || estimates_noise_model(w->options),
                       test_weights},
      [MINIMISING_DEVIATIONS] = {"expand", has_absolute_loss(w->options), answer_least_deviations},
      [BOUNDING_PATH] = {"bounds", !chosen && is_bounded(w->core), path_solve_bounded},
      [COLOURING_NOISE] = {"expand", chosen && w->options->ensemble, test_drawn_noise},
      [FINDING_ERROR_BARS] = {"uncertainty", chosen && w->options->uncertainty, find_error_bars},
      [RECOVERING] = {"recover", chosen && w->core->problem->in->model.values, recover_model},
      [REFITTING] = {"ensemble", chosen && w->options->ensemble && !isnan(w->choices[0].noise_std),
                     refit_ensemble},
  };
  if (!steps[w->step].wanted) return OK;
  monitor_phase(w->core->monitor, steps[w->step].phase);
  TRY(monitor_pause(w->core->monitor, w->core->fit->iterations, 0));
  return steps[w->step].run(w);
}

/* Without the addresses of their picks, which differ from run to run. */
static PetscErrorCode store_choices(tikho_choice *choices, size_t count, store *file)
{
  SCRATCH(tikho_choice, copies, count + 1);
  TRY(PetscArraycpy(copies, choices, count));
  for (size_t t = 0; t < count; t++) copies[t].picks = NULL;
  return store_shared(file, "choices", store_reading(file) ? choices : copies, count * sizeof *choices);
}

static PetscErrorCode checkpoint_results(void *state, store *file)
{
  sweep *w = state;
  const matrix *A = w->core->problem->e.A;
  const size_t choices = w->choices ? (size_t)w->result.targets : 0;
  TRY(store_shared(file, "step", &w->step, sizeof w->step));
  TRY(store_shared(file, "failed check", &w->core->failed_check, sizeof w->core->failed_check));
  TRY(store_shared(file, "remedy", &w->core->remedy, sizeof w->core->remedy));
  TRY(store_shared(file, "last point", &w->last_point_failed, sizeof w->last_point_failed));
  TRY(store_choices(w->choices, choices, file));
  TRY(store_shared(file, "findings", w->findings, choices * sizeof *w->findings));
  TRY(path_checkpoint(w, file));
  TRY(sweep_allocate_coefficients(w));
  const size_t coefficients = (size_t)sweep_coefficient_count(w) * sizeof *w->coefficients;
  if (coefficients) TRY(store_shared(file, "coefficients", w->coefficients, coefficients));
  error_bars *bars = &w->error_bars;
  block *blocks[] = {&w->residual,           &w->x,
                     &w->recovered,          &w->ensemble,
                     &w->ensemble_std,       &bars->deviation,
                     &bars->resolution,      &bars->deviation_error,
                     &bars->resolution_error};
  for (int i = 0; i < LENGTH(blocks); i++)
    TRY(store_optional_block(file, "result", blocks[i] == &w->residual ? A->rows : A->columns, blocks[i]));
  return OK;
}

PetscErrorCode sweep_keep_results(sweep *w, section *kept)
{
  const uint64_t key =
      random_bits((uint64_t)w->core->fit->iterations, w->grid.count) + w->options->noise_may_rise;
  *kept = (section){"results", key, checkpoint_results, .state = w};
  return section_open(w->core->monitor, kept);
}

/* ---- The result ---- */

/* A target has converged only if all that was asked for it has. Its picks close up, and get their names. */
static void complete_choices(sweep *w)
{
  const unsigned short_of =
      X_UNCONVERGED | ERROR_BARS_UNCONVERGED | RECOVERY_UNCONVERGED | ENSEMBLE_UNCONVERGED;
  for (int64_t t = 0; t < w->result.targets; t++) w->choices[t].converged = !(w->findings[t] & short_of);
  for (int64_t t = 0; t < w->result.swept_targets; t++) {
    tikho_pick *picks = w->picks + t * rule_count;
    int count = 0;
    for (int r = 0; r < rule_count; r++)
      if (!isnan(picks[r].point.alpha)) picks[count++] = (tikho_pick){rules[r].name, picks[r].point};
    w->choices[t].picks = picks;
    w->choices[t].pick_count = count;
  }
}

/* Every process has all the coefficients, and shows an even share of those of the given covariates. */
static PetscErrorCode publish_covariates(sweep *w)
{
  const inputs *in = w->core->problem->in;
  const int64_t targets = w->result.targets;
  if (!w->choices || !in->covariates.width) return OK;
  EVEN_LAYOUT(rows, matrix_comm(in->A), in->covariates.width);
  w->result.covariates =
      block_as_array(&(block){rows, targets, w->coefficients + (in->intercept + rows->first) * targets});
  return OK;
}

/* The history is copied, since later calls may extend the core's. */
static PetscErrorCode publish(sweep *w)
{
  const core *c = w->core;
  tikho_result *r = &w->result;
  r->iterations = c->fit->iterations;
  r->plan = c->plan.shown;
  r->plan.method = c->fit->method;
  const size_t used = strlen(r->plan.reason);
  if (*c->fit->remark) snprintf(r->plan.reason + used, sizeof r->plan.reason - used, "; %s", c->fit->remark);
  r->point_count = w->grid.count;
  r->points = w->grid.shown;
  r->columns = w->columns;
  r->choices = w->choices;
  r->warnings = w->warnings;
  r->score = c->plan.rule && !sweep_shows_bounds(w) ? c->plan.rule->name : NULL;
  r->x = block_as_array(&w->x);
  TRY(publish_misfit(w));
  TRY(publish_covariates(w));
  r->x_std = block_as_array(&w->error_bars.deviation);
  r->x_std_error = block_as_array(&w->error_bars.deviation_error);
  r->resolution = block_as_array(&w->error_bars.resolution);
  r->resolution_error = block_as_array(&w->error_bars.resolution_error);
  r->recovered = block_as_array(&w->recovered);
  r->ensemble = block_as_array(&w->ensemble);
  r->ensemble_std = block_as_array(&w->ensemble_std);
  const int64_t count = r->history.count = c->history.count;
  NEW(w->history, 2 * count + 1);
  r->history.iteration = w->history;
  r->history.error = w->history + count;
  TRY(PetscArraycpy(w->history, c->history.iterations, count));
  return PetscArraycpy(w->history + count, c->history.errors, count);
}

PetscErrorCode sweep_finish(sweep *w)
{
  TRY(columns_share(w));
  if (w->choices) complete_choices(w);
  TRY(warnings_collect(w));
  return publish(w);
}

static void hold_choice(sweep *w)
{
  tikho_choice *c = &w->choices[0];
  if (w->grid.count > 1) c->dof = w->round.dof;
  c->point = w->round.point;
  c->at_edge = w->round.at_edge;
  c->noise_correlation = w->round.noise_correlation;
}

/* Gross outliers can make a rule interpolate a square problem, and no residual would then show them. */
static void leave_a_residual(sweep *w)
{
  const double data = (double)w->core->problem->e.data;
  if (w->choices[0].dof > 0.9 * data) w->choices[0].point = columns_point_within(w, data / 2);
}

PetscErrorCode sweep_run(sweep *w)
{
  TRY(search_run(w));
  if (w->round.number >= (w->options->estimate_ar1 ? 4 : 1) * CHOOSING_ROUNDS)
    w->choices[0].point = w->round.point;
  if (w->round.held) hold_choice(w);
  if (is_reweighted(w->options) && !w->round.number) leave_a_residual(w);
  const double searched = MPI_Wtime();
  SCOPED(section_close) section kept = {0};
  TRY(sweep_keep_results(w, &kept));
  if (w->step == MAPPING) TRY(search_test_neighbours(w));
  for (; w->step < FINISHED && !w->core->remedy; w->step++) TRY(take_step(w));
  if (w->core->remedy) return OK;

  columns_mark_unneeded(w);
  if (sweep_shows_bounds(w)) TRY(path_show_bounded(w));
  if (w->last_point_failed) warn_of_point(w, 0, w->grid.place[w->grid.count - 1]);
  TRY(answer_spectrum(w));
  TRY(sweep_finish(w));
  w->result.seconds.expand = MPI_Wtime() - searched;
  return OK;
}
