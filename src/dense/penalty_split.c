#include "dense/penalty_split.h"

#include "dense/projection.h"
#include "dense/rank.h"
#include "parallel/redistribute.h"

/* The plain SVD, and W. Rows of zeros make a wide L square, so that V is complete. */
static PetscErrorCode factor_plain(const block *entries, const pedigree *p, const layout *columns, svd *s,
                                   penalty_split *out)
{
  const int64_t n = columns->size;
  EVEN_LAYOUT(rows, columns->comm, max64(n, entries->rows->size));
  EMPTY_BLOCK(padded);
  if (entries->rows->size < n) {
    TRY(block_create(rows, n, &padded));
    TRY(redistribute(rows->comm, view_of_block(entries), view_of_block(&padded)));
  }
  TRY(svd_compute(padded.values ? &padded : entries, columns, s));
  block_destroy(&padded);
  TRY(svd_form(s, RIGHT));
  const int64_t rank = plain_rank(s, p);
  out->condition = rank ? s->sigma[0] / s->sigma[rank - 1] : 1;
  TRY(block_columns(&s->vectors[RIGHT], rank, n - rank, &out->null_space));
  return svd_truncate(s, rank);
}

static PetscErrorCode factor_graded(const block *entries, const pedigree *p, const layout *columns, svd *s,
                                    penalty_split *out)
{
  SCOPED(svd_destroy) svd range = {0};
  TRY(rank_equilibrated(entries, p, &range));
  out->condition = svd_count(&range) ? range.sigma[0] / range.sigma[svd_count(&range) - 1] : 1;
  TRY(rank_graded_svd(&range, entries, p, columns, s));
  return orthogonal_complement(&s->vectors[RIGHT], &out->null_space);
}

PetscErrorCode penalty_split_create(const matrix *L, const layout *columns, const double *scales,
                                    penalty_split *out)
{
  const int64_t n = columns->size;
  SCRATCH(double, inverse, n);
  SCRATCH(double, norms, n);
  EMPTY_BLOCK(entries);
  TRY(matrix_to_block(L, NULL, &entries));
  for (int64_t j = 0; j < n; j++) inverse[j] = scales ? 1 / scales[j] : 1;
  block_scale_columns(&entries, inverse);
  TRY(block_column_norms(&entries, norms));

  const pedigree p = {max64(n, L->rows->size), n, min64(n, L->rows->size), norms};
  SCOPED(svd_destroy) svd s = {0};
  TRY((evenly_scaled(&p) ? factor_plain : factor_graded)(&entries, &p, columns, &s, out));
  out->norm = svd_largest(&s);
  block_replace(&out->basis, &s.vectors[RIGHT]);
  TRY(block_duplicate(&out->basis, &out->dual));
  if (scales) {
    block_divide_rows(&out->basis, scales);
    block_divide_rows(&out->null_space, scales);
    block_divide_rows(&out->dual, inverse);
  }
  for (int64_t j = 0; j < svd_count(&s); j++) inverse[j] = 1 / s.sigma[j];
  block_scale_columns(&out->basis, inverse);
  block_scale_columns(&out->dual, s.sigma);
  return OK;
}

void penalty_split_destroy(penalty_split *s)
{
  block_destroy(&s->basis);
  block_destroy(&s->dual);
  block_destroy(&s->null_space);
}
