#include "problem/nonsmooth_terms.h"

#include "problem/penalty.h"

bool names_nonsmooth_terms(const tikho_problem *p)
{
  for (int t = 0; p->penalty && t < p->penalty_terms; t++)
    if (penalty_norm_of(p->penalty[t].name) != SUM_OF_SQUARES) return true;
  return false;
}

/* An axis of a single cell has no differences. */
static PetscErrorCode make_differences(const geometry *g, const layout *columns, nonsmooth_terms *terms)
{
  int along[3];
  if (columns->size > SPARSE_MAX_COLUMNS)
    return refuse("the penalty tv has at most %d columns", SPARSE_MAX_COLUMNS);
  for (int a = 0; a < g->axes; a++) {
    if (g->shape[a] == 1) continue;
    along[terms->axes++] = a;
    terms->D_norm = hypot(terms->D_norm, 2 / g->spacing[a]);
  }
  row_writer w = {0};
  for (int round = 0; round < 2; round++) {
    if (round) TRY(row_writer_rewind(&w));
    for (int64_t j = columns->first; j < columns->first + columns->count; j++)
      for (int k = 0; k < terms->axes; k++) {
        const int64_t next = geometry_next(g, j, along[k]);
        w.weight = 1 / g->spacing[along[k]];
        row_writer_add(&w, 0, next == NO_UNKNOWN ? 0 : 2, (int64_t[]){j, next}, (double[]){-1, 1});
      }
  }
  return matrix_from_sparse_rows(columns->comm, &w.rows, columns, columns->size, false, &terms->D);
}

PetscErrorCode nonsmooth_terms_create(const tikho_problem *p, const geometry *g, const layout *columns,
                                      nonsmooth_terms *out)
{
  *out = (nonsmooth_terms){.alone = names_nonsmooth_terms(p)};
  for (int t = 0; t < p->penalty_terms; t++) {
    const penalty_norm norm = penalty_norm_of(p->penalty[t].name);
    if (norm == SUM_OF_SQUARES)
      out->alone = false;
    else
      *(norm == SUM_OF_SIZES ? &out->l1 : &out->tv) += p->penalty[t].weight;
  }
  return out->tv > 0 ? make_differences(g, columns, out) : OK;
}

PetscErrorCode nonsmooth_terms_add(const nonsmooth_terms *terms, const block *X, double *values)
{
  SCRATCH(double, sums, X->width + 1);
  EMPTY_BLOCK(differences);
  if (terms->D) TRY(matrix_product(terms->D, PLAIN, X, &differences));
  for (int64_t j = 0; j < X->rows->count; j++)
    for (int64_t t = 0; t < X->width; t++) {
      double square = 0;
      for (int k = 0; k < terms->axes; k++) square += pow(block_row(&differences, j * terms->axes + k)[t], 2);
      sums[t] += terms->l1 * fabs(block_row(X, j)[t]) + terms->tv * sqrt(square);
    }
  TRY(sum_all(X->rows->comm, X->width, sums));
  add_multiple(X->width, 1, sums, values);
  return OK;
}
