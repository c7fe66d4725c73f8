/* Which forms serve a problem, and what they are given. */
#include "drivers/likelihood/evaluation.h"
#include "matrix/probes.h"
#include "matrix/sparse.h"
#include "plan/footprint.h"
#include "routes/dense/cost.h"
#include "routes/machine.h"

enum { DIAGONAL_PROBES = 8 };
static const double usual_steps = 8, usual_iterations = 300; /* of a search, and of one of its solves */
static const double worth_of_exactness = 3;                  /* in time, against probes */

/* Signs are exact for a diagonal term, and could cancel in any other. */
static PetscErrorCode measure_diagonals(quadratic_terms *t)
{
  TRY(block_create(t->M[0]->columns, t->count, &t->diagonals));
  for (int j = 0; j < t->count; j++) {
    const uint64_t stream = random_stream(0, "diagonals of terms");
    const probe_set probes = j && t->diagonal ? (probe_set){stream, random_sign, .count = 1}
                                              : (probe_set){stream, random_normal, .count = DIAGONAL_PROBES};
    EMPTY_BLOCK(squares);
    TRY(probe_squares(t->M[j], TRANSPOSED, NULL, probes, probes.count, &squares));
    block_copy_columns(&squares, 0, 1, &t->diagonals, j);
  }
  return OK;
}

static PetscErrorCode find_extents(const quadratic_terms *t, term_extent *extents)
{
  for (int64_t i = 0; i < t->diagonals.rows->count; i++) {
    const double *row = block_row(&t->diagonals, i);
    int touching = 0;
    for (int j = 1; j < t->count; j++) touching += row[j] > 0;
    for (int j = 1; j < t->count; j++) {
      extents[j].data += row[j] > 0 ? row[0] : 0;
      extents[j].own += row[j];
      extents[j].shared += row[j] > 0 && touching > 1;
    }
  }
  return sum_all(t->diagonals.rows->comm, 3 * (int64_t)t->count, (double *)extents);
}

/* What the planned sweep will make of A, if the equations can keep it. */
static compression_kind planned_compression(const equations *e, const plan *how)
{
  const tikho_outline *o = &how->spec.outline;
  if (!e->kept || !(how->route->offers & DIRECT)) return UNCOMPRESSED;
  if (how->route == &gram_route && !gram_unsuited(o)) return GRAM_MATRIX;
  return orthogonal_compression(o, &how->demand);
}

/* The posterior's form, or the dual one: the quickest that fits in memory, or the one that goes with a named
 * method. */
static PetscErrorCode choose_posterior(likelihood *l, const plan *how, double searches)
{
  const quadratic_terms *t = &l->terms;
  const tikho_outline *o = &how->spec.outline;
  const tikho_options *options = &how->spec.options;
  const double m = (double)o->m, n = (double)o->n;
  const double steps = usual_steps * searches, own_steps = usual_steps * ceil(searches / o->processes);
  const double by_probes = steps * (t->count + 2) * usual_iterations * machine_pass_seconds(o, 8);
  const bool dual = footprint_allows_dual_search(o, how->beside_fit);
  const double order = dual ? m : n, sharers = t->shared ? fmax(1, o->processes / 2.) : 1;
  const double reduction = matrix_has_entries(t->M[0])
                               ? m * n * order / machine.flops / o->processes
                               : order / 8 * (dual ? t->count / 2. : 1) * machine_pass_seconds(o, 8);
  double by_dense = reduction + own_steps * (t->diagonal ? 2 : 4) * pow(order, 3) / machine.flops / sharers;
  double allowed = worth_of_exactness * by_probes + 1;
  if (!dual && !footprint_allows_dense_search(o, how->beside_fit)) by_dense = INFINITY;
  if (!is_auto(options->method))
    allowed = !strcmp(options->method, "lsqr") || !strcmp(options->method, "partial") ? 0 : 1e30;

  const bool dense_is_best = by_dense < fmin(allowed, 0.1) && strcmp(options->method, "factor") != 0;
  const normal_cost limit = {ledger_allowance(how->beside_fit, FOR_COPIES),
                             fmin(fmax(by_dense, 1), allowed) / (3 * own_steps)};
  if (allowed > 0 && !dense_is_best && o->storage == TIKHO_SPARSE)
    TRY(sparse_form_create(t, true, limit, &l->posterior));
  l->whole = l->posterior || by_dense < allowed;
  if (l->posterior) return OK;
  if (l->whole && dual) return dual_create(t, l->monitor, &l->dual);
  return l->whole
             ? dense_form_create(t, true, l->monitor, &l->posterior)
             : probed_form_create(t, true, options->seed, options->max_iterations, l->monitor, &l->posterior);
}

