#include "dense/standard_form.h"

#include "parallel/redistribute.h"

#include <float.h>

/* Makes V S^-1, V S and W on the given layout. Rows of zeros make a wide L square, so that V is complete. */
static PetscErrorCode split_penalty(const matrix *L, const layout *columns, standard_form *form, block *W,
                                    double *norm)
{
  const int64_t n = columns->size;
  SCOPED(svd_destroy) svd s = {0};
  EMPTY_BLOCK(entries);
  EVEN_LAYOUT(rows, columns->comm, max64(n, L->rows->size));
  TRY(matrix_to_block(L, NULL, &entries));
  if (L->rows->size < n) {
    SCRATCH_BLOCK(padded, rows, n);
    TRY(redistribute(rows->comm, view_of_block(&entries), view_of_block(&padded)));
    block_replace(&entries, &padded);
  }
  SCRATCH(double, scales, n);
  TRY(block_dots(&entries, &entries, scales));
  for (int64_t j = 0; j < n; j++) scales[j] = sqrt(scales[j]);
  TRY(svd_compute(&entries, columns, &s));
  block_destroy(&entries);
  TRY(svd_form(&s, RIGHT));

  *norm = svd_largest(&s);
  const int64_t rank = plain_rank(&s, &(pedigree){rows->size, n, min64(n, L->rows->size), scales});
  TRY(block_columns(&s.vectors[RIGHT], rank, n - rank, W));
  TRY(block_columns(&s.vectors[RIGHT], 0, rank, &form->basis));
  TRY(block_duplicate(&form->basis, &form->dual));
  for (int64_t j = 0; j < rank; j++) scales[j] = 1 / s.sigma[j];
  block_scale_columns(&form->basis, scales);
  block_scale_columns(&form->dual, s.sigma);
  return OK;
}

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

/* Makes F and A F. Singular values of A W count if they pass A's own rounding errors and `leak`, which is
 * what A makes of the errors in W. */
static PetscErrorCode find_free(const matrix *A, const pedigree *p, const block *W, double leak,
                                standard_form *form)
{
  double frobenius = 0;
  for (int64_t j = 0; j < p->columns; j++) frobenius = hypot(frobenius, p->norms[j]);
  SCOPED(svd_destroy) svd s = {0};
  EMPTY_BLOCK(image);
  TRY(matrix_product(A, PLAIN, W, &image));
  TRY(svd_compute(&image, NULL, &s));
  TRY(svd_truncate(&s, min64(p->most, svd_count_above(&s, null_level(p, frobenius) + leak))));
  form->shared_null = svd_count(&s) < W->width;
  for (side which = LEFT; which <= RIGHT; which++) TRY(svd_form(&s, which));
  TRY(block_product(W, PLAIN, &s.vectors[RIGHT], &form->free_basis));
  for (int64_t j = 0; j < svd_count(&s); j++) s.sigma[j] = 1 / s.sigma[j];
  block_scale_columns(&form->free_basis, s.sigma);
  block_replace(&form->free_image, &s.vectors[LEFT]);
  return matrix_product(A, TRANSPOSED, &form->free_image, &form->free_dual);
}

PetscErrorCode standard_form_create(const matrix *A, const pedigree *p, const block *B, const matrix *L,
                                    standard_form *form, standard_problem *out)
{
  EMPTY_BLOCK(W);
  double penalty_norm = 0, image_norm = 0;
  TRY(split_penalty(L, A->columns, form, &W, &penalty_norm));
  TRY(matrix_product(A, PLAIN, &form->basis, &out->A));
  TRY(rounding_levels(p, &form->basis, out));
  for (int64_t j = 0; j < out->A.width; j++) image_norm = hypot(image_norm, out->norms[j]);
  TRY(find_free(A, p, &W, 16 * DBL_EPSILON * penalty_norm * image_norm, form));

  EMPTY_BLOCK(overlap);
  TRY(block_deflate(&form->free_image, &out->A, &overlap));
  TRY(block_add_product(-1, &form->free_basis, &overlap, &form->basis));
  TRY(block_duplicate(B, &out->B));
  TRY(block_deflate(&form->free_image, &out->B, &form->free_data));

  block *bases[] = {&form->basis, &form->dual, &form->free_basis, &form->free_dual};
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
                  &form->free_dual, &form->free_image, &form->free_data};
  for (int i = 0; i < LENGTH(all); i++) block_destroy(all[i]);
}

void standard_problem_destroy(standard_problem *problem)
{
  block_destroy(&problem->A);
  block_destroy(&problem->B);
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
