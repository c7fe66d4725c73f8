#include "solver/consensus.h"

#define SHARE(s, values, count) broadcast_bytes((s)->comm, values, (count) * (int64_t)sizeof *(values))

PetscErrorCode share_progress(solver *s)
{
  fit *f = s->fit;
  bool *met = &s->sweep.search.state.met;
  double values[] = {*met, f->sigma_max, f->progress, f->error};
  TRY(SHARE(s, values, LENGTH(values)));
  *met = values[0] != 0;
  f->sigma_max = values[1];
  f->progress = values[2];
  f->error = values[3];
  return OK;
}

PetscErrorCode share_grid(solver *s)
{
  grid *g = &s->sweep.grid;
  int64_t sizes[] = {g->strengths, g->ranks};
  TRY(SHARE(s, sizes, LENGTH(sizes)));
  if (sizes[0] != g->strengths || sizes[1] != g->ranks) {
    grid_destroy(g);
    *g = (grid){.strengths = sizes[0], .ranks = sizes[1], .count = sizes[0] * sizes[1]};
    NEW(g->points, g->count);
    NEW(g->shown, g->count);
    NEW(g->place, g->count);
  }
  TRY(SHARE(s, g->points, g->count));
  TRY(SHARE(s, g->shown, g->count));
  return SHARE(s, g->place, g->count);
}

/* A pick names its rule by an address, which differs between processes, so the rule's index travels. */
static PetscErrorCode share_picks(solver *s)
{
  sweep *w = &s->sweep;
  const int64_t count = w->result.swept_targets * TIKHO_MAX_PICKS;
  SCRATCH(int, indices, count);
  for (int64_t i = 0; i < count; i++)
    indices[i] = w->picks[i].rule ? (int)(rule_named(w->picks[i].rule) - rules) : -1;
  TRY(SHARE(s, indices, count));
  TRY(SHARE(s, w->picks, count));
  for (int64_t i = 0; i < count; i++) w->picks[i].rule = indices[i] < 0 ? NULL : rules[indices[i]].name;
  for (int64_t t = 0; t < w->result.swept_targets; t++) w->choices[t].picks = w->picks + t * TIKHO_MAX_PICKS;
  return OK;
}

PetscErrorCode share_choices(solver *s, int64_t *reach)
{
  sweep *w = &s->sweep;
  if (reach) TRY(SHARE(s, reach, 1));
  for (int i = 0; i < w->result.column_count; i++)
    TRY(SHARE(s, (double *)w->columns[i].values, w->result.swept_targets * w->grid.count));
  if (!w->choices) return OK;
  TRY(SHARE(s, w->choices, w->result.targets));
  TRY(SHARE(s, w->findings, w->result.targets));
  return share_picks(s);
}
