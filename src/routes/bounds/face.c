#include "routes/bounds/face.h"

#include "linalg/lapack.h"

enum { WIDE = 3 }; /* up to this many columns for each row, the stacked matrix is of the size of A */

/* A row may be heavy in only some columns, which no measure of its size shows. Where it costs a few
 * milliseconds, all rows are therefore kept apart and treated as uneven. */
static bool is_tiny(const equations *e, const selection *wanted)
{
  const double n = (double)e->A->columns->size, m = (double)e->A->rows->size;
  const double rows = m + (e->L ? (double)e->L->rows->size : 0);
  return (double)wanted->count * (rows + n) * (n + 8) * (n + 8) <= 2e6;
}

static int64_t rows_to_keep(const equations *e, const selection *wanted)
{
  return is_tiny(e, wanted) ? INT32_MAX : e->A->columns->size;
}

static bool is_wide(const equations *e, const selection *wanted, int64_t rows)
{
  return !e->L && !e->prior.values && e->A->columns->size > WIDE * rows && !is_tiny(e, wanted);
}

/* Where every row is at hand, the lower quartile of a column's entries shows its size in the light rows. */
static PetscErrorCode measure_by_quartiles(const short_form *A, double *norms)
{
  SCRATCH(double, sizes, A->rows);
  SCRATCH(int, order, A->rows);
  for (int64_t j = 0; j < A->columns; j++) {
    int count = 0;
    for (int64_t i = 0; i < A->rows; i++)
      if (A->values[i * A->columns + j] != 0) sizes[count++] = fabs(A->values[i * A->columns + j]);
    order_descending(count, sizes, order);
    if (count) norms[j] = fmin(norms[j], sqrt(count) * sizes[order[3 * count / 4]]);
  }
  return OK;
}

static double largest_alpha(const selection *wanted)
{
  double alpha = 0;
  for (int64_t i = 0; i < wanted->count; i++) alpha = fmax(alpha, wanted->points[i].alpha);
  return alpha;
}

PetscErrorCode face_cost(const equations *e, const selection *wanted, route_cost *cost)
{
  const double alpha = largest_alpha(wanted), n = (double)e->A->columns->size;
  const double processes = e->A->rows->processes;
  int64_t rows_a, rows_l = 0;
  double heavy_alpha;
  const block sizes = equations_row_sizes(e);
  TRY(short_form_rows(e->A, &sizes, rows_to_keep(e, wanted), &rows_a));
  if (e->L && alpha > 0) TRY(short_form_rows(e->L, &(block){0}, rows_to_keep(e, wanted), &rows_l));
  TRY(heavy_penalty_alpha(e, &heavy_alpha));
  const bool ridge = alpha > 0 && is_wide(e, wanted, rows_a);
  const bool stiff =
      sizes.values || is_tiny(e, wanted) || alpha > heavy_alpha || (ridge && has_uneven_columns(&e->scales));
  const double stored = (double)(rows_a + rows_l), rows = stored + (!e->L && alpha > 0 && !ridge ? n : 0);
  const double dual = ridge ? tableau_bytes(n + rows, rows, false) : 0;
  /* While the short form is made, a process holds a triangle and up to two copies of it. */
  cost->bytes = sizeof(double) * n * (stored + 16) +
                fmax(tableau_bytes(rows, n, stiff) + dual, 2 * sizeof(double) * n * stored);
  const matrix *terms[] = {e->A, rows_l ? e->L : NULL};
  cost->seconds = rows * n * fmin(rows, n) / (stiff || ridge ? 5e8 : 5e9);
  for (int i = 0; i < LENGTH(terms) && terms[i]; i++) {
    const double entries = (double)terms[i]->rows->size * n / processes;
    if (terms[i]->storage == TIKHO_MATRIX_FREE) cost->bytes += sizeof(double) * entries;
    if ((double)terms[i]->rows->size > n) cost->seconds += 2 * entries * n / 5e10 / (double)wanted->count;
  }
  return OK;
}

PetscErrorCode face_create(const equations *e, const block *B, const selection *wanted, face *out)
{
  const int64_t n = e->A->columns->size;
  const block sizes = equations_row_sizes(e);
  *out = (face){.uneven_rows = sizes.values || is_tiny(e, wanted),
                .uneven_columns = has_uneven_columns(&e->scales)};
  TRY(short_form_create(e->A, &sizes, rows_to_keep(e, wanted), B, &out->A));
  if (e->L && largest_alpha(wanted) > 0)
    TRY(short_form_create(e->L, &(block){0}, rows_to_keep(e, wanted), NULL, &out->L));
  TRY(heavy_penalty_alpha(e, &out->heavy_alpha));
  NEW(out->typical, n);
  NEW(out->uncentred, n);
  NEW(out->free, n);
  NEW(out->multipliers, out->A.rows + 1);
  TRY(block_gather(typical_column_norms(e), 0, n, out->typical));
  if (is_tiny(e, wanted)) TRY(measure_by_quartiles(&out->A, out->typical));
  if (e->prior.values) {
    NEW(out->prior, n);
    TRY(block_gather(&e->prior, 0, n, out->prior));
  }
  out->wide = is_wide(e, wanted, out->A.rows);
  return block_gather(&e->column_norms, 0, n, out->uncentred);
}

