/* Tables, solutions and paths, from the alphas that have been factored. */
#include "routes/factor/factor_fit.h"
#include "routes/refine.h"

static const factored_point *point_of(const factor_fit *f, const measurement *m)
{
  return &f->points[(m - f->found.items) / f->found.sides];
}

/* Only the sum of the squared filters is left to the probes. They err on it much as on dof, which is known.
 */
PetscErrorCode factor_evaluate(fit *head, table *t)
{
  const factor_fit *f = (factor_fit *)head;
  measurements_evaluate(&f->found, t);
  for (int64_t row = 0; row < t->targets; row++)
    for (int64_t i = 0; i < t->point_count; i++) {
      const measurement *m = measurements_find(&f->found, t->points[i].alpha, t->first_target + row);
      if (!m) continue;
      const factored_point *p = point_of(f, m);
      const int64_t at = row * t->point_count + i;
      if (t->values[DOF_SQUARE] && t->values[DOF] && t->values[DOF][at] > 0)
        t->values[DOF_SQUARE][at] *= p->dof / t->values[DOF][at];
      if (t->values[DOF]) t->values[DOF][at] = p->dof;
      if (t->values[FREEDOM]) t->values[FREEDOM][at] = p->freedom;
    }
  return OK;
}

void factor_left_out(const fit *head, const table *t, double *sums)
{
  const factor_fit *f = (const factor_fit *)head;
  for (int64_t target = t->first_target; target < t->first_target + t->targets; target++)
    for (int64_t i = 0; i < t->point_count; i++) {
      const measurement *m = measurements_find(&f->found, t->points[i].alpha, target);
      for (int64_t k = 0; k < 2; k++) *sums++ = m ? point_of(f, m)->left_out[2 * target + k] : NAN;
    }
}

/* Solves the listed pairs, whose alphas ascend. */
static PetscErrorCode solve_pairs(const factor_fit *f, const selection *wanted, int64_t count,
                                  const PetscInt *listed, const double *alphas, block *X, bool *converged)
{
  COUNTED_LAYOUT(deal, f->head.comm,
                 (count + X->rows->processes - 1 - X->rows->process) / X->rows->processes);
  SCRATCH(column_notes, notes, count);
  SCRATCH_BLOCK(B, f->S.A->rows, count);
  EMPTY_BLOCK(solved);
  for (int64_t j = 0; j < count; j++) block_copy_columns(&f->S.e->B, wanted->targets[listed[j]], 1, &B, j);
  TRY(factor_solve_dealt(f, &B, alphas, deal, &solved, notes));
  for (int64_t j = 0; j < count; j++) {
    block_copy_columns(&solved, j, 1, X, listed[j]);
    converged[listed[j]] = notes[j].converged > 0;
  }
  return monitor_poll(f->d.monitor, f->count, NAN);
}

/* A point that the sweep has not visited may lie where K is singular. An iteration then finds its solution.
 */
PetscErrorCode factor_expand(fit *head, const selection *wanted, block *X, bool *converged)
{
  factor_fit *f = (factor_fit *)head;
  SCRATCH(PetscInt, listed, wanted->count + 1);
  SCRATCH(double, alphas, wanted->count + 1);
  SCRATCH(bool, open, wanted->count + 1);
  PetscInt count = 0;
  TRY(factor_analyse(f));
  block_fill(X, 0);
  for (PetscInt j = 0; j < wanted->count; j++) {
    const measurement *m = measurements_find(&f->found, wanted->points[j].alpha, wanted->targets[j]);
    open[j] = !m;
    converged[j] = m && m->converged;
    if (m && m->kept) {
      block_copy_columns(&point_of(f, m)->X, wanted->targets[j], 1, X, j);
      continue;
    }
    alphas[count] = wanted->points[j].alpha;
    listed[count++] = j;
  }
  TRY(PetscSortRealWithArrayInt(count, alphas, listed));
  const int64_t batch = (int64_t)WIDTH * X->rows->processes;
  for (int64_t first = 0; f->N && first < count; first += batch)
    TRY(solve_pairs(f, wanted, min64(batch, count - first), listed + first, alphas + first, X, converged));
  bool any = false;
  for (int64_t j = 0; j < wanted->count; j++) any |= open[j] = open[j] && !converged[j];
  return any ? refine_solutions(f->S.e, &f->d, &f->S.e->B, wanted, open, X, converged) : OK;
}

/* That of the nearest alpha that has been factored. */
static void add_kept_solution(const fit *head, int64_t side, double alpha, block *x)
{
  const factor_fit *f = (const factor_fit *)head;
  int64_t nearest = 0;
  for (int64_t i = 1; i < f->count; i++)
    if (fabs(log(f->found.alphas[i] / alpha)) < fabs(log(f->found.alphas[nearest] / alpha))) nearest = i;
  for (int64_t j = 0; j < x->rows->count; j++) x->values[j] += block_row(&f->points[nearest].X, j)[side];
}

PetscErrorCode factor_path(fit *head, int64_t side, int64_t count, const tikho_point *points, block *b,
                           block *X)
{
  return measurements_path(&((factor_fit *)head)->found, head, add_kept_solution, side, count, points, b, X);
}
