#include "problem/penalty.h"

#include "matrix/probes.h"
#include "matrix/sparse.h"
#include "problem/penalty_stack.h"

#include <float.h>

/* The order of the differences that a name stands for, or -1. */
static int order_of(const tikho_penalty *term)
{
  static const char *const names[] = {"identity", "diff1", "diff2"};
  for (int order = 0; term->name && order < LENGTH(names); order++)
    if (!strcmp(term->name, names[order])) return order;
  return -1;
}

bool penalty_is_general(const tikho_problem *p)
{
  for (int t = 0; t < p->penalty_terms; t++)
    if (!p->penalty || order_of(&p->penalty[t]) != 0) return true;
  return false;
}

static PetscErrorCode check_term(const tikho_penalty *term, const int64_t shape[3], int64_t n)
{
  if (!(term->weight > 0 && isfinite(term->weight)))
    return refuse("a penalty's weight must be positive and finite, not %g", term->weight);
  if (!term->name == !term->L) return refuse("a penalty needs either a name or a matrix");
  if (term->L && term->L->columns->size != n)
    return refuse("the penalty has %" PRId64 " columns, but A has %" PRId64, term->L->columns->size, n);
  if (term->name && order_of(term) < 0)
    return refuse("there is no penalty '%s': choose identity, diff1, diff2 or a matrix", term->name);
  if (order_of(term) >= max64(shape[0], max64(shape[1], shape[2])))
    return refuse("the penalty %s needs an axis of at least %d unknowns", term->name, order_of(term) + 1);
  return OK;
}

/* Gives the shape with unused axes as 1. */
static PetscErrorCode check_terms(const tikho_problem *p, int64_t n, int64_t shape[3])
{
  double cells = 1;
  for (int a = 0; a < 3; a++) {
    if (p->shape[a] < 0) return refuse("an axis of the shape is negative");
    shape[a] = max64(1, p->shape[a]);
    cells *= (double)shape[a];
  }
  if (!p->shape[0] && !p->shape[1] && !p->shape[2])
    shape[0] = n;
  else if (cells != (double)n)
    return refuse("the shape has %.0f cells, but A has %" PRId64 " columns", cells, n);
  if (p->penalty_terms < 0 || (p->penalty_terms && !p->penalty)) return refuse("the penalty has no terms");
  for (int t = 0; t < p->penalty_terms; t++) TRY(check_term(&p->penalty[t], shape, n));
  if (penalty_is_general(p) && n > SPARSE_MAX_COLUMNS)
    return refuse("a penalty has at most %d columns", SPARSE_MAX_COLUMNS);
  return OK;
}

/* The named terms, ordered by the first unknown of each row: rows then lie beside their columns, in an order
 * that no process count changes. */
static void write_differences(const tikho_problem *p, const int64_t shape[3], const layout *columns,
                              row_writer *w)
{
  static const double stencils[][3] = {{1}, {-1, 1}, {1, -2, 1}};
  for (int64_t j = columns->first; j < columns->first + columns->count; j++)
    for (int t = 0; t < p->penalty_terms; t++) {
      const int order = order_of(&p->penalty[t]), axes = order > 0 ? 3 : order + 1;
      w->weight = p->penalty[t].weight;
      for (int64_t a = 2, stride = 1; a >= 3 - axes; stride *= shape[a--])
        if (j / stride % shape[a] + order < shape[a])
          row_writer_add(w, 0, order + 1, (int64_t[]){j, j + stride, j + 2 * stride}, stencils[order]);
    }
}

/* A term, or all the named ones, before scaling: rows, or a matrix-free operator and its weight. */
typedef struct {
  sparse_rows rows;
  const tikho_penalty *free;
} part;

typedef struct {
  int count;
  part *parts;
} part_list;

static void part_list_destroy(part_list *list)
{
  for (int i = 0; i < list->count; i++) sparse_rows_destroy(&list->parts[i].rows);
  free_scratch(&list->parts);
}

