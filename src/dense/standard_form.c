#include "dense/standard_form.h"

#include "dense/projection.h"
#include "parallel/redistribute.h"

#include <float.h>

void penalty_split_destroy(penalty_split *split)
{
  svd_destroy(&split->svd);
  block_destroy(&split->null_space);
  split->done = false;
}

static double condition_of(const svd *s)
{
  return svd_count(s) ? s->sigma[0] / s->sigma[svd_count(s) - 1] : 1;
}

/* The plain SVD of L, and W. Rows of zeros make a wide L square, so that V is complete. */
static PetscErrorCode factor_plain(const general_problem *g, block *L, const rounding_model *p, svd *s,
                                   penalty_split *out)
{
  const int64_t n = L->width;
  if (!s->factors && L->rows->size < n) {
    EVEN_LAYOUT(rows, L->rows->comm, n);
    SCRATCH_BLOCK(padded, rows, n);
    TRY(redistribute(rows->comm, view_of_block(L), view_of_block(&padded)));
    block_replace(L, &padded);
  }
  OPEN_SECTION(steps, g->monitor, .name = "penalty");
  steps.share = 0.5;
  if (!s->factors) TRY(svd_begin(L, g->A->columns, g->monitor, s));
  block_destroy(L);
  s->monitor = g->monitor;
  TRY(svd_finish(s));
  next_stage(&steps, 1);
  TRY(svd_form(s, RIGHT));
  const int64_t rank = plain_rank(s, p);
  TRY(block_columns(&s->vectors[RIGHT], rank, n - rank, &out->null_space));
  TRY(svd_truncate(s, rank));
  out->condition = condition_of(s);
  return OK;
}

static PetscErrorCode factor_graded(const general_problem *g, block *L, const rounding_model *p, svd *s,
                                    penalty_split *out)
{
  SCOPED(svd_destroy) svd range = {0};
  TRY(rank_equilibrated(L, p, g->monitor, &range));
  out->condition = condition_of(&range);
  TRY(rank_graded_svd(&range, L, p, g->A->columns, s));
  return orthogonal_complement(&s->vectors[RIGHT], g->monitor, &out->null_space);
}

/* Also makes P, as the form's basis, and its dual D V S. */
static PetscErrorCode split_penalty(const general_problem *g, standard_form *form, penalty_split *out)
{
  const int64_t n = g->A->columns->size, rows = g->L->rows->size;
  SCRATCH(double, inverse, n);
  SCRATCH(double, norms, n);
  EMPTY_BLOCK(L);
  TRY(matrix_to_block(g->L, NULL, &L));
  for (int64_t j = 0; j < n; j++) inverse[j] = g->scales ? 1 / g->scales[j] : 1;
  block_scale_columns(&L, inverse);
  TRY(block_column_norms(&L, norms));

  const rounding_model p = {max64(n, rows), n, min64(n, rows), norms};
  svd *s = &out->svd;
  TRY((s->factors || evenly_scaled(&p) ? factor_plain : factor_graded)(g, &L, &p, s, out));
  out->norm = svd_largest(s);
  block_replace(&form->basis, &s->vectors[RIGHT]);
  TRY(block_duplicate(&form->basis, &form->dual));
  if (g->scales) {
    block_divide_rows(&form->basis, g->scales);
    block_divide_rows(&out->null_space, g->scales);
    block_divide_rows(&form->dual, inverse);
  }
  for (int64_t j = 0; j < svd_count(s); j++) inverse[j] = 1 / s->sigma[j];
  block_scale_columns(&form->basis, inverse);
  block_scale_columns(&form->dual, s->sigma);
  svd_destroy(s);
  out->done = true;
  return OK;
}

/* A column of A Z is known to the rounding errors of its terms, however they cancel. */
static PetscErrorCode rounding_levels(const rounding_model *p, const block *Z, standard_matrix *out)
{
  SCRATCH(double, terms, Z->width + 1);
  for (int64_t i = 0; i < Z->rows->count; i++)
    for (int64_t j = 0; j < Z->width; j++) {
      const double term = p->norms[Z->rows->first + i] * block_row(Z, i)[j];
      terms[j] += term * term;
    }
  TRY(sum_all(Z->rows->comm, Z->width, terms));
  double *norms;
  NEW(norms, Z->width + 1);
  out->rounding = (rounding_model){p->rows, Z->width, p->most, norms};
  TRY(block_dots(&out->A, &out->A, norms));
  for (int64_t j = 0; j < Z->width; j++) norms[j] = sqrt(fmax(norms[j], terms[j]));
  return OK;
}

