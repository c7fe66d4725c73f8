/* Pivoted QR takes the heavy rows out, and the rank of the rest is decided with its columns equilibrated. The
 * two together give A = Q T, where T has independent rows and is graded both ways (Demmel and others, 1999).
 * The SVD of T is then found level by level. */
#include "dense/graded.h"
#include "dense/rank.h"

/* Makes an orthonormal basis for the columns of the rest. */
static PetscErrorCode range_of_rest(const pivoted_qr *q, int64_t most, monitor *m, block *basis)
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
  TRY(rank_equilibrated(&rest, &(rounding_model){q->M.rows->size, q->M.width, most, norms}, m, &range));
  block_destroy(&rest);
  TRY(svd_form(&range, LEFT));
  block_replace(basis, &range.vectors[LEFT]);
  return OK;
}

PetscErrorCode stiff_svd(const block *A, const row_grading *g, const layout *columns, int64_t most,
                         monitor *m, svd *out)
{
  SCOPED(pivoted_qr_destroy) pivoted_qr q = {0};
  EMPTY_BLOCK(range);
  EMPTY_BLOCK(Q);
  EMPTY_BLOCK(T);
  EMPTY_BLOCK(levels);
  OPEN_SECTION(steps, m, .name = "stiff svd");
  section_parts(&steps, 0, 1, 4);
  most = min64(most, min64(A->rows->size, A->width));
  TRY(pivoted_qr_create(A, g, most, m, &q));
  section_parts(&steps, 1, 0, 4);
  TRY(range_of_rest(&q, most - q.steps, m, &range));
  TRY(pivoted_qr_basis(&q, &range, range.width, &Q));
  block_destroy(&range);
  TRY(block_product(&Q, TRANSPOSED, &q.M, m, &T));
  TRY(block_product_levels(&Q, TRANSPOSED, &q.levels, m, &levels));
  TRY(pivoted_qr_apply(&q, m, &Q));
  pivoted_qr_destroy(&q);

  section_parts(&steps, 1, 3, 4);
  TRY(graded_svd(&T, &levels, true, columns, m, out));
  EMPTY_BLOCK(U);
  TRY(block_product(&Q, PLAIN, &out->vectors[LEFT], m, &U));
  svd_set_left(out, &U);
  return OK;
}
