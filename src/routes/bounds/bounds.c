/* Chooses between the active-set method and the iteration, and deals the pairs out to groups of processes. */
#include "parallel/redistribute.h"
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

/* Without a penalty matrix, the active-set method's work on a wide A grows only with the square of the short
 * side. The iteration knows no prior. */
static bounded_plan make_plan(const bounded_sizes *sizes, ledger memory)
{
  tikho_outline o = sizes->outline;
  const route_cost cost = face_cost(sizes);
  const bool small =
      o.n <= (storage_is_dense(o.storage) ? 2048 : 512) || (!o.penalty && o.m <= 512 && o.m * o.n <= 1 << 21);
  bounded_plan p = {.batch_bytes = fmin((double)sizes->pairs * pair_bytes(&o, o.m),
                                        fmin(BATCH_BYTES, ledger_allowance(memory, FOR_WIDE_BLOCKS)))};
  p.memory = ledger_holding(memory, p.batch_bytes +
                                        sizeof(double) * (double)((sizes->pairs + 4) * o.n) / o.processes);
  p.active_set_fits = cost.bytes <= ledger_spare(p.memory);
  p.iteration_first = !p.active_set_fits || !(small || sizes->prior);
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
         fmax(p.iteration_first ? projected_bytes(&sizes, p.memory) : 0,
              p.iteration_first && p.products >= USUAL_PRODUCTS ? 0 : face_cost(&sizes).bytes);
}

/* ---- Batches ---- */

/* One of the two methods, as each group of processes runs it. */
typedef struct {
  const group *group;
  const layout *rows, *columns; /* on the group */
  const block *data;            /* on all processes, for the targets from the first */
  int64_t first_target;
  PetscErrorCode (*solve)(void *context, const bounded_pair *pair);
  void *context;
} group_solver;

/* Group g has the pairs listed from starts[g] to starts[g + 1], and each x is contiguous on its processes. */
typedef struct {
  const group_solver *solver;
  int64_t count;
  const int64_t *pairs, *starts;
  double *x;
} pair_batch;

typedef struct {
  const equations *e;
  const demand *d;
  const block *B, *lower, *upper;
  const selection *wanted;
  block *X;
  bounded_outcome *outcomes;

  bounded_sizes sizes;
  bounded_plan plan;
  bool handed_over;        /* the iteration has had its turn */
  const pair_batch *batch; /* that the groups are working on; or NULL */
  section *section;
} bounded_run;

static view group_view(const pair_batch *batch, const layout *l, double *values)
{
  const int groups = batch->solver->group->count;
  return (view){{l->size, l->processes, .period = 1, .starts = l->starts, .stride = 1},
                {batch->count, groups, .period = l->processes, .starts = batch->starts, .stride = l->count},
                values};
}

/* Makes this group's share of the listed columns, one after another, under its layout. */
static PetscErrorCode deal_out(const pair_batch *batch, const block *from, const int64_t *columns,
                               const layout *l, double **out)
{
  const group *g = batch->solver->group;
  EMPTY_BLOCK(picked);
  TRY(block_pick_columns(from, batch->count, columns, &picked));
  NEW(*out, (batch->starts[g->index + 1] - batch->starts[g->index]) * l->count + 1);
  return redistribute(g->parent, view_of_block(&picked), group_view(batch, l, *out));
}

/* Brings every group's x and outcomes, as they are now, back to all processes. */
static PetscErrorCode collect(const bounded_run *run, const pair_batch *batch)
{
  const group *g = batch->solver->group;
  SCRATCH_BLOCK(X, run->X->rows, batch->count);
  SCRATCH(bounded_outcome, outcomes, batch->count);
  for (int64_t i = batch->starts[g->index]; g->leader && i < batch->starts[g->index + 1]; i++)
    outcomes[i] = run->outcomes[batch->pairs[i]];
  const int bytes = (int)batch->count * (int)sizeof *outcomes;
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, outcomes, bytes, MPI_BYTE, MPI_BOR, g->parent));
  TRY(redistribute(g->parent, group_view(batch, batch->solver->columns, batch->x), view_of_block(&X)));
  for (int64_t i = 0; i < batch->count; i++) {
    block_copy_columns(&X, i, 1, run->X, batch->pairs[i]);
    run->outcomes[batch->pairs[i]] = outcomes[i];
  }
  return OK;
}

static PetscErrorCode checkpoint(void *state, store *file)
{
  bounded_run *run = state;
  if (run->batch) TRY(collect(run, run->batch));
  TRY(store_shared(file, "handed over", &run->handed_over, sizeof run->handed_over));
  TRY(store_shared(file, "outcomes", run->outcomes, (size_t)run->wanted->count * sizeof *run->outcomes));
  return store_block(file, "iterates", run->X);
}

