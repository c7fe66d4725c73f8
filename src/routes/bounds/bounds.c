/* Chooses among the active-set method, the barrier method and the iteration, and deals the pairs out to
 * groups of processes. */
#include "parallel/redistribute.h"
#include "routes/bounds/barrier.h"
#include "routes/bounds/face.h"
#include "routes/bounds/projected.h"
#include "routes/machine.h"

enum {
  BATCH_BYTES = 1 << 25, /* on each process; a larger batch gains nothing */
  FEWEST_PRODUCTS = 300, /* that the iteration gets before it hands over */
  USUAL_PRODUCTS = 2000, /* if it gets fewer, the plan expects it to hand over */
};

/* ---- Method and memory ---- */

typedef struct {
  double batch_bytes;
  ledger memory; /* which holds X, the bounds and a batch */
  bool active_set_fits, iteration_first;
  double products; /* that the iteration gets for each pair: as long as the active-set method would take */
} bounded_plan;

/* On each process, for one pair of a batch: x and b, and a copy of each. */
static double pair_bytes(const tikho_outline *o, int64_t rows)
{
  return 2 * sizeof(double) * (double)(o->n + rows) / o->processes;
}

/* Whether the active-set method goes first. Without a penalty matrix, its work on a wide A grows only with
 * the square of the short side. */
static bool is_small(const tikho_outline *o)
{
  return o->n <= (storage_is_dense(o->storage) ? 2048 : 512) ||
         (!o->penalty && o->m <= 512 && o->m * o->n <= 1 << 21);
}

/* The iteration knows no prior. */
static bounded_plan make_plan(const bounded_sizes *sizes, ledger memory)
{
  tikho_outline o = sizes->outline;
  const route_cost cost = face_cost(sizes);
  bounded_plan p = {.batch_bytes = fmin((double)sizes->pairs * pair_bytes(&o, o.m),
                                        fmin(BATCH_BYTES, ledger_allowance(memory, FOR_WIDE_BLOCKS)))};
  p.memory = ledger_holding(memory, p.batch_bytes +
                                        sizeof(double) * (double)((sizes->pairs + 4) * o.n) / o.processes);
  p.active_set_fits = cost.bytes <= ledger_spare(p.memory);
  p.iteration_first = !p.active_set_fits || !(is_small(&o) || sizes->prior);
  o.processes = 1;
  p.products =
      p.active_set_fits ? fmax(FEWEST_PRODUCTS, cost.seconds / (2 * machine_pass_seconds(&o, 1))) : INFINITY;
  return p;
}

double bounded_bytes(bounded_sizes sizes, const demand *d)
{
  tikho_outline *o = &sizes.outline;
  if (o->penalty && !o->penalty_rows) o->penalty_rows = o->n;
  sizes.reduced_rows = min64(o->m, o->n);
  const bounded_plan p = make_plan(&sizes, d->memory);
  return p.memory.held - d->memory.held +
         fmax(p.iteration_first ? projected_grouping(&sizes, p.memory).bytes : 0,
              p.iteration_first && p.products >= USUAL_PRODUCTS ? 0 : face_cost(&sizes).bytes);
}

/* ---- Batches ---- */

/* One of the methods, as each group of processes runs it. */
typedef struct {
  const group *group;
  const layout *rows, *columns; /* on the group */
  const block *data;            /* on all processes, for the targets from the first */
  int64_t first_target;
  PetscErrorCode (*solve)(void *context, const bounded_pair *pair);
  void *context;

  /* In the batch at hand, group g has the pairs listed from starts[g] to starts[g + 1]. Each x is contiguous.
   */
  int64_t count, *pairs, *starts;
  double *x;
} group_solver;

typedef struct {
  const equations *e;
  demand d;
  const block *B, *lower, *upper;
  const selection *wanted;
  block *X;
  bounded_outcome *outcomes;

  bounded_sizes sizes;
  bounded_plan plan;
  projected iteration;
  bool handed_over;           /* the iteration has had its turn */
  const group_solver *active; /* while the groups work apart; or NULL */
  section *section;
} bounded_run;

static view group_view(const group_solver *s, const layout *l, double *values)
{
  return (view){{l->size, l->processes, .period = 1, .starts = l->starts, .stride = 1},
                {s->count, s->group->count, .period = l->processes, .starts = s->starts, .stride = l->count},
                values};
}

/* Gives each group its share of the listed columns, one after another, under its layout. */
static PetscErrorCode deal_out(const group_solver *s, const block *from, const int64_t *columns,
                               const layout *l, double *to)
{
  EMPTY_BLOCK(picked);
  TRY(block_pick_columns(from, s->count, columns, &picked));
  return redistribute(s->group->parent, view_of_block(&picked), group_view(s, l, to));
}

