#include "solver/plan.h"

#include "parallel/memory.h"

enum { MAX_PROCESSES = 1 << 20 };
static const double brief = 0.3;     /* seconds: an exact route this quick is never passed over */
static const double tolerable = 5;   /* seconds: worth spending on a better rule, or exact error bars */
static const double instant = 0.01;  /* seconds: nor is an SVD this quick, even for the Gram matrix */
static const double long_run = 600;  /* seconds: a longer one is worth more processes */
static const double gram_gain = 0.9; /* of the time, for the Gram matrix to be worth its checks */

typedef struct {
  const char *lacks;
  double seconds, iterations;
  plan plan;
} candidate;

/* A, the copies of B and X that the solver and its caller hold, and the table. */
static double common_bytes(const request *r, const demand *d)
{
  const tikho_outline *o = r->outline;
  const double m = (double)o->m, n = (double)o->n, targets = (double)o->targets,
               members = (double)r->options->ensemble;
  const double vectors =
      m * (4 * targets + members + 2) + n * ((r->options->uncertainty ? 5 : 1) * targets + 2 * members + 2);
  const double swept = r->options->all_targets ? targets : fmin(targets, 100);
  const double predictions = d->quantities & (SET(CV) | SET(HOLDOUT))
                                 ? fmin(BATCH_DOUBLES, (m + n) / o->processes * targets * (double)d->points)
                                 : 0;
  return (matrix_stored_bytes(o) + 8 * vectors) / o->processes + 8 * predictions +
         8 * (double)d->points * (12 * swept + 20) + (o->storage == TIKHO_MATRIX_FREE ? 0 : 16 * n);
}

static candidate consider(const request *r, const method *m)
{
  candidate c = {.plan = {.method = m,
                          .route = r->outline->penalty ? m->general : m->route,
                          .rule = request_rule(r, m),
                          .range = r->range}};
  c.plan.demand = request_demand(r, c.plan.rule);
  c.lacks = method_lacks(m, r->outline, &c.plan.demand);
  if (c.lacks) return c;

  tikho_outline work = *r->outline;
  work.targets += r->options->ensemble;
  const route_cost cost = c.plan.route->cost(&work, &c.plan.demand);
  const bool folded = c.plan.demand.quantities & SET(CV); /* a fold's fit lives beside the whole one */
  c.seconds = cost.seconds, c.iterations = cost.iterations;
  c.plan.shown = (tikho_plan){.method = m == &equilibrated_method ? methods[LSQR].name : m->name,
                              .rule = c.plan.rule ? c.plan.rule->name : "none",
                              .grid_rows = cost.grid_rows,
                              .grid_columns = cost.grid_columns,
                              .bytes = common_bytes(r, &c.plan.demand) + (folded ? 2 : 1) * cost.bytes,
                              .budget = r->budget};
  return c;
}

static bool fits(const candidate *c)
{
  return !c->lacks && c->plan.shown.bytes <= c->plan.shown.budget;
}

static candidate because(candidate c, const char *reason, const char *detail)
{
  snprintf(c.plan.shown.reason, sizeof c.plan.shown.reason, "%s%s", reason, detail);
  return c;
}

/* The time that a direct route may take and still be preferred. */
static double direct_allowance(const request *r, const candidate *direct, const candidate *iterative)
{
  const double guess = iterative->seconds;
  if (iterative->plan.method->truncates) return guess;
  if (storage_is_dense(r->outline->storage)) return 10 * guess; /* a sketch may end the reduction early */
  if (!method_has_model(iterative->plan.method, r->outline)) return 2 * guess;
  const bool better = direct->plan.rule != iterative->plan.rule || r->options->uncertainty;
  return fmax(0.15 * guess, better ? fmin(2 * guess, tolerable) : 0); /* the fallback covers a long run */
}

static candidate best_direct(const request *r)
{
  const candidate svd = consider(r, &methods[SVD]), gram = consider(r, &methods[GRAM]);
  const bool gains = svd.seconds > instant && gram.seconds < gram_gain * svd.seconds;
  return fits(&gram) && (!fits(&svd) || gains) ? gram : svd;
}

static candidate with_fallback(candidate iterative, const candidate *direct)
{
  if (!fits(direct)) return iterative;
  plan *p = &iterative.plan;
  p->fallback = direct->plan.method;
  p->patience = iterative.iterations * direct->seconds / iterative.seconds;
  if (p->method == &equilibrated_method && !p->demand.max_iterations) /* it does not pause within a job */
    p->demand.max_iterations = (int64_t)fmin(fmax(p->patience, 1000), 20000);
  return iterative;
}

double plan_required_alpha(const size_range *range)
{
  return size_range_has_gap(range) ? range->bulk * range->bulk : INFINITY;
}

/* Whether the sweep is sure to need an alpha at which the sizes differ too much for plain lsqr. With a
 * general L, that route's survey alone would. */
static bool needs_equilibration(const request *r)
{
  const double least = size_range_least_alpha(&r->range, PLAIN_SPAN);
  const tikho_axis *alphas = &r->grid->alpha;
  for (int64_t i = 0; i < alphas->count; i++)
    if (scaled_alpha(alphas->values[i], r->alpha_factor) < least) return true;
  return (r->outline->penalty || grid_alpha_automatic(r->grid)) && plan_required_alpha(&r->range) < least;
}

/* Whether an automatic search must reach an alpha at which plain lsqr trusts no point. */
static bool is_beyond_plain(const request *r, double tol)
{
  return grid_alpha_automatic(r->grid) &&
         plan_required_alpha(&r->range) < size_range_least_alpha(&r->range, trusted_span(tol));
}