/* `pair` has the bounds, and `finished` pairs come before this batch. */
static PetscErrorCode solve_batch(bounded_run *run, pair_batch batch, bounded_pair pair, int64_t finished)
{
  const group_solver *solver = batch.solver;
  const group *g = solver->group;
  const int64_t *targets = run->wanted->targets;
  SCRATCH(int64_t, starts, g->count + 1);
  SCRATCH(int64_t, columns, batch.count);
  SCOPED(free_scratch) double *x = NULL, *b = NULL;
  for (int i = 0; i <= g->count; i++) starts[i] = even_start(batch.count, g->count, i);
  batch.starts = starts;
  TRY(deal_out(&batch, run->X, batch.pairs, solver->columns, &x));
  for (int64_t i = 0; i < batch.count; i++) columns[i] = targets[batch.pairs[i]] - solver->first_target;
  TRY(deal_out(&batch, solver->data, columns, solver->rows, &b));

  const int64_t *own = batch.pairs + starts[g->index], count = starts[g->index + 1] - starts[g->index];
  PetscErrorCode result = OK;
  batch.x = x;
  run->batch = &batch;
  monitor_split(pair.monitor, g->comm);
  for (int64_t i = 0; i < count && !result; i++) {
    pair.alpha = run->wanted->points[own[i]].alpha;
    pair.b = b + i * solver->rows->count;
    pair.outcome = &run->outcomes[own[i]];
    pair.resumed = pair.outcome->status == PAIR_UNDER_WAY;
    pair.guesses[0] = !pair.resumed && i && targets[own[i]] == targets[own[i - 1]] ? pair.x : NULL;
    pair.guesses[1] = pair.x = x + i * solver->columns->count;
    pair.outcome->status = PAIR_UNDER_WAY;
    section_parts(run->section, finished * count + i * batch.count, batch.count, run->wanted->count * count);
    result = solver->solve(solver->context, &pair);
    pair.outcome->status = PAIR_FINISHED;
  }
  result = monitor_join(pair.monitor, result);
  run->batch = NULL;
  return result ? result : collect(run, &batch);
}

static PetscErrorCode solve_unfinished(bounded_run *run, const group_solver *solver)
{
  const int64_t total = run->wanted->count;
  const double fitting = run->plan.batch_bytes / pair_bytes(&run->sizes.outline, solver->rows->size);
  const int64_t width = max64(solver->group->count, llround(fmin(4096, fitting)));
  int64_t count = 0;
  SCRATCH(int64_t, pairs, total);
  EMPTY_BLOCK(lower);
  EMPTY_BLOCK(upper);
  TRY(block_move(run->lower, solver->columns, &lower));
  TRY(block_move(run->upper, solver->columns, &upper));
  const bounded_pair pair = {.lower = lower.values, .upper = upper.values, .monitor = run->d->monitor};
  for (int64_t i = 0; i < total; i++)
    if (run->outcomes[i].status != PAIR_FINISHED) pairs[count++] = i;
  for (int64_t i = 0; i < count; i += width)
    TRY(solve_batch(run, (pair_batch){solver, min64(width, count - i), .pairs = pairs + i}, pair,
                    total - count + i));
  return OK;
}

/* ---- The solve ---- */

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
  TRY(face_create(run->e, some.width ? &some : run->B, &run->sizes, run->d->monitor, &f));
  const layout *all = run->X->rows;
  const group alone = {all->comm, PETSC_COMM_SELF, all->process, all->processes, .leader = true};
  EVEN_LAYOUT(rows, alone.comm, f.A.rows);
  EVEN_LAYOUT(columns, alone.comm, f.A.columns);
  return solve_unfinished(run,
                          &(group_solver){&alone, rows, columns, &f.A.data, first, active_set_solve, &f});
}

static PetscErrorCode solve_by_iteration(bounded_run *run)
{
  projected p;
  demand d = *run->d;
  d.memory = run->plan.memory;
  PetscErrorCode result = projected_create(run->e, &d, &run->sizes, run->plan.products, &p);
  if (!result)
    result = solve_unfinished(
        run, &(group_solver){&p.group, p.A->rows, p.A->columns, run->B, 0, projected_solve, &p});
  if (!is_fault(result)) TRY(projected_destroy(&p));
  return result;
}

/* The columns of L have norms near 1, and the geometric mean of A's ignores a few that are very large. */
static PetscErrorCode measure_equations(const equations *e, const selection *wanted, bounded_sizes *s)
{
  const block *norms = typical_column_norms(e), row_sizes = equations_row_sizes(e);
  double sums[2] = {0}, alpha = 0;
  for (int64_t j = 0; j < norms->rows->count; j++) {
    sums[0] += norms->values[j] > 0 ? log(norms->values[j]) : 0;
    sums[1] += norms->values[j] > 0;
  }
  TRY(sum_all(norms->rows->comm, 2, sums));
  for (int64_t i = 0; i < wanted->count; i++) alpha = fmax(alpha, wanted->points[i].alpha);
  *s = (bounded_sizes){matrix_outline(e->A), wanted->count, .penalised = alpha > 0, .prior = e->prior.values};
  s->balance = sums[1] > 0 ? exp(2 * sums[0] / sums[1]) : INFINITY;
  s->uneven_rows = row_sizes.values;
  s->uneven_columns = has_uneven_columns(&e->scales);
  s->outline.intercept = e->centred;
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
  bounded_run run = {e, d, B, lower, upper, wanted, X, .outcomes = outcomes};
  memset(outcomes, 0, (size_t)wanted->count * sizeof *outcomes);
  OPEN_SECTION(kept, d->monitor, "bounds", selection_key(wanted), checkpoint, .state = &run);
  run.section = &kept;
  TRY(measure_equations(e, wanted, &run.sizes));
  run.plan = make_plan(&run.sizes, d->memory);
  if (!run.plan.active_set_fits) return solve_by_iteration(&run);
  if (run.plan.iteration_first && !run.handed_over) TRY(solve_by_iteration(&run));
  return solve_by_active_set(&run);
}
