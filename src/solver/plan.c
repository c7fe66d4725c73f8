#include "solver/plan.h"

#include "parallel/memory.h"
#include "problem/problem.h"

enum { MAX_PROCESSES = 1 << 20 };
static const double brief = 0.3;     /* seconds: an exact route this quick is never passed over */
static const double tolerable = 3;   /* seconds: worth spending for an exact answer, when in doubt */
static const double patience = 600;  /* seconds: a longer run is worth more processes */
static const double gram_gain = 0.9; /* of the time, for the Gram matrix to be worth its checks */

typedef struct {
  const method *method;
  const char *lacks;
  double seconds;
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
  candidate c = {.method = m,
                 .plan = {.route = r->outline->penalty ? m->general : m->route, .rule = request_rule(r, m)}};
  c.plan.demand = request_demand(r, c.plan.rule);
  c.lacks = method_lacks(m, r->outline, &c.plan.demand);
  if (c.lacks) return c;

  tikho_outline work = *r->outline;
  work.targets += r->options->ensemble;
  const route_cost cost = c.plan.route->cost(&work, &c.plan.demand);
  const bool folded = c.plan.demand.quantities & SET(CV); /* a fold's fit lives beside the whole one */
  c.seconds = cost.seconds;
  c.plan.shown = (tikho_plan){.method = m->name,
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

/* The longest that a direct route may take and still be preferred. It is exact, while an iteration count can
 * only be guessed, so it gets the benefit of the doubt. But lsqr guesses for the small alphas that a user may
 * name, and an automatic choice usually stops much sooner. */
static double direct_allowance(const request *r, bool dense, bool triplets, double iterative)
{
  if (triplets) return fmax(brief, 2 * iterative);
  if (dense) return fmax(brief, 10 * iterative);
  const double likely = grid_automatic(r->grid) ? fmax(tolerable, 0.4 * iterative) : INFINITY;
  return fmax(brief, fmin(2 * iterative, likely));
}

static candidate choose(const request *r)
{
  if (r->outline->svd)
    return because(consider(r, &saved_method), "the singular triplets were saved earlier", "");
  if (!is_auto(r->options->method))
    return because(consider(r, method_named(r->options->method)), "as asked", "");

  const candidate svd = consider(r, &methods[SVD]), gram = consider(r, &methods[GRAM]);
  const candidate direct =
      fits(&gram) && (!fits(&svd) || (svd.seconds > brief / 10 && gram.seconds < gram_gain * svd.seconds))
          ? gram
          : svd;
  const bool triplets = svd.plan.demand.truncation || svd.plan.demand.vectors,
             dense = r->outline->storage == TIKHO_DENSE || r->outline->storage == TIKHO_STREAMED;
  const candidate iterative = consider(r, &methods[triplets ? PARTIAL : LSQR]);

  if (iterative.lacks) return because(direct, "only a dense reduction serves ", iterative.lacks);
  if (!fits(&direct))
    return iterative.plan.shown.bytes < direct.plan.shown.bytes
               ? because(iterative, "a dense reduction would not fit in memory", "")
               : direct;
  if (!fits(&iterative) || direct.seconds < direct_allowance(r, dense, triplets, iterative.seconds))
    return because(direct,
                   dense ? "A is dense, and its reduction fits in memory"
                         : "A is small enough to reduce as a dense matrix",
                   "");
  return because(iterative,
                 triplets ? "few singular triplets of a large matrix are wanted"
                          : "products with A cost far less than a dense reduction",
                 "");
}

/* The fewest processes on which the job fits, doubled while it is slow and doubling still pays; 0 if none. */
static int suggest_processes(const request *r)
{
  tikho_outline outline = *r->outline;
  const request trial = {&outline, r->options, r->grid, r->budget};
  int best = 0;
  double seconds = INFINITY;
  for (outline.processes = 1; outline.processes <= MAX_PROCESSES && seconds > patience;
       outline.processes += best ? outline.processes : 1 + outline.processes / 8) {
    const candidate c = choose(&trial);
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
  return refuse("the method %s cannot serve %s; %s can", c->method->name, c->lacks, others);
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

PetscErrorCode plan_create(MPI_Comm comm, const tikho_outline *outline, const tikho_options *options,
                           const tikho_grid *wanted, plan *out)
{
  request r = {outline, options, wanted, options->memory};
  TRY(request_check(&r));
  if (r.budget == 0) TRY(memory_budget(comm, &r.budget));
  const candidate c = choose(&r);
  if (c.lacks) return refuse_method(&r, &c);
  *out = c.plan;
  out->shown.suggested_processes = suggest_processes(&r);
  return fits(&c) ? OK : refuse_size(&r, &out->shown);
}

PetscErrorCode tikho_make_plan(MPI_Comm comm, const tikho_outline *outline, const tikho_options *options,
                               const tikho_grid *wanted, tikho_plan *out)
{
  plan p = {0};
  const PetscErrorCode outcome = plan_create(comm, outline, options ? options : &(tikho_options){0},
                                             wanted ? wanted : &(tikho_grid){0}, &p);
  *out = p.shown;
  return outcome;
}
