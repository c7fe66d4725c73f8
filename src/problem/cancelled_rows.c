#include "matrix/probes.h"
#include "problem/reflections.h"

#include <float.h>

static const double rounding = 16 * DBL_EPSILON; /* of what a row has lost to centring */

/* A probe of the rows' norms picks those that may have cancelled, and their entries decide. */
static PetscErrorCode clear_cancelled(const problem *p, const double *centre, const block *norms,
                                      block *row_scale, double *count)
{
  const scales *s = &p->e.scales;
  const int64_t n = p->e.A->columns->size;
  SCRATCH(double, buffer, n);
  double size = 0;
  for (int64_t j = 0; j < n; j++) size += centre[j];
  for (int64_t i = 0; i < row_scale->rows->count; i++) {
    if (s->rows.values[i] <= UNEVEN * s->lightest) continue;
    const double level = rounding * p->e.centre_multiples.values[i] / row_scale->values[i];
    if (norms->values[i] > UNEVEN * level * size) continue;
    const double *row;
    int64_t zeros = 0;
    TRY(matrix_get_rows(p->e.A, i, 1, buffer, &row));
    while (zeros < n && fabs(row[zeros]) <= level * centre[zeros]) zeros++;
    if (zeros < n) continue;
    row_scale->values[i] = p->e.centre_multiples.values[i] = 0;
    ++*count;
  }
  return OK;
}

PetscErrorCode find_cancelled_rows(problem *p, block *row_scale)
{
  equations *e = &p->e;
  if (!e->reflectors.values || !e->scales.rows.values || !matrix_has_entries(e->A)) return OK;
  EMPTY_BLOCK(norms);
  COPIED_BLOCK(cleared, (&(block){e->A->rows, 1, e->row_scale}));
  SCRATCH(double, centre, e->A->columns->size);
  double count = 0;
  TRY(block_gather(&e->centre, 0, e->A->columns->size, centre));
  TRY(probe_norms(e->A, PLAIN, NULL, 1, &norms));
  TRY(agree(matrix_comm(e->A), clear_cancelled(p, centre, &norms, &cleared, &count)));
  TRY(sum_all(matrix_comm(e->A), 1, &count));
  if (count == 0) return OK;
  block_replace(row_scale, &cleared);
  return scales_drop_rows(&e->scales, row_scale->values);
}
