#include "validate/leverage.h"

#include "dense/projection.h"

static PetscErrorCode enter(const void *context, block *Y)
{
  return equations_enter_rows(context, Y);
}

static bool has_huge_columns(const equations *e)
{
  return e->scales.column_span > UNEVEN * UNEVEN;
}

bool leverages_need_care(const equations *e, const fit *f)
{
  return f->stiff || e->reflectors.values || has_huge_columns(e);
}

/* A row that has a huge column to itself has tiny entries in the other left vectors, which the reduction has
 * lost if it mixed that column with the mean or with other rows. They follow from the user's own A: for any
 * mode far above u's, v^T A^T u must vanish. U is on the user's rows. */
static PetscErrorCode polish_by_columns(const problem *p, fit *f, block *U)
{
  const block *V;
  spectrum model;
  EMPTY_BLOCK(weighted);
  EMPTY_BLOCK(images);
  EMPTY_BLOCK(leaks);
  EMPTY_BLOCK(modes);
  TRY(f->methods->right_vectors(f, &V));
  TRY(f->methods->describe(f, 0, 1, &model));
  TRY(block_columns(U, 0, model.count, &modes));
  TRY(block_duplicate(&modes, &weighted));
  problem_weigh(p, &weighted);
  TRY(matrix_product(p->in->A, TRANSPOSED, &weighted, &images));
  problem_enter_columns(p, &images);
  TRY(block_product(V, TRANSPOSED, &images, &leaks));
  for (int64_t i = 0; i < leaks.rows->count; i++) {
    const double sigma = model.sigma[leaks.rows->first + i];
    for (int64_t j = 0; j < leaks.width; j++)
      block_row(&leaks, i)[j] *= sigma > UNEVEN * model.sigma[j] ? 1 / sigma : 0;
  }
  TRY(block_add_product(-1, &modes, &leaks, &modes));
  block_copy_columns(&modes, 0, model.count, U, 0);
  return OK;
}

/* Makes the sizes of the rows, to which a stiff basis is accurate. */
static PetscErrorCode row_sizes(const scales *s, const layout *rows, block *out)
{
  TRY(block_create(rows, 1, out));
  for (int64_t i = 0; i < rows->count; i++)
    out->values[i] = s->rows.values ? s->rows.values[i] : s->norms.values ? s->norms.values[i] : 1;
  return OK;
}

/* Makes 1 - h by subtraction, and gives the least. */
static PetscErrorCode subtract_leverages(const problem *p, const block *U, block *slack, double *least)
{
  TRY(block_create(U->rows, 1, slack));
  *least = 1;
  for (int64_t i = 0; i < U->rows->count; i++) {
    slack->values[i] = 1 - intercept_leverage(p, i);
    for (int64_t j = 0; j < U->width; j++) slack->values[i] -= block_row(U, i)[j] * block_row(U, i)[j];
    *least = fmin(*least, slack->values[i]);
  }
  return reduce_all(U->rows->comm, MPI_MIN, 1, least);
}

PetscErrorCode leverages_create(const problem *p, fit *f, const block *U, int64_t first, int64_t count,
                                leverages *out)
{
  const equations *e = &p->e;
  EMPTY_BLOCK(basis);
  TRY(block_duplicate(U, &basis));
  if (e->reflectors.values) TRY(equations_project(e, &basis));
  TRY(block_duplicate(&basis, &out->U));
  TRY(equations_leave_rows(e, &out->U));
  double least;
  TRY(subtract_leverages(p, &out->U, &out->slack, &least));
  for (int round = 0; has_huge_columns(e) && least < 0.01 && round < 3; round++) /* each gains 16 digits */
    TRY(polish_by_columns(p, f, &out->U));
  if (U->width >= f->freedom) {
    block_scale(&out->slack, 0);
    return block_create(U->rows, count, &out->outside);
  }

  TRY(block_columns(&e->B, first, count, &out->outside));
  TRY(project_out(&basis, &out->outside, NULL));
  TRY(equations_leave_rows(e, &out->outside));
  EMPTY_BLOCK(sizes);
  if (f->stiff) TRY(row_sizes(&e->scales, U->rows, &sizes));
  TRY(refine_small_shares(&basis, &(share_space){enter, e, sizes.values}, out->slack.values));
  /* Rows that count as alike may still differ by UNEVEN, and the basis errs by as much in the lighter. */
  const double noise = f->stiff || e->reflectors.values ? 0 : pow(UNEVEN * share_rounding(U->width), 2);
  for (int64_t i = 0; i < U->rows->count; i++) {
    if (out->slack.values[i] > noise) continue;
    out->slack.values[i] = 0;
    memset(block_row(&out->outside, i), 0, (size_t)count * sizeof(double));
  }
  return OK;
}

void leverages_destroy(leverages *l)
{
  block_destroy(&l->U);
  block_destroy(&l->outside);
  block_destroy(&l->slack);
}