/* Makes |A| |X|, for X on A's columns. */
static PetscErrorCode product_levels(const general_problem *g, const block *X, block *out)
{
  EMPTY_BLOCK(even);
  EVEN_LAYOUT(columns, X->rows->comm, X->rows->size);
  TRY(block_move(X, columns, &even));
  return block_product_levels(&g->rows->levels, PLAIN, &even, g->monitor, out);
}

/* What A makes of the errors in W, over the rounding unit. They are those of L times its pseudoinverse, so a
 * row of A P bounds them, as does the same row of A, scaled, times the condition number. */
static double leak(const penalty_split *split, double norm, double image_norm)
{
  return fmin(split->norm * image_norm, split->condition * norm);
}

/* The norm of the values, each divided by its scale if there are scales. */
static double scaled_norm(int64_t count, const double *values, const double *scales)
{
  double norm = 0;
  for (int64_t j = 0; j < count; j++) norm = hypot(norm, values[j] / (scales ? scales[j] : 1));
  return norm;
}

/* The SVD of A W. Its values count if they pass A's own rounding errors and the leak. */
static PetscErrorCode factor_image(const general_problem *g, const penalty_split *split, block *image,
                                   const standard_matrix *penalised, svd *out)
{
  const int64_t n = g->rounding->columns;
  SCRATCH(double, norms, n);
  for (int64_t j = 0; j < n; j++) norms[j] = g->rounding->norms[j] / (g->scales ? g->scales[j] : 1);
  const rounding_model scaled = {g->rounding->rows, n, g->rounding->most, norms};
  const double norm = scaled_norm(n, norms, NULL),
               image_norm = scaled_norm(penalised->A.width, penalised->rounding.norms, NULL);
  const double level = null_level(&scaled, norm) + 16 * DBL_EPSILON * leak(split, norm, image_norm);
  TRY(svd_compute(image, NULL, g->monitor, out));
  return svd_truncate(out, min64(scaled.most, svd_count_above(out, level)));
}

/* The same for a stiff A, row by row. */
static PetscErrorCode factor_stiff_image(const general_problem *g, const penalty_split *split, block *image,
                                         const standard_matrix *penalised, svd *out)
{
  EMPTY_BLOCK(levels);
  TRY(product_levels(g, &split->null_space, &levels));
  for (int64_t i = 0; i < levels.rows->count; i++) {
    const double row_leak =
        leak(split, scaled_norm(g->rounding->columns, block_row(&g->rows->levels, i), g->scales),
             scaled_norm(penalised->A.width, block_row(&penalised->levels, i), NULL));
    for (int64_t j = 0; j < levels.width; j++) block_row(&levels, i)[j] += row_leak / 4;
  }
  row_grading rows = *g->rows;
  rows.levels = levels;
  return stiff_svd(image, &rows, NULL, g->rounding->most, g->monitor, out);
}

/* Makes F and A F, and the directions of W that A does not see either. */
static PetscErrorCode find_free(const general_problem *g, const penalty_split *split,
                                const standard_matrix *penalised, standard_form *form)
{
  const block *W = &split->null_space;
  SCOPED(svd_destroy) svd s = {0};
  EMPTY_BLOCK(image);
  EMPTY_BLOCK(unseen);
  TRY(matrix_product(g->A, PLAIN, W, &image));
  TRY((g->rows ? factor_stiff_image : factor_image)(g, split, &image, penalised, &s));
  form->shared_null = svd_count(&s) < W->width;
  for (side which = LEFT; which <= RIGHT; which++) TRY(svd_form(&s, which));
  TRY(block_product(W, PLAIN, &s.vectors[RIGHT], g->monitor, &form->free_basis));
  for (int64_t j = 0; j < svd_count(&s); j++) s.sigma[j] = 1 / s.sigma[j];
  block_scale_columns(&form->free_basis, s.sigma);
  block_replace(&form->free_image, &s.vectors[LEFT]);
  TRY(matrix_product(g->A, TRANSPOSED, &form->free_image, &form->free_dual));
  TRY(orthogonal_complement(&s.vectors[RIGHT], g->monitor, &unseen));
  return block_product(W, PLAIN, &unseen, g->monitor, &form->shared_basis);
}

