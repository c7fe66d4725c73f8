/* The method interior: each process solves its own pair of target and alpha, and then all test them. */
#include "routes/machine.h"
#include "routes/nonsmooth/interior.h"
#include "routes/nonsmooth/jumps.h"
#include "routes/nonsmooth/nonsmooth.h"
#include "routes/nonsmooth/reweighted.h"
#include "routes/nonsmooth/sizes.h"

enum { MOST_STEPS = 100 }; /* for one solution, unless the user sets a limit */

typedef struct {
  nonsmooth_fit common;
  normal_form form;
} interior_fit;

/* It is made on first use, and again if that was stopped. */
static PetscErrorCode get_form(nonsmooth_fit *f, const normal_form **out)
{
  normal_form *form = &((interior_fit *)f)->form;
  *out = form;
  if (form->vectors) return OK;
  normal_form_destroy(form);
  return normal_form_create(f->e, f->d.monitor, form);
}

/* A solution as it travels between processes: these, then x, p and the responses to the probes. */
enum { TRACE, SQUARE_TRACE, STEPS, HEAD };

static int64_t solution_length(const nonsmooth_fit *f)
{
  return HEAD + f->e->A->columns->size * (1 + f->e->nonsmooth.axes + f->probes.Z.width);
}

static interior_solution parts_of(const nonsmooth_fit *f, double *values)
{
  const int64_t n = f->e->A->columns->size;
  double *x = values + HEAD;
  return (interior_solution){.x = x, .p = x + n, .responses = x + n * (1 + f->e->nonsmooth.axes)};
}

static PetscErrorCode solve_alone(const nonsmooth_fit *f, interior_problem *problem, double *values)
{
  interior_solution solved = parts_of(f, values);
  problem->tol = f->d.tol;
  problem->max_steps = f->d.max_iterations ? f->d.max_iterations : MOST_STEPS;
  problem->monitor = f->d.monitor;
  problem->steps_before = f->head.iterations;
  TRY(interior_solve(problem, &solved));
  values[TRACE] = solved.dof;
  values[SQUARE_TRACE] = solved.dof_square;
  values[STEPS] = (double)solved.steps;
  return OK;
}

static PetscErrorCode own_part(const layout *rows, int64_t width, const double *whole, block *out)
{
  TRY(block_create(rows, width, out));
  return PetscArraycpy(out->values, whole + rows->first * width, rows->count * width);
}

/* Tests a solution with A itself. The method has done all that it can, as if nothing less had been asked. */
static PetscErrorCode test_and_keep(nonsmooth_fit *f, const request *q, int64_t j, double *values)
{
  const equations *e = f->e;
  const interior_solution whole = parts_of(f, values);
  SCOPED(record_drop_vectors) record solved = {0};
  EMPTY_BLOCK(P);
  SCOPED(evaluation_destroy) evaluation v = {0};
  TRY(evaluation_create(e, 1, &v));
  TRY(own_part(e->A->columns, 1, whole.x, &solved.X));
  if (e->nonsmooth.D) TRY(own_part(e->nonsmooth.D->rows, 1, whole.p, &P));
  block_copy_columns(&e->B, q->pairs.targets[j], 1, &v.residual, 0);
  TRY(evaluate_points(e, strengths_at(e, q->pairs.points[j].alpha), &solved.X, &P, &v, &solved.found));
  TRY(measure_solution(e, q->pairs.targets[j], &solved.X, &v.residual, &solved.figures));
  if (!isnan(values[TRACE])) {
    EMPTY_BLOCK(responses);
    EMPTY_BLOCK(JZ);
    TRY(own_part(e->A->columns, f->probes.Z.width, whole.responses, &responses));
    TRY(matrix_product(e->A, PLAIN, &responses, &JZ));
    TRY(measure_influence(e, &f->probes, &JZ, &v.residual, &solved.figures));
    solved.figures.dof = values[TRACE]; /* which is exact */
    solved.figures.dof_square = values[SQUARE_TRACE];
  }
  f->head.iterations += (int64_t)values[STEPS];
  return nonsmooth_keep(f, q, j, &solved);
}

