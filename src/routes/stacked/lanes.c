#include "routes/stacked/lanes.h"

#include <float.h>

job job_at(const stack *s, double alpha, double tol)
{
  /* Where the floor can show tol, a large residual must not pass x as exact. */
  const bool strict = stack_floor(s, alpha) * tol > 1e3 * DBL_EPSILON * stack_norm(&s->facts, alpha);
  return (job){.alpha = alpha,
               .tol = tol,
               .rounding = DBL_EPSILON * (strict ? DBL_EPSILON : 16),
               .limit = s->max_iterations};
}

double lane_bytes(double m, double n, double penalty_rows, int processes)
{
  return sizeof(double) * (8 * n + m + penalty_rows) /
         processes; /* with the kernels' two copies of a vector */
}

double pass_seconds(double entries, double vector_entries, int64_t width, int processes)
{
  return 4e-6 * processes +
         (entries * (6e-10 + 2e-10 * (double)width) + 1.5e-9 * vector_entries * (double)width) / processes;
}

double stacked_pass_seconds(const tikho_outline *o, int64_t width)
{
  const double m = (double)o->m, n = (double)o->n;
  const double entries = (storage_is_dense(o->storage) ? m * n / 2 : (double)o->nonzeros) + 4 * n;
  return pass_seconds(entries, m + 3 * n, width, o->processes);
}

int64_t lanes_within(double bytes, double each)
{
  int64_t width = MAX_LANES;
  while (width > 1 && (double)width * each > bytes) width /= 2;
  return width;
}

lanes lanes_for(const stack *s, const demand *d)
{
  const layout *rows = s->A->rows;
  const double each =
      lane_bytes((double)rows->size, (double)s->A->columns->size, (double)s->L->rows->size, rows->processes);
  return (lanes){.stack = s, .max_width = lanes_within(ledger_allowance(d->memory, FOR_WIDE_BLOCKS), each)};
}

#define LASTING_BLOCKS(l) &(l)->X, &(l)->V, &(l)->T, &(l)->W, &(l)->Ua, &(l)->Ul

void lanes_destroy(lanes *l)
{
  block *blocks[] = {LASTING_BLOCKS(l), &l->Za, &l->Zl};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
}

/* Moves the live lanes to the front of blocks of another width. */
static PetscErrorCode resize(lanes *l, int64_t width)
{
  const stack *s = l->stack;
  block *blocks[] = {LASTING_BLOCKS(l), &l->Za, &l->Zl};
  for (int i = 0; i < LENGTH(blocks); i++) {
    SCOPED(block_destroy) block old = *blocks[i];
    TRY(block_create(blocks[i] == &l->Ua   ? s->A->rows
                     : blocks[i] == &l->Ul ? s->L->rows
                                           : s->A->columns,
                     width, blocks[i]));
    for (int64_t from = 0, to = 0; from < old.width; from++)
      if (l->state.lanes[from].live) block_copy_columns(&old, from, 1, blocks[i], to++);
  }
  int64_t to = 0;
  for (int64_t from = 0; from < MAX_LANES; from++)
    if (l->state.lanes[from].live) l->state.lanes[to++] = l->state.lanes[from];
  while (to < MAX_LANES) l->state.lanes[to++] = (lane){0};
  l->state.width = width;
  return OK;
}

/* With V = x and U = (b, d), a job's first pass is like any other, and leaves minus the residual in U. */
static PetscErrorCode start_job(lanes *l, const job_queue *queue, int64_t j)
{
  lane *n = &l->state.lanes[j];
  SCRATCH_BLOCK(b, l->Ua.rows, 1);
  SCRATCH_BLOCK(d, l->Ul.rows, 1);
  SCRATCH_BLOCK(x, l->X.rows, 1);
  *n = (lane){.number = l->state.started++, .live = true, .error = 1, .lowest = INFINITY};
  TRY(queue->prepare(queue->context, n->number, &n->job, &b, &d, &x));
  TRY(stack_scaling(l->stack, n->job.alpha, &n->scaling));
  block_copy_columns(&b, 0, 1, &l->Ua, j);
  block_copy_columns(&d, 0, 1, &l->Ul, j);
  block_copy_columns(&x, 0, 1, &l->X, j);
  block_copy_columns(&x, 0, 1, &l->V, j);
  block_copy_columns(&x, 0, 1, &l->T, j);
  block_copy_columns(&x, 0, 1, &l->W, j);
  return OK;
}

