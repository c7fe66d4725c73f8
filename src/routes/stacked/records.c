#include "routes/stacked/records.h"

#include "parallel/random.h"

#define PROBE_TOL 1e-2 /* m - dof is the objective, and has at most the square of this error */

/* Exact for a few data. A trace's relative variance falls as 1 / (m probes). */
int64_t records_probe_count(int64_t m, const demand *d)
{
  if (!(d->quantities & (SET(DOF) | SET(DOF_SQUARE) | SET(FREEDOM)))) return 0;
  return m <= 64 ? m : max64(3, min64(31, 30000 / m));
}

static PetscErrorCode make_probes(const equations *e, const demand *d, block *probes)
{
  const layout *rows = e->A->rows;
  const uint64_t stream = random_stream(d->seed, "stacked traces");
  TRY(block_create(rows, records_probe_count(rows->size, d), probes));
  if (!probes->width) return OK;
  probes_fill(sign_probes(stream, probes->width, rows->size), 0, 0, probes);
  TRY(equations_project(e, probes));
  SCRATCH(double, squares, probes->width);
  TRY(block_dots(probes, probes, squares));
  for (int64_t j = 1; j < probes->width; j++) squares[0] += squares[j];
  if (squares[0] > 0) block_scale(probes, sqrt((double)equations_freedom(e) / squares[0]));
  return OK;
}

PetscErrorCode records_create(const equations *e, const demand *d, records *out)
{
  *out = (records){.e = e, .targets = e->targets};
  TRY(make_probes(e, d, &out->probes));
  out->sides = out->targets + out->probes.width;
  return OK;
}

void records_destroy(records *r)
{
  block_destroy(&r->probes);
  free_scratch(&r->alphas);
  free_scratch(&r->items);
}

/* The index of an alpha, allowing for a grid that was computed again; -1 if it was never a goal. */
static int64_t find_alpha(const records *r, double alpha)
{
  for (int64_t i = 0; i < r->alpha_count; i++)
    if (fabs(r->alphas[i] - alpha) <= 1e-12 * alpha) return i;
  return -1;
}

static PetscErrorCode reserve(records *r, int64_t alphas)
{
  TRY(PetscRealloc((size_t)(alphas + 1) * sizeof *r->alphas, &r->alphas));
  return PetscRealloc((size_t)(alphas * r->sides + 1) * sizeof *r->items, &r->items);
}

static void enqueue(records *r, double alpha)
{
  if (find_alpha(r, alpha) >= 0) return;
  memset(r->items + r->alpha_count * r->sides, 0, (size_t)r->sides * sizeof *r->items);
  r->alphas[r->alpha_count++] = alpha;
}

/* The ends first, then ever finer subdivisions, so that later alphas lie between solved ones. */
PetscErrorCode records_enqueue(records *r, const fit_goal *goal)
{
  if (!goal->count) return OK;
  TRY(reserve(r, r->alpha_count + goal->count));
  enqueue(r, goal->points[goal->count - 1].alpha);
  enqueue(r, goal->points[0].alpha);
  for (int64_t parts = 2; parts < 2 * goal->count; parts *= 2)
    for (int64_t part = 1; part < parts; part += 2)
      enqueue(r, goal->points[part * goal->count / parts].alpha);
  return OK;
}

bool records_cover(const records *r, const fit_goal *goal)
{
  for (int64_t i = 0; i < goal->count; i++)
    if (find_alpha(r, goal->points[i].alpha) < 0) return false;
  return true;
}

const record *records_find(const records *r, double alpha, int64_t side)
{
  const int64_t index = find_alpha(r, alpha);
  return index < 0 ? NULL : &r->items[index * r->sides + side];
}

void records_copy_side(const records *r, int64_t side, block *b)
{
  const bool probe = side >= r->targets;
  block_copy_columns(probe ? &r->probes : &r->e->B, probe ? side - r->targets : side, 1, b, 0);
}

job records_job(const records *r, const stack *s, int64_t number, double tol, block *b)
{
  const int64_t side = number % r->sides;
  job out = job_at(s, r->alphas[number / r->sides], side < r->targets ? tol : PROBE_TOL);
  out.by_objective = side >= r->targets;
  records_copy_side(r, side, b);
  return out;
}

PetscErrorCode records_fill(records *r, const stack *s, const lane *done, const block *b, const block *x,
                            const block *residual)
{
  const block *truth = &r->e->truth;
  SCRATCH_BLOCK(rough, s->L->rows, 1);
  TRY(matrix_multiply(s->L, x, &rough));
  double sums[4] = {0};
  for (int64_t i = 0; i < b->rows->count; i++) {
    sums[0] += pow(residual->values[i], 2);
    sums[2] += pow(b->values[i] - residual->values[i], 2);
  }
  for (int64_t i = 0; i < rough.rows->count; i++) sums[1] += pow(rough.values[i], 2);
  for (int64_t j = 0; truth->width && j < x->rows->count; j++)
    sums[3] += pow(x->values[j] - block_row(truth, j)[min64(done->number % r->sides, truth->width - 1)], 2);
  TRY(sum_all(x->rows->comm, LENGTH(sums), sums));
  r->items[done->number] =
      (record){sums[0], sums[1], sums[2], sums[3], .solved = true, .converged = done->converged};
  return OK;
}

/* z^T H z = |A x|^2 + alpha |L x|^2 and z^T (I - H) z = |A x - z|^2 + alpha |L x|^2. The second is the
 * objective, whose error is of second order; so is that of the first, when taken as the rest of |z|^2. */
static void sum_traces(const records *r, int64_t index, double *values)
{
  if (r->sides == r->targets) return;
  values[FREEDOM] = values[DOF_SQUARE] = 0;
  for (const record *p = r->items + index * r->sides + r->targets; p < r->items + (index + 1) * r->sides;
       p++) {
    values[FREEDOM] += p->solved && p->converged ? p->residual + r->alphas[index] * p->penalty : NAN;
    values[DOF_SQUARE] += p->solved && p->converged ? p->fitted : NAN;
  }
  values[DOF] = (double)equations_freedom(r->e) - values[FREEDOM];
  if (values[DOF] < 0) values[DOF] = 0;
}

void records_evaluate(const records *r, table *t)
{
  for (int64_t p = 0; p < t->point_count; p++) {
    const int64_t index = find_alpha(r, t->points[p].alpha);
    double values[QUANTITIES];
    for (int q = 0; q < QUANTITIES; q++) values[q] = NAN;
    if (index >= 0) sum_traces(r, index, values);
    for (int64_t row = 0; row < t->targets; row++) {
      const record *own = index < 0 ? NULL : &r->items[index * r->sides + t->first_target + row];
      if (t->values[CONVERGED]) table_row(t, CONVERGED, row)[p] = 0;
      if (!own || !own->solved) continue;
      values[RESIDUAL] = own->residual, values[PENALTY] = own->penalty, values[CONVERGED] = own->converged;
      values[ERROR] = r->e->truth.width ? own->error : NAN;
      for (quantity q = 0; q < QUANTITIES; q++)
        if (t->values[q] && !isnan(values[q])) table_row(t, q, row)[p] = values[q];
    }
  }
}

PetscErrorCode records_checkpoint(records *r, store *s)
{
  TRY(store_shared(s, "alpha count", &r->alpha_count, sizeof r->alpha_count));
  TRY(reserve(r, r->alpha_count));
  TRY(store_shared(s, "alphas", r->alphas, (size_t)r->alpha_count * sizeof *r->alphas));
  return store_shared(s, "records", r->items, (size_t)records_job_count(r) * sizeof *r->items);
}
