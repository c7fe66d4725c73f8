#include "core/core.h"

static void forget_history(core *c)
{
  free_scratch(&c->history.iterations);
  free_scratch(&c->history.errors);
  c->history.count = 0;
}

static PetscErrorCode start_fit(core *c)
{
  TRY(fit_destroy(&c->fit));
  forget_history(c);
  c->plan.demand.start = c->start;
  c->plan.demand.monitor = c->monitor;
  return c->plan.route->create(&c->problem->e, &c->plan.demand, &c->fit);
}

PetscErrorCode core_create(const problem *p, const plan *how, const block *start, monitor *m, core *out)
{
  *out = (core){.problem = p, .plan = *how, .start = start, .monitor = m};
  return start_fit(out);
}

PetscErrorCode core_destroy(core *c)
{
  forget_history(c);
  return fit_destroy(&c->fit);
}

demand core_demand(const core *c)
{
  demand d = c->plan.demand;
  d.memory = c->plan.beside_fit;
  return d;
}

PetscErrorCode core_reroute(core *c, const route *r, const char *reason)
{
  plan next;
  TRY(plan_create(&c->plan.spec, r, &next));
  snprintf(next.shown.reason, sizeof next.shown.reason, "%s", reason);
  c->plan = next;
  return start_fit(c);
}

/* A direct route is preferred, since it keeps the rule. */
static PetscErrorCode reroute_for_sizes(core *c)
{
  return core_reroute(c, c->plan.fallback ? c->plan.fallback : c->plan.equilibrated,
                      is_auto(c->plan.spec.options.method)
                          ? "the columns or rows differ greatly in size"
                          : "as asked; the columns or rows differ greatly in size");
}

PetscErrorCode core_escalate(core *c)
{
  if (!c->plan.fallback) return reroute_for_sizes(c);
  char reason[sizeof c->plan.shown.reason];
  snprintf(reason, sizeof reason, "%s had not finished after %" PRId64 " iterations", c->plan.route->method,
           c->fit->iterations);
  return core_reroute(c, c->plan.fallback, reason);
}

bool core_goal_is_uneven(const core *c, const fit_goal *goal)
{
  const double least = size_range_least_alpha(&c->plan.spec.range, PLAIN_SPAN);
  return goal->count && goal->points[goal->count - 1].alpha < least;
}

/* Among sizes that differ greatly, what a plain iteration takes for a shared null vector may only be a small
 * one. */
bool core_sizes_mislead(const core *c, const fit_goal *goal)
{
  if (!is_plain_iteration(c->plan.route) || (!c->plan.equilibrated && !c->plan.fallback)) return false;
  return core_goal_is_uneven(c, goal) ||
         (c->fit->shared_null && size_range_exceeds(&c->plan.spec.range, PLAIN_SPAN));
}

/* Nodes with different CPUs may round one formula differently, so all take the first process's estimates. */
static PetscErrorCode share_progress(fit *f, bool *finished)
{
  double values[] = {*finished, f->sigma_max, f->progress, f->error};
  TRY(broadcast_bytes(f->comm, values, sizeof values));
  *finished = values[0] != 0;
  f->sigma_max = values[1];
  f->progress = values[2];
  f->error = values[3];
  return OK;
}

static PetscErrorCode extend_history(core *c)
{
  const int64_t count = c->history.count;
  const double iterations = (double)c->fit->iterations;
  if (!isfinite(c->fit->error) || iterations <= (count ? c->history.iterations[count - 1] : 0)) return OK;
  TRY(PetscRealloc((size_t)(count + 1) * sizeof(double), &c->history.iterations));
  TRY(PetscRealloc((size_t)(count + 1) * sizeof(double), &c->history.errors));
  c->history.iterations[count] = iterations;
  c->history.errors[count] = c->fit->error;
  c->history.count++;
  return OK;
}

/* The rival takes over if it would need no more than these seconds. Otherwise the fit goes on undisturbed. */
static PetscErrorCode try_rival(core *c, double seconds, bool *taken)
{
  plan next;
  *taken = false;
  if (!c->open_to_rival || seconds == 0 || plan_create(&c->plan.spec, c->plan.rival.route, &next)) return OK;
  demand d = next.demand;
  d.most_seconds = seconds;
  d.monitor = next.demand.monitor = c->monitor;
  if (c->fit->iterations) d.memory = c->plan.beside_fit;
  fit *trial;
  TRY(next.route->create(&c->problem->e, &d, &trial));
  const PetscErrorCode outcome = trial->methods->advance(trial, &(fit_goal){0}, &(bool){0});
  if (is_fault(outcome)) return outcome;
  *taken = !outcome && !trial->declined;
  TRY(fit_destroy(*taken ? &c->fit : &trial));
  if (!*taken) return outcome;
  snprintf(next.shown.reason, sizeof next.shown.reason, "a sparse factorisation has little fill here");
  c->plan = next;
  c->fit = trial;
  forget_history(c);
  return OK;
}

PetscErrorCode core_reach(core *c, const fit_goal *goal, bool *reached)
{
  bool taken = false;
  *reached = false;
  if (!c->rival_met && c->fit->sigma_max == 0 && !c->fit->iterations)
    TRY(try_rival(c, c->plan.rival.at_once, &taken));
  c->rival_met = true;
  if (taken) return OK;
  for (bool finished = false; !core_sizes_mislead(c, goal);) {
    *reached = finished;
    if (finished) return OK;
    const int64_t before = c->fit->iterations;
    TRY(c->fit->methods->advance(c->fit, goal, &finished));
    TRY(share_progress(c->fit, &finished));
    TRY(extend_history(c));
    if (c->fit->declined && c->plan.successor)
      return core_reroute(c, c->plan.successor, c->plan.shown.reason);
    if (!finished) TRY(try_rival(c, plan_rival_allowance(&c->plan, before, c->fit->iterations), &taken));
    if (taken) return OK;
    if (!finished && plan_gives_up(&c->plan, c->fit, goal->final)) return core_escalate(c);
    if (!finished) TRY(monitor_pause(c->monitor, c->fit->iterations, c->fit->progress));
  }
  return reroute_for_sizes(c);
}
