/* Pivoted QR takes the heavy rows out, and the rank of the rest is decided with its columns equilibrated. The
 * two together give A = Q T, where T has independent rows and is graded both ways (Demmel and others, 1999).
 * The SVD of T is then found level by level. */
#include "dense/stiff.h"

#include "dense/graded.h"
#include "dense/rank.h"

static void keep_rows_of_rest(const pivoted_qr *q, block *b)
{
  for (int64_t i = 0; i < b->rows->count; i++)
    if (q->largest[i] == 0) memset(block_row(b, i), 0, (size_t)b->width * sizeof *b->values);
}

/* Makes an orthonormal basis for the columns of the rest, which is exactly zero in the other rows. Overwrites
 * the levels. */
static PetscErrorCode range_of_rest(pivoted_qr *q, int64_t most, block *basis)
{
  if (most == 0) return block_create(q->M.rows, 0, basis);
  SCRATCH(double, norms, q->M.width);
  keep_rows_of_rest(q, &q->levels);
  TRY(block_column_norms(&q->levels, norms));
  block *rest = &q->levels;
  block_copy_columns(&q->M, 0, q->M.width, rest, 0);
  keep_rows_of_rest(q, rest);

  SCOPED(svd_destroy) svd range = {0};
  TRY(rank_equilibrated(rest, &(pedigree){q->M.rows->size, q->M.width, most, norms}, &range));
  block_destroy(rest);
  TRY(svd_form(&range, LEFT));
  block_replace(basis, &range.vectors[LEFT]);
  keep_rows_of_rest(q, basis);
  return OK;
}

/* Makes Q and T. */
static PetscErrorCode factor(const block *A, const row_grading *g, int64_t most, block *Q, block *T)
{
  SCOPED(pivoted_qr_destroy) pivoted_qr q = {0};
  EMPTY_BLOCK(range);
  TRY(pivoted_qr_create(A, g, most, &q));
  TRY(range_of_rest(&q, most - q.steps, &range));
  TRY(block_create(A->rows, q.steps + range.width, Q));
  block_copy_columns(&range, 0, range.width, Q, q.steps);
  for (int64_t k = 0; k < q.steps; k++) {
    const int64_t local = q.pivots[k] - A->rows->first;
    if (local >= 0 && local < A->rows->count) block_row(Q, local)[k] = 1;
  }
  TRY(block_product(Q, TRANSPOSED, &q.M, T));
  return pivoted_qr_apply(&q, Q);
}

PetscErrorCode stiff_svd(const block *A, const row_grading *g, const layout *columns, int64_t most, svd *out)
{
  EMPTY_BLOCK(Q);
  EMPTY_BLOCK(T);
  EMPTY_BLOCK(U);
  EMPTY_BLOCK(V);
  SCOPED(svd_destroy) svd graded = {0};
  TRY(factor(A, g, min64(most, min64(A->rows->size, A->width)), &Q, &T));
  TRY(graded_svd(&T, true, &graded));
  TRY(block_product(&Q, PLAIN, &graded.vectors[LEFT], &U));
  TRY(block_move(&graded.vectors[RIGHT], columns ? columns : graded.space[RIGHT], &V));
  return svd_from_triplets(&U, graded.sigma, &V, out);
}