static PetscErrorCode solve(nonsmooth_fit *f, const request *q, int64_t count, const int64_t *listed)
{
  const equations *e = f->e;
  const int64_t n = e->A->columns->size, length = solution_length(f), own = e->A->columns->process;
  const normal_form *form;
  TRY(get_form(f, &form));
  SCRATCH(double, projection, n);
  SCRATCH(double, values, (size_t)(count * length));
  SCRATCH(double, unused, (size_t)length); /* for what the other processes gather */
  interior_problem problem = {form, .projection = projection, .probes = q->traces ? f->probes.Z.width : 0};
  for (int64_t k = 0; k < count; k++) {
    EMPTY_BLOCK(b);
    EMPTY_BLOCK(image);
    TRY(block_columns(&e->B, q->pairs.targets[listed[k]], 1, &b));
    TRY(block_dots(&b, &b, k == own ? &problem.data : unused));
    TRY(matrix_product(e->A, TRANSPOSED, &b, &image));
    TRY(block_gather(&image, 0, n, k == own ? projection : unused));
  }
  if (problem.probes)
    TRY(block_gather(&f->probes.images, 0, n,
                     own < count ? parts_of(f, values + own * length).responses : unused));
  if (own < count) problem.strengths = strengths_at(e, q->pairs.points[listed[own]].alpha);
  monitor_split(f->d.monitor, PETSC_COMM_SELF);
  const PetscErrorCode outcome = own < count ? solve_alone(f, &problem, values + own * length) : OK;
  TRY(monitor_join(f->d.monitor, outcome));
  TRY(sum_all(f->head.comm, count * length, values));
  for (int64_t k = 0; k < count; k++) TRY(test_and_keep(f, q, listed[k], values + k * length));
  return OK;
}

static PetscErrorCode refit(nonsmooth_fit *f, int64_t target, const record *from, double variance, block *x)
{
  const normal_form *form;
  TRY(get_form(f, &form));
  if (jumps_suit(f->e, form, from->figures.dof))
    return jumps_posterior_mean(f->e, form, target, f->d.seed, f->d.monitor, x);
  return reweighted_refit(f->e, target, from->alpha, variance, f->d.monitor, x);
}

static void destroy(nonsmooth_fit *f)
{
  normal_form_destroy(&((interior_fit *)f)->form);
}

static PetscErrorCode create(const equations *e, const demand *d, fit **out)
{
  static const pair_solver solver = {false, solve, refit, .destroy = destroy};
  return nonsmooth_create(&interior_route, &solver, sizeof(interior_fit), e, d, out);
}

static route_cost cost(const tikho_outline *o, const demand *d)
{
  const double n = (double)o->n, steps = d->quantities & TRACES ? 26 : 20; /* the traces cost six */
  const double gram = storage_is_dense(o->storage) ? (double)o->m * n * n / machine.flops / o->processes
                                                   : n / SPARSE_LANES * machine_pass_seconds(o, SPARSE_LANES);
  const double step = n * n * n / 3 / machine.flops + 80 * n * n / machine.bandwidth;
  const double kept = nonsmooth_common_bytes(o, d, false) + sizeof(double) * n * n * (1 + o->penalty);
  const double work =
      sizeof(double) * (n * n * (d->quantities & TRACES ? 2 : 1) + n * (400 + 12 * o->processes) +
                        2 * SPARSE_LANES * (double)o->m / o->processes);
  return (route_cost){.bytes = n * n < INT_MAX ? kept + work : INFINITY,
                      .kept = kept + work,
                      .seconds = gram + ceil(nonsmooth_solves(o, d) / o->processes) * steps * step,
                      .grid_rows = o->processes,
                      .grid_columns = 1};
}

const route interior_route = {"interior", "interior", (capabilities)NONSMOOTH_OFFERS, cost, create};
