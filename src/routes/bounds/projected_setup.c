#include "matrix/probes.h"
#include "operator/operator.h"
#include "routes/bounds/projected.h"
#include "routes/stacked/eigenvalue_search.h"

#include <float.h>

enum { PROBES = 16 };

/* The norm of a capped row where every column of the other rows has norm 1. Higher, the multipliers converge
 * faster, and the steps slower. */
#define CAP 3.0
/* Where some rows are heavy, those this far above the median are capped with them. */
#define CAPPED_SIZE 30.0

/* With several groups, each has its own vectors and copies of A and L. Centring would fill a copy of a sparse
 * A. */
grouping projected_grouping(const bounded_sizes *s, ledger memory)
{
  const tikho_outline *o = &s->outline;
  const bool copyable = o->storage == TIKHO_DENSE || (o->storage == TIKHO_SPARSE && !outline_eliminated(o));
  const double vectors =
      sizeof(double) * (double)(16 * o->n + (2 + 2 * s->uneven_rows) * o->m + 2 * o->penalty_rows);
  const double copies = 2 * matrix_stored_bytes(o) + 24 * (double)(o->penalty_nonzeros + o->penalty_rows);
  for (int groups = (int)min64(s->pairs, o->processes); groups > 1 && copyable && !s->matrix_free_penalty;
       groups--) {
    const double bytes = (vectors + copies) * groups / o->processes;
    if (o->processes % groups == 0 && bytes <= ledger_allowance(memory, FOR_COPIES))
      return (grouping){groups, bytes};
  }
  return (grouping){1, vectors / o->processes};
}

/* Makes the caps, and the squared column norms of the capped A. */
static PetscErrorCode cap_rows(const equations *e, probe_set probes, block *caps, block *squares)
{
  const block *typical = typical_column_norms(e), *sizes = &e->scales.rows;
  SCRATCH_BLOCK(inverses, typical->rows, 1);
  for (int64_t j = 0; j < typical->rows->count; j++)
    inverses.values[j] = typical->values[j] > 0 ? 1 / typical->values[j] : 0;
  TRY(probe_squares(e->A, PLAIN, inverses.values, probes, 1, caps));
  for (int64_t i = 0; i < caps->rows->count; i++)
    caps->values[i] = sizes->values[i] > CAPPED_SIZE ? fmin(1, CAP / sqrt(caps->values[i])) : 1;
  return probe_squares(e->A, TRANSPOSED, caps->values, probes, 1, squares);
}

static PetscErrorCode measure_columns(const equations *e, const demand *d, projected *p)
{
  const probe_set probes = {random_stream(d->seed, "bounds"), random_normal, .count = PROBES};
  EMPTY_BLOCK(caps);
  EMPTY_BLOCK(squares);
  if (has_heavy_rows(&e->scales)) {
    TRY(cap_rows(e, probes, &caps, &squares));
    TRY(block_move(&caps, p->A->rows, &p->caps));
    TRY(operator_scale(&p->A, 1, p->caps.values, NULL));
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
  TRY(block_move(&squares, p->A->columns, &p->squares_a));
  if (!e->L) return OK;
  TRY(probe_squares(p->L, TRANSPOSED, NULL, probes, 1, &p->squares_l));
  return level_if_alike(&p->squares_l);
}

/* A heavy penalty hides what A says about its null space. Likewise A hides its own light rows, which matter
 * if neither its other rows nor the penalty settle x. */
static PetscErrorCode limit_alpha(const equations *e, double balance, projected *p)
{
  const block *sizes = &e->scales.rows;
  double others = 0;
  for (int64_t i = 0; sizes->values && i < sizes->rows->count; i++) others += UNEVEN * sizes->values[i] > 1;
  TRY(sum_all(matrix_comm(e->A), 1, &others));
  const bool light = sizes->values && UNEVEN * e->scales.lightest < 1;
  const double reach = fmax(UNEVEN * UNEVEN, p->tol / DBL_EPSILON);
  p->least_alpha = light && others < 2 * (double)e->A->columns->size ? balance / reach : 0;
  p->most_alpha = e->L ? balance * reach : INFINITY;
  return OK;
}

PetscErrorCode projected_create(const equations *e, const demand *d, const bounded_sizes *sizes,
                                double products, projected *p)
{
  const stacked_estimates resumed = p->whole.known;
  *p = (projected){.tol = d->tol, .stream = random_stream(d->seed, "face"), .cancellation = 1};
  p->even = !has_heavy_rows(&e->scales) && !e->scales.norms.values && !has_uneven_columns(&e->scales);
  TRY(stacked_matrix_create(e, d, &p->whole));
  if (resumed.lowest > 0) p->whole.known = resumed;
  /* A solve takes several faces, and each may need the iterations of a solve without bounds. */
  p->max_products = fmin(floor(products), 10 * (double)p->whole.max_iterations);
  TRY(group_create(matrix_comm(e->A), projected_grouping(sizes, d->memory).groups, &p->group));
  if (p->group.count > 1) {
    TRY(matrix_regroup(e->A, p->group.comm, &p->A));
    if (e->L) TRY(matrix_regroup(e->L, p->group.comm, &p->L));
  } else {
    p->A = matrix_share(e->A);
    if (e->L) p->L = matrix_share(e->L);
  }
  TRY(limit_alpha(e, sizes->balance, p));
  TRY(measure_columns(e, d, p));
  return e->L && p->even && !(resumed.lowest > 0) ? find_lowest_eigenvalue(&p->whole, "lowest eigenvalue", 0)
                                                  : OK;
}

PetscErrorCode projected_destroy(projected *p)
{
  TRY(tikho_matrix_destroy(&p->A));
  TRY(tikho_matrix_destroy(&p->L));
  TRY(stacked_matrix_destroy(&p->whole));
  block_destroy(&p->caps);
  block_destroy(&p->squares_a);
  block_destroy(&p->squares_l);
  return group_destroy(&p->group);
}
