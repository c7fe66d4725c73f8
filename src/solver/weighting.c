/* The restricted likelihood gives each term an alpha, and the weights are the roots of their ratios. Its own
 * scale is often far from the best for x, so the sweep and its rule choose that afterwards. */
#include "solver/weighting.h"

#include "parallel/random.h"
#include "solver/setup.h"
#include "sweep/warnings.h"

/* The problem without its penalty, and the likelihood on it. Terms of given or swept weight count as one,
 * which comes first. Holds pointers into itself: do not copy it. */
typedef struct {
  inputs in;
  problem problem;
  likelihood likelihood;
  int term_of[MOST_TERMS];      /* the likelihood's, for each of the user's terms or groups */
  double units[1 + MOST_TERMS]; /* the likelihood's alpha over the user's */
} weighing;

static bool is_chosen(const solver *s, int t)
{
  return s->weights.groups.count || s->given.weight_axes[t].automatic;
}

static PetscErrorCode make_term(const solver *s, const double *weights, int j, weighing *w)
{
  tikho_penalty terms[MOST_TERMS];
  tikho_problem part = s->given;
  matrix **M = &w->likelihood.terms.M[j];
  part.penalty = terms;
  part.penalty_terms = 0;
  for (int t = 0; t < s->given.penalty_terms; t++) {
    if (w->term_of[t] != j) continue;
    terms[part.penalty_terms] = s->given.penalty[t];
    terms[part.penalty_terms++].weight = is_chosen(s, t) ? 1 : weights[t];
  }
  return penalty_matrix_create(&part, &s->in.geometry, s->in.A->columns, M, &w->in.penalty_scale);
}

static PetscErrorCode weighing_create(solver *s, const double *weights, int64_t searches, weighing *w)
{
  const penalty_weights *p = &s->weights;
  quadratic_terms *terms = &w->likelihood.terms;
  monitor_phase(&s->monitor, "weights");
  w->in = inputs_without_penalty(&s->in);
  TRY(problem_create(&w->in, &w->in.weights, 0, 0, &w->problem));
  terms->count = 1 + (p->chosen < p->count);
  for (int t = 0; t < p->count; t++) w->term_of[t] = is_chosen(s, t) ? terms->count++ : 1;
  for (int j = 1; j < terms->count; j++) {
    if (!p->groups.count) TRY(make_term(s, weights, j, w));
    w->units[j] = problem_alpha_factor(&w->problem);
  }
  if (p->groups.count) TRY(likelihood_take_groups(&p->groups, &w->likelihood));
  return likelihood_create(&w->problem.e, &s->core.plan, searches, &s->monitor, &w->likelihood);
}

/* Passes the outcome on. */
static PetscErrorCode weighing_destroy(weighing *w, PetscErrorCode outcome)
{
  if (is_fault(outcome)) return outcome;
  TRY(likelihood_destroy(&w->likelihood));
  TRY(problem_destroy(&w->problem));
  return outcome;
}

/* A search is saved in the units of the likelihood. */
static uint64_t weighing_key(const weighing *w)
{
  return hash_numbers(bits_of(w->problem.data_scale), w->likelihood.terms.count, w->units);
}

/* Term 0 is the noise. The others' variances are those of the entries of L x, for L without its weight. */
static PetscErrorCode tabulate_variances(solver *s, const weighing *w, const double *weights,
                                         const variance_component *found)
{
  penalty_weights *p = &s->weights;
  if (strcmp(s->options.rule, "reml") != 0) return OK;
  TRY(weights_make_variances(p, s->sweep.result.swept_targets * (1 + p->count)));
  const double square = w->problem.data_scale * w->problem.data_scale;
  for (int64_t row = 0; row < p->variances.rows; row++) {
    const int64_t target = row / (1 + p->count);
    const int t = (int)(row % (1 + p->count)) - 1, j = t < 0 ? 0 : w->term_of[t];
    const variance_component *c = &found[target * w->likelihood.terms.count + j];
    const bool given = t >= 0 && !is_chosen(s, t);
    const double unit = t < 0 ? square : square * w->units[j] / (given ? weights[t] * weights[t] : 1);
    const double dof = given && p->count - p->chosen > 1 ? NAN : c->dof;
    const double values[] = {(double)target, t + 1, unit * c->variance, unit * c->standard_error, dof};
    memcpy((double *)p->variances.values + row * LENGTH(values), values, sizeof values);
  }
  return OK;
}

/* ---- Weights that all targets share ---- */

static PetscErrorCode checkpoint_search(void *state, store *file)
{
  return store_shared(file, "search", state, sizeof(reml_search));
}

