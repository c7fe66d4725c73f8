#include "problem/penalty.h"

#include "matrix/probes.h"
#include "operator/operator.h"

#include <float.h>

/* Whether the quadratic terms are anything but multiples of the identity. */
static bool is_general(const tikho_problem *p)
{
  for (int t = 0; t < p->penalty_terms; t++)
    if (!penalty_is_plain(p->penalty[t].name) && penalty_norm_of(p->penalty[t].name) == SUM_OF_SQUARES)
      return true;
  return false;
}

int64_t penalty_weight_nodes(int terms, const tikho_axis *axes)
{
  double nodes = 0;
  for (int t = 0; t < terms; t++)
    if (axes[t].count) nodes = fmax(1, nodes) * (double)axes[t].count;
  return (int64_t)fmin(nodes, MOST_WEIGHT_NODES + 1);
}

static PetscErrorCode check_term(const tikho_penalty *term, const int64_t shape[3], int64_t n)
{
  if (!(term->weight > 0 && isfinite(term->weight)))
    return refuse("a penalty's weight must be positive and finite, not %g", term->weight);
  if (!term->name == !term->L) return refuse("a penalty needs either a name or a matrix");
  if (term->L && term->L->columns->size != n && !penalty_is_vector(term, n))
    return refuse("the penalty has %" PRId64 " columns, but A has %" PRId64, term->L->columns->size, n);
  const named_penalty *named = penalty_named(term->name);
  if (term->name && !named)
    return refuse("there is no penalty '%s': choose %s or a matrix", term->name, penalty_names());
  if (named && named->only_axis && named->least_axis > shape[named->only_axis - 1])
    return refuse("the penalty %s needs at least %d unknowns along axis %d of the shape", term->name,
                  named->least_axis, named->only_axis);
  if (named && named->least_axis > max64(shape[0], max64(shape[1], shape[2])))
    return refuse("the penalty %s needs an axis of at least %d unknowns", term->name, named->least_axis);
  return OK;
}

static PetscErrorCode check_terms(const tikho_problem *p, const geometry *g, int64_t n)
{
  if (p->penalty_terms < 0 || (p->penalty_terms && !p->penalty)) return refuse("the penalty has no terms");
  for (int t = 0; t < p->penalty_terms; t++) TRY(check_term(&p->penalty[t], g->shape, n));
  if (is_general(p) && n > SPARSE_MAX_COLUMNS)
    return refuse("a penalty has at most %d columns", SPARSE_MAX_COLUMNS);
  return OK;
}

/* The named terms, ordered by the first unknown of each row: rows then lie beside their columns, in an order
 * that no process count changes. */
static PetscErrorCode named_rows(const tikho_problem *p, const geometry *g, const layout *columns,
                                 sparse_rows *out)
{
  SCRATCH(const named_penalty *, named, p->penalty_terms);
  for (int t = 0; t < p->penalty_terms; t++) named[t] = penalty_named(p->penalty[t].name);
  row_writer w = {0};
  for (int round = 0; round < 2; round++) {
    if (round) TRY(row_writer_rewind(&w));
    for (int64_t j = columns->first; j < columns->first + columns->count; j++)
      for (int t = 0; t < p->penalty_terms; t++) {
        w.weight = p->penalty[t].weight;
        if (named[t] && named[t]->write_rows) named[t]->write_rows(g, j, &w);
      }
  }
  *out = w.rows;
  return OK;
}

/* Folds the Euclidean norm of some distributed values into *norm, without overflow. NaN if any is not
 * finite. */
static PetscErrorCode add_norm(MPI_Comm comm, int64_t count, const double *values, double *norm)
{
  double largest = DBL_MIN, sum = 0;
  for (int64_t k = 0; k < count; k++) largest = fmax(largest, fabs(values[k]));
  TRY(reduce_all(comm, MPI_MAX, 1, &largest));
  for (int64_t k = 0; k < count; k++) sum += (values[k] / largest) * (values[k] / largest);
  TRY(sum_all(comm, 1, &sum));
  *norm = hypot(*norm, largest * sqrt(sum));
  return OK;
}

/* |L z|^2 for random signs z estimates the sum of the squared entries. */
static PetscErrorCode add_probed_norm(const tikho_penalty *term, double *norm)
{
  enum { PROBES = 8 };
  const probe_set signs = {random_stream(0, "penalty norm"), random_sign, .count = PROBES};
  EMPTY_BLOCK(image);
  TRY(probe_images(term->L, PLAIN, NULL, signs, 0, PROBES, &image));
  block_scale(&image, term->weight / sqrt(PROBES));
  return add_norm(matrix_comm(term->L), block_local_size(&image), image.values, norm);
}

/* Appends more rows, and deals all out evenly in that order. */
static PetscErrorCode append_rows(MPI_Comm comm, sparse_rows *more, sparse_rows *rows)
{
  COUNTED_LAYOUT(head, comm, rows->count);
  COUNTED_LAYOUT(tail, comm, more->count);
  EVEN_LAYOUT(all, comm, head->size + tail->size);
  const int64_t first = min64(all->first, head->size), count = min64(all->count, head->size - first);
  TRY(sparse_rows_fetch(comm, rows, first, count));
  TRY(sparse_rows_fetch(comm, more, all->first - first, all->count - count));
  return sparse_rows_append(rows, more);
}

