#include "validate/leverage.h"

#include "dense/projection.h"

static PetscErrorCode enter(const void *context, block *Y)
{
  return equations_enter_rows(context, Y);
}

/* A stiff basis has its errors in a heavy row scaled down by that row's size. */
static double row_size(const equations *e, const fit *f, int64_t i)
{
  const scales *s = &e->scales;
  if (!f->stiff) return 1;
  if (e->row_scale && e->row_scale[i] == 0) return fmax(1, s->heaviest); /* the row that a reflector drops */
  return fmax(1, fmax(s->rows.values ? s->rows.values[i] : 1, s->norms.values ? s->norms.values[i] : 1));
}

PetscErrorCode leverages_create(const problem *p, const fit *f, const block *U, int64_t first, int64_t count,
                                leverages *out)
{
  const equations *e = &p->e;
  const layout *rows = U->rows;
  EMPTY_BLOCK(basis);
  TRY(block_duplicate(U, &basis));
  if (e->reflectors.values) TRY(equations_project(e, &basis));
  TRY(block_duplicate(&basis, &out->U));
  TRY(equations_leave_rows(e, &out->U));
  TRY(block_create(rows, 1, &out->slack));
  if (U->width >= f->freedom) return block_create(rows, count, &out->outside);

  TRY(block_columns(&e->B, first, count, &out->outside));
  TRY(project_out(&basis, &out->outside, NULL));
  TRY(equations_leave_rows(e, &out->outside));

  double *slack = out->slack.values;
  SCRATCH(double, entered, rows->count + 1);
  for (int64_t i = 0; i < rows->count; i++) {
    slack[i] = 1 - intercept_leverage(p, i);
    for (int64_t j = 0; j < U->width; j++) slack[i] -= block_row(&out->U, i)[j] * block_row(&out->U, i)[j];
  }
  TRY(refine_small_shares(&basis, enter, e, slack, entered));
  for (int64_t i = 0; i < rows->count; i++) {
    if (sqrt(slack[i]) > leverage_rounding(U->width) * sqrt(entered[i]) / row_size(e, f, i)) continue;
    slack[i] = 0;
    memset(block_row(&out->outside, i), 0, (size_t)count * sizeof *slack);
  }
  return OK;
}

void leverages_destroy(leverages *l)
{
  block_destroy(&l->U);
  block_destroy(&l->outside);
  block_destroy(&l->slack);
}
