#include "support/solving.h"

#include "matrix/sparse.h"

static matrix *matrices[4096];
static int matrix_count;
static tikho_solver *solver;

static matrix **next_matrix(void)
{
  CHECK(matrix_count < LENGTH(matrices), "too many matrices");
  return &matrices[matrix_count++];
}

const matrix *dense_of(int64_t m, int64_t n, const double *values)
{
  if (!values) return NULL;
  layout *rows;
  matrix **A = next_matrix();
  MUST(layout_even(WORLD, m, &rows));
  block b = block_of(rows, n, values);
  MUST(matrix_from_block(&b, A));
  layout_destroy(&rows);
  return *A;
}

static PetscErrorCode multiply_transposed(Mat shell, Vec in, Vec out)
{
  const matrix *A;
  const double *from;
  double *to;
  TRY(MatShellGetContext(shell, (void *)&A));
  TRY(VecGetArrayRead(in, &from));
  TRY(VecGetArrayWrite(out, &to));
  TRY(matrix_multiply_transposed(A, &(block){A->rows, 1, (double *)from}, &(block){A->columns, 1, to}));
  TRY(VecRestoreArrayWrite(out, &to));
  return VecRestoreArrayRead(in, &from);
}

Mat shell_of(const matrix *A)
{
  Mat shell;
  MUST(matrix_as_shell(A, &shell));
  MUST(MatShellSetOperation(shell, MATOP_MULT_TRANSPOSE, (void (*)(void))multiply_transposed));
  return shell;
}

const matrix *sparse_of(int64_t m, int64_t n, const double *values)
{
  layout *l;
  sparse_rows rows;
  matrix **A = next_matrix();
  MUST(layout_even(WORLD, m, &l));
  MUST(sparse_rows_create(l->count, l->count * n, &rows));
  for (int64_t i = 0, k = 0; i < l->count; rows.offsets[++i] = k)
    for (int32_t j = 0; j < n; j++)
      if (values[(l->first + i) * n + j] != 0)
        rows.columns[k] = j, rows.values[k++] = values[(l->first + i) * n + j];
  MUST(matrix_from_sparse_rows(WORLD, &rows, NULL, n, true, A));
  layout_destroy(&l);
  return *A;
}

void release_matrices(void)
{
  MUST(tikho_destroy(&solver));
  while (matrix_count) MUST(tikho_matrix_destroy(&matrices[--matrix_count]));
}

PetscErrorCode try_solve(tikho_problem problem, tikho_options options, tikho_grid grid,
                         const tikho_result **result)
{
  MUST(tikho_destroy(&solver));
  TRY(tikho_create(&problem, &options, &solver));
  return tikho_sweep(solver, &grid, result);
}

const tikho_result *solve(tikho_problem problem, tikho_options options, tikho_grid grid)
{
  const tikho_result *result;
  MUST(try_solve(problem, options, grid, &result));
  return result;
}

tikho_solver *last_solver(void)
{
  return solver;
}

const double *column_named(const tikho_result *result, const char *name)
{
  int i = 0;
  while (i < result->column_count && strcmp(result->columns[i].name, name) != 0) i++;
  CHECK(i < result->column_count, "no column %s", name);
  return result->columns[i].values;
}

bool warned(const tikho_result *result, const char *code)
{
  for (int i = 0; i < result->warning_count; i++)
    if (!strcmp(result->warnings[i].code, code)) return true;
  return false;
}

ill_posed make_ill_posed(int64_t m, int64_t n, double noise, uint64_t seed)
{
  ill_posed p = {m, n, .A = with_condition(m, n, 1e10, seed)};
  p.x = product(1, m, n, gaussian(m, seed + 1), p.A);
  p.b = product(m, n, 1, p.A, p.x);
  const double *draws = gaussian(m, seed + 2);
  for (int64_t i = 0; i < m; i++) p.b[i] += noise * draws[i];
  return p;
}

tikho_problem problem_of(ill_posed p)
{
  return (tikho_problem){dense_of(p.m, p.n, p.A), dense_of(p.m, 1, p.b), .truth = dense_of(p.n, 1, p.x)};
}

double least(int64_t count, const double *values)
{
  double best = INFINITY;
  for (int64_t i = 0; i < count; i++) best = fmin(best, values[i]);
  return best;
}

double typical_excess(const tikho_result *r)
{
  double sum = 0;
  for (int64_t t = 0; t < r->targets; t++)
    sum += log(r->choices[t].error / least(r->point_count, column_named(r, "error") + t * r->point_count));
  return exp(sum / (double)r->targets);
}
