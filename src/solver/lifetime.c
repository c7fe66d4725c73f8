/* Making and destroying a solver. */
#include "solver/checkpoint.h"
#include "solver/setup.h"

/* The caller's array of terms need not outlast tikho_create, and a later sweep may have to set up again. */
static PetscErrorCode copy_penalty(tikho_problem *p)
{
  const tikho_penalty *callers = p->penalty;
  tikho_penalty *terms = NULL;
  if (callers && p->penalty_terms > 0) NEW(terms, p->penalty_terms);
  for (int t = 0; terms && t < p->penalty_terms; t++) {
    char *name;
    TRY(PetscStrallocpy(callers[t].name, &name));
    terms[t] = (tikho_penalty){name, callers[t].L, callers[t].weight};
  }
  p->penalty = terms;
  return OK;
}

static PetscErrorCode copy_weight_axes(tikho_problem *p)
{
  const tikho_axis *callers = p->weight_axes;
  tikho_axis *axes = NULL;
  if (callers && p->penalty_terms > 0) NEW(axes, p->penalty_terms);
  for (int t = 0; axes && t < p->penalty_terms; t++) {
    double *values = NULL;
    if (callers[t].values && callers[t].count > 0) NEW(values, callers[t].count);
    if (values) TRY(PetscArraycpy(values, callers[t].values, callers[t].count));
    axes[t] = (tikho_axis){callers[t].count, values, callers[t].automatic};
  }
  p->weight_axes = axes;
  return OK;
}

static PetscErrorCode copy_covariance(tikho_problem *p)
{
  const matrix **blocks = NULL;
  if (p->covariance && p->covariance_blocks > 0) NEW(blocks, p->covariance_blocks);
  for (int k = 0; blocks && k < p->covariance_blocks; k++) blocks[k] = p->covariance[k];
  p->covariance = blocks;
  return OK;
}

static PetscErrorCode copy_unpenalised(tikho_problem *p)
{
  index_list copy = {0};
  if (p->unpenalized && p->unpenalized_count > 0)
    TRY(index_list_copy((index_list){p->unpenalized_count, p->unpenalized}, &copy));
  p->unpenalized = copy.indices;
  return OK;
}

PetscErrorCode tikho_create(const tikho_problem *given, const tikho_options *options, solver **out)
{
  *out = NULL;
  if (!given || !given->A || !given->B) return refuse("a problem needs both A and b");
  solver *s;
  NEW(s, 1);
  *s = (solver){.comm = matrix_comm(given->A), .comm_holder = given->A->comm_holder, .given = *given};
  if (options) s->options = *options;
  s->monitor = (monitor){.comm = s->comm,
                         .callback = s->options.monitor,
                         .callback_context = s->options.monitor_context,
                         .save = s->options.checkpoint ? solver_save : NULL,
                         .save_context = s};
  TRY(PetscObjectReference((PetscObject)s->comm_holder));
  TRY(copy_penalty(&s->given));
  TRY(copy_weight_axes(&s->given));
  TRY(copy_covariance(&s->given));
  TRY(copy_unpenalised(&s->given));
  const PetscErrorCode outcome = solver_set_up(s);
  if (outcome == TIKHO_ERR_INPUT) TRY(tikho_destroy(&s));
  *out = s;
  return outcome;
}

PetscErrorCode tikho_destroy(solver **pointer)
{
  solver *s = *pointer;
  if (!s) return OK;
  TRY(solver_tear_down(s));
  for (int t = 0; s->given.penalty && t < s->given.penalty_terms; t++)
    free_scratch((void *)&s->given.penalty[t].name);
  free_scratch((void *)&s->given.penalty);
  for (int t = 0; s->given.weight_axes && t < s->given.penalty_terms; t++)
    free_scratch((void *)&s->given.weight_axes[t].values);
  free_scratch((void *)&s->given.weight_axes);
  free_scratch((void *)&s->given.covariance);
  free_scratch((void *)&s->given.unpenalized);
  TRY(PetscContainerDestroy(&s->comm_holder));
  FREE(*pointer);
  return OK;
}