/* Alpha belongs to the likelihood's first term, or to the least penalised group. A single alpha is held. */
static PetscErrorCode search_weights(solver *s, weighing *w, double *weights)
{
  penalty_weights *p = &s->weights;
  const tikho_axis *alphas = &s->core.plan.spec.grid.alpha;
  const int count = w->likelihood.terms.count;
  reml_search reml = {.held = alphas->count == 1};
  for (int t = 0; t < p->count; t++) {
    const int j = w->term_of[t];
    reml.alphas[j] = p->state.alpha * w->units[j] * (is_chosen(s, t) ? weights[t] * weights[t] : 1);
  }
  if (reml.held) reml.alphas[1] = scaled_alpha(alphas->values[0], w->units[1]);
  const int64_t shown = s->sweep.result.swept_targets;
  SCRATCH(variance_component, found, shown * count);
  OPEN_SECTION(kept, &s->monitor, "weights", weighing_key(w), checkpoint_search, .state = &reml);
  TRY(reml_maximise(&w->likelihood, &reml, shown, found));

  double alpha = reml.alphas[1] / w->units[1];
  for (int j = 2; p->groups.count && j < count; j++) alpha = fmin(alpha, reml.alphas[j] / w->units[j]);
  for (int t = 0; t < p->count; t++)
    if (is_chosen(s, t)) weights[t] = sqrt(reml.alphas[w->term_of[t]] / w->units[w->term_of[t]] / alpha);
  p->state.alpha = alpha;
  p->state.converged = reml.converged;
  return tabulate_variances(s, w, weights, found);
}

static PetscErrorCode choose_weights(solver *s, double *weights)
{
  weighing w = {0};
  PetscErrorCode outcome = weighing_create(s, weights, 1, &w);
  if (!outcome) outcome = search_weights(s, &w, weights);
  return weighing_destroy(&w, outcome);
}

void solver_unsettle_weights(solver *s)
{
  s->weights.state.settled = false;
  s->weights.state.alpha = 0;
  weight_map_clear(&s->weights.map);
}

/* While x still moves, the last weights may lie where the likelihood is flat, and are no guess to start from.
 */
void solver_review_weights(solver *s)
{
  const int64_t most_rounds = 10;
  const double small_change = 0.05;
  if (s->round.held || s->round.number >= most_rounds) return;
  s->weights.state.settled = false;
  if (s->round.change > small_change) s->weights.state.alpha = 0;
}

PetscErrorCode solver_settle_weights(solver *s)
{
  penalty_weights *p = &s->weights;
  if (!p->count || p->state.settled) return OK;
  double weights[MOST_TERMS];
  memcpy(weights, p->values, sizeof weights);
  weight_map_place(&p->map, weights);
  if (p->chosen) TRY(choose_weights(s, weights));
  memcpy(p->values, weights, sizeof weights);
  p->state.settled = true;

  const tikho_grid wanted = s->core.plan.spec.grid;
  plan next;
  TRY(solver_set_weights(s));
  TRY(solver_plan(s, &wanted, NULL, &next));
  monitor_discard_sections(&s->monitor);
  return solver_restart(s, &next);
}

/* ---- Alphas for each target ---- */

static PetscErrorCode make_alphas(solver *s)
{
  EVEN_LAYOUT(groups, s->comm, s->weights.count);
  block_destroy(&s->weights.alphas);
  return block_create(groups, s->problem.targets, &s->weights.alphas);
}

static PetscErrorCode fit_each_target(solver *s, weighing *w)
{
  penalty_weights *p = &s->weights;
  SCOPED(banded_fit_destroy) banded_fit f = {0};
  TRY(banded_fit_create(&s->core, &s->folds, &w->likelihood, &p->groups, weighing_key(w), &f));
  TRY(tabulate_variances(s, w, p->values, f.components));
  TRY(make_alphas(s));
  p->state.converged = true;
  for (int64_t t = 0; t < f.X.width; t++) {
    p->state.converged &= f.outcomes[t].settled;
    for (int64_t g = 0, j = 1 + p->alphas.rows->first; g < p->alphas.rows->count; g++, j++)
      block_row(&p->alphas, g)[t] = f.components[t * f.terms + j].alpha / w->units[j];
  }
  return sweep_adopt(&s->sweep, &f, w->likelihood.posterior->name);
}

PetscErrorCode solver_fit_each_target(solver *s)
{
  weighing w = {0};
  PetscErrorCode outcome = weighing_create(s, s->weights.values, s->problem.targets, &w);
  if (!outcome) outcome = fit_each_target(s, &w);
  return weighing_destroy(&w, outcome);
}

/* ---- The result ---- */

PetscErrorCode solver_publish_weights(solver *s)
{
  penalty_weights *p = &s->weights;
  tikho_result *r = &s->sweep.result;
  if (p->groups.count && p->state.settled && r->choices) {
    TRY(make_alphas(s));
    for (int64_t g = 0; g < p->alphas.rows->count; g++)
      for (int64_t t = 0; t < r->targets; t++)
        block_row(&p->alphas, g)[t] =
            r->choices[t].point.alpha * pow(p->values[p->alphas.rows->first + g], 2);
  }
  r->alphas = block_as_array(&p->alphas);
  r->penalty_terms = p->groups.count ? 0 : p->count;
  r->penalty_weights = r->penalty_terms ? p->values : NULL;
  r->variances = p->variances;
  r->score_map = p->map.table;
  if (p->chosen && has_heavy_rows(&s->problem.e.scales))
    warn(&s->sweep, "weights_unsettled",
         "some rows are over 10,000 times the size of the rest, so the search for the penalty's weights may "
         "not "
         "have seen the others; choose the weights without those rows, and then give them");
  if (p->chosen && !p->state.converged)
    warn(&s->sweep, "weights_unsettled",
         "the search for the penalty's weights stopped before it had converged; allow more iterations, or "
         "give the weights");
  if (weight_map_chose_an_edge(&p->map))
    warn(&s->sweep, "weight_at_edge",
         "the best weight of a penalty is at the edge of its list; widen the list, which may hold a better "
         "one");
  return OK;
}