/* A row for each entry of a diagonal that is not zero. */
static PetscErrorCode diagonal_rows(const block *diagonal, double weight, sparse_rows *out)
{
  row_writer w = {.weight = weight};
  for (int round = 0; round < 2; round++) {
    if (round) TRY(row_writer_rewind(&w));
    for (int64_t j = 0; j < diagonal->rows->count; j++)
      if (diagonal->values[j] != 0)
        row_writer_add(&w, 0, 1, &(int64_t){diagonal->rows->first + j}, &diagonal->values[j]);
  }
  *out = w.rows;
  return OK;
}

static bool is_stored(const tikho_penalty *term, const layout *columns)
{
  return matrix_has_entries(term->L) || penalty_is_vector(term, columns->size);
}

/* Appends the rows of a stored term, and folds its norm into *norm. */
static PetscErrorCode append_term(const tikho_penalty *term, const layout *columns, sparse_rows *rows,
                                  double *norm)
{
  SCOPED(sparse_rows_destroy) sparse_rows more = {0};
  EMPTY_BLOCK(diagonal);
  if (penalty_is_vector(term, columns->size)) TRY(matrix_to_block(term->L, columns, &diagonal));
  TRY(agree(columns->comm, diagonal.values ? diagonal_rows(&diagonal, term->weight, &more)
                                           : sparse_rows_copy(term->L, term->weight, &more)));
  TRY(add_norm(columns->comm, more.offsets[more.count], more.values, norm));
  return append_rows(columns->comm, &more, rows);
}

/* A diagonal couples no unknowns, so it does no harm there. */
static PetscErrorCode check_leaves_alone(const tikho_penalty *term, const geometry *g)
{
  if (!g->outside.count || penalty_is_vector(term, g->unknowns)) return OK;
  SCRATCH_BLOCK(probe, term->L->columns, 1);
  EMPTY_BLOCK(image);
  double largest;
  for (int64_t u = 0; u < g->outside.count; u++)
    if (listed_row(&g->outside, u, &probe)) *listed_row(&g->outside, u, &probe) = random_normal(0, u);
  TRY(matrix_product(term->L, PLAIN, &probe, &image));
  TRY(block_largest(&image, &largest));
  return largest == 0 ? OK : refuse("a penalty matrix must be zero in the unpenalised columns");
}

/* The unpenalised columns are zero in the equations' A. Rows of the identity hold their unknowns at zero, so
 * that A and L share no null vector there. */
static PetscErrorCode hold_unpenalised(const geometry *g, const layout *columns, sparse_rows *rows)
{
  SCOPED(sparse_rows_destroy) sparse_rows more = {0};
  SCRATCH_BLOCK(marks, columns, 1);
  index_list_fill(&g->outside, 1, &marks);
  TRY(diagonal_rows(&marks, 1, &more));
  return append_rows(columns->comm, &more, rows);
}

/* The named terms come first, then the stored ones, all in one sparse matrix that takes a single pass. The
 * matrix-free terms follow. Checkpoints depend on this order, and on the scale: the power of two nearest to
 * the root mean square of the columns' norms. */
PetscErrorCode penalty_create(const tikho_problem *p, const geometry *g, const layout *columns, matrix **L,
                              double *scale)
{
  *L = NULL;
  *scale = 0;
  TRY(check_terms(p, g, columns->size));
  if (!is_general(p)) {
    for (int t = 0; t < p->penalty_terms; t++)
      if (penalty_norm_of(p->penalty[t].name) == SUM_OF_SQUARES) *scale = hypot(*scale, p->penalty[t].weight);
    if (*scale == 0) *scale = 1;
    return OK;
  }
  const tikho_penalty *const end = p->penalty + p->penalty_terms;
  SCOPED(sparse_rows_destroy) sparse_rows rows = {0};
  double norm = 0;
  bool all_named = true;
  TRY(named_rows(p, g, columns, &rows));
  TRY(add_norm(columns->comm, rows.offsets[rows.count], rows.values, &norm));
  for (const tikho_penalty *term = p->penalty; term < end; term++) {
    if (!term->L) continue;
    all_named = false;
    TRY(check_leaves_alone(term, g));
    TRY(is_stored(term, columns) ? append_term(term, columns, &rows, &norm) : add_probed_norm(term, &norm));
  }
  if (!isfinite(norm)) return refuse("the penalty holds a value that is not finite");
  if (norm == 0) return refuse("the penalty is zero everywhere");
  *scale = ldexp(1, ilogb(1.5 * (norm / sqrt((double)columns->size))));

  for (int64_t k = 0; k < rows.offsets[rows.count]; k++) rows.values[k] /= *scale;
  if (g->outside.count) TRY(hold_unpenalised(g, columns, &rows));
  TRY(matrix_from_sparse_rows(columns->comm, &rows, columns, columns->size, !all_named, L));
  for (const tikho_penalty *term = p->penalty; term < end; term++) {
    if (!term->L || is_stored(term, columns)) continue;
    matrix *weighted = matrix_share(term->L);
    TRY(operator_scale(&weighted, term->weight / *scale, NULL, NULL));
    TRY(operator_append(L, &weighted));
  }
  return OK;
}

PetscErrorCode penalty_matrix_create(const tikho_problem *p, const geometry *g, const layout *columns,
                                     matrix **L, double *scale)
{
  TRY(penalty_create(p, g, columns, L, scale));
  if (*L) return OK;
  SCRATCH_BLOCK(ones, columns, 1);
  block_fill(&ones, 1);
  return matrix_from_diagonal(&ones, L);
}
