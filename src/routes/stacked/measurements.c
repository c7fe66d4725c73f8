#include "routes/stacked/measurements.h"

/* Exact for a few data. A trace's relative variance falls as 1 / (m probes). */
int64_t trace_probe_count(int64_t m, const demand *d)
{
  if (!(d->quantities & (SET(DOF) | SET(DOF_SQUARE) | SET(FREEDOM)))) return 0;
  return m <= 64 ? m : max64(3, min64(31, 30000 / m));
}

int64_t path_probe_count(int64_t m, const demand *d)
{
  const int64_t count = trace_probe_count(m, d);
  return count >= m ? count : min64(count, PATH_PROBES);
}

PetscErrorCode measurements_create(const stacked_matrix *S, measurements *out)
{
  const layout *rows = S->A->rows;
  const int64_t count = trace_probe_count(rows->size, S->d);
  *out = (measurements){S, .sides = S->e->targets + count};
  if (!count) return OK;
  block *Z = &out->probes;
  TRY(block_create(rows, count, Z));
  probes_fill(sign_probes(random_stream(S->d->seed, "stacked traces"), count, rows->size), 0, 0, Z);
  TRY(equations_project(S->e, Z));
  double square = dot_product(block_local_size(Z), Z->values, Z->values);
  TRY(sum_all(rows->comm, 1, &square));
  if (square > 0) block_scale(Z, sqrt((double)equations_freedom(S->e) / square));
  return OK;
}

void measurements_destroy(measurements *m)
{
  block_destroy(&m->probes);
  free_scratch(&m->alphas);
  free_scratch(&m->items);
}

/* The measurements at an alpha, allowing for a grid that was computed again; NULL if it was never a goal. */
static measurement *find_alpha(const measurements *m, double alpha)
{
  for (int64_t i = 0; i < m->alpha_count; i++)
    if (fabs(m->alphas[i] - alpha) <= 1e-12 * alpha) return m->items + i * m->sides;
  return NULL;
}

measurement *measurements_find(const measurements *m, double alpha, int64_t target)
{
  measurement *all = target < m->S->e->targets ? find_alpha(m, alpha) : NULL;
  return all && all[target].solved ? &all[target] : NULL;
}

static PetscErrorCode reserve(measurements *m, int64_t alphas)
{
  TRY(PetscRealloc((size_t)(alphas + 1) * sizeof *m->alphas, &m->alphas));
  return PetscRealloc((size_t)(alphas * m->sides + 1) * sizeof *m->items, &m->items);
}

static void enqueue(measurements *m, double alpha)
{
  if (find_alpha(m, alpha)) return;
  memset(m->items + subproblem_count(m), 0, (size_t)m->sides * sizeof *m->items);
  m->alphas[m->alpha_count++] = alpha;
}

/* The ends first, then ever finer subdivisions, so that later alphas lie between solved ones. */
PetscErrorCode measurements_enqueue(measurements *m, const fit_goal *goal)
{
  if (!goal->count) return OK;
  TRY(reserve(m, m->alpha_count + goal->count));
  enqueue(m, goal->points[goal->count - 1].alpha);
  for (int64_t parts = 1; parts < 2 * goal->count; parts *= 2)
    for (int64_t part = 0; part < parts; part++) enqueue(m, goal->points[part * goal->count / parts].alpha);
  return OK;
}

void measurements_side(const measurements *m, int64_t side, block *b)
{
  const int64_t probe = side - m->S->e->targets;
  block_copy_columns(probe < 0 ? &m->S->e->B : &m->probes, probe < 0 ? side : probe, 1, b, 0);
}

/* Unit vectors make white noise only in a sum with random signs. */
PetscErrorCode measurements_path(const measurements *m, const fit *f, solution_source add, int64_t side,
                                 int64_t count, const tikho_point *points, block *b, block *X)
{
  const bool summed = side < 0 && m->probes.width >= b->rows->size;
  const int64_t targets = m->S->e->targets, first = side >= 0 ? side : summed ? targets : targets - 1 - side;
  const uint64_t stream = random_bits(random_stream(m->S->d->seed, "paths"), side);
  SCRATCH_BLOCK(term, b->rows, 1);
  SCRATCH_BLOCK(x, X->rows, 1);
  block_fill(b, 0);
  for (int64_t k = first; k < (summed ? m->sides : first + 1); k++) {
    const double sign = summed ? random_sign(stream, k) : 1;
    measurements_side(m, k, &term);
    block_add(sign, &term, b);
    for (int64_t j = 0; j < count; j++) {
      block_fill(&x, 0);
      add(f, k, points[j].alpha, &x);
      for (int64_t i = 0; i < x.rows->count; i++) block_row(X, i)[j] += sign * x.values[i];
    }
  }
  return OK;
}

