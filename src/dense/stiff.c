/* Pivoted QR takes the heavy rows out, and the rank of the rest is decided with its columns equilibrated. The
 * two together give A = Q T, where T has independent rows and is graded both ways (Demmel and others, 1999).
 * The SVD of T is then found level by level. */
#include "dense/stiff.h"

#include "dense/graded.h"
#include "dense/rank.h"

/* Makes an orthonormal basis for the columns of the rest. */
static PetscErrorCode range_of_rest(const pivoted_qr *q, int64_t most, block *basis)
{
  if (most == 0) return block_create(q->M.rows, 0, basis);
  SCRATCH(double, norms, q->M.width);
  EMPTY_BLOCK(rest);
  TRY(block_duplicate(&q->levels, &rest));
  pivoted_qr_keep_rest(q, &rest);
  TRY(block_column_norms(&rest, norms));
  block_copy_columns(&q->M, 0, q->M.width, &rest, 0);
  pivoted_qr_keep_rest(q, &rest);

  SCOPED(svd_destroy) svd range = {0};
  TRY(rank_equilibrated(&rest, &(pedigree){q->M.rows->size, q->M.width, most, norms}, &range));
  block_destroy(&rest);
  TRY(svd_form(&range, LEFT));
  block_replace(basis, &range.vectors[LEFT]);
  return OK;
}

/* Makes Q, T and the levels of T. */
static PetscErrorCode factor(const block *A, const row_grading *g, int64_t most, block *Q, block *T,
                             block *levels)
{
  SCOPED(pivoted_qr_destroy) pivoted_qr q = {0};
  EMPTY_BLOCK(range);
  TRY(pivoted_qr_create(A, g, most, &q));
  TRY(range_of_rest(&q, most - q.steps, &range));
  TRY(pivoted_qr_basis(&q, &range, range.width, Q));
  block_destroy(&range);
  TRY(block_product(Q, TRANSPOSED, &q.M, T));
  TRY(block_product_levels(Q, TRANSPOSED, &q.levels, levels));
  return pivoted_qr_apply(&q, Q);
}

PetscErrorCode stiff_svd(const block *A, const row_grading *g, const layout *columns, int64_t most, svd *out)
{
  EMPTY_BLOCK(Q);
  EMPTY_BLOCK(T);
  EMPTY_BLOCK(levels);
  EMPTY_BLOCK(U);
  EMPTY_BLOCK(V);
  SCOPED(svd_destroy) svd graded = {0};
  TRY(factor(A, g, min64(most, min64(A->rows->size, A->width)), &Q, &T, &levels));
  TRY(graded_svd(&T, &levels, true, &graded));
  TRY(block_product(&Q, PLAIN, &graded.vectors[LEFT], &U));
  TRY(block_move(&graded.vectors[RIGHT], columns ? columns : graded.space[RIGHT], &V));
  return svd_from_triplets(&U, graded.sigma, &V, out);
}
