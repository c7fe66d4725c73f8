#include "routes/bounds/face.h"

#include "dense/row_reader.h"
#include "linalg/lapack.h"
#include "routes/machine.h"

enum {
  WIDE = 3,     /* up to this many columns for each row, the stacked matrix is of the size of A */
  VECTORS = 16, /* as long as x, in the face, the active set and the pair */
};

typedef struct {
  bool tiny, wide, stiff;
  int64_t stored, rows; /* of the reduced matrices together, and of the tableau */
} face_shape;

/* A row may be heavy in only some columns, which no measure of its size shows. A tiny problem, where it costs
 * a few milliseconds, therefore has all its rows kept apart and treated as uneven. */
static face_shape shape_of(const bounded_sizes *s)
{
  const tikho_outline *o = &s->outline;
  const bool tiny =
      (double)s->pairs * (double)(o->m + o->penalty_rows + o->n) * pow((double)o->n + 8, 2) <= 2e6;
  const bool wide = s->penalised && !o->penalty && !s->prior && !tiny && o->n > WIDE * s->reduced_rows;
  const int64_t rows_l = !s->penalised ? 0 : tiny ? o->penalty_rows : min64(o->penalty_rows, o->n);
  const int64_t stored = (tiny ? o->m : s->reduced_rows) + rows_l;
  return (face_shape){tiny, wide, tiny || s->uneven_rows || s->heavy_penalty || (wide && s->uneven_columns),
                      stored, stored + (s->penalised && !o->penalty && !wide ? o->n : 0)};
}

route_cost face_cost(const bounded_sizes *sizes)
{
  const tikho_outline *o = &sizes->outline;
  const face_shape shape = shape_of(sizes);
  const double m = (double)o->m, n = (double)o->n, rows = (double)shape.rows,
               rows_l = (double)o->penalty_rows;
  const double tableaus = tableau_bytes(shape.rows, o->n, shape.stiff) +
                          (shape.wide ? tableau_bytes(o->n + shape.rows, shape.rows, false) : 0);
  /* While the reduced matrices are made: a triangle, its share and the rows that enter it; and an operator's
   * entries. */
  const double tall = (m > n ? m : 0) + (sizes->penalised && rows_l > n ? rows_l : 0);
  const double probed = (o->storage == TIKHO_MATRIX_FREE ? m : 0) + (sizes->matrix_free_penalty ? rows_l : 0);
  const double making =
      (tall > 0 ? n + n / o->processes + 2 * fmin(tall, PIECE_HEIGHT) : 0) + probed / o->processes;
  /* Updates reach a tenth of the speed of a matrix product, and complete pivoting a hundredth. */
  const double flops = rows * n * fmin(rows, n) * (shape.stiff || shape.wide ? 100 : 10) +
                       2 * tall * n * n / o->processes / (double)sizes->pairs;
  return (route_cost){.bytes = sizeof(double) * n * ((double)shape.stored + VECTORS) +
                               fmax(tableaus, sizeof(double) * n * making),
                      .seconds = flops / machine.flops};
}

/* Where every row is at hand, the lower quartile of a column's entries shows its size in the light rows. */
static PetscErrorCode measure_by_quartiles(const reduced_matrix *A, double *norms)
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

PetscErrorCode face_create(const equations *e, const block *B, const bounded_sizes *sizes, monitor *m,
                           face *f)
{
  const int64_t n = e->A->columns->size;
  const face_shape shape = shape_of(sizes);
  const block row_sizes = equations_row_sizes(e);
  *f = (face){sizes, .uneven_rows = sizes->uneven_rows || shape.tiny, .wide = shape.wide};
  TRY(reduced_matrix_create(e->A, &row_sizes, shape.tiny, B, m, &f->A));
  if (e->L && sizes->penalised) TRY(reduced_matrix_create(e->L, &(block){0}, shape.tiny, NULL, m, &f->L));
  TRY(tableau_create(shape.rows, n, shape.stiff, &f->t));
  if (shape.wide) TRY(tableau_create(n + shape.rows, shape.rows, false, &f->dual));
  NEW(f->typical, n);
  NEW(f->uncentred, n);
  NEW(f->free, n);
  NEW(f->work, 3 * n + f->A.count + 1);
  NEW(f->places, n + 2);
  if (e->prior.values) NEW(f->prior, n);
  if (e->prior.values) TRY(block_gather(&e->prior, 0, n, f->prior));
  TRY(block_gather(&e->column_norms, 0, n, f->uncentred));
  TRY(block_gather(typical_column_norms(e), 0, n, f->typical));
  return shape.tiny ? measure_by_quartiles(&f->A, f->typical) : OK;
}

