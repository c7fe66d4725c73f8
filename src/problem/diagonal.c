#include "problem/diagonal.h"

#include "problem/moments.h"

enum { MOST_ZEROS = 500 };              /* each takes a few dense columns, whatever the storage of A */
static const double widest_span = 1e16; /* of the entries, as for the columns of A */

/* The zeros of the diagonal, and whether any has a bound, which a covariate cannot. */
static PetscErrorCode count_zeros(const inputs *in, const block *d, int64_t *own, double *all, bool *bounded)
{
  double sums[2] = {0};
  for (int64_t j = 0; j < d->rows->count; j++) {
    if (d->values[j] != 0) continue;
    sums[0]++;
    sums[1] += in->lower.values && (isfinite(in->lower.values[j]) || isfinite(in->upper.values[j]));
  }
  *own = (int64_t)sums[0];
  TRY(sum_all(d->rows->comm, 2, sums));
  *all = sums[0];
  *bounded = sums[1] > 0;
  return OK;
}

/* Replaces the list by that of the zeros. */
static PetscErrorCode list_zeros(const block *d, int64_t own, index_list *list)
{
  COUNTED_LAYOUT(zeros, d->rows->comm, own);
  SCRATCH(double, numbers, zeros->size + 1);
  for (int64_t j = 0, k = zeros->first; j < d->rows->count; j++)
    if (d->values[j] == 0) numbers[k++] = (double)(d->rows->first + j);
  TRY(sum_all(zeros->comm, zeros->size, numbers));
  int64_t *indices;
  NEW(indices, zeros->size + 1);
  for (int64_t k = 0; k < zeros->size; k++) indices[k] = (int64_t)numbers[k];
  index_list_destroy(list);
  *list = (index_list){zeros->size, indices};
  return OK;
}

PetscErrorCode inputs_take_diagonal(const tikho_problem *p, inputs *in)
{
  const layout *columns = in->A->columns;
  const tikho_penalty *term = p->penalty;
  if (p->penalty_terms != 1 || !term || !penalty_is_vector(term, columns->size)) return OK;
  if (p->weight_axes && (p->weight_axes->automatic || p->weight_axes->count)) return OK;
  if (!(term->weight > 0 && isfinite(term->weight))) return OK;
  EMPTY_BLOCK(d);
  TRY(matrix_to_block(term->L, columns, &d));
  for (int64_t j = 0; j < columns->count; j++) d.values[j] = fabs(d.values[j]);
  index_list_fill(&in->unpenalised, 0, &d);

  double least, largest, zeros;
  int64_t own;
  bool bounded;
  TRY(positive_range(columns, d.values, &least, &largest));
  TRY(count_zeros(in, &d, &own, &zeros, &bounded));
  const bool too_many =
      zeros == (double)columns->size || zeros > (double)(in->unpenalised.count + MOST_ZEROS);
  if (bounded || too_many || largest > widest_span * least || least < SMALLEST_VALUE) return OK;
  TRY(list_zeros(&d, own, &in->unpenalised));
  const double scale = ldexp(1, ilogb(largest));
  block_scale(&d, 1 / scale);
  index_list_fill(&in->unpenalised, 1, &d);
  block_replace(&in->diagonal, &d);
  in->penalty_scale = term->weight * scale;
  return OK;
}
