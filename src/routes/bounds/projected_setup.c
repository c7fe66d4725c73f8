#include "matrix/probes.h"
#include "routes/bounds/projected.h"
#include "routes/stacked/survey.h"

#include <float.h>

enum { PROBES = 16, WIDTH = 8 };

/* The norm of a capped row where every column of the other rows has norm 1. Higher, the multipliers converge
 * faster, and the steps slower. */
#define CAP 3.0
/* Where some rows are heavy, those this far above the median are capped with them. */
#define CAPPED_SIZE 30.0

/* Centring would fill a copy of a sparse A. */
static double copy_bytes(const matrix *M, bool centred)
{
  if (M->storage == TIKHO_DENSE) return 2 * sizeof(double) * (double)M->nonzeros;
  return M->storage == TIKHO_SPARSE && !centred ? 24 * (double)(M->nonzeros + M->rows->size) : INFINITY;
}

static int group_count(const equations *e, const demand *d, int64_t jobs)
{
  const int processes = e->A->rows->processes;
  const double each = copy_bytes(e->A, e->centred) + (e->L ? copy_bytes(e->L, false) : 0);
  int count = (int)min64(jobs, processes);
  while (count > 1 &&
         (processes % count || each * count / processes > ledger_allowance(d->memory, FOR_COPIES)))
    count--;
  return count;
}

/* Makes the caps, and the squared column norms of the capped A. */
static PetscErrorCode cap_rows(const equations *e, probe_set probes, block *caps, block *squares)
{
  const block *typical = typical_column_norms(e), *sizes = &e->scales.rows;
  SCRATCH_BLOCK(inverses, typical->rows, 1);
  for (int64_t j = 0; j < typical->rows->count; j++)
    inverses.values[j] = typical->values[j] > 0 ? 1 / typical->values[j] : 0;
  TRY(probe_squares(e->A, PLAIN, inverses.values, probes, WIDTH, caps));
  for (int64_t i = 0; i < caps->rows->count; i++)
    caps->values[i] = sizes->values[i] > CAPPED_SIZE ? fmin(1, CAP / sqrt(caps->values[i])) : 1;
  return probe_squares(e->A, TRANSPOSED, caps->values, probes, WIDTH, squares);
}

static PetscErrorCode measure_columns(const equations *e, const demand *d, projected *p)
{
  const probe_set probes = {random_stream(d->seed, "bounds"), random_normal, .count = PROBES};
  EMPTY_BLOCK(caps);
  EMPTY_BLOCK(squares);
  SCRATCH_BLOCK(diagonals, e->A->columns, 2);
  p->cancellation = 1;
  if (has_heavy_rows(&e->scales)) {
    TRY(cap_rows(e, probes, &caps, &squares));
    TRY(block_move(&caps, p->A->rows, &p->caps));
  } else {
    TRY(block_duplicate(typical_column_norms(e), &squares));
    for (int64_t j = 0; j < squares.rows->count; j++) {
      const double norm = squares.values[j];
      if (norm > 0) p->cancellation = fmax(p->cancellation, fmin(UNEVEN, e->column_norms.values[j] / norm));
      squares.values[j] = norm * norm;
    }
    TRY(reduce_all(squares.rows->comm, MPI_MAX, 1, &p->cancellation));
  }
  TRY(level_if_alike(&squares));
  block_copy_columns(&squares, 0, 1, &diagonals, 0);
  if (e->L) {
    block_destroy(&squares);
    TRY(probe_squares(e->L, TRANSPOSED, NULL, probes, WIDTH, &squares));
    TRY(level_if_alike(&squares));
  }
  for (int64_t j = 0; j < squares.rows->count; j++)
    block_row(&diagonals, j)[1] = e->L ? squares.values[j] : 1;
  return block_move(&diagonals, p->A->columns, &p->diagonals);
}

/* A heavy penalty hides what A says about its null space. Likewise A hides its own light rows, which matter
 * if neither its other rows nor the penalty settle x. */
static PetscErrorCode limit_alpha(const equations *e, projected *p)
{
  const block *sizes = &e->scales.rows;
  double balanced, others = 0;
  for (int64_t i = 0; sizes->values && i < sizes->rows->count; i++) others += UNEVEN * sizes->values[i] > 1;
  TRY(sum_all(matrix_comm(e->A), 1, &others));
  TRY(balanced_alpha(e, &balanced));
  const bool light = sizes->values && UNEVEN * e->scales.lightest < 1;
  const double reach = fmax(UNEVEN * UNEVEN, p->tol / DBL_EPSILON);
  p->least_alpha = light && others < 2 * (double)e->A->columns->size ? balanced / reach : 0;
  p->most_alpha = e->L ? balanced * reach : INFINITY;
  return OK;
}

static PetscErrorCode find_lowest(const equations *e, const demand *d, projected *p)
{
  stack s;
  const PetscErrorCode outcome = stack_create_surveyed(e, d, &s);
  if (is_fault(outcome)) return outcome;
  p->balance = s.facts.balance;
  p->lowest = outcome ? 0 : stack_floor(&s, p->balance);
  TRY(stack_destroy(&s));
  return outcome;
}

PetscErrorCode projected_create(const equations *e, const demand *d, int64_t jobs, projected *out)
{
  projected *p = out;
  const int64_t iterations = min64(max64(5000, 20 * e->A->columns->size), 20000);
  /* A solve takes several faces, and each may need the iterations of a solve without bounds. */
  *p = (projected){.A = e->A,
                   .L = e->L,
                   .max_products = 10 * min64(d->max_iterations ? d->max_iterations : iterations, INT32_MAX),
                   .tol = d->tol,
                   .even = !has_heavy_rows(&e->scales) && !e->scales.norms.values &&
                           !has_uneven_columns(&e->scales)};
  TRY(group_create(matrix_comm(e->A), group_count(e, d, jobs), &p->group));
  if (p->group.count > 1) {
    TRY(matrix_regroup(e->A, p->group.comm, &p->copies[0]));
    if (e->L) TRY(matrix_regroup(e->L, p->group.comm, &p->copies[1]));
    p->A = p->copies[0], p->L = p->copies[1];
  }
  TRY(limit_alpha(e, p));
  TRY(measure_columns(e, d, p));
  return e->L && p->even ? find_lowest(e, d, p) : OK;
}

PetscErrorCode projected_destroy(projected *p)
{
  for (int i = 0; i < LENGTH(p->copies); i++) TRY(tikho_matrix_destroy(&p->copies[i]));
  block_destroy(&p->caps), block_destroy(&p->diagonals);
  return group_destroy(&p->group);
}
