/* Gathers the terms on each process, and analyses their pattern within a limit on the cost. */
#include "routes/factor/normal_parts.h"

/* What the factor of a map or an image costs, as a multiple of the entries of K. */
static const double usual_fill = 6;

static const matrix *sparse_part(const equations *e)
{
  return e->uncentred ? e->uncentred : e->A;
}

static PetscErrorCode identity_rows(int64_t n, sparse_rows *out)
{
  TRY(sparse_rows_create(n, n, out));
  for (int32_t j = 0; j < n; j++) {
    out->offsets[j + 1] = j + 1;
    out->columns[j] = j;
    out->values[j] = 1;
  }
  return OK;
}

/* All the rows of M, sorted, on every process. */
static PetscErrorCode whole_rows(const matrix *M, sparse_rows *out)
{
  TRY(sparse_rows_copy(M, 1, out));
  if (M->rows->processes > 1) TRY(sparse_rows_fetch(matrix_comm(M), out, 0, M->rows->size));
  return sparse_rows_sort(out);
}

/* Sets *fits to false as soon as the limit is sure to be passed; or is likely to be, where the time of the
 * analysis itself counts. */
static PetscErrorCode analyse(sparse_rows *rows, factor_sizes sizes, normal_work work, normal_cost limit,
                              normal_equations *N, bool *fits)
{
  parts *p = N->parts;
  const int64_t n = N->columns->size;
  const double fill = work.analyses > 0 && isfinite(limit.seconds) ? usual_fill : 1;
  const gram_limits most = {factor_most_grams(sizes, 1, work, limit),
                            factor_most_grams(sizes, fill, work, limit)};
  TRY(gram_create(n, p->terms, rows, most, &p->gram, fits));
  if (!*fits) return OK;
  sizes.grams = (double)p->gram.pattern.offsets[n];
  TRY(analysis_create(&p->gram.pattern, factor_most_entries(sizes, work, limit), &p->analysis, fits));
  if (!*fits) return OK;
  sizes.entries = (double)p->analysis.entries;
  sizes.flops = p->analysis.flops;
  N->cost = factor_cost(&sizes, (normal_work){.factorisations = 1});
  N->solve_seconds = factor_cost(&sizes, (normal_work){.solves = 1}).seconds;
  *fits = factor_is_within(&sizes, work, limit);
  for (int t = 0; *fits && t < p->terms; t++)
    TRY(matrix_from_sparse_rows(PETSC_COMM_SELF, &rows[t], N->columns, n, false, &p->M[t]));
  return OK;
}

static PetscErrorCode find_places(parts *p)
{
  const lower_pattern *K = &p->gram.pattern;
  NEW(p->places, K->offsets[K->n]);
  for (int64_t i = 0; i < K->n; i++)
    for (int64_t k = K->offsets[i]; k < K->offsets[i + 1]; k++)
      p->places[k] = analysis_place(&p->analysis, i, K->columns[k]);
  return OK;
}

static PetscErrorCode create(const equations *e, int penalties, const matrix *const *L, normal_work work,
                             normal_cost limit, normal_equations **out)
{
  const matrix *S = sparse_part(e);
  const tikho_outline outline = matrix_outline(S);
  const int64_t m = outline.m, n = outline.n;
  bool fits = matrix_has_sparse_rows(S) && !e->reflectors.values;
  factor_sizes sizes = factor_least_sizes(&outline, e->eliminated);
  for (int j = 0; j < penalties; j++) {
    fits &= !L[j] || matrix_has_sparse_rows(L[j]);
    factor_add_term(&sizes, L[j] ? L[j]->rows->size : n, L[j] ? L[j]->nonzeros : n);
  }
  *out = NULL;
  fits &= factor_is_within(&sizes, work, limit);
  TRY(broadcast_bytes(matrix_comm(S), &fits, sizeof fits));
  if (!fits) return OK;

  NEW(*out, 1);
  normal_equations *N = *out;
  NEW(N->parts, 1);
  parts *p = N->parts;
  p->terms = penalties + 1;
  NEW(p->M, p->terms);
  NEW(p->weights, p->terms);
  TRY(layout_even(PETSC_COMM_SELF, m, &N->rows));
  TRY(layout_even(PETSC_COMM_SELF, n, &N->columns));
  SCRATCH(sparse_rows, rows, p->terms);
  TRY(whole_rows(S, &rows[0]));
  for (int j = 0; j < penalties; j++)
    TRY(L[j] ? whole_rows(L[j], &rows[j + 1]) : identity_rows(n, &rows[j + 1]));
  TRY(analyse(rows, sizes, work, limit, N, &fits));
  for (int t = 0; t < p->terms; t++) sparse_rows_destroy(&rows[t]);
  double too_large = !fits;
  TRY(reduce_all(matrix_comm(S), MPI_MAX, 1, &too_large));
  if (too_large > 0) return normal_destroy(out);
  TRY(find_places(p));
  p->whole.unpenalised = e->unpenalised;
  if (e->unpenalised.count) TRY(block_move(&e->dependence, N->columns, &p->whole.dependence));
  if (!e->eliminated) return OK;
  TRY(block_move(&e->basis, N->rows, &p->Q));
  return matrix_product(p->M[0], TRANSPOSED, &p->Q, &p->U);
}

PetscErrorCode normal_create(const equations *e, int penalties, const matrix *const *L, normal_cost limit,
                             normal_equations **out)
{
  return create(e, penalties, L, (normal_work){.factorisations = 1}, limit, out);
}

PetscErrorCode normal_create_for(const equations *e, normal_work work, normal_cost limit,
                                 normal_equations **out)
{
  return create(e, 1, (const matrix *[]){e->L}, work, limit, out);
}

PetscErrorCode normal_destroy(normal_equations **N)
{
  if (!*N) return OK;
  parts *p = (*N)->parts;
  for (int t = 0; t < p->terms; t++) TRY(tikho_matrix_destroy(&p->M[t]));
  block *blocks[] = {&p->Q, &p->U, &p->W, &p->V, &p->border, &p->whole.dependence};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  gram_destroy(&p->gram);
  analysis_destroy(&p->analysis);
  FREE(p->M);
  FREE(p->weights);
  FREE(p->places);
  FREE(p->F);
  FREE(p->Z);
  FREE(p);
  layout_destroy(&(*N)->rows);
  layout_destroy(&(*N)->columns);
  return PetscFree(*N);
}