/* Takes the range of A F out of A P. */
static PetscErrorCode deflate_free(const general_problem *g, standard_form *form, standard_matrix *out)
{
  const block *Q = &form->free_image;
  EMPTY_BLOCK(overlap);
  TRY((g->rows ? project_out : block_deflate)(Q, &out->A, &overlap));
  TRY(block_add_product(-1, &form->free_basis, &overlap, g->monitor, &form->basis));
  if (!g->rows) return OK;

  EMPTY_BLOCK(overlap_levels);
  EMPTY_BLOCK(removed);
  TRY(block_product_levels(Q, TRANSPOSED, &out->levels, g->monitor, &overlap_levels));
  TRY(block_product_levels(Q, PLAIN, &overlap_levels, g->monitor, &removed));
  block_add(1, &removed, &out->levels);
  return OK;
}

/* The bases are orthogonal to the shared null space in the scaled unknowns, but minimum norm is meant in the
 * user's. */
static PetscErrorCode remove_shared(standard_form *form, monitor *m)
{
  block *shared = &form->shared_basis;
  TRY(orthonormalise_span(shared, m));
  TRY(project_out(shared, &form->basis, NULL));
  return project_out(shared, &form->free_basis, NULL);
}

PetscErrorCode standard_form_create(const general_problem *g, penalty_split *split, standard_form *form,
                                    standard_matrix *out)
{
  const matrix *A = g->A, *L = g->L;
  OPEN_SECTION(steps, g->monitor, .name = "standard form");
  steps.share = 0.8;
  if (!split->done) TRY(split_penalty(g, form, split));
  next_stage(&steps, 1);
  TRY(polled_product(A, PLAIN, &form->basis, g->monitor, &out->A));
  next_stage(&steps, 1);
  TRY(rounding_levels(g->rounding, &form->basis, out));
  if (g->rows) TRY(product_levels(g, &form->basis, &out->levels));
  TRY(find_free(g, split, out, form));
  TRY(deflate_free(g, form, out));
  out->rounding.most -= form->free_basis.width;
  if (g->scales && form->shared_null) TRY(remove_shared(form, g->monitor));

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
  block *all[] = {&form->basis,     &form->dual,       &form->free_basis,
                  &form->free_dual, &form->free_image, &form->shared_basis};
  for (int i = 0; i < LENGTH(all); i++) block_destroy(all[i]);
}

void standard_matrix_destroy(standard_matrix *M)
{
  block_destroy(&M->A);
  block_destroy(&M->levels);
  free_scratch(&M->rounding.norms);
}

/* An SVD in levels is not kept until it is done. The basis may have been deflated already, which does no harm
 * when it is done twice. */
PetscErrorCode penalty_split_store(penalty_split *split, standard_form *form, const matrix *L,
                                   const layout *columns, store *s)
{
  double head[] = {split->done, split->svd.factors != NULL, split->norm, split->condition};
  TRY(store_shared(s, "split", head, sizeof head));
  split->done = head[0] != 0;
  split->norm = head[2];
  split->condition = head[3];
  EVEN_LAYOUT(rows, columns->comm, max64(L->rows->size, columns->size));
  if (head[1] != 0) return svd_store(&split->svd, rows, columns, s);
  if (!split->done) return OK;
  TRY(store_new_block(s, "split.null_space", columns, &split->null_space));
  TRY(store_new_block(s, "form.basis", columns, &form->basis));
  return store_new_block(s, "form.dual", columns, &form->dual);
}

PetscErrorCode standard_form_store(standard_form *form, const layout *rows, const layout *columns, store *s)
{
  TRY(store_shared(s, "form.shared_null", &form->shared_null, sizeof form->shared_null));
  TRY(store_new_block(s, "form.basis", columns, &form->basis));
  TRY(store_new_block(s, "form.dual", columns, &form->dual));
  TRY(store_new_block(s, "form.free_basis", columns, &form->free_basis));
  TRY(store_new_block(s, "form.free_dual", columns, &form->free_dual));
  if (store_version(s) > 1) TRY(store_optional_block(s, "form.shared_basis", columns, &form->shared_basis));
  return store_new_block(s, "form.free_image", rows, &form->free_image);
}
