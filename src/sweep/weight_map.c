#include "sweep/weight_map.h"

static const char *const measures[] = {"residual_norm", "solution_norm", "dof", "converged", "error"};

/* The columns are the weights, alpha, the measures, and the rules that can compare penalties. */
PetscErrorCode weight_map_create(int terms, const tikho_axis *axes, weight_map *out)
{
  *out = (weight_map){terms, axes, .nodes = penalty_weight_nodes(terms, axes)};
  if (!out->nodes || out->nodes > MOST_WEIGHT_NODES) return OK; /* the plan refuses so many */
  const char **names;
  int64_t count = 0;
  NEW(names, terms + 1 + LENGTH(measures) + rule_count);
  NEW(out->weight_names, terms);
  NEW(out->lowest, out->nodes * rule_count);
  for (int t = 0; t < terms; t++) {
    snprintf(out->weight_names[t], sizeof *out->weight_names, "weight_%d", t + 1);
    names[count++] = out->weight_names[t];
  }
  names[count++] = "alpha";
  for (int i = 0; i < LENGTH(measures); i++) names[count++] = measures[i];
  for (const rule *r = rules; r < rules + rule_count; r++)
    if (rule_compares_penalties(r)) names[count++] = r->name;
  out->table = (tikho_table){.columns = count, .names = names};
  return OK;
}

void weight_map_destroy(weight_map *m)
{
  free_scratch((void *)&m->table.names);
  free_scratch(&m->table.values);
  free_scratch(&m->weight_names);
  free_scratch(&m->lowest);
}

void weight_map_clear(weight_map *m)
{
  m->scored = m->table.rows = 0;
}

static PetscErrorCode resize(tikho_table *t, int64_t rows)
{
  double *values = (double *)t->values;
  TRY(PetscRealloc((size_t)(rows * t->columns + 1) * sizeof *values, &values));
  t->values = values;
  t->rows = rows;
  return OK;
}

PetscErrorCode weight_map_checkpoint(weight_map *m, store *file)
{
  tikho_table *t = &m->table;
  if (!m->nodes) return OK;
  TRY(store_shared(file, "scored nodes", &m->scored, sizeof m->scored));
  TRY(store_shared(file, "best node", &m->best, sizeof m->best));
  TRY(store_shared(file, "lowest scores", m->lowest, (size_t)(m->scored * rule_count) * sizeof *m->lowest));
  TRY(store_shared(file, "map", &t->rows, sizeof t->rows));
  if (store_reading(file)) TRY(resize(t, t->rows));
  return store_shared(file, "map", (double *)t->values, (size_t)(t->rows * t->columns) * sizeof(double));
}

void weight_map_place(const weight_map *m, double *weights)
{
  int64_t node = m->scored < m->nodes ? m->scored : m->best;
  for (int t = m->terms - 1; t >= 0; t--) {
    const tikho_axis *axis = &m->axes[t];
    if (!axis->count) continue;
    weights[t] = axis->values[node % axis->count];
    node /= axis->count;
  }
}

static const double *column_named(const sweep *w, const char *name)
{
  for (int i = 0; i < w->result.column_count; i++)
    if (!strcmp(w->columns[i].name, name)) return w->columns[i].values;
  return NULL;
}

/* Infinite unless every target has a score. */
static double sum_of_lowest(const sweep *w, const rule *r)
{
  const double *scores = column_named(w, r->name), *converged = column_named(w, "converged");
  double sum = scores ? 0 : INFINITY;
  for (int64_t target = 0; scores && target < w->result.swept_targets; target++) {
    double lowest = INFINITY;
    for (int64_t i = target * w->grid.count; i < (target + 1) * w->grid.count; i++)
      if (converged[i] == 1) lowest = fmin(lowest, scores[i]);
    sum += lowest;
  }
  return sum;
}

/* The deciding rule picks the node if it can compare penalties; or else reml, or gcv. The first of those that
 * scored the most nodes is taken. */
static int64_t find_best(const weight_map *m, const rule *decider)
{
  const rule *judges[] = {decider, rule_named("reml"), rule_named("gcv")};
  int64_t best = 0, most = 0;
  for (int i = 0; i < LENGTH(judges); i++) {
    if (!judges[i] || !rule_compares_penalties(judges[i])) continue;
    const double *scores = m->lowest + (judges[i] - rules);
    int64_t lowest = 0, known = 0;
    for (int64_t node = 0; node < m->nodes; node++) {
      known += isfinite(scores[node * rule_count]) != 0;
      if (scores[node * rule_count] < scores[lowest * rule_count]) lowest = node;
    }
    if (known > most) best = lowest;
    most = max64(most, known);
  }
  return best;
}

PetscErrorCode weight_map_add(weight_map *m, const double *weights, const sweep *w)
{
  tikho_table *t = &m->table;
  const int64_t first = t->rows;
  TRY(resize(t, first + w->grid.count));
  for (int64_t c = 0; c < t->columns; c++) {
    const double *column = column_named(w, t->names[c]);
    for (int64_t i = 0; i < w->grid.count; i++)
      ((double *)t->values)[(first + i) * t->columns + c] = c < m->terms    ? weights[c]
                                                            : c == m->terms ? w->grid.shown[i].alpha
                                                            : column        ? column[i]
                                                                            : NAN;
  }
  for (int r = 0; r < rule_count; r++) m->lowest[m->scored * rule_count + r] = sum_of_lowest(w, &rules[r]);
  if (++m->scored == m->nodes) m->best = find_best(m, w->core->plan.rule);
  return OK;
}

bool weight_map_chose_an_edge(const weight_map *m)
{
  bool edge = false;
  int64_t node = m->best;
  for (int t = m->terms - 1; t >= 0; t--) {
    const tikho_axis *axis = &m->axes[t];
    if (axis->count < 2) continue;
    bool below = false, above = false;
    for (int64_t i = 0; i < axis->count; i++) {
      below |= axis->values[i] < axis->values[node % axis->count];
      above |= axis->values[i] > axis->values[node % axis->count];
    }
    edge |= !below || !above;
    node /= axis->count;
  }
  return edge;
}