void face_destroy(face *f)
{
  void *arrays[] = {&f->typical, &f->uncentred, &f->prior, &f->free, &f->work, &f->places};
  for (int i = 0; i < LENGTH(arrays); i++) free_scratch(arrays[i]);
  reduced_matrix_destroy(&f->A);
  reduced_matrix_destroy(&f->L);
  tableau_destroy(&f->t);
  tableau_destroy(&f->dual);
}

/* Row i, times `scale`. The entries of a triangle carry the errors of their whole column. */
static void load_row(tableau *t, int64_t to, const reduced_matrix *s, int64_t i, double scale, double datum,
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

/* Row i of L, times `scale`. Its datum is that row times the prior. */
static void load_penalty_row(face *f, int64_t to, int64_t i, double scale)
{
  tableau *t = &f->t;
  double *row = tableau_row(t, to), variance = 0;
  if (f->L.values)
    load_row(t, to, &f->L, i, scale, 0, 0);
  else
    row[i] = scale;
  for (int64_t j = 0; f->prior && j < t->columns; j++) {
    row[t->columns] += row[j] * f->prior[j];
    variance += row[j] * f->prior[j] * row[j] * f->prior[j];
  }
  if (t->variances && !f->L.values) tableau_variances(t, to)[i] = scale * scale;
  if (t->variances) tableau_variances(t, to)[t->columns] = variance;
  if (f->prior) t->data_level = hypot(t->data_level, row[t->columns]);
}

/* Rows go in the order of their first nonzeros, so that the early reflections are short. In the dual form,
 * the penalty treats all unknowns alike, so pivots are compared as they are. */
void face_load(face *f)
{
  const bool dual = f->wide && f->pair->alpha > 0;
  const bool stiff =
      f->uneven_rows || (dual ? f->sizes->uneven_columns : is_heavy_alpha(f->sizes, f->pair->alpha));
  const double root = dual ? 0 : sqrt(f->pair->alpha);
  const reduced_matrix *A = &f->A, *L = &f->L;
  const int64_t n = A->columns, rows_l = root == 0 ? 0 : L->values ? L->rows : n;
  const double *b = f->pair->b;
  tableau *t = &f->t;
  tableau_reset(t, f->pair, A->rows + rows_l, n, stiff);
  f->form = dual ? DUAL_FORM : STACKED_FORM;
  f->pivoted = dual || stiff;

  /* The next place for a row that starts in each column, and the squared norm of each triangle's data. */
  int64_t *next = memset(f->places, 0, (size_t)(n + 2) * sizeof *next);
  double *data_squares = memset(f->work, 0, (size_t)(A->count + 1) * sizeof *data_squares);
  for (int64_t i = 0; i < A->rows; i++) data_squares[A->triangles[i]] += b[i] * b[i];
  for (int64_t i = 0; i < A->rows; i++) next[A->starts[i] + 1]++;
  for (int64_t i = 0; i < rows_l; i++) next[(L->values ? L->starts[i] : i) + 1]++;
  for (int64_t j = 0; j < n; j++) t->ends[j] = next[j + 1] += next[j];
  for (int64_t i = 0; i < A->rows; i++)
    load_row(t, next[A->starts[i]]++, A, i, 1, b[i],
             A->triangles[i] ? data_squares[A->triangles[i]] : b[i] * b[i]);
  for (int64_t i = 0; i < rows_l; i++) load_penalty_row(f, next[L->values ? L->starts[i] : i]++, i, root);

  for (int c = 0; c <= A->count; c++) t->data_level = hypot(t->data_level, sqrt(data_squares[c]));
  for (int64_t j = 0; j < n; j++) {
    const double penalty = root * root * (L->values ? L->squares[j] : 1);
    t->levels[j] = sqrt(fmax(A->squares[j], f->uncentred[j] * f->uncentred[j]) + penalty);
    t->norms[j] = sqrt(A->squares[j] + penalty);
    t->units[j] = sqrt(f->typical[j] * f->typical[j] + penalty);
    /* Heavy rows should pivot on columns that are small in the rest of A, and A on those that are large
     * beside the penalty. The geometric mean of both units orders the columns well for either. */
    if (root > 0) t->units[j] = sqrt(t->units[j] * root);
    if (t->units[j] == 0) t->units[j] = t->levels[j];
    if (t->units[j] == 0 || dual) t->units[j] = 1;
  }
}