/* Brings every group's x and outcomes, as they are now, back to all processes. */
static PetscErrorCode collect(const bounded_run *run, const group_solver *s)
{
  const group *g = s->group;
  SCRATCH_BLOCK(X, run->X->rows, s->count);
  SCRATCH(bounded_outcome, outcomes, s->count);
  for (int64_t i = s->starts[g->index]; g->leader && i < s->starts[g->index + 1]; i++)
    outcomes[i] = run->outcomes[s->pairs[i]];
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, outcomes, (int)(s->count * sizeof *outcomes), MPI_BYTE, MPI_BOR,
                        g->parent));
  TRY(redistribute(g->parent, group_view(s, s->columns, s->x), view_of_block(&X)));
  for (int64_t i = 0; i < s->count; i++) {
    block_copy_columns(&X, i, 1, run->X, s->pairs[i]);
    run->outcomes[s->pairs[i]] = outcomes[i];
  }
  return OK;
}

static PetscErrorCode checkpoint(void *state, store *file)
{
  bounded_run *run = state;
  if (run->active) TRY(collect(run, run->active));
  TRY(store_shared(file, "handed over", &run->handed_over, sizeof run->handed_over));
  TRY(store_shared(file, "estimates", &run->iteration.whole.known, sizeof(stacked_estimates)));
  TRY(store_shared(file, "outcomes", run->outcomes, (size_t)run->wanted->count * sizeof *run->outcomes));
  return store_block(file, "iterates", run->X);
}

/* `pair` has the bounds, and `finished` pairs come before this batch. */
static PetscErrorCode solve_batch(bounded_run *run, group_solver s, bounded_pair pair, int64_t finished)
{
  const group *g = s.group;
  const int64_t *targets = run->wanted->targets;
  for (int i = 0; i <= g->count; i++) s.starts[i] = even_start(s.count, g->count, i);
  const int64_t *own = s.pairs + s.starts[g->index], count = s.starts[g->index + 1] - s.starts[g->index];
  SCRATCH(int64_t, columns, s.count);
  SCRATCH(double, b, (s.rows->count + s.columns->count) * count + 1);
  s.x = b + count * s.rows->count;
  for (int64_t i = 0; i < s.count; i++) columns[i] = targets[s.pairs[i]] - s.first_target;
  TRY(deal_out(&s, s.data, columns, s.rows, b));
  TRY(deal_out(&s, run->X, s.pairs, s.columns, s.x));

  PetscErrorCode result = OK;
  run->active = &s;
  monitor_split(pair.monitor, g->comm);
  for (int64_t i = 0; i < count && !result; i++) {
    pair.alpha = run->wanted->points[own[i]].alpha;
    pair.b = b + i * s.rows->count;
    pair.outcome = &run->outcomes[own[i]];
    pair.resumed = pair.outcome->status == PAIR_UNDER_WAY;
    pair.guesses[0] = !pair.resumed && i && targets[own[i]] == targets[own[i - 1]] ? pair.x : NULL;
    pair.guesses[1] = pair.x = s.x + i * s.columns->count;
    pair.outcome->status = PAIR_UNDER_WAY;
    section_parts(run->section, finished * count + i * s.count, s.count, run->wanted->count * count);
    result = s.solve(s.context, &pair);
    pair.outcome->status = PAIR_FINISHED;
  }
  result = monitor_join(pair.monitor, result);
  run->active = NULL;
  return result ? result : collect(run, &s);
}

static PetscErrorCode solve_unfinished(bounded_run *run, group_solver s)
{
  const int64_t total = run->wanted->count;
  const double fitting = run->plan.batch_bytes / pair_bytes(&run->sizes.outline, s.rows->size);
  int64_t left = 0;
  SCRATCH(int64_t, indices, total + s.group->count + 1);
  EMPTY_BLOCK(lower);
  EMPTY_BLOCK(upper);
  TRY(block_move(run->lower, s.columns, &lower));
  TRY(block_move(run->upper, s.columns, &upper));
  const bounded_pair pair = {.lower = lower.values,
                             .upper = upper.values,
                             .monitor = run->d.monitor,
                             .wants_variance = run->d.uncertainty};
  for (int64_t i = 0; i < total; i++)
    if (run->outcomes[i].status != PAIR_FINISHED) indices[left++] = i;
  s.starts = indices + total;
  for (s.pairs = indices; left > 0; left -= s.count, s.pairs += s.count) {
    s.count = min64(left, max64(s.group->count, llround(fmin(4096, fitting))));
    TRY(solve_batch(run, s, pair, total - left));
  }
  return OK;
}

/* ---- The solve ---- */

static group single_process(const bounded_run *run)
{
  const layout *all = run->X->rows;
  return (group){all->comm, PETSC_COMM_SELF, all->process, all->processes, .leader = true};
}

static double greatest_alpha(const selection *wanted)
{
  double alpha = 0;
  for (int64_t i = 0; i < wanted->count; i++) alpha = fmax(alpha, wanted->points[i].alpha);
  return alpha;
}

