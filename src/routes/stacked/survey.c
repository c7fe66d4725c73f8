#include "routes/stacked/survey.h"

#include "parallel/random.h"

/* The start has a standard normal part along each eigenvector, so this is also the chance of missing one. */
#define VANISHED 1e-4

survey survey_for(stack *s, const demand *d)
{
  return (survey){.stack = s, .lanes = lanes_for(s, d)};
}

void survey_destroy(survey *v)
{
  lanes_destroy(&v->lanes);
  block_destroy(&v->null_part);
}

bool survey_done(const survey *v)
{
  return v->solves && (v->stack->identity || v->lanes.state.finished == v->solves);
}

static PetscErrorCode prepare(void *context, int64_t number, job *out, block *b, block *d, block *x)
{
  (void)b, (void)d;
  survey *v = context;
  const stack *s = v->stack;
  *out = (job){.alpha = s->facts.balance,
               .vanish = VANISHED,
               .rounding = NULL_LEVEL,
               .limit = 4 * min64(s->max_iterations, INT64_MAX / 4)};
  random_fill(x, random_normal, random_stream(s->seed, "survey"), 0);
  for (int64_t j = 0; number && j < x->rows->count; j++) x->values[j] -= v->null_part.values[j];
  block_destroy(&v->null_part);
  return OK;
}

static PetscErrorCode finish(void *context, const lane *done, const block *x)
{
  survey *v = context;
  stack_facts *f = &v->stack->facts;
  if (done->x_norm < VANISHED) {
    f->lowest = isfinite(done->lowest) ? done->lowest : 0;
    f->definite = !f->shared_null;
  } else if (done->converged && done->number == 0) {
    f->shared_null = true;
    v->solves++;
    TRY(block_duplicate(x, &v->null_part));
  }
  return OK;
}

PetscErrorCode survey_advance(survey *v, int64_t passes)
{
  if (v->solves) return lanes_run(&v->lanes, &(job_queue){v->solves, prepare, finish, v}, passes);
  v->solves = 1;
  v->stack->facts.definite = v->stack->identity;
  return stack_measure(v->stack, v->lanes.max_width);
}

PetscErrorCode survey_checkpoint(survey *v, store *s)
{
  TRY(stack_checkpoint(v->stack, s));
  TRY(store_shared(s, "surveys", &v->solves, sizeof v->solves));
  TRY(lanes_checkpoint(&v->lanes, s));
  if (v->solves < 2 || v->lanes.state.started == 2) return OK;
  if (store_reading(s)) TRY(block_create(v->stack->A->columns, 1, &v->null_part));
  return store_block(s, "null part", &v->null_part);
}

PetscErrorCode stack_create_surveyed(const equations *e, const demand *d, stack *out)
{
  TRY(stack_create(e, d, out));
  SCOPED(survey_destroy) survey v = survey_for(out, d);
  while (!survey_done(&v)) TRY(survey_advance(&v, INT64_MAX));
  return OK;
}