static PetscErrorCode choose_prior(likelihood *l, const tikho_options *options)
{
  const quadratic_terms *t = &l->terms;
  if (t->diagonal) return diagonal_form_create(t, &l->prior);
  if (!l->whole)
    return probed_form_create(t, false, options->seed, options->max_iterations, l->monitor, &l->prior);
  if (!strcmp(l->posterior->name, "gram")) return dense_form_create(t, false, NULL, &l->prior);
  TRY(sparse_form_create(t, false, (normal_cost){INFINITY, INFINITY}, &l->prior));
  ENSURE(l->prior, "the penalty alone is harder to factor than with A");
  return OK;
}

static PetscErrorCode make_whole(likelihood *l)
{
  quadratic_terms *t = &l->terms;
  for (int j = 1; j < t->count; j++) {
    matrix *whole;
    TRY(matrix_regroup(t->M[j], PETSC_COMM_SELF, &whole));
    TRY(tikho_matrix_destroy(&t->M[j]));
    t->M[j] = whole;
  }
  block *blocks[] = {&t->diagonals, &l->images};
  for (int i = 0; i < LENGTH(blocks); i++) {
    EMPTY_BLOCK(whole);
    TRY(block_move(blocks[i], t->M[1]->columns, &whole));
    block_replace(blocks[i], &whole);
  }
  return OK;
}

PetscErrorCode likelihood_take_groups(const labels *groups, likelihood *l)
{
  SCRATCH_BLOCK(members, groups->index.rows, 1);
  l->terms.count = 1 + (int)groups->count;
  l->terms.diagonal = true;
  for (int g = 0; g < groups->count; g++) {
    for (int64_t i = 0; i < members.rows->count; i++) members.values[i] = label_index(groups, i) == g;
    TRY(matrix_from_diagonal(&members, &l->terms.M[1 + g]));
  }
  return OK;
}

PetscErrorCode likelihood_create(const equations *e, const plan *how, int64_t searches, monitor *m,
                                 likelihood *l)
{
  l->monitor = m;
  l->terms.e = e;
  l->terms.shared = searches == 1;
  l->terms.compression = e->A->rows->size < e->A->columns->size ? UNCOMPRESSED : planned_compression(e, how);
  l->terms.M[0] = matrix_share(e->A);
  EMPTY_BLOCK(targets);
  TRY(block_columns(&e->B, 0, e->targets, &targets));
  NEW(l->squares, e->targets);
  TRY(block_dots(&targets, &targets, l->squares));
  TRY(measure_diagonals(&l->terms));
  TRY(find_extents(&l->terms, l->extents));
  TRY(choose_posterior(l, how, (double)searches));
  l->method = l->dual ? "gram" : l->posterior->name;
  if (l->dual) {
    EVEN_LAYOUT(whole, PETSC_COMM_SELF, e->A->rows->size);
    return block_move(&targets, whole, &l->images);
  }
  TRY(matrix_product(e->A, TRANSPOSED, &targets, &l->images));
  TRY(choose_prior(l, &how->spec.options));
  return l->whole ? make_whole(l) : OK;
}

PetscErrorCode likelihood_leave_gram(const likelihood *l, const double *alphas)
{
  if (!l->dual || !l->terms.e->kept) return OK;
  EMPTY_BLOCK(G);
  EMPTY_BLOCK(factors);
  TRY(dual_gram(l, alphas, &G, &factors));
  return kept_take_wide_gram(l->terms.e->kept, &factors, &G);
}

PetscErrorCode likelihood_destroy(likelihood *l)
{
  TRY(form_destroy(&l->posterior));
  TRY(form_destroy(&l->prior));
  TRY(dual_destroy(&l->dual));
  for (int j = 0; j < l->terms.count; j++) TRY(tikho_matrix_destroy(&l->terms.M[j]));
  block_destroy(&l->terms.diagonals);
  block_destroy(&l->images);
  return PetscFree(l->squares);
}
