/* Chooses between the active-set method and the iteration, and deals the pairs out to groups of processes. */
#include "routes/bounds.h"

#include "parallel/redistribute.h"
#include "routes/bounds/active_set.h"
#include "routes/bounds/projected.h"

enum {
  BATCH_ENTRIES = 1 << 21, /* of each block, on each process */
  FEWEST_PRODUCTS = 300,   /* that the iteration gets before it gives way */
};

typedef struct {
  const equations *e;
  const demand *d;
  const block *B, *lower, *upper;
  const selection *wanted;
  block *X;
  bounded_outcome *outcomes;
} bounded;

/* A method, as each group of processes runs it. */
typedef struct {
  const group *group;
  const layout *rows, *columns; /* on the group */
  const block *data;            /* on all processes, for the targets from the first */
  int64_t first_target;
  PetscErrorCode (*solve)(void *context, bounded_task *task);
  void *context;
} method;

static int64_t batch_size(const bounded *p, int64_t rows)
{
  const layout *columns = p->X->rows;
  const int64_t longest = max64(rows, columns->size);
  return max64(columns->processes, min64(4096, (int64_t)BATCH_ENTRIES * columns->processes / longest));
}

/* Each group has a run of consecutive vectors, and each vector is contiguous on the group's processes. */
static view group_view(const method *m, const layout *l, const int64_t *starts, double *values)
{
  return (view){
      .rows = {.size = l->size, .parts = l->processes, .period = 1, .starts = l->starts, .stride = 1},
      .columns = {.size = starts[m->group->count],
                  .parts = m->group->count,
                  .period = l->processes,
                  .starts = starts,
                  .stride = l->count},
      .values = values};
}

/* `task` has the bounds. */
static PetscErrorCode solve_batch(const bounded *p, const method *m, bounded_task task, int64_t count,
                                  const int64_t *pairs)
{
  const group *g = m->group;
  const int64_t *targets = p->wanted->targets;
  SCRATCH(int64_t, starts, g->count + 1);
  for (int i = 0; i <= g->count; i++) starts[i] = even_start(count, g->count, i);
  const int64_t first = starts[g->index], own = starts[g->index + 1] - first;
  SCRATCH_BLOCK(X, p->X->rows, count);
  SCRATCH_BLOCK(B, m->data->rows, count);
  SCRATCH(double, x, own * m->columns->count + 1);
  SCRATCH(double, b, own * m->rows->count + 1);
  SCRATCH(double, results, 2 * count);
  for (int64_t i = 0; i < count; i++) {
    block_copy_columns(p->X, pairs[i], 1, &X, i);
    block_copy_columns(m->data, targets[pairs[i]] - m->first_target, 1, &B, i);
  }
  TRY(redistribute(g->parent, view_of_block(&X), group_view(m, m->columns, starts, x)));
  TRY(redistribute(g->parent, view_of_block(&B), group_view(m, m->rows, starts, b)));
  for (int64_t i = 0, at = first; i < own; i++, at++) {
    task.neighbour = i && targets[pairs[at]] == targets[pairs[at - 1]] ? task.x : NULL;
    task.alpha = p->wanted->points[pairs[at]].alpha;
    task.b = b + i * m->rows->count, task.x = x + i * m->columns->count;
    TRY(m->solve(m->context, &task));
    if (g->leader) results[2 * at] = task.converged, results[2 * at + 1] = task.dof;
  }
  TRY(redistribute(g->parent, group_view(m, m->columns, starts, x), view_of_block(&X)));
  TRY(sum_all(g->parent, 2 * count, results));
  for (int64_t i = 0; i < count; i++) {
    block_copy_columns(&X, i, 1, p->X, pairs[i]);
    p->outcomes[pairs[i]] = (bounded_outcome){.converged = results[2 * i] > 0, .dof = results[2 * i + 1]};
  }
  return OK;
}

/* Runs the method on the pairs that have not converged. */
static PetscErrorCode solve_open(const bounded *p, const method *m)
{
  const int64_t width = batch_size(p, m->rows->size);
  int64_t count = 0;
  SCRATCH(int64_t, pairs, p->wanted->count);
  EMPTY_BLOCK(lower);
  EMPTY_BLOCK(upper);
  TRY(block_move(p->lower, m->columns, &lower));
  TRY(block_move(p->upper, m->columns, &upper));
  for (int64_t i = 0; i < p->wanted->count; i++)
    if (!p->outcomes[i].converged) pairs[count++] = i;
  for (int64_t first = 0; first < count; first += width)
    TRY(solve_batch(p, m, (bounded_task){.lower = lower.values, .upper = upper.values},
                    min64(width, count - first), pairs + first));
  return OK;
}

static PetscErrorCode by_active_set(void *context, bounded_task *task)
{
  return active_set_solve(context, task);
}