/* The method, or its equilibrated form if it has one that is needed and serves. */
static candidate in_best_form(const request *r, const method *m, bool settled)
{
  candidate c = consider(r, m);
  if (m != &methods[LSQR] || !size_range_exceeds(&r->range, UNEVEN)) return c;
  const candidate equilibrated = consider(r, &equilibrated_method);
  if (!fits(&equilibrated))
    return !settled && !equilibrated.lacks && is_beyond_plain(r, c.plan.demand.tol) ? equilibrated : c;
  if (!settled && needs_equilibration(r)) return equilibrated;
  c.plan.for_small_alpha = &equilibrated_method;
  return c;
}

static candidate choose(const request *r, const method *settled)
{
  if (r->outline->svd)
    return because(consider(r, &saved_method), "the singular triplets were saved earlier", "");
  if (!is_auto(r->options->method))
    return because(in_best_form(r, settled ? settled : method_named(r->options->method), settled), "as asked",
                   "");
  const candidate direct = best_direct(r);
  if (settled)
    return settled->direct ? consider(r, settled) : with_fallback(in_best_form(r, settled, true), &direct);

  const bool triplets = direct.plan.demand.truncation || direct.plan.demand.vectors;
  const candidate iterative = in_best_form(r, &methods[triplets ? PARTIAL : LSQR], false);
  if (iterative.lacks) return because(direct, "only a dense reduction serves ", iterative.lacks);
  if (!fits(&direct))
    return iterative.plan.shown.bytes < direct.plan.shown.bytes
               ? because(iterative, "a dense reduction would not fit in memory", "")
               : direct;
  if (iterative.plan.method == &methods[LSQR] && needs_equilibration(r))
    return because(direct, "the columns or rows differ too much in size for lsqr with this rule", "");
  const double allowed = fmax(brief, direct_allowance(r, &direct, &iterative));
  if (!fits(&iterative) || direct.seconds < allowed)
    return because(direct,
                   storage_is_dense(r->outline->storage) ? "A is dense, and its reduction fits in memory"
                                                         : "A is small enough to reduce as a dense matrix",
                   "");
  return because(with_fallback(iterative, &direct),
                 triplets ? "few singular triplets of a large matrix are wanted"
                          : "products with A should cost less than a dense reduction",
                 "");
}

bool plan_gives_up(const plan *p, const fit *f, bool final_goal)
{
  if (!p->fallback) return false;
  const double spent = (double)f->iterations / p->patience;
  return spent > 1 || (final_goal && spent > 0.25 && f->progress < spent / 2);
}

/* The fewest processes on which the job fits, doubled while it is slow and doubling still pays; 0 if none. */
static int suggest_processes(const request *r)
{
  tikho_outline outline = *r->outline;
  request trial = *r;
  trial.outline = &outline;
  int best = 0;
  double seconds = INFINITY;
  for (outline.processes = 1; outline.processes <= MAX_PROCESSES && seconds > long_run;
       outline.processes += best ? outline.processes : 1 + outline.processes / 8) {
    const candidate c = choose(&trial, NULL);
    if (!fits(&c)) continue;
    if (c.seconds > 0.7 * seconds) break;
    best = outline.processes, seconds = c.seconds;
  }
  return best;
}

static PetscErrorCode refuse_method(const request *r, const candidate *c)
{
  char others[64] = "";
  for (int i = 0; i < METHODS; i++)
    if (!consider(r, &methods[i]).lacks)
      snprintf(others + strlen(others), sizeof others - strlen(others), "%s%s", *others ? " or " : "",
               methods[i].name);
  return refuse("the method %s cannot serve %s; %s can", c->plan.method->name, c->lacks, others);
}

static PetscErrorCode refuse_size(const request *r, const tikho_plan *p)
{
  char remedy[80] = "no number of processes would do";
  if (p->suggested_processes)
    snprintf(remedy, sizeof remedy, "%d processes with as much memory each would do", p->suggested_processes);
  if (isinf(p->bytes))
    return refuse("on %d processes the method %s would overflow the 32-bit sizes of its libraries; %s",
                  r->outline->processes, p->method, remedy);
  return refuse("the method %s needs about %.0f MiB of memory for each of %d processes, and has %.0f MiB; %s",
                p->method, ceil(p->bytes / 0x1p20), r->outline->processes, p->budget / 0x1p20, remedy);
}

PetscErrorCode plan_create(MPI_Comm comm, const tikho_outline *outline, const problem *p,
                           const tikho_options *options, const tikho_grid *wanted, const method *settled,
                           plan *out)
{
  request r = {outline, options, wanted, .budget = options->memory};
  TRY(request_check(&r));
  if (p) TRY(size_range_of(&p->e, &r.range));
  r.alpha_factor = p ? problem_alpha_factor(p) : 1;
  if (r.budget == 0) TRY(memory_budget(comm, &r.budget));
  const candidate c = choose(&r, settled);
  if (c.lacks) return refuse_method(&r, &c);
  *out = c.plan;
  out->shown.suggested_processes = suggest_processes(&r);
  return fits(&c) ? OK : refuse_size(&r, &out->shown);
}

PetscErrorCode tikho_make_plan(MPI_Comm comm, const tikho_outline *outline, const tikho_options *options,
                               const tikho_grid *wanted, tikho_plan *out)
{
  plan p = {0};
  const PetscErrorCode outcome = plan_create(comm, outline, NULL, options ? options : &(tikho_options){0},
                                             wanted ? wanted : &(tikho_grid){0}, NULL, &p);
  *out = p.shown;
  return outcome;
}
