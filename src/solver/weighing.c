#include "solver/weighing.h"

#include "parallel/random.h"
#include "solver/setup.h"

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
    terms[part.penalty_terms++].weight = weight_is_chosen(s, t) ? 1 : weights[t];
  }
  return penalty_matrix_create(&part, &s->in.geometry, s->in.A->columns, M, &w->in.penalty_scale);
}

PetscErrorCode weighing_create(solver *s, const double *weights, int64_t searches, weighing *w)
{
  const penalty_weights *p = &s->weights;
  quadratic_terms *terms = &w->likelihood.terms;
  monitor_phase(&s->monitor, "weights");
  w->in = inputs_without_penalty(&s->in);
  TRY(problem_create(&w->in, &w->in.weights, 0, 0, &w->problem));
  if (searches == 1) TRY(solver_lend_compression(s, &w->problem));
  terms->count = 1 + (p->chosen < p->count);
  for (int t = 0; t < p->count; t++) w->term_of[t] = weight_is_chosen(s, t) ? terms->count++ : 1;
  for (int j = 1; j < terms->count; j++) {
    if (!p->groups.count) TRY(make_term(s, weights, j, w));
    w->units[j] = problem_alpha_factor(&w->problem);
  }
  if (p->groups.count) TRY(likelihood_take_groups(&p->groups, &w->likelihood));
  return likelihood_create(&w->problem.e, &s->core.plan, searches, &s->monitor, &w->likelihood);
}

PetscErrorCode weighing_destroy(weighing *w, PetscErrorCode outcome)
{
  if (is_fault(outcome)) return outcome;
  TRY(likelihood_destroy(&w->likelihood));
  TRY(problem_destroy(&w->problem));
  return outcome;
}

uint64_t weighing_key(const weighing *w)
{
  return hash_numbers(bits_of(w->problem.data_scale), w->likelihood.terms.count, w->units);
}

/* Term 0 is the noise. The others' variances are those of the entries of L x, for L without its weight. */
PetscErrorCode weighing_tabulate(solver *s, const weighing *w, const double *weights,
                                 const variance_component *found)
{
  penalty_weights *p = &s->weights;
  if (!weighing_has_table(s)) return OK;
  TRY(weights_make_variances(p, s->sweep.result.swept_targets * (1 + p->count)));
  const double square = w->problem.data_scale * w->problem.data_scale;
  for (int64_t row = 0; row < p->variances.rows; row++) {
    const int64_t target = row / (1 + p->count);
    const int t = (int)(row % (1 + p->count)) - 1, j = t < 0 ? 0 : w->term_of[t];
    const variance_component *c = &found[target * w->likelihood.terms.count + j];
    const bool given = t >= 0 && !weight_is_chosen(s, t);
    const double unit = t < 0 ? square : square * w->units[j] / (given ? weights[t] * weights[t] : 1);
    const double dof = given && p->count - p->chosen > 1 ? NAN : c->dof;
    const double values[] = {(double)target, t + 1, unit * c->variance, unit * c->standard_error, dof};
    memcpy((double *)p->variances.values + row * LENGTH(values), values, sizeof values);
  }
  return OK;
}
