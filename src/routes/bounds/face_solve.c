/* The stacked form reads the solution off its tableau. The dual form is for faces with far more free unknowns
 * than A has rows.
 *
 * There, a tableau of A alone turns its free columns into [W; 0], where pivoting leaves W with full rank and
 * with rows that fall in size. Then x = W^T y for the multipliers y with (W W^T + alpha I) y = c, which are
 * solved for with the triangle R of [W^T; sqrt(alpha) I]. This is the complete orthogonal decomposition of
 * Hough and Vavasis (1997), which is accurate for rows and columns of any sizes. */
#include "routes/bounds/face.h"

PetscErrorCode face_release(face *f, int64_t count, const int *unknowns, admission rule)
{
  tableau *t = &f->t;
  for (int64_t i = 0; i < count; i++) f->free[unknowns[i]] = true;
  TRY(f->pivoted ? tableau_enter_pivoted(t, f->free) : tableau_enter(t, count, unknowns, rule));
  for (int64_t j = 0; f->form == STACKED_FORM && j < t->columns; j++) f->free[j] = t->places[j] < t->rank;
  return OK;
}

PetscErrorCode face_hold(face *f)
{
  TRY(tableau_keep(&f->t, f->free));
  return f->form == DUAL_FORM ? tableau_enter_pivoted(&f->t, f->free) : OK;
}

static PetscErrorCode factorise_dual(face *f)
{
  const tableau *t = &f->t;
  const int64_t k = t->rank;
  tableau *dual = &f->dual;
  int64_t count = 0, *places = f->places;
  for (int j = 0; j < t->columns; j++)
    if (f->free[t->unknowns[j]]) places[count++] = j;
  tableau_reset(dual, f->pair, count + k, k, false);
  for (int64_t first = 0; first < count; first += 16)
    for (int64_t i = 0; i < k; i++)
      for (int64_t c = first; c < min64(first + 16, count); c++)
        tableau_row(dual, c)[i] = tableau_row(t, i)[places[c]];
  for (int i = 0; i < k; i++) {
    tableau_row(dual, count + i)[i] = sqrt(f->pair->alpha);
    dual->ends[i] = count + i + 1;
  }
  return tableau_enter(dual, k, dual->unknowns, ADMIT_ALL); /* in order, so that none moves */
}

/* In the dual form, W x = c - alpha y gives the unknowns of the large rows again, so that these rows hold to
 * their own rounding level. W^T y stays in the work array, by place, for the gains. */
PetscErrorCode face_minimise(face *f, double *x)
{
  const tableau *t = &f->t, *R = &f->dual;
  const int64_t k = t->rank, n = t->columns;
  double *placed = f->work, *y = f->work + n;
  if (f->form == STACKED_FORM) {
    tableau_substitute(t, 0, NULL, x);
    return OK;
  }
  TRY(factorise_dual(f));
  for (int64_t j = 0; j < n; j++) placed[t->places[j]] = f->free[j] ? 0 : x[j];
  for (int64_t i = 0; i < k; i++) y[i] = tableau_row(t, i)[n] - dot_product(n, tableau_row(t, i), placed);
  divide_by_triangle(1, (int)k, R->values, (int)R->stride, y);
  for (int64_t i = k - 1; i >= 0; i--)
    y[i] = (y[i] - dot_product(k - i - 1, tableau_row(R, i) + i + 1, y + i + 1)) / tableau_row(R, i)[i];
  TRY(gemm(TRANSPOSED, PLAIN, n, 1, k, 1, t->values, t->stride, y, 1, 0, placed, 1));
  for (int64_t j = 0; j < n; j++)
    if (f->free[j]) x[j] = placed[t->places[j]];
  tableau_substitute(t, f->pair->alpha, y, x);
  return OK;
}

void face_gains(face *f, const double *x, double *gains)
{
  const tableau *t = &f->t;
  const double alpha = f->form == DUAL_FORM ? f->pair->alpha : 0; /* the penalty that the tableau lacks */
  double *wanted = f->work, *squares = wanted + t->columns, *held = squares + t->columns;
  for (int64_t j = 0; j < t->columns; j++) held[j] = f->free[j] ? 0 : x[j];
  tableau_descent(t, held, gains, squares);
  for (int64_t j = 0; j < t->columns; j++) {
    const double move = alpha > 0 ? wanted[t->places[j]] - x[j] : 0;
    if (fabs(move) > NEGLIGIBLE * fabs(x[j])) gains[j] += alpha * move;
    gains[j] = squares[j] + alpha > 0 ? gains[j] / sqrt(squares[j] + alpha) : 0;
  }
}

/* The leverages of the rows of A and of sqrt(alpha) L add up to the rank. Those of heavy rows would cancel.
 * With K = R^T R, the variance is |A K^-1|^2, which for L = I is trace(K^-1) - alpha |K^-1|^2. */
PetscErrorCode face_traces(face *f, double *dof, double *variance)
{
  const tableau *t = f->form == DUAL_FORM ? &f->dual : &f->t;
  const double alpha = f->pair->alpha;
  double penalty = 0;
  if (f->form == DUAL_FORM)
    TRY(factorise_dual(f));
  else if (alpha > 0 && (!f->uneven_rows || is_heavy_alpha(f->sizes, alpha)))
    return tableau_leverage(t, f->A.rows, f->A.values, dof, variance);
  if (alpha > 0)
    TRY(tableau_leverage(t, f->L.values ? f->L.rows : t->rank, f->L.values, &penalty,
                         f->L.values ? NULL : variance));
  *dof = fmax(0, (double)t->rank - alpha * penalty);
  if (!variance) return OK;
  if (f->L.values || alpha == 0) return tableau_leverage(t, f->A.rows, f->A.values, &(double){0}, variance);
  *variance = fmax(0, penalty - alpha * *variance);
  return OK;
}
