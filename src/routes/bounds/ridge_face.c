/* A wide A with L = I, where far more unknowns may be free than A has rows.
 *
 * A tableau of A alone turns its free columns into [W; 0], where pivoting leaves W with full rank and with
 * rows that fall in size. Then x = W^T y for the multipliers y with (W W^T + alpha I) y = c, which are solved
 * for with the triangle of [W^T; sqrt(alpha) I]. This is the complete orthogonal decomposition of Hough and
 * Vavasis, which is accurate for rows and columns of any sizes. */
#include "linalg/blas.h"
#include "routes/bounds/face.h"
#include "routes/bounds/readout.h"

/* The penalty treats all unknowns alike, so pivots are compared as they are. */
static PetscErrorCode load(face *f)
{
  f->pivoted = true;
  TRY(face_load(f, 0, f->uneven_rows || f->uneven_columns));
  for (int64_t j = 0; j < f->t.columns; j++) f->t.units[j] = 1;
  return OK;
}

static PetscErrorCode release(face *f, int64_t count, const int *unknowns, admission rule)
{
  (void)rule;
  for (int64_t i = 0; i < count; i++) f->free[unknowns[i]] = true;
  tableau_enter_pivoted(&f->t, f->free);
  return OK;
}

static PetscErrorCode hold(face *f)
{
  TRY(tableau_keep(&f->t, f->free));
  tableau_enter_pivoted(&f->t, f->free);
  return OK;
}

static PetscErrorCode factorise_dual(face *f)
{
  const tableau *t = &f->t;
  const int64_t k = t->rank;
  tableau *dual = &f->dual;
  int64_t count = 0;
  SCRATCH(int, places, t->columns);
  SCRATCH(int, order, k + 1);
  for (int j = 0; j < t->columns; j++)
    if (f->free[t->unknowns[j]]) places[count++] = j;
  TRY(tableau_reset(dual, count + k, k, false));
  for (int64_t first = 0; first < count; first += 16)
    for (int64_t i = 0; i < k; i++)
      for (int64_t c = first; c < min64(first + 16, count); c++)
        tableau_row(dual, c)[i] = tableau_row(t, i)[places[c]];
  for (int64_t c = 0; c < count; c++) tableau_row(dual, c)[k] = 0;
  for (int i = 0; i < k; i++) {
    memset(tableau_row(dual, count + i), 0, (size_t)(k + 1) * sizeof(double));
    tableau_row(dual, count + i)[i] = sqrt(f->task->alpha);
    dual->ends[i] = count + i + 1;
    order[i] = i;
  }
  return tableau_enter(dual, k, order, ADMIT_ALL);
}

/* y <- (R^T R)^-1 y */
VECTORISED static void solve_dual(const tableau *dual, double *y)
{
  const int64_t k = dual->rank;
  for (int64_t i = 0; i < k; i++) {
    y[i] /= tableau_row(dual, i)[i];
    add_multiple(k - i - 1, -y[i], tableau_row(dual, i) + i + 1, y + i + 1);
  }
  for (int64_t i = k - 1; i >= 0; i--)
    y[i] = (y[i] - dot_product(k - i - 1, tableau_row(dual, i) + i + 1, y + i + 1)) / tableau_row(dual, i)[i];
}

/* The rows of the basis times the multipliers, by place. */
static PetscErrorCode combine_rows(const face *f, double *sums)
{
  const tableau *t = &f->t;
  return gemm(TRANSPOSED, PLAIN, t->columns, 1, t->rank, 1, t->values, t->stride, f->multipliers, 1, 0, sums,
              1);
}

/* W x = c - alpha y gives the unknowns of the large rows again, so that these rows hold to their own rounding
 * level. */
static PetscErrorCode minimise(face *f, double *x)
{
  const tableau *t = &f->t;
  const double alpha = f->task->alpha;
  double *y = f->multipliers;
  SCRATCH(double, placed, t->columns);
  SCRATCH(double, residuals, t->rank + 1);
  TRY(factorise_dual(f));
  for (int64_t j = 0; j < t->columns; j++) placed[t->places[j]] = f->free[j] ? 0 : x[j];
  for (int64_t i = 0; i < t->rank; i++) y[i] = tableau_row(t, i)[t->columns];
  TRY(gemm(PLAIN, PLAIN, t->rank, 1, t->columns, -1, t->values, t->stride, placed, 1, 1, y, 1));
  solve_dual(&f->dual, y);
  TRY(combine_rows(f, placed));
  for (int64_t j = 0; j < t->columns; j++)
    if (f->free[j]) x[j] = placed[t->places[j]];
  for (int64_t i = 0; i < t->rank; i++) residuals[i] = alpha * y[i];
  tableau_substitute(t, f->task, residuals, sqrt(alpha), x);
  return OK;
}

static PetscErrorCode find_gains(face *f, const double *x, double *gains)
{
  const tableau *t = &f->t;
  const double alpha = f->task->alpha;
  SCRATCH(double, squares, t->columns);
  SCRATCH(double, wanted, t->columns);
  SCRATCH(double, held, t->columns);
  for (int64_t j = 0; j < t->columns; j++) held[j] = f->free[j] ? 0 : x[j];
  TRY(tableau_descent(t, held, gains, squares));
  TRY(combine_rows(f, wanted));
  for (int64_t j = 0; j < t->columns; j++) {
    const double move = wanted[t->places[j]] - x[j];
    if (fabs(move) > NEGLIGIBLE * fabs(x[j])) gains[j] += alpha * move;
    gains[j] /= sqrt(squares[j] + alpha);
  }
  return OK;
}

static PetscErrorCode count_dof(face *f, double *dof)
{
  double inverse;
  TRY(factorise_dual(f));
  TRY(tableau_leverage(&f->dual, f->dual.rank, NULL, &inverse));
  *dof = fmax(0, (double)f->dual.rank - f->task->alpha * inverse);
  return OK;
}

const face_methods ridge_face = {load, release, hold, minimise, find_gains, count_dof};
