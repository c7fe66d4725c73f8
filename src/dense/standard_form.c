#include "dense/standard_form.h"

#include "dense/penalty_split.h"
#include "dense/projection.h"

#include <float.h>

/* A column of A Z is known to the rounding errors of its terms, however they cancel. */
static PetscErrorCode rounding_levels(const pedigree *p, const block *Z, standard_problem *out)
{
  SCRATCH(double, terms, Z->width + 1);
  for (int64_t i = 0; i < Z->rows->count; i++)
    for (int64_t j = 0; j < Z->width; j++) {
      const double term = p->norms[Z->rows->first + i] * block_row(Z, i)[j];
      terms[j] += term * term;
    }
  TRY(sum_all(Z->rows->comm, Z->width, terms));
  NEW(out->norms, Z->width + 1);
  TRY(block_dots(&out->A, &out->A, out->norms));
  for (int64_t j = 0; j < Z->width; j++) out->norms[j] = sqrt(fmax(out->norms[j], terms[j]));
  return OK;
}

/* Makes |A| |X|, for X on A's columns. */
static PetscErrorCode product_levels(const general_problem *g, const block *X, block *out)
{
  EMPTY_BLOCK(even);
  EVEN_LAYOUT(columns, X->rows->comm, X->rows->size);
  TRY(block_move(X, columns, &even));
  return block_product_levels(&g->rows->levels, PLAIN, &even, out);
}

/* What A makes of the errors in W, over the rounding unit. They are those of L times its pseudoinverse, so a
 * row of A P bounds them, as does the same row of A, scaled, times the condition number. */
static double leak(const penalty_split *split, double scaled_norm, double image_norm)
{
  return fmin(split->norm * image_norm, split->condition * scaled_norm);
}

static double scaled_norm(const general_problem *g, const double *values)
{
  double norm = 0;
  for (int64_t j = 0; j < g->origin->columns; j++)
    norm = hypot(norm, values[j] / (g->scales ? g->scales[j] : 1));
  return norm;
}

static double plain_norm(int64_t count, const double *values)
{
  double norm = 0;
  for (int64_t j = 0; j < count; j++) norm = hypot(norm, values[j]);
  return norm;
}

/* The SVD of A W. Its values count if they pass A's own rounding errors and the leak. */
static PetscErrorCode factor_image(const general_problem *g, const penalty_split *split, const block *image,
                                   const standard_problem *penalised, svd *out)
{
  const int64_t n = g->origin->columns;
  SCRATCH(double, norms, n);
  for (int64_t j = 0; j < n; j++) norms[j] = g->origin->norms[j] / (g->scales ? g->scales[j] : 1);
  const pedigree scaled = {g->origin->rows, n, g->origin->most, norms};
  const double norm = plain_norm(n, norms), image_norm = plain_norm(penalised->A.width, penalised->norms);
  const double level = null_level(&scaled, norm) + 16 * DBL_EPSILON * leak(split, norm, image_norm);
  TRY(svd_compute(image, NULL, out));
  return svd_truncate(out, min64(scaled.most, svd_count_above(out, level)));
}

/* The same for a stiff A, row by row. */
static PetscErrorCode factor_stiff_image(const general_problem *g, const penalty_split *split,
                                         const block *image, const standard_problem *penalised, svd *out)
{
  EMPTY_BLOCK(levels);
  TRY(product_levels(g, &split->null_space, &levels));
  for (int64_t i = 0; i < levels.rows->count; i++) {
    const double row_leak = leak(split, scaled_norm(g, block_row(&g->rows->levels, i)),
                                 plain_norm(penalised->levels.width, block_row(&penalised->levels, i)));
    for (int64_t j = 0; j < levels.width; j++) block_row(&levels, i)[j] += row_leak / 4;
  }
  row_grading rows = *g->rows;
  rows.levels = levels;
  return stiff_svd(image, &rows, NULL, g->origin->most, out);
}