/* One step's coefficients for each lane; all zero in an idle one. The scaling is D = one + jacobi (d_A +
 * alpha d_L). */
typedef struct {
  double alpha[MAX_LANES], one[MAX_LANES], jacobi[MAX_LANES];
  double v_scale[MAX_LANES], z_scale[MAX_LANES], beta[MAX_LANES], w_keep[MAX_LANES], stride[MAX_LANES];
} coefficients;

enum { T_SCALED, T_PLAIN, X_SCALED, X_PLAIN, SUMS };

/* All of a step's work on vectors of unknowns, in one sweep. Lanes scaled by cosines get V and T_SCALED anew
 * afterwards. */
static inline __attribute__((always_inline)) void update_width(lanes *l, const coefficients *given, int width,
                                                               double sums[SUMS][MAX_LANES])
{
  const coefficients c = *given;
  double own[SUMS][MAX_LANES] = {{0}};
  for (int64_t i = 0; i < l->X.rows->count; i++) {
    const double *za = l->Za.values + i * width, *zl = l->Zl.values + i * width;
    const double da = l->stack->diagonals.values[2 * i], dl = l->stack->diagonals.values[2 * i + 1];
    double *x = l->X.values + i * width, *v = l->V.values + i * width, *w = l->W.values + i * width;
    double *gradient = l->T.values + i * width;
#pragma omp simd
    for (int j = 0; j < width; j++) {
      const double unit = c.v_scale[j] * v[j], d = c.one[j] + c.jacobi[j] * (da + c.alpha[j] * dl);
      const double t = c.z_scale[j] * (za[j] + c.alpha[j] * zl[j]) - c.beta[j] * c.v_scale[j] * gradient[j];
      gradient[j] = t;
      w[j] = unit - c.w_keep[j] * w[j];
      x[j] += c.stride[j] * w[j];
      v[j] = t / d;
      own[T_SCALED][j] += t * v[j];
      own[T_PLAIN][j] += t * t;
      own[X_SCALED][j] += d * x[j] * x[j];
      own[X_PLAIN][j] += x[j] * x[j];
    }
  }
  memcpy(sums, own, sizeof own);
}

VECTORISED static void update(lanes *l, const coefficients *c, double sums[SUMS][MAX_LANES])
{
  switch (l->state.width) {
  case 1:
    update_width(l, c, 1, sums);
    break;
  case 2:
    update_width(l, c, 2, sums);
    break;
  case 4:
    update_width(l, c, 4, sums);
    break;
  default:
    update_width(l, c, MAX_LANES, sums);
  }
}

static double inverse(double x)
{
  return x == 0 ? 0 : 1 / x;
}

typedef struct {
  double cosine, sine, rho;
} rotation;

/* Given the norm of the new U: eliminates beta, and sets the lane's coefficients. */
static rotation rotate(const stack *s, lane *n, double u_norm, coefficients *c, int64_t j)
{
  const bool scaled = n->scaling != UNSCALED;
  c->alpha[j] = n->job.alpha;
  c->one[j] = !scaled, c->jacobi[j] = scaled;
  n->u_scale = n->steps ? u_norm : -u_norm;
  c->z_scale[j] = inverse(n->u_scale);
  if (!n->steps) {
    n->phi_bar = u_norm;
    n->norm = scaled ? 1 : fmax(s->facts.uncentred, sqrt(stack_norm(&s->facts, n->job.alpha)));
    return (rotation){.cosine = -1, .rho = 1};
  }
  const double beta = u_norm / n->a, rho = hypot(n->rho_bar, beta);
  const rotation r = {n->rho_bar / rho, beta / rho, rho};
  c->v_scale[j] = 1 / n->a, c->beta[j] = beta, c->w_keep[j] = n->w_keep;
  c->stride[j] = r.cosine * n->phi_bar / rho;
  n->phi_bar *= r.sine;
  n->norm = fmax(n->norm, hypot(n->a, beta));
  return r;
}

