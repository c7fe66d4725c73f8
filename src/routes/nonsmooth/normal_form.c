#include "routes/nonsmooth/normal_form.h"

#include "linalg/lapack.h"

enum { PANEL_ROWS = 256 };

/* Every process takes as many panels, so that all can poll. */
static PetscErrorCode gram_of_rows(const matrix *M, monitor *m, double *G)
{
  const int64_t n = M->columns->size, most = layout_largest_share(M->rows);
  const int64_t panel = max64(PANEL_ROWS, CACHED_DOUBLES / n);
  SCRATCH(double, buffer, (size_t)(panel * n));
  for (int64_t first = 0; first < most; first += panel) {
    const int64_t count = min64(panel, M->rows->count - first);
    const double *rows = NULL;
    TRY(agree(matrix_comm(M), count > 0 ? matrix_get_rows(M, first, count, buffer, &rows) : OK));
    if (count > 0) gram_add(count, (int)n, rows, G);
    TRY(monitor_poll(m, 0, NAN));
  }
  gram_mirror((int)n, G);
  return OK;
}

/* Each process sets the rows of its own unknowns. */
static PetscErrorCode gram_of_products(const matrix *M, monitor *m, double *G)
{
  const layout *columns = M->columns;
  const int64_t n = columns->size;
  for (int64_t first = 0; first < n; first += SPARSE_LANES) {
    const int64_t width = min64(SPARSE_LANES, n - first);
    EMPTY_BLOCK(units);
    SCRATCH_BLOCK(images, M->rows, width);
    SCRATCH_BLOCK(part, columns, width);
    TRY(block_identity(columns, first, width, &units));
    TRY(normal_product(M, &units, &images, &part, (double[SPARSE_LANES]){0}));
    for (int64_t j = 0; j < columns->count; j++)
      TRY(PetscArraycpy(G + (columns->first + j) * n + first, block_row(&part, j), width));
    TRY(monitor_poll(m, 0, NAN));
  }
  return OK;
}

/* Rows are centred entry by entry, which loses fewer digits than a product does. They are passed over only
 * where they are mostly zeros. */
static PetscErrorCode make_gram(const matrix *M, monitor *m, double **G)
{
  const int64_t n = M->columns->size;
  const bool by_rows = matrix_has_entries(M) && (storage_is_dense(M->storage) || n <= PANEL_ROWS);
  NEW(*G, n * n);
  TRY(by_rows ? gram_of_rows(M, m, *G) : gram_of_products(M, m, *G));
  return sum_all(matrix_comm(M), n * n, *G);
}

/* The positive entry of a row of D gives its next unknown and its weight. */
static void note_difference(void *context, int64_t row, int64_t count, const int64_t *columns,
                            const double *values)
{
  double *pair = block_row(context, row);
  for (int64_t k = 0; k < count; k++)
    if (values[k] > 0) memcpy(pair, (double[]){(double)columns[k], values[k]}, 2 * sizeof *pair);
}

static PetscErrorCode gather_differences(const matrix *D, difference **out)
{
  const int64_t count = D->rows->size;
  SCRATCH_BLOCK(own, D->rows, 2);
  SCRATCH(double, pairs, 2 * count);
  TRY(matrix_visit_rows(D, note_difference, &own));
  TRY(block_gather(&own, 0, count, pairs));
  NEW(*out, count);
  for (int64_t i = 0; i < count; i++) (*out)[i] = (difference){(int64_t)pairs[2 * i], pairs[2 * i + 1]};
  return OK;
}

PetscErrorCode normal_form_create(const equations *e, monitor *m, normal_form *f)
{
  const int64_t n = e->A->columns->size;
  *f = (normal_form){.all = unknowns_of(e)};
  TRY(make_gram(e->A, m, &f->gram));
  if (e->L) TRY(make_gram(e->L, m, &f->penalty));
  if (e->nonsmooth.D) TRY(gather_differences(e->nonsmooth.D, &f->differences));
  for (int64_t j = 0; j < n; j++) f->typical += f->gram[j * n + j] / (double)n;
  if (f->typical == 0) f->typical = 1;

  const block *own[] = {&e->lower, &e->upper, &e->column_norms};
  NEW(f->vectors, LENGTH(own) * n);
  for (int i = 0; i < LENGTH(own); i++) TRY(block_gather(own[i], 0, n, f->vectors + i * n));
  f->all.comm = PETSC_COMM_SELF;
  f->all.count = n;
  f->all.lower = f->vectors;
  f->all.upper = f->vectors + n;
  f->all.column_norms = f->vectors + 2 * n;
  return OK;
}

void normal_form_destroy(normal_form *f)
{
  void *arrays[] = {&f->gram, &f->penalty, &f->differences, &f->vectors};
  for (int i = 0; i < LENGTH(arrays); i++) free_scratch(arrays[i]);
}
