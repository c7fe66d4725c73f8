#include "support/fitting.h"

#include "matrix/sparse.h"

equations equations_of(int64_t m, int64_t n, const double *A, int64_t targets, const double *B)
{
  layout *even;
  sparse_rows rows;
  MUST(layout_even(WORLD, m, &even));
  MUST(sparse_rows_create(even->count, even->count * n, &rows));
  for (int64_t i = 0, at = 0; i < rows.count; rows.offsets[++i] = at)
    for (int32_t j = 0; j < n; j++) {
      rows.columns[at] = j;
      rows.values[at] = A[(even->first + i) * n + j];
      at += rows.values[at] != 0;
    }
  equations e = {.B = block_of(even, targets, B), .data = m};
  MUST(matrix_from_sparse_rows(WORLD, &rows, NULL, n, false, &e.A));
  double *norms = doubles(n);
  for (int64_t k = 0; k < m * n; k++) norms[k % n] = hypot(norms[k % n], A[k]);
  e.column_norms = block_of(e.A->columns, 1, norms);
  layout_destroy(&even);
  return e;
}

void release_equations(equations *e)
{
  block_destroy(&e->B);
  block_destroy(&e->column_norms);
  block_destroy(&e->truth);
  MUST(tikho_matrix_destroy(&e->A));
}

void reach(fit *f, int64_t count, const tikho_point *points)
{
  for (bool finished = false; !finished;)
    MUST(
        f->methods->advance(f, &(fit_goal){.count = count, .points = points, .final = count > 0}, &finished));
}

fit *started_fit(const route *r, const equations *e, const demand *d)
{
  fit *f;
  MUST(r->create(e, d, &f));
  reach(f, 0, NULL);
  return f;
}

fit *resumed_fit(fit *old, const route *r, const equations *e, const demand *d)
{
  store *s;
  fit *f;
  MUST(store_create(WORLD, scratch_path("fit"), 1, &s));
  MUST(old->methods->checkpoint(old, s));
  MUST(store_commit(s));
  MUST(store_destroy(&s));
  MUST(fit_destroy(&old));
  MUST(r->create(e, d, &f));
  MUST(store_open(WORLD, scratch_path("fit"), &s));
  MUST(f->methods->checkpoint(f, s));
  MUST(store_destroy(&s));
  return f;
}

void check_resumption(const route *r, const equations *e, const demand *d, int64_t count,
                      const tikho_point *points)
{
  fit *unbroken = started_fit(r, e, d), *f = started_fit(r, e, d);
  reach(unbroken, count, points);
  int breaks = 0;
  for (bool finished = false; !finished; breaks++) {
    MUST(f->methods->advance(f, &(fit_goal){.count = count, .points = points, .final = true}, &finished));
    f = resumed_fit(f, r, e, d);
  }
  CHECK(breaks > 2 && f->iterations == unbroken->iterations, "%d breaks", breaks);
  const double *x = solution_at(f, e, e->B.width - 1, points[0]);
  AT_MOST(relative_error(e->A->columns->size, x, solution_at(unbroken, e, e->B.width - 1, points[0])), 0);
  MUST(fit_destroy(&f));
  MUST(fit_destroy(&unbroken));
}

table evaluated(fit *f, const equations *e, quantity_set wanted, int64_t count, const tikho_point *points)
{
  table t;
  MUST(table_create(wanted, 0, e->B.width, count, points, &t));
  MUST(fit_evaluate(f, NULL, &t));
  return t;
}

double *solution_at(fit *f, const equations *e, int64_t target, tikho_point point)
{
  block X;
  MUST(block_create(e->A->columns, 1, &X));
  MUST(f->methods->expand(f, &(selection){1, &target, &point}, &X, &(bool){0}));
  double *x = whole_block(&X);
  block_destroy(&X);
  return x;
}

double squared_norm(int64_t n, const double *x)
{
  double sum = 0;
  for (int64_t j = 0; j < n; j++) sum += x[j] * x[j];
  return sum;
}

double squared_residual(int64_t m, int64_t n, const double *A, const double *x, const double *b)
{
  double *r = product(m, n, 1, A, x);
  for (int64_t i = 0; i < m; i++) r[i] -= b[i];
  return squared_norm(m, r);
}
