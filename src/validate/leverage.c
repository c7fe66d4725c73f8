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

/* A row that has a huge column to itself has tiny entries in the other left vectors, which the reduction has
 * lost if it mixed that column with the mean or with other rows. They follow from the user's own A: for any
 * mode far above u's, v^T A^T u must vanish. U is on the user's rows. */
static PetscErrorCode polish_by_columns(const problem *p, fit *f, block *U)
{
  const block *V;
  spectrum model;
  EMPTY_BLOCK(images);
  EMPTY_BLOCK(leaks);
  EMPTY_BLOCK(modes);
  TRY(f->methods->right_vectors(f, &V));
  TRY(f->methods->describe(f, 0, 1, &model));
  TRY(block_columns(U, 0, model.count, &modes));
  COPIED_BLOCK(weighted, &modes);
  block_scale_rows(&weighted, p->root_weights.values);
  TRY(matrix_product(p->in->A, TRANSPOSED, &weighted, &images));
  problem_enter_columns(p, &images);
  TRY(block_product(V, TRANSPOSED, &images, NULL, &leaks));
  for (int64_t i = 0; i < leaks.rows->count; i++) {
    const double sigma = model.sigma[leaks.rows->first + i];
    for (int64_t j = 0; j < leaks.width; j++)
      block_row(&leaks, i)[j] *= sigma > UNEVEN * model.sigma[j] ? 1 / sigma : 0;
  }
  TRY(block_add_product(-1, &modes, &leaks, NULL, &modes));
  block_copy_columns(&modes, 0, model.count, U, 0);
  return OK;
}

static void subtract_leverages(const problem *p, const block *U, block *slack)
{
  for (int64_t i = 0; i < U->rows->count; i++)
    slack->values[i] =
        1 - equations_leverage(&p->e, i) - dot_product(U->width, block_row(U, i), block_row(U, i));
}

/* Takes the basis to the user's rows, and finds what it leaves by projections. */
static PetscErrorCode project_carefully(const problem *p, fit *f, const table *t, leverages *l)
{
  const equations *e = &p->e;
  COPIED_BLOCK(basis, &l->U);
  if (e->reflectors.values) TRY(equations_project(e, &basis));
  TRY(block_duplicate(&basis, &l->own));
  TRY(equations_leave_rows(e, &l->own));
  l->U = l->own;
  subtract_leverages(p, &l->U, &l->slack);
  double least = 1;
  for (int64_t i = 0; i < basis.rows->count; i++) least = fmin(least, l->slack.values[i]);
  TRY(reduce_all(f->comm, MPI_MIN, 1, &least));
  for (int round = 0; has_huge_columns(e) && least < 0.01 && round < 3; round++) /* each gains 16 digits */
    TRY(polish_by_columns(p, f, &l->U));
  if (basis.width >= f->freedom) return OK;

  TRY(block_columns(&e->B, t->first_target, t->targets, &l->outside));
  TRY(project_out(&basis, &l->outside, NULL));
  TRY(equations_leave_rows(e, &l->outside));
  SCRATCH_BLOCK(ones, basis.rows, 1);
  block_fill(&ones, 1);
  const block *sizes = e->scales.rows.values    ? &e->scales.rows
                       : e->scales.norms.values ? &e->scales.norms
                                                : &ones;
  return refine_small_shares(&basis, &(share_space){enter, e, f->stiff ? sizes->values : NULL},
                             l->slack.values);
}

PetscErrorCode leverages_create(const problem *p, fit *f, const table *t, leverages *l)
{
  const block *U;
  TRY(f->methods->left_vectors(f, &U));
  l->U = *U;
  TRY(block_create(U->rows, 1, &l->slack));
  const bool by_rows = f->stiff || p->e.reflectors.values; /* the basis is accurate row by row */
  double noise = share_rounding(U->width);
  if (by_rows || has_huge_columns(&p->e)) {
    TRY(project_carefully(p, f, t, l));
    /* Rows that count as alike may still differ by UNEVEN, and the basis errs by as much in the lighter. */
    noise = by_rows ? 0 : pow(UNEVEN * noise, 2);
  } else
    subtract_leverages(p, U, &l->slack);
  for (int64_t i = 0; i < U->rows->count; i++)
    if (U->width >= f->freedom || !(l->slack.values[i] > noise)) l->slack.values[i] = 0;
  /* A row that the covariates alone fit cannot be predicted at any alpha, and adds nothing to the score. */
  for (int64_t i = 0; !by_rows && i < U->rows->count; i++)
    if (equations_leverage(&p->e, i) > 1 - 1e-12) l->slack.values[i] = INFINITY;
  return OK;
}

void leverages_destroy(leverages *l)
{
  block_destroy(&l->own);
  block_destroy(&l->outside);
  block_destroy(&l->slack);
}