static PetscErrorCode make_parts(const tikho_problem *p, const int64_t shape[3], const layout *columns,
                                 part_list *list)
{
  NEW(list->parts, p->penalty_terms + 1);
  row_writer named = {0};
  write_differences(p, shape, columns, &named);
  TRY(row_writer_rewind(&named));
  write_differences(p, shape, columns, &named);
  list->parts[list->count++].rows = named.rows;
  for (const tikho_penalty *term = p->penalty; term < p->penalty + p->penalty_terms; term++) {
    if (!term->L) continue;
    part *next = &list->parts[list->count++];
    if (term->L->storage == TIKHO_MATRIX_FREE)
      next->free = term;
    else
      TRY(agree(columns->comm, sparse_rows_copy(term->L, term->weight, &next->rows)));
  }
  return OK;
}

/* Appends the rows of `more`, and deals them out evenly in that order. */
static PetscErrorCode append_rows(MPI_Comm comm, sparse_rows *rows, sparse_rows *more)
{
  SCOPED(layout_destroy) layout *head = NULL;
  SCOPED(layout_destroy) layout *tail = NULL;
  SCOPED(layout_destroy) layout *all = NULL;
  TRY(layout_from_count(comm, rows->count, &head));
  TRY(layout_from_count(comm, more->count, &tail));
  TRY(layout_even(comm, head->size + tail->size, &all));
  const int64_t first = min64(all->first, head->size), count = min64(all->count, head->size - first);
  TRY(sparse_rows_fetch(comm, rows, first, count));
  TRY(sparse_rows_fetch(comm, more, all->first - first, all->count - count));

  TRY(sparse_rows_append(rows, more));
  sparse_rows_destroy(more);
  return OK;
}

/* ---- Scaling ---- */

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

/* The power of two nearest to the root mean square of the columns' norms. */
static PetscErrorCode find_scale(const part_list *list, const layout *columns, double *scale)
{
  double norm = 0;
  for (const part *t = list->parts; t < list->parts + list->count; t++)
    TRY(t->free ? add_probed_norm(t->free, &norm)
                : add_norm(columns->comm, t->rows.offsets[t->rows.count], t->rows.values, &norm));
  if (!isfinite(norm)) return refuse("the penalty holds a value that is not finite");
  if (norm == 0) return refuse("the penalty is zero everywhere");
  *scale = ldexp(1, ilogb(1.5 * (norm / sqrt((double)columns->size))));
  return OK;
}

PetscErrorCode penalty_create(const tikho_problem *p, const layout *columns, matrix **L, double *scale)
{
  int64_t shape[3];
  *L = NULL;
  *scale = p->penalty_terms ? 0 : 1;
  TRY(check_terms(p, columns->size, shape));
  if (!penalty_is_general(p)) {
    for (int t = 0; t < p->penalty_terms; t++) *scale = hypot(*scale, p->penalty[t].weight);
    return OK;
  }
  SCOPED(part_list_destroy) part_list list = {0};
  TRY(make_parts(p, shape, columns, &list));
  TRY(find_scale(&list, columns, scale));

  sparse_rows *rows = &list.parts[0].rows;
  SCRATCH(tikho_penalty, operators, list.count);
  int operator_count = 0;
  for (part *t = list.parts + 1; t < list.parts + list.count; t++)
    if (t->free)
      operators[operator_count++] = (tikho_penalty){.L = t->free->L, .weight = t->free->weight / *scale};
    else
      TRY(append_rows(columns->comm, rows, &t->rows));
  for (int64_t k = 0; k < rows->offsets[rows->count]; k++) rows->values[k] /= *scale;
  TRY(matrix_from_sparse_rows(columns->comm, rows, columns, columns->size, list.count > 1, L));
  return operator_count ? penalty_stack(L, operator_count, operators) : OK;
}
