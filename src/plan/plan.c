#include "plan/plan.h"

#include "parallel/start.h"
#include "plan/footprint.h"
#include "plan/methods.h"

enum { MAX_PROCESSES = 1 << 20 };
enum { LEAST_FOR_ONE_SPACE = 1000 }; /* rows and columns: with fewer, its 3 probes scatter too much */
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

/* Columns in mixed units follow no power law. The rule decay then tests single coefficients, which the paths
 * of an equilibrated iteration do not show. */
static route as_it_serves(const specification *s, const route *r)
{
  route served = *r;
  if (r == &equilibrated_route && !s->outline.penalty && s->range.uneven_columns) served.offers &= ~PATHS;
  return served;
}

static candidate consider(const specification *s, const route *r)
{
  const route served = as_it_serves(s, r);
  candidate c = {.plan = {.spec = *s, .route = r, .rule = specification_rule(s, served.offers)}};
  plan *p = &c.plan;
  p->demand = specification_demand(s, p->rule);
  c.lacks = route_lacks(&served, &s->outline, &p->demand);
  if (c.lacks) return c;

  tikho_outline work = s->outline;
  work.targets += noise_columns(&s->options);
  p->demand.memory = (ledger){s->budget, footprint_of_data(s, &p->demand)};
  if (r->offers & DIRECT) p->demand.memory.held += footprint_of_kept_compression(s);
  const route_cost cost = r->cost(&work, &p->demand);
  p->beside_fit = ledger_holding(p->demand.memory, cost.kept);
  p->batch = footprint_batch(&s->outline, p->beside_fit);
  demand beside = p->demand;
  beside.memory = p->beside_fit;
  const double with_drivers = fmin(cost.kept, cost.bytes) + footprint_of_drivers(s, &beside, &cost);
  c.seconds = cost.seconds;
  c.iterations = cost.iterations;
  p->shown = (tikho_plan){.method = r->method,
                          .rule = p->rule                           ? p->rule->name
                                  : specification_has_own_alphas(s) ? "reml"
                                                                    : "none",
                          .grid_rows = cost.grid_rows,
                          .grid_columns = cost.grid_columns,
                          .bytes = p->demand.memory.held + fmax(cost.bytes, with_drivers),
                          .budget = s->budget};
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
static double direct_allowance(const specification *s, const candidate *direct, const candidate *iterative)
{
  const double guess = iterative->seconds;
  if (iterative->plan.route->offers & TRIPLETS) return guess;
  if (storage_is_dense(s->outline.storage)) return 10 * guess; /* a sketch may end the reduction early */
  if (!(iterative->plan.route->offers & SPECTRUM)) return 2 * guess;
  const bool sampled = iterative->plan.demand.quantities & SET(LOO) || s->options.uncertainty;
  const bool better = direct->plan.rule != iterative->plan.rule || sampled;
  return fmax(0.15 * guess, better ? fmin(2 * guess, tolerable) : 0); /* the fallback covers a long run */
}

static candidate best_direct(const specification *s)
{
  const candidate svd = consider(s, &svd_route), gram = consider(s, &gram_route);
  const bool gains = svd.seconds > instant && gram.seconds < gram_gain * svd.seconds;
  return fits(&gram) && (!fits(&svd) || gains) ? gram : svd;
}

static candidate with_fallback(candidate iterative, const candidate *direct)
{
  if (!fits(direct)) return iterative;
  plan *p = &iterative.plan;
  p->fallback = direct->plan.route;
  p->patience = iterative.iterations * direct->seconds / iterative.seconds;
  if (p->route->offers & EQUILIBRATION && !p->demand.max_iterations) /* it does not pause within a job */
    p->demand.max_iterations = (int64_t)fmin(fmax(p->patience, 1000), 20000);
  return iterative;
}

/* A sparse factor gives way only if it fails, and the iteration after it never gives way to it again. */
static candidate with_way_out(candidate factored, const candidate *direct)
{
  factored.plan.fallback = fits(direct) ? direct->plan.route : &equilibrated_route;
  factored.plan.patience = INFINITY;
  return factored;
}

double plan_required_alpha(const size_range *range)
{
  return size_range_has_gap(range) ? range->bulk * range->bulk : INFINITY;
}

/* Whether the sweep is sure to need an alpha at which the sizes differ too much for plain lsqr. With a
 * general L, that route's search for the lowest eigenvalue alone would. */
static bool needs_equilibration(const specification *s)
{
  const double least = size_range_least_alpha(&s->range, PLAIN_SPAN);
  const tikho_axis *alphas = &s->grid.alpha;
  for (int64_t i = 0; i < alphas->count; i++)
    if (scaled_alpha(alphas->values[i], s->alpha_factor) < least) return true;
  return (s->outline.penalty || grid_alpha_automatic(&s->grid)) && plan_required_alpha(&s->range) < least;
}

/* Whether an automatic search must reach an alpha at which plain lsqr trusts no point. */
static bool is_beyond_plain(const specification *s)
{
  return grid_alpha_automatic(&s->grid) &&
         plan_required_alpha(&s->range) < size_range_least_alpha(&s->range, trusted_span(s->options.tol));
}

/* The route, or the equilibrated one in its place where that is needed and serves. */
static candidate in_best_form(const specification *s, const route *r, bool settled)
{
  candidate c = consider(s, r);
  if (!is_plain_iteration(r) || !size_range_exceeds(&s->range, UNEVEN)) return c;
  const candidate equilibrated = consider(s, &equilibrated_route);
  if (!fits(&equilibrated)) return !settled && !equilibrated.lacks && is_beyond_plain(s) ? equilibrated : c;
  if (!settled && needs_equilibration(s)) return equilibrated;
  c.plan.equilibrated = &equilibrated_route;
  return c;
}

static candidate choose_automatically(const specification *s)
{
  const candidate direct = best_direct(s);
  const bool triplets = direct.plan.demand.truncation || direct.plan.demand.vectors;
  const candidate iterative =
      in_best_form(s, route_of_method(triplets ? "partial" : "lsqr", &s->outline), false);
  if (iterative.lacks) return because(direct, "only a dense reduction can handle ", iterative.lacks);
  if (!fits(&direct))
    return iterative.plan.shown.bytes < direct.plan.shown.bytes
               ? because(iterative, "a dense reduction would not fit in memory", "")
               : direct;
  if (is_plain_iteration(iterative.plan.route) && needs_equilibration(s))
    return because(direct, "the columns or rows differ too much in size for lsqr with this rule", "");
  if (!strcmp(s->options.rule, "loo") && !triplets)
    return because(direct, "leave-one-out is exact on a dense reduction", "");
  const double allowed = fmax(brief, direct_allowance(s, &direct, &iterative));
  if (!fits(&iterative) || direct.seconds < allowed)
    return because(direct,
                   storage_is_dense(s->outline.storage) ? "A is dense, and its reduction fits in memory"
                                                        : "A is small enough to reduce as a dense matrix",
                   "");
  return because(with_fallback(iterative, &direct),
                 triplets ? "few singular triplets of a large matrix are wanted"
                          : "products with A should cost less than a dense reduction",
                 "");
}

/* Under tv and l1 an iteration may crawl, so a quick factorisation is preferred, and a slow one stands by. */
static candidate choose_nonsmooth(const specification *s, const route *settled)
{
  const double quick = 1; /* seconds */
  const candidate direct = consider(s, &interior_route), iterative = consider(s, &primal_dual_route);
  const bool preferred =
      fits(&direct) && (!fits(&iterative) || direct.seconds < fmax(quick, 2 * iterative.seconds));
  if (settled ? settled == &interior_route : preferred)
    return because(direct, "there are few enough unknowns to factor A^T A at each step", "");
  return because(with_fallback(iterative, &direct), "products with A should cost less than factorisations",
                 "");
}

static candidate choose(const specification *s, const route *settled)
{
  const char *method = s->options.method;
  if (s->outline.svd) return because(consider(s, &svd_route), "the singular triplets were saved earlier", "");
  if (!is_auto(method))
    return because(in_best_form(s, settled ? settled : route_of_method(method, &s->outline), settled),
                   "as asked", "");
  if (s->outline.nonsmooth) return choose_nonsmooth(s, settled);
  if (!settled) return choose_automatically(s);
  if (settled->offers & DIRECT) return consider(s, settled);
  const candidate direct = best_direct(s);
  if (settled->offers & FACTOR) return with_way_out(consider(s, settled), &direct);
  return with_fallback(in_best_form(s, settled, true), &direct);
}

/* One bidiagonalisation serves every alpha only from a start of zero. For a single positive alpha, with no
 * traces to estimate, a route that can use the start is the better one. */
static candidate with_warm_start(const specification *s, candidate c)
{
  const demand *d = &c.plan.demand;
  const tikho_axis *alphas = &s->grid.alpha;
  if (!s->outline.start || c.plan.route != &lsqr_route || c.plan.rule || d->quantities & TRACES) return c;
  if (d->points != 1 || alphas->count != 1 || alphas->values[0] == 0) return c;
  const candidate warm = choose(s, &stacked_route);
  return fits(&warm) ? because(warm, c.plan.shown.reason, "") : c;
}

/* One Krylov space may spare the stacked route its solves in a plain search for alpha. Whether it does shows
 * only at its start, so it stands in for that route, with the same fallback and the same estimates. */
static candidate with_one_space(const specification *s, candidate c, bool settled)
{
  const tikho_options *o = &s->options;
  const bool plain_search = c.plan.demand.quantities & SET(RISK) && !s->outline.bounds && !noise_columns(o) &&
                            !is_reweighted(o) && !has_absolute_loss(o) && !c.plan.equilibrated;
  if (c.lacks || c.plan.route != &stacked_route) return c;
  if (!settled && (!plain_search || min64(s->outline.m, s->outline.n) < LEAST_FOR_ONE_SPACE)) return c;
  const candidate shared = consider(s, &krylov_route);
  if (!settled && !fits(&shared)) return c;
  c.plan.route = &krylov_route;
  c.plan.successor = &stacked_route;
  c.plan.beside_fit = shared.plan.beside_fit;
  c.plan.batch = shared.plan.batch;
  c.plan.shown.bytes = fmax(c.plan.shown.bytes, shared.plan.shown.bytes);
  return c;
}

static candidate choose_in_full(const specification *s, const route *settled)
{
  if (settled == &krylov_route) return with_one_space(s, choose(s, &stacked_route), true);
  return settled ? choose(s, settled) : with_one_space(s, with_warm_start(s, choose(s, NULL)), false);
}

/* An iteration with L = I may end in a few steps, so it goes first. One with a penalty needs a fair part of
 * its guess. The rival may not change the rule, and must not take a spectrum from a rule
 * that models one. */
static candidate with_rival(const specification *s, candidate c)
{
  if (!is_auto(s->options.method) || c.lacks || s->outline.svd || c.plan.route->offers & FACTOR) return c;
  const candidate factored = consider(s, &factor_route);
  const bool direct = c.plan.route->offers & DIRECT, modelled = c.plan.demand.quantities & SET(RISK);
  if (!fits(&factored) || factored.plan.rule != c.plan.rule || (modelled && !s->outline.penalty)) return c;
  if (direct && (s->thorough || c.seconds < (c.plan.rule ? tolerable : brief))) return c;
  const double for_error_bars = s->options.uncertainty && !direct && !c.plan.rule ? tolerable : 0;
  const double at_once = (direct ? 0.5 : s->outline.penalty ? 0.15 : 0) * c.seconds + for_error_bars;
  const double each = direct ? 0 : c.seconds / c.iterations;
  c.plan.rival.route = &factor_route;
  c.plan.rival.at_once = at_once < factored.seconds ? 0 : at_once;
  c.plan.rival.first = direct ? INFINITY : fmax(200, 2 * fmax(at_once, factored.seconds) / each);
  c.plan.rival.each_iteration = each;
  return c;
}

double plan_rival_allowance(const plan *p, int64_t before, int64_t after)
{
  if (!p->rival.route || (double)after < p->rival.first) return 0;
  const double due = ldexp(p->rival.first, ilogb((double)after / p->rival.first));
  return (double)before < due ? due * p->rival.each_iteration : 0;
}

bool plan_gives_up(const plan *p, const fit *f, bool final_goal)
{
  if (!p->fallback) return false;
  const double spent = (double)f->iterations / p->patience;
  return spent > 1 || (final_goal && spent > 0.25 && f->progress < spent / 2);
}

/* The fewest processes on which the job fits, doubled while it is slow and doubling still pays; 0 if none. */
static int suggest_processes(specification s)
{
  int best = 0;
  double seconds = INFINITY;
  for (int count = 1; count <= MAX_PROCESSES && seconds > long_run; count += best ? count : 1 + count / 8) {
    s.outline.processes = count;
    const candidate c = choose(&s, NULL);
    if (!fits(&c)) continue;
    if (c.seconds > 0.7 * seconds) break;
    best = count;
    seconds = c.seconds;
  }
  return best;
}

static PetscErrorCode refuse_method(const specification *s, const candidate *c)
{
  char others[64] = "";
  for (int i = 1; tikho_method(i).name; i++)
    if (!consider(s, route_of_method(tikho_method(i).name, &s->outline)).lacks)
      snprintf(others + strlen(others), sizeof others - strlen(others), "%s%s", *others ? " or " : "",
               tikho_method(i).name);
  return refuse("the method %s cannot handle %s; use %s", c->plan.route->method, c->lacks, others);
}

static PetscErrorCode refuse_size(const specification *s, const tikho_plan *p)
{
  char remedy[80] = "more processes would not help, so give each more memory";
  if (p->suggested_processes)
    snprintf(remedy, sizeof remedy, "use %d processes with as much memory each", p->suggested_processes);
  if (isinf(p->bytes))
    return refuse("on %d processes the method %s would overflow the 32-bit sizes of its libraries; %s",
                  s->outline.processes, p->method, remedy);
  return refuse("the method %s needs about %.0f MiB of memory for each of %d processes, and has %.0f MiB; %s",
                p->method, ceil(p->bytes / 0x1p20), s->outline.processes, p->budget / 0x1p20, remedy);
}

PetscErrorCode plan_create(const specification *s, const route *settled, plan *out)
{
  const candidate c = choose_in_full(s, settled);
  if (c.lacks) return refuse_method(s, &c);
  const bool last_resort = settled && settled->offers & (DIRECT | EQUILIBRATION);
  *out = last_resort ? c.plan : with_rival(s, c).plan;
  out->shown.suggested_processes = suggest_processes(*s);
  return fits(&c) ? OK : refuse_size(s, &out->shown);
}

PetscErrorCode tikho_make_plan(MPI_Comm comm, const tikho_outline *outline, const tikho_options *options,
                               const tikho_grid *wanted, tikho_plan *out)
{
  specification s;
  plan p = {0};
  TRY(start_libraries());
  PetscErrorCode outcome = specification_create(comm, outline, options, wanted, &s);
  if (!outcome) outcome = plan_create(&s, NULL, &p);
  *out = p.shown;
  return outcome;
}