void face_destroy(face *f)
{
  void *arrays[] = {&f->typical, &f->uncentred, &f->prior, &f->free, &f->multipliers};
  for (int i = 0; i < LENGTH(arrays); i++) free_scratch(arrays[i]);
  short_form_destroy(&f->A), short_form_destroy(&f->L);
  tableau_destroy(&f->t), tableau_destroy(&f->dual);
}

PetscErrorCode face_start(face *f, const bounded_task *task)
{
  f->task = task;
  f->methods = f->wide && task->alpha > 0 ? &ridge_face : &stacked_face;
  memset(f->free, 0, (size_t)f->A.columns * sizeof *f->free);
  return f->methods->load(f);
}

PetscErrorCode face_refresh(face *f)
{
  TRY(f->methods->load(f));
  return f->methods->release(f, 0, NULL, ADMIT_INDEPENDENT);
}

/* Row i of a short form, times `scale`. The entries of a triangle carry the errors of their whole column. */
static void load_row(tableau *t, int64_t to, const short_form *s, int64_t i, double scale, double datum,
                     double datum_variance)
{
  const int64_t n = s->columns;
  double *row = tableau_row(t, to);
  for (int64_t j = 0; j < n; j++) row[j] = scale * s->values[i * n + j];
  row[n] = datum;
  if (!t->variances) return;
  double *variances = tableau_variances(t, to);
  const double *squares = s->squares + s->triangles[i] * n;
  for (int64_t j = 0; j < n; j++) {
    variances[j] = s->triangles[i] && row[j] != 0 ? scale * scale * squares[j] : row[j] * row[j];
    if (row[j] * row[j] <= NEGLIGIBLE * NEGLIGIBLE * variances[j]) row[j] = 0;
  }
  variances[n] = datum_variance;
}

static void load_unit_row(tableau *t, int64_t to, int64_t j, double value)
{
  const size_t bytes = (size_t)(t->columns + 1) * sizeof value;
  memset(tableau_row(t, to), 0, bytes);
  tableau_row(t, to)[j] = value;
  if (!t->variances) return;
  memset(tableau_variances(t, to), 0, bytes);
  tableau_variances(t, to)[j] = value * value;
}

/* The datum of a row of the penalty is that row times the prior. Returns it. */
static double load_prior(tableau *t, int64_t to, const double *prior)
{
  double *row = tableau_row(t, to), variance = 0;
  for (int64_t j = 0; j < t->columns; j++) {
    row[t->columns] += row[j] * prior[j];
    variance += row[j] * prior[j] * row[j] * prior[j];
  }
  if (t->variances) tableau_variances(t, to)[t->columns] = variance;
  return row[t->columns];
}

/* Rows go in the order of their first nonzeros, so that the early reflections are short. */
PetscErrorCode face_load(face *f, double root, bool stiff)
{
  const short_form *A = &f->A, *L = &f->L;
  const int64_t n = A->columns, rows_l = root == 0 ? 0 : L->values ? L->rows : n;
  const double *b = f->task->b;
  tableau *t = &f->t;
  TRY(tableau_reset(t, A->rows + rows_l, n, stiff));

  SCRATCH(int64_t, next, n + 2); /* the next place for a row that starts in each column */
  SCRATCH(double, data_squares, A->count + 1);
  for (int64_t i = 0; i < A->rows; i++)
    next[A->starts[i] + 1]++, data_squares[A->triangles[i]] += b[i] * b[i];
  for (int64_t i = 0; i < rows_l; i++) next[(L->values ? L->starts[i] : i) + 1]++;
  for (int64_t j = 0; j < n; j++) t->ends[j] = next[j + 1] += next[j];
  for (int64_t i = 0; i < A->rows; i++)
    load_row(t, next[A->starts[i]]++, A, i, 1, b[i],
             A->triangles[i] ? data_squares[A->triangles[i]] : b[i] * b[i]);
  t->data_level = 0;
  for (int64_t i = 0; i < rows_l; i++) {
    const int64_t to = next[L->values ? L->starts[i] : i]++;
    if (L->values)
      load_row(t, to, L, i, root, 0, 0);
    else
      load_unit_row(t, to, i, root);
    if (f->prior) t->data_level = hypot(t->data_level, load_prior(t, to, f->prior));
  }

  for (int c = 0; c <= A->count; c++) t->data_level = hypot(t->data_level, sqrt(data_squares[c]));
  for (int64_t j = 0; j < n; j++) {
    const double penalty = root * root * (L->values ? L->squares[j] : 1);
    t->levels[j] = sqrt(fmax(A->squares[j], f->uncentred[j] * f->uncentred[j]) + penalty);
    t->norms[j] = sqrt(A->squares[j] + penalty);
    t->units[j] = sqrt(f->typical[j] * f->typical[j] + penalty);
    /* Heavy rows should pivot on columns that are small in the rest of A, and A on those that are large
     * beside the penalty. The geometric mean of both units orders the columns well for either. */
    if (root > 0) t->units[j] = sqrt(t->units[j] * root);
    if (t->units[j] == 0) t->units[j] = t->levels[j] > 0 ? t->levels[j] : 1;
  }
  return OK;
}