static PetscErrorCode by_projection(void *context, bounded_task *task)
{
  return projected_solve(context, task);
}

/* Every process is a group. */
static PetscErrorCode solve_directly(const bounded *p)
{
  int64_t first = INT64_MAX, last = 0;
  for (int64_t i = 0; i < p->wanted->count; i++)
    first = min64(first, p->wanted->targets[i]), last = max64(last, p->wanted->targets[i]);
  EMPTY_BLOCK(some);
  SCOPED(face_destroy) face f = {0};
  if (last + 1 - first < p->B->width) TRY(block_columns(p->B, first, last + 1 - first, &some));
  TRY(face_create(p->e, some.width ? &some : p->B, p->wanted, &f));
  group g;
  TRY(group_create(p->X->rows->comm, p->X->rows->processes, &g));
  EVEN_LAYOUT(rows, g.comm, f.A.rows);
  EVEN_LAYOUT(columns, g.comm, f.A.columns);
  TRY(solve_open(p, &(method){&g, rows, columns, &f.A.data, first, by_active_set, &f}));
  return group_destroy(&g);
}

/* Gives up on a pair after about `seconds` of one process's time. */
static PetscErrorCode solve_iteratively(const bounded *p, double seconds)
{
  const matrix *A = p->e->A;
  const double entries = A->nonzeros ? (double)A->nonzeros : (double)A->rows->size * (double)A->columns->size;
  const double product_seconds = (12 * entries + 200 * (double)(A->rows->size + A->columns->size)) / 2e10;
  projected it;
  PetscErrorCode outcome = projected_create(p->e, p->d, p->wanted->count, &it);
  it.max_products = (int64_t)fmin((double)it.max_products, fmax(FEWEST_PRODUCTS, seconds / product_seconds));
  if (!outcome)
    outcome = solve_open(p, &(method){&it.group, it.A->rows, it.A->columns, p->B, 0, by_projection, &it});
  if (!is_fault(outcome)) TRY(projected_destroy(&it));
  return outcome;
}

static PetscErrorCode measure_batch(const bounded *p, int64_t first, int64_t count)
{
  const matrix *A = p->e->A, *L = p->e->L;
  EMPTY_BLOCK(X);
  SCRATCH_BLOCK(residuals, A->rows, count);
  SCRATCH_BLOCK(images, L ? L->rows : A->columns, L ? count : 0);
  SCRATCH(double, squares, 2 * count);
  TRY(block_columns(p->X, first, count, &X));
  TRY(matrix_multiply(A, &X, &residuals));
  EMPTY_BLOCK(departures);
  TRY(equations_departures(p->e, NULL, &X, &departures));
  if (L) TRY(matrix_multiply(L, &departures, &images));
  for (int64_t i = 0; i < A->rows->count; i++)
    for (int64_t t = 0; t < count; t++)
      block_row(&residuals, i)[t] -= block_row(p->B, i)[p->wanted->targets[first + t]];
  TRY(block_dots(&residuals, &residuals, squares));
  TRY(block_dots(L ? &images : &departures, L ? &images : &departures, squares + count));
  for (int64_t t = 0; t < count; t++)
    p->outcomes[first + t].residual = squares[t], p->outcomes[first + t].penalty = squares[count + t];
  return OK;
}

/* Whether the active-set method is quick enough to go first. Without a penalty matrix, its work on a wide A
 * grows only with the square of the short side. */
static bool is_small(const equations *e)
{
  const int64_t m = e->A->rows->size, n = e->A->columns->size;
  return n <= (storage_is_dense(e->A->storage) ? 2048 : 512) || (!e->L && m <= 512 && m * n <= BATCH_ENTRIES);
}

PetscErrorCode bounded_solve(const equations *e, const block *B, const block *lower, const block *upper,
                             const demand *d, const selection *wanted, block *X, bounded_outcome *outcomes)
{
  const bounded p = {e, d, B, lower, upper, wanted, X, outcomes};
  route_cost direct;
  TRY(face_cost(e, wanted, &direct));
  const bool fits = direct.bytes <= ledger_spare(d->memory);
  for (int64_t i = 0; i < wanted->count; i++) outcomes[i] = (bounded_outcome){0};

  const bool directly = is_small(e) || e->prior.values; /* the iteration knows no prior */
  if (!fits || !directly) TRY(solve_iteratively(&p, fits ? direct.seconds : INFINITY));
  bool open = false;
  for (int64_t i = 0; i < wanted->count; i++) open |= !outcomes[i].converged;
  if (fits && open) TRY(solve_directly(&p));

  const int64_t width = batch_size(&p, max64(e->A->rows->size, e->L ? e->L->rows->size : 0));
  for (int64_t first = 0; first < wanted->count; first += width)
    TRY(measure_batch(&p, first, min64(width, wanted->count - first)));
  return OK;
}
