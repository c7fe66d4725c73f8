/* What a reduction does for rows and columns of very different sizes, beyond what the core's rank does. */
#include "dense/graded.h"
#include "dense/projection.h"
#include "routes/dense/reduction.h"

enum { STIFF_COPIES = 7 }; /* of A, as a dense matrix, at the peak of a stiff SVD */

/* Light rows are common, as rays that clip a corner are, and seldom matter. A large problem takes care of
 * them only if the user weighted them, or once the final check has found that they do. */
bool may_be_stiff(const reduction *r)
{
  const matrix *A = r->e->A;
  const scales *s = &r->e->scales;
  const bool light_rows =
      has_uneven_rows(s) && (s->uneven_weights || pivoting_is_cheap(A->rows->size, A->columns->size));
  const tikho_outline o = matrix_outline(A);
  const double m = (double)o.m, n = (double)o.n, order = r->e->L ? n : fmin(m, n);
  const double bytes = sizeof(double) * (STIFF_COPIES * m * n + 10 * order * order) / o.processes;
  return (has_heavy_rows(s) || s->norms.values || light_rows || r->d.thorough) &&
         bytes <= ledger_spare(r->d.memory);
}

/* Heavy rows and large columns can balance each other, and leave the data uneven under a good condition. */
bool is_surely_stiff(const reduction *r)
{
  const scales *s = &r->e->scales;
  return may_be_stiff(r) && (r->e->L || r->d.thorough || (has_heavy_rows(s) && has_uneven_columns(s)));
}

bool core_is_well_conditioned(const reduction *r)
{
  return svd_count_above(&r->core, svd_largest(&r->core) / UNEVEN) >= gram_expected_rank(r);
}

/* An empty column takes the smallest scale, so that it hides no other. */
static PetscErrorCode gather_scales(const block *columns, double *whole)
{
  double smallest, largest;
  TRY(positive_range(columns->rows, columns->values, &smallest, &largest));
  TRY(block_gather(columns, 0, columns->rows->size, whole));
  for (int64_t j = 0; j < columns->rows->size; j++)
    whole[j] = fmax(whole[j], fmax(smallest, TINIEST * largest));
  return OK;
}

PetscErrorCode make_standard_form(reduction *r, const row_grading *rows)
{
  const equations *e = r->e;
  SCRATCH(double, whole, e->A->columns->size);
  general_problem g = {e->A, e->L, r->B, &r->origin, .rows = rows};
  if (has_uneven_columns(&e->scales) || (r->d.thorough && e->scales.columns.values)) {
    TRY(gather_scales(&e->scales.columns, whole));
    g.scales = whole;
  }
  if (r->path == PATH_WHOLE) return standard_form_create(&g, &r->form, &r->standard);
  matrix *R;
  TRY(block_as_matrix(&r->triangle, &R));
  g.A = R, g.B = &r->data;
  const PetscErrorCode outcome = standard_form_create(&g, &r->form, &r->standard);
  TRY(tikho_matrix_destroy(&R));
  block_destroy(&r->triangle);
  return outcome;
}

/* An entry of A is known to its own rounding error, and to that of the centre, which is a few units. */
static PetscErrorCode find_levels(const equations *e, const block *entries, block *levels)
{
  SCRATCH(double, centre, entries->width);
  if (e->centre.values) TRY(block_gather(&e->centre, 0, entries->width, centre));
  TRY(block_create(entries->rows, entries->width, levels));
  for (int64_t i = 0; i < entries->rows->count; i++) {
    const double root = equations_intercept_entry(e, i);
    for (int64_t j = 0; j < entries->width; j++)
      block_row(levels, i)[j] = fabs(block_row(entries, i)[j]) + root * fabs(centre[j]) / 8;
  }
  return OK;
}

PetscErrorCode reduce_stiff(reduction *r)
{
  const equations *e = r->e;
  EMPTY_BLOCK(entries);
  EMPTY_BLOCK(levels);
  TRY(matrix_to_block(e->A, NULL, &entries));
  TRY(find_levels(e, &entries, &levels));
  row_grading rows = {levels, e->scales.rows.values,
                      r->d.thorough || pivoting_is_cheap(entries.rows->size, entries.width)};
  if (!e->L) return stiff_svd(&entries, &rows, e->A->columns, r->origin.most, &r->core);

  block_destroy(&entries);
  TRY(make_standard_form(r, &rows));
  block_destroy(&levels);
  rows.levels = r->standard.levels;
  TRY(stiff_svd(&r->standard.A, &rows, NULL, r->origin.most - r->form.free_basis.width, &r->core));
  /* A heavy row that the null space of L fits was left as zeros. Its tiny entries follow from orthogonality.
   */
  return project_out(&r->form.free_image, &r->core.vectors[LEFT], NULL);
}

PetscErrorCode set_aside_empty_rows(reduction *r)
{
  const block *B = r->B = &r->e->B;
  double stray = 0; /* data on empty rows. Where those only have weight zero, there are none to copy B for */
  for (int64_t i = 0; i < B->rows->count; i++)
    for (int64_t t = 0; is_empty_row(&r->e->scales, i) && t < B->width; t++) stray += block_row(B, i)[t] != 0;
  TRY(sum_all(B->rows->comm, 1, &stray));
  if (stray == 0) return OK;
  TRY(block_duplicate(B, &r->seen_data));
  block_scale_rows(&r->seen_data, r->e->scales.occupied.values);
  r->B = &r->seen_data;
  return OK;
}

PetscErrorCode count_empty_rows(reduction *r)
{
  if (!r->seen_data.values) return OK;
  EMPTY_BLOCK(aside);
  SCRATCH(double, squares, r->B->width);
  TRY(block_duplicate(&r->e->B, &aside));
  block_add(-1, r->B, &aside);
  TRY(block_dots(&aside, &aside, squares));
  for (int64_t t = 0; t < r->B->width; t++) r->outside[t] += squares[t];
  return OK;
}

PetscErrorCode split_prior(reduction *r)
{
  const standard_form *form = &r->form;
  const block *prior = &r->e->prior, *V;
  if (!r->e->L) {
    TRY(reduction_right_vectors(&r->head, &V));
    TRY(block_duplicate(prior, &r->prior_rest));
    TRY(project_out(V, &r->prior_rest, &r->prior_coordinates));
    if (V->width == V->rows->size) block_scale(&r->prior_rest, 0);
    return OK;
  }
  EMPTY_BLOCK(penalised);
  EMPTY_BLOCK(shared);
  TRY(svd_form(&r->core, RIGHT));
  V = &r->core.vectors[RIGHT];
  TRY(block_product(&form->dual, TRANSPOSED, prior, &penalised));
  TRY(project_out(V, &penalised, &r->prior_coordinates));
  if (V->width == V->rows->size) block_scale(&penalised, 0);
  TRY(block_product(&form->basis, PLAIN, &penalised, &r->prior_rest));
  TRY(block_product(&form->shared_basis, TRANSPOSED, prior, &shared));
  return block_add_product(1, &form->shared_basis, &shared, &r->prior_rest);
}