/* Makes F and A F, and the directions of W that A does not see either. */
static PetscErrorCode find_free(const general_problem *g, const penalty_split *split,
                                const standard_problem *penalised, standard_form *form)
{
  const block *W = &split->null_space;
  SCOPED(svd_destroy) svd s = {0};
  EMPTY_BLOCK(image);
  EMPTY_BLOCK(unseen);
  TRY(matrix_product(g->A, PLAIN, W, &image));
  TRY((g->rows ? factor_stiff_image : factor_image)(g, split, &image, penalised, &s));
  form->shared_null = svd_count(&s) < W->width;
  for (side which = LEFT; which <= RIGHT; which++) TRY(svd_form(&s, which));
  TRY(block_product(W, PLAIN, &s.vectors[RIGHT], &form->free_basis));
  for (int64_t j = 0; j < svd_count(&s); j++) s.sigma[j] = 1 / s.sigma[j];
  block_scale_columns(&form->free_basis, s.sigma);
  block_replace(&form->free_image, &s.vectors[LEFT]);
  TRY(matrix_product(g->A, TRANSPOSED, &form->free_image, &form->free_dual));
  TRY(orthogonal_complement(&s.vectors[RIGHT], &unseen));
  return block_product(W, PLAIN, &unseen, &form->shared_basis);
}

/* Takes the range of A F out of A P and of B. */
static PetscErrorCode deflate_free(const general_problem *g, standard_form *form, standard_problem *out)
{
  const block *Q = &form->free_image;
  PetscErrorCode (*deflate)(const block *, block *, block *) = g->rows ? project_out : block_deflate;
  EMPTY_BLOCK(overlap);
  TRY(deflate(Q, &out->A, &overlap));
  TRY(block_add_product(-1, &form->free_basis, &overlap, &form->basis));
  TRY(block_duplicate(g->B, &out->B));
  TRY(deflate(Q, &out->B, &form->free_data));
  if (!g->rows) return OK;

  EMPTY_BLOCK(overlap_levels);
  EMPTY_BLOCK(removed);
  TRY(block_product_levels(Q, TRANSPOSED, &out->levels, &overlap_levels));
  TRY(block_product_levels(Q, PLAIN, &overlap_levels, &removed));
  block_add(1, &removed, &out->levels);
  return OK;
}

/* The bases are orthogonal to the shared null space in the scaled unknowns, but minimum norm is meant in the
 * user's. */
static PetscErrorCode remove_shared(standard_form *form)
{
  block *shared = &form->shared_basis;
  TRY(orthonormalise_span(shared));
  TRY(project_out(shared, &form->basis, NULL));
  return project_out(shared, &form->free_basis, NULL);
}

PetscErrorCode standard_form_create(const general_problem *g, standard_form *form, standard_problem *out)
{
  const matrix *A = g->A, *L = g->L;
  SCOPED(penalty_split_destroy) penalty_split split = {0};
  TRY(penalty_split_create(L, A->columns, g->scales, &split));
  block_replace(&form->basis, &split.basis);
  block_replace(&form->dual, &split.dual);
  TRY(matrix_product(A, PLAIN, &form->basis, &out->A));
  TRY(rounding_levels(g->origin, &form->basis, out));
  if (g->rows) TRY(product_levels(g, &form->basis, &out->levels));
  TRY(find_free(g, &split, out, form));
  TRY(deflate_free(g, form, out));
  if (g->scales && form->shared_null) TRY(remove_shared(form));

  block *bases[] = {&form->basis, &form->dual, &form->free_basis, &form->free_dual, &form->shared_basis};
  for (int i = 0; i < LENGTH(bases) && !layout_equal(A->columns, L->columns); i++) {
    EMPTY_BLOCK(moved);
    TRY(block_move(bases[i], L->columns, &moved));
    block_replace(bases[i], &moved);
  }
  return OK;
}

void standard_form_destroy(standard_form *form)
{
  block *all[] = {&form->basis,      &form->dual,      &form->free_basis,  &form->free_dual,
                  &form->free_image, &form->free_data, &form->shared_basis};
  for (int i = 0; i < LENGTH(all); i++) block_destroy(all[i]);
}

void standard_problem_destroy(standard_problem *problem)
{
  block_destroy(&problem->A);
  block_destroy(&problem->B);
  block_destroy(&problem->levels);
  free_scratch(&problem->norms);
}

PetscErrorCode standard_form_store(standard_form *form, const layout *rows, const layout *columns, store *s)
{
  TRY(store_shared(s, "form.shared_null", &form->shared_null, sizeof form->shared_null));
  TRY(store_new_block(s, "form.basis", columns, &form->basis));
  TRY(store_new_block(s, "form.dual", columns, &form->dual));
  TRY(store_new_block(s, "form.free_basis", columns, &form->free_basis));
  TRY(store_new_block(s, "form.free_dual", columns, &form->free_dual));
  TRY(store_new_block(s, "form.free_image", rows, &form->free_image));
  EVEN_LAYOUT(directions, rows->comm, form->free_basis.width);
  return store_new_block(s, "form.free_data", directions, &form->free_data);
}