/* Goes first where it should be the quickest. A pair on which it fails waits for the other methods. */
static PetscErrorCode solve_by_barrier(bounded_run *run, bool *finished)
{
  barrier_method method;
  const group alone = single_process(run);
  *finished = false;
  TRY(barrier_create(run->e, &run->d, &run->sizes, greatest_alpha(run->wanted), &method));
  if (!method.N) return OK;
  const PetscErrorCode result =
      solve_unfinished(run, (group_solver){&alone, method.N->rows, method.N->columns, run->B, 0,
                                           barrier_solve, .context = &method});
  if (!is_fault(result)) TRY(normal_destroy(&method.N));
  TRY(result);
  *finished = true;
  for (int64_t i = 0; i < run->wanted->count; i++) {
    if (!run->outcomes[i].converged) run->outcomes[i].status = PAIR_WAITING;
    *finished &= run->outcomes[i].converged;
  }
  return OK;
}

/* Takes the pairs that have not converged. Every process is a group. */
static PetscErrorCode solve_by_active_set(bounded_run *run)
{
  int64_t first = INT64_MAX, end = 0;
  for (int64_t i = 0; i < run->wanted->count; i++) {
    bounded_outcome *outcome = &run->outcomes[i];
    if (outcome->converged) continue;
    if (!run->handed_over) outcome->status = PAIR_WAITING;
    first = min64(first, run->wanted->targets[i]);
    end = max64(end, run->wanted->targets[i] + 1);
  }
  run->handed_over = true;
  if (!end) return OK;
  EMPTY_BLOCK(some);
  SCOPED(face_destroy) face f = {0};
  if (end - first < run->B->width) TRY(block_columns(run->B, first, end - first, &some));
  TRY(face_create(run->e, some.width ? &some : run->B, &run->sizes, run->d.monitor, &f));
  const group alone = single_process(run);
  EVEN_LAYOUT(rows, alone.comm, f.A.rows);
  EVEN_LAYOUT(columns, alone.comm, f.A.columns);
  return solve_unfinished(
      run, (group_solver){&alone, rows, columns, &f.A.data, first, active_set_solve, .context = &f});
}

static PetscErrorCode solve_by_iteration(bounded_run *run)
{
  projected *p = &run->iteration;
  PetscErrorCode result = projected_create(run->e, &run->d, &run->sizes, run->plan.products, p);
  if (!result)
    result = solve_unfinished(
        run, (group_solver){&p->group, p->A->rows, p->A->columns, run->B, 0, projected_solve, .context = p});
  if (!is_fault(result)) TRY(projected_destroy(p));
  return result;
}

/* The columns of L have norms near 1, and the geometric mean of A's ignores a few that are very large. */
static PetscErrorCode measure_equations(const equations *e, const selection *wanted, bounded_sizes *s)
{
  const block *norms = typical_column_norms(e), row_sizes = equations_row_sizes(e);
  const double alpha = greatest_alpha(wanted);
  double sums[2] = {0};
  for (int64_t j = 0; j < norms->rows->count; j++) {
    sums[0] += norms->values[j] > 0 ? log(norms->values[j]) : 0;
    sums[1] += norms->values[j] > 0;
  }
  TRY(sum_all(norms->rows->comm, 2, sums));
  *s = (bounded_sizes){matrix_outline(e->A), wanted->count, .penalised = alpha > 0, .prior = e->prior.values};
  s->balance = sums[1] > 0 ? exp(2 * sums[0] / sums[1]) : INFINITY;
  s->uneven_rows = row_sizes.values;
  s->uneven_columns = has_uneven_columns(&e->scales);
  s->outline.covariates = e->eliminated;
  if (e->L) {
    s->outline.penalty = true;
    s->outline.penalty_rows = e->L->rows->size;
    s->outline.penalty_nonzeros = e->L->nonzeros;
    s->heavy_penalty = is_heavy_alpha(s, alpha);
    s->matrix_free_penalty = e->L->storage != TIKHO_DENSE && e->L->storage != TIKHO_SPARSE;
  }
  return reduced_matrix_rows(e->A, &row_sizes, &s->reduced_rows);
}

PetscErrorCode bounded_solve(const equations *e, const block *B, const block *lower, const block *upper,
                             const demand *d, const selection *wanted, block *X, bounded_outcome *outcomes)
{
  bounded_run run = {e, *d, B, lower, upper, wanted, X, .outcomes = outcomes};
  memset(outcomes, 0, (size_t)wanted->count * sizeof *outcomes);
  OPEN_SECTION(kept, d->monitor, "bounds", selection_key(wanted), checkpoint, .state = &run);
  run.section = &kept;
  TRY(measure_equations(e, wanted, &run.sizes));
  run.plan = make_plan(&run.sizes, d->memory);
  run.d.memory = run.plan.memory;
  bool finished = false;
  if (run.plan.iteration_first && !run.handed_over) TRY(solve_by_barrier(&run, &finished));
  if (finished) return OK;
  if (!run.plan.active_set_fits) return solve_by_iteration(&run);
  if (run.plan.iteration_first && !run.handed_over) TRY(solve_by_iteration(&run));
  return solve_by_active_set(&run);
}
