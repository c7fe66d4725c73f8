#include "dense/rank.h"

#include "linalg/scalapack.h"

#include <float.h>

static const double even_ratio = 100;
static const double tiniest = 1e-60; /* relative to the largest: keeps sigma^4 clear of underflow */

double largest_norm(const pedigree *p)
{
  double largest = 0;
  for (int64_t j = 0; j < p->columns; j++) largest = fmax(largest, p->norms[j]);
  return largest;
}

bool evenly_scaled(const pedigree *p)
{
  const double largest = largest_norm(p);
  for (int64_t j = 0; j < p->columns; j++)
    if (p->norms[j] > tiniest * largest && even_ratio * p->norms[j] < largest) return false;
  return true;
}

/* The second term is for dependent columns that add up to a far larger singular value. */
static double level_for(const pedigree *p, double norm, double sigma_max)
{
  const double growth = (double)min64(p->rows, p->columns) + sqrt((double)max64(p->rows, p->columns));
  return DBL_EPSILON * fmax(growth * norm, 16 * sigma_max);
}

double null_level(const pedigree *p, double sigma_max)
{
  return level_for(p, largest_norm(p), sigma_max);
}

/* Whether the first `count` values are known to enough digits. A small problem can afford to want them all.
 */
static bool resolved(const svd *s, const pedigree *p, int64_t count)
{
  const double spread = svd_count(s) <= 256 ? 1e3 : 1e7;
  return svd_count_above(s, fmax(svd_largest(s) / spread, null_level(p, svd_largest(s)))) >= count;
}

bool rank_is_plain(const svd *s, const pedigree *p)
{
  return evenly_scaled(p) || resolved(s, p, min64(p->most, svd_count(s)));
}

PetscErrorCode rank_settle_plain(svd *s, const pedigree *p)
{
  return svd_truncate(s, min64(p->most, svd_count_above(s, null_level(p, svd_largest(s)))));
}

/* The SVD of A with unit columns, up to its numerical rank. */
static PetscErrorCode equilibrate(const block *A, const pedigree *p, svd *out)
{
  const double least = tiniest * largest_norm(p);
  SCRATCH(double, scale, p->columns);
  for (int64_t j = 0; j < p->columns; j++) scale[j] = p->norms[j] > least ? 1 / p->norms[j] : 0;
  EMPTY_BLOCK(scaled);
  TRY(block_duplicate(A, &scaled));
  block_scale_columns(&scaled, scale);
  TRY(svd_compute(&scaled, NULL, NORMWISE, out));
  return svd_truncate(out, min64(p->most, svd_count_above(out, level_for(p, 1, svd_largest(out)))));
}

/* A P = Q T, with T in place of A. */
static PetscErrorCode pivoted_qr(block *A, block *Q, int64_t *pivots)
{
  MPI_Comm comm = A->rows->comm;
  SCOPED(process_grid_destroy) process_grid on = {0};
  SCOPED(cyclic_destroy) cyclic triangle = {0};
  SCOPED(cyclic_destroy) cyclic basis = {0};
  TRY(process_grid_create(comm, A->rows->size, A->width, &on));
  TRY(cyclic_create(&on, A->rows->size, A->width, &triangle));
  TRY(redistribute(comm, view_of_block(A), cyclic_view(&triangle)));
  TRY(cyclic_pivoted_qr(&triangle, &basis, pivots));
  TRY(block_create(A->rows, A->rows->size, Q));
  TRY(redistribute(comm, cyclic_view(&basis), view_of_block(Q)));
  return redistribute(comm, cyclic_view(&triangle), view_of_block(A));
}

/* Makes V = P W, on the given rows. */
static PetscErrorCode unpivot(const block *W, const int64_t *pivots, const layout *rows, block *V)
{
  EVEN_LAYOUT(modes, rows->comm, W->width);
  EMPTY_BLOCK(pivoted);
  SCRATCH_BLOCK(natural, modes, rows->size);
  TRY(block_transpose(W, modes, &pivoted));
  for (int64_t i = 0; i < modes->count; i++)
    for (int64_t j = 0; j < rows->size; j++) block_row(&natural, i)[pivots[j]] = block_row(&pivoted, i)[j];
  return block_transpose(&natural, rows, V);
}

/* Orthogonal maps from the left change each column by its own rounding errors only. They take A to the range
 * of its equilibrated form, and then, with pivoting, to a triangle T whose rows and columns both decrease.
 * Bidiagonalisation keeps that grading, and so the small values. */
PetscErrorCode rank_settle_graded(svd *s, const pedigree *p, const block *A)
{
  SCOPED(svd_destroy) svd range = {0};
  TRY(equilibrate(A, p, &range));
  if (resolved(s, p, svd_count(&range))) return svd_truncate(s, svd_count(&range));

  SCOPED(layout_destroy) layout *columns = layout_share(s->space[RIGHT]);
  SCOPED(svd_destroy) svd graded = {0};
  SCRATCH(int64_t, pivots, p->columns);
  EMPTY_BLOCK(T);
  EMPTY_BLOCK(Q);
  svd_destroy(s);
  TRY(svd_project(&range, LEFT, A, &T));
  TRY(pivoted_qr(&T, &Q, pivots));
  TRY(svd_compute(&T, NULL, RELATIVE, &graded));
  TRY(svd_truncate(&graded, svd_count_above(&graded, tiniest * svd_largest(&graded))));
  for (side which = LEFT; which <= RIGHT; which++) TRY(svd_form(&graded, which));

  EMPTY_BLOCK(coordinates);
  EMPTY_BLOCK(U);
  EMPTY_BLOCK(V);
  TRY(block_product(&Q, PLAIN, &graded.vectors[LEFT], &coordinates));
  TRY(svd_combine(&range, LEFT, &coordinates, &U));
  TRY(unpivot(&graded.vectors[RIGHT], pivots, columns, &V));
  return svd_from_triplets(&U, graded.sigma, &V, s);
}
