#include "solver/weights.h"

#include "problem/inputs.h"

static PetscErrorCode check_axis(const tikho_axis *axis)
{
  if (axis->count < 0 || (axis->count && (!axis->values || axis->automatic)))
    return refuse("a penalty's weight is either automatic, or has a list of values");
  for (int64_t i = 0; i < axis->count; i++)
    if (!(axis->values[i] > 0 && isfinite(axis->values[i])))
      return refuse("a penalty's weight must be positive and finite, not %g", axis->values[i]);
  return OK;
}

static PetscErrorCode take_groups(const tikho_problem *p, const inputs *in, penalty_weights *w)
{
  if (p->penalty_terms) return refuse("groups of columns make the penalty, so it can have no other terms");
  TRY(labels_create(&in->column_groups, &w->groups));
  if (w->groups.count > MOST_TERMS)
    return refuse("the columns fall into %" PRId64 " groups; the limit is %d", w->groups.count, MOST_TERMS);
  w->count = w->chosen = (int)w->groups.count;
  for (int g = 0; g < w->count; g++) w->values[g] = 1;
  return OK;
}

PetscErrorCode weights_create(const tikho_problem *p, const inputs *in, penalty_weights *w)
{
  if (p->column_groups) return take_groups(p, in, w);
  bool varies = false;
  for (int t = 0; p->weight_axes && t < p->penalty_terms; t++) {
    TRY(check_axis(&p->weight_axes[t]));
    varies |= p->weight_axes[t].automatic || p->weight_axes[t].count;
    w->chosen += p->weight_axes[t].automatic;
  }
  if (!varies) return OK;
  if (p->penalty_terms > MOST_TERMS)
    return refuse("a penalty whose weights are chosen or swept has at most %d terms", MOST_TERMS);
  w->count = p->penalty_terms;
  for (int t = 0; t < w->count; t++) w->values[t] = p->penalty[t].weight;
  return weight_map_create(w->count, p->weight_axes, &w->map);
}

void weights_destroy(penalty_weights *w)
{
  labels_destroy(&w->groups);
  weight_map_destroy(&w->map);
  free_scratch(&w->variances.values);
  block_destroy(&w->alphas);
}

PetscErrorCode weights_apply(const penalty_weights *w, const tikho_problem *given, inputs *in)
{
  tikho_problem p = *given;
  tikho_penalty terms[MOST_TERMS];
  matrix *diagonal = NULL;
  p.penalty = terms;
  for (int t = 0; t < p.penalty_terms; t++) {
    terms[t] = given->penalty[t];
    terms[t].weight = w->values[t];
  }
  if (w->groups.count) {
    SCRATCH_BLOCK(values, in->A->columns, 1);
    for (int64_t i = 0; i < values.rows->count; i++) values.values[i] = w->values[label_index(&w->groups, i)];
    TRY(matrix_from_block(&values, &diagonal));
    terms[p.penalty_terms++] = (tikho_penalty){.L = diagonal, .weight = 1};
  }
  const PetscErrorCode outcome = inputs_set_penalty(&p, in);
  if (!is_fault(outcome)) TRY(tikho_matrix_destroy(&diagonal));
  return outcome;
}

PetscErrorCode weights_checkpoint(penalty_weights *w, store *file)
{
  tikho_table *v = &w->variances;
  TRY(store_shared(file, "penalty weights", w->values, (size_t)w->count * sizeof *w->values));
  TRY(store_shared(file, "their state", &w->state, sizeof w->state));
  TRY(store_shared(file, "variances", &v->rows, sizeof v->rows));
  if (store_reading(file)) TRY(weights_make_variances(w, v->rows));
  TRY(store_shared(file, "variances", (double *)v->values, (size_t)(v->rows * v->columns) * sizeof(double)));
  return weight_map_checkpoint(&w->map, file);
}

PetscErrorCode weights_make_alphas(penalty_weights *w, MPI_Comm comm, int64_t targets)
{
  EVEN_LAYOUT(groups, comm, w->count);
  block_destroy(&w->alphas);
  return block_create(groups, targets, &w->alphas);
}

PetscErrorCode weights_make_variances(penalty_weights *w, int64_t rows)
{
  static const char *const names[] = {"target", "term", "variance", "standard_error", "dof"};
  double *values;
  free_scratch(&w->variances.values);
  NEW(values, rows * LENGTH(names) + 1);
  w->variances = (tikho_table){rows, LENGTH(names), names, values};
  return OK;
}