/* Given the norms of the new V and x: completes the step, and decides whether it was the last. */
static void judge(const stack *s, lane *n, rotation r, double sums[SUMS][MAX_LANES], int64_t j)
{
  n->a = sqrt(sums[T_SCALED][j]);
  n->rho_bar = -r.cosine * n->a;
  n->w_keep = r.sine * n->a / r.rho;
  n->x_norm = sqrt(sums[X_PLAIN][j]);
  if (n->x_norm > n->job.vanish) n->lowest = fmin(n->lowest, n->phi_bar * n->phi_bar / sums[X_PLAIN][j]);

  const double gradient = n->phi_bar * fabs(r.cosine) * sqrt(sums[T_PLAIN][j]);
  const double lowest = stack_floor(s, n->job.alpha), noise = n->job.rounding * n->norm;
  const double allowed = n->job.by_objective ? sqrt(lowest) * n->phi_bar : lowest * n->x_norm;
  const bool exact = fabs(n->rho_bar) <= noise || n->phi_bar <= noise * sqrt(sums[X_SCALED][j]);
  n->error = gradient < allowed ? gradient / allowed : 1;
  n->converged = isfinite(n->x_norm) && (exact || n->error <= n->job.tol || n->x_norm < n->job.vanish);
  n->live = !n->converged && isfinite(gradient) && n->steps < n->job.limit;
  n->steps++;
}

static PetscErrorCode finish_job(lanes *l, const job_queue *queue, int64_t j)
{
  EMPTY_BLOCK(x);
  TRY(block_columns(&l->X, j, 1, &x));
  l->state.finished++;
  return queue->finish(queue->context, &l->state.lanes[j], &x);
}

static PetscErrorCode pass(lanes *l, const job_queue *queue)
{
  const stack *s = l->stack;
  lane *all = l->state.lanes;
  double keep[MAX_LANES] = {0}, squares[2][MAX_LANES] = {{0}}, sums[SUMS][MAX_LANES];
  for (int64_t j = 0; j < MAX_LANES; j++)
    if (all[j].live) keep[j] = all[j].steps ? all[j].a * all[j].a / all[j].u_scale : 1;
  TRY(matrix_step(s->A, &(fused_step){.keep = keep, .squares = squares[0]}, &l->V, &l->Ua, &l->Za));
  TRY(matrix_step(s->L, &(fused_step){.keep = keep, .squares = squares[1]}, &l->V, &l->Ul, &l->Zl));
  TRY(sum_all(matrix_comm(s->A), 2 * MAX_LANES, (double *)squares));

  coefficients c = {0};
  rotation rotations[MAX_LANES] = {{0}};
  for (int64_t j = 0; j < MAX_LANES; j++) {
    c.one[j] = 1;
    if (all[j].live)
      rotations[j] = rotate(s, &all[j], sqrt(squares[0][j] + all[j].job.alpha * squares[1][j]), &c, j);
  }
  update(l, &c, sums);
  for (int64_t j = 0; j < MAX_LANES; j++)
    if (all[j].live && all[j].scaling == BY_COSINES)
      TRY(stack_divide(s, all[j].job.alpha, &l->T, j, &l->V, &sums[T_SCALED][j]));
  TRY(sum_all(matrix_comm(s->A), SUMS * MAX_LANES, (double *)sums));
  l->state.passes++;
  for (int64_t j = 0; j < MAX_LANES; j++) {
    if (!all[j].live) continue;
    judge(s, &all[j], rotations[j], sums, j);
    if (!all[j].live) TRY(finish_job(l, queue, j));
  }
  return OK;
}

PetscErrorCode lanes_run(lanes *l, const job_queue *queue, int64_t passes)
{
  for (; passes > 0 && l->state.finished < queue->count; passes--) {
    int64_t width = 1, live = l->state.started - l->state.finished;
    while (width < live || width < min64(l->max_width, queue->count - l->state.finished)) width *= 2;
    if (width != l->X.width) TRY(resize(l, width));
    for (int64_t j = 0; j < width && l->state.started < queue->count; j++)
      if (!l->state.lanes[j].live) TRY(start_job(l, queue, j));
    TRY(pass(l, queue));
  }
  if (l->state.finished == queue->count) {
    lanes_destroy(l);
    l->state.width = 0;
  }
  return OK;
}

PetscErrorCode lanes_solve(const stack *s, const demand *d, const job_queue *queue)
{
  SCOPED(lanes_destroy) lanes l = lanes_for(s, d);
  return lanes_run(&l, queue, INT64_MAX);
}

PetscErrorCode lanes_checkpoint(lanes *l, store *s)
{
  TRY(store_shared(s, "lane count", &l->state.width, sizeof l->state.width));
  if (store_reading(s) && l->state.width) TRY(resize(l, l->state.width));
  TRY(store_shared(s, "lanes", &l->state, sizeof l->state));
  block *blocks[] = {LASTING_BLOCKS(l)};
  for (int i = 0; l->state.width && i < LENGTH(blocks); i++) TRY(store_block(s, "lane vectors", blocks[i]));
  return OK;
}