PetscErrorCode measurements_take(measurements *m, const subproblem *p, subproblem_vectors *solved)
{
  const equations *e = m->S->e;
  const double *known_residual = solved->residual.values;
  SCRATCH_BLOCK(b, e->A->rows, 1);
  EMPTY_BLOCK(x);
  EMPTY_BLOCK(fitted);
  EMPTY_BLOCK(rough);
  measurements_side(m, p->number % m->sides, &b);
  TRY(p->near_prior ? equations_departures(e, NULL, &solved->x, &x) : block_duplicate(&solved->x, &x));
  TRY(matrix_product(m->S->L, PLAIN, &x, &rough));
  if (!known_residual) TRY(matrix_product(e->A, PLAIN, &x, &fitted));
  double sums[4] = {0};
  for (int64_t i = 0; i < b.rows->count; i++) {
    const double residual = known_residual ? known_residual[i] : b.values[i] - fitted.values[i];
    sums[0] += pow(residual, 2);
    sums[2] += pow(b.values[i] - residual, 2);
  }
  block_local_dots(&rough, &rough, &sums[1]);
  for (int64_t j = 0; e->truth.width && j < x.rows->count; j++)
    sums[3] += pow(x.values[j] - block_row(&e->truth, j)[min64(p->number % m->sides, e->truth.width - 1)], 2);
  TRY(sum_all(x.rows->comm, LENGTH(sums), sums));
  m->items[p->number] =
      (measurement){sums[0], sums[1], sums[2], sums[3], true, p->converged, .change = NAN, NAN};
  return OK;
}

/* z^T H z = |A x|^2 + alpha |L x|^2 and z^T (I - H) z = |A x - z|^2 + alpha |L x|^2 (Hutchinson, 1989). The
 * second is the objective, whose error is of second order; so is that of the first, as the rest of |z|^2. */
static void sum_traces(const measurements *m, const measurement *all, double alpha, double *values)
{
  for (const measurement *z = all + m->S->e->targets; z < all + m->sides; z++) {
    values[FREEDOM] += z->converged ? z->residual + alpha * z->penalty : NAN;
    values[DOF_SQUARE] += z->converged ? z->fitted : NAN;
  }
  values[DOF] = (double)equations_freedom(m->S->e) - values[FREEDOM];
  if (values[DOF] < 0) values[DOF] = 0;
}

void measurements_evaluate(const measurements *m, table *t)
{
  const quantity_set known = SET(RESIDUAL) | SET(PENALTY) | SET(CHANGE) | SET(BEND) |
                             (m->S->e->truth.width ? SET(ERROR) : 0) |
                             (m->probes.width ? TRACES & ~SET(LOG_DET) : 0);
  for (int64_t p = 0; p < t->point_count; p++)
    for (int64_t row = 0; row < t->targets; row++) {
      const measurement *own = measurements_find(m, t->points[p].alpha, t->first_target + row);
      if (t->values[CONVERGED]) table_row(t, CONVERGED, row)[p] = own && own->converged;
      if (!own) continue;
      double values[QUANTITIES] = {[RESIDUAL] = own->residual,
                                   [PENALTY] = own->penalty,
                                   [ERROR] = own->error,
                                   [CHANGE] = own->change,
                                   [BEND] = own->bend};
      sum_traces(m, own - t->first_target - row, t->points[p].alpha, values);
      for (quantity q = 0; q < QUANTITIES; q++)
        if (t->values[q] && known & SET(q)) table_row(t, q, row)[p] = values[q];
    }
}

/* Format 1 ends each measurement before its derivatives. */
PetscErrorCode measurements_checkpoint(measurements *m, store *file)
{
  TRY(store_shared(file, "alpha count", &m->alpha_count, sizeof m->alpha_count));
  TRY(reserve(m, m->alpha_count));
  TRY(store_shared(file, "alphas", m->alphas, (size_t)m->alpha_count * sizeof *m->alphas));
  const size_t size = store_version(file) == 1 ? offsetof(measurement, change) : sizeof *m->items;
  TRY(store_shared(file, "records", m->items, (size_t)subproblem_count(m) * size));
  for (int64_t i = subproblem_count(m) - 1; i > 0; i--)
    memmove(m->items + i, (char *)m->items + (size_t)i * size, size);
  return OK;
}
