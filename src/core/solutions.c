#include "core/solutions.h"

PetscErrorCode solutions_create(const core *c, int64_t count, solutions *out)
{
  *out = (solutions){.count = count, .B = &c->problem->e.B};
  NEW(out->targets, count);
  NEW(out->points, count);
  NEW(out->converged, count);
  return block_create(c->problem->e.A->columns, count, &out->X);
}

void solutions_destroy(solutions *x)
{
  free_scratch(&x->targets);
  free_scratch(&x->points);
  free_scratch(&x->converged);
  block_destroy(&x->X);
}

static PetscErrorCode checkpoint(void *state, store *file)
{
  solutions *x = state;
  TRY(store_shared(file, "expanded", &x->expanded, sizeof x->expanded));
  if (!x->expanded) return OK;
  TRY(store_shared(file, "converged", x->converged, (size_t)x->count * sizeof *x->converged));
  return store_block(file, "solutions", &x->X);
}

PetscErrorCode core_expand(core *c, solutions *x, section *kept)
{
  const selection pairs = solutions_pairs(x);
  *kept = (section){"solutions", selection_key(&pairs), checkpoint, .state = x};
  TRY(section_open(c->monitor, kept));
  if (!x->expanded) TRY(c->fit->methods->expand(c->fit, &pairs, &x->X, x->converged));
  x->expanded = true;
  return OK;
}
