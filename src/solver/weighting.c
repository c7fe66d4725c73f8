/* The restricted likelihood gives each term an alpha, and the weights are the roots of their ratios. Its own
 * scale is often far from the best for x, so the sweep and its rule choose that afterwards. */
#include "solver/weighting.h"

#include "solver/setup.h"
#include "solver/weighing.h"
#include "sweep/warnings.h"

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
    reml.alphas[j] = p->state.alpha * w->units[j] * (weight_is_chosen(s, t) ? weights[t] * weights[t] : 1);
  }
  if (reml.held) reml.alphas[1] = scaled_alpha(alphas->values[0], w->units[1]);
  const int64_t shown = weighing_has_table(s) ? s->sweep.result.swept_targets : 0;
  SCRATCH(variance_component, found, shown * count + 1);
  OPEN_SECTION(kept, &s->monitor, "weights", weighing_key(w), checkpoint_search, .state = &reml);
  TRY(reml_maximise(&w->likelihood, &reml, shown, found));
  TRY(likelihood_leave_gram(&w->likelihood, reml.alphas));

  double alpha = reml.alphas[1] / w->units[1];
  for (int j = 2; p->groups.count && j < count; j++) alpha = fmin(alpha, reml.alphas[j] / w->units[j]);
  for (int t = 0; t < p->count; t++)
    if (weight_is_chosen(s, t))
      weights[t] = sqrt(reml.alphas[w->term_of[t]] / w->units[w->term_of[t]] / alpha);
  p->state.alpha = alpha;
  p->state.converged = reml.converged;
  return weighing_tabulate(s, w, weights, found);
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

/* ---- The result ---- */

PetscErrorCode solver_publish_weights(solver *s)
{
  penalty_weights *p = &s->weights;
  tikho_result *r = &s->sweep.result;
  if (p->groups.count && p->state.settled && r->choices) {
    TRY(weights_make_alphas(p, s->comm, r->targets));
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
