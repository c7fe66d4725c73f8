#include "plan/footprint.h"

#include "routes/bounds.h"
#include "routes/stacked/stacked_matrix.h"
#include "validate/folds.h"

/* The vectors of one solution while it is formed and checked. */
static double solution_bytes(const tikho_outline *o)
{
  return sizeof(double) * (2 * (double)o->m + 4 * (double)o->n) / o->processes;
}

int64_t footprint_batch(const tikho_outline *o, ledger memory)
{
  const int64_t ample = max64(4, min64(4096, (1 << 22) / ((o->m + o->n) / o->processes + 1)));
  return (int64_t)fmax(1, fmin((double)ample, ledger_allowance(memory, FOR_WIDE_BLOCKS) / solution_bytes(o)));
}

/* What a set of equations keeps for its covariates: their basis with and without the weights, and the
 * loadings of A, which each process has whole if A has entries. */
static double covariate_bytes(const tikho_outline *o)
{
  const double m = (double)o->m, n = (double)o->n, count = (double)outline_eliminated(o);
  return 8 * count * ((2 * m + n) / o->processes + (o->storage == TIKHO_MATRIX_FREE ? 0 : n) + count);
}

double footprint_of_data(const specification *s, const demand *d)
{
  const tikho_outline *o = &s->outline;
  const double m = (double)o->m, n = (double)o->n, targets = (double)o->targets,
               members = (double)noise_columns(&s->options);
  const double vectors = m * (4 * targets + members + 2) +
                         n * ((d->uncertainty ? 7 : 1) * targets + 2 * members + 2) +
                         (2 * m + n) * (double)o->covariates;
  const double swept = s->options.all_targets ? targets : fmin(targets, 100);
  return o->whitening_bytes + covariate_bytes(o) + (matrix_stored_bytes(o) + 8 * vectors) / o->processes +
         8 * (double)d->points * (12 * swept + 20) + (o->storage == TIKHO_MATRIX_FREE ? 0 : 16 * n);
}

/* Above a small share of A for each process, a reduction no longer waits on messages, and groups gain
 * nothing. */
int64_t footprint_fold_groups(const tikho_outline *o, int64_t count, ledger memory)
{
  const int64_t groups = min64(count, o->processes);
  const double side = (double)min64(o->m, o->n);
  const double share = (double)(o->storage == TIKHO_DENSE ? o->m * o->n : o->nonzeros) / o->processes;
  const double bytes = 16 * (double)groups * (share + side * side / o->processes);
  const bool copyable =
      !o->penalty && !o->nonsmooth && (o->storage == TIKHO_DENSE || o->storage == TIKHO_SPARSE);
  return copyable && share < 2e6 && bytes < ledger_allowance(memory, FOR_COPIES) ? groups : 1;
}

/* A batch of solutions and their residuals, and the sums of the errors. */
static double prediction_bytes(const tikho_outline *o, const demand *d)
{
  const double pairs = (double)o->targets * (double)d->points;
  return fmin(pairs, (double)footprint_batch(o, d->memory)) * solution_bytes(o) / 2 + 32 * pairs;
}

/* A fold has its own B, weights and fit. Groups are formed only where there is room for theirs. */
static double fold_bytes(const specification *s, const demand *d, const route_cost *fit_cost)
{
  const tikho_outline *o = &s->outline;
  const double fold = fit_cost->bytes + covariate_bytes(o) + prediction_bytes(o, d) +
                      8 * (double)(o->m * (o->targets + 4)) / o->processes;
  const int64_t groups =
      footprint_fold_groups(o, s->options.folds ? s->options.folds : DEFAULT_FOLDS, d->memory);
  const double apart = (double)groups * (fold + matrix_stored_bytes(o) / o->processes);
  return groups > 1 ? fmax(fold, fmin(apart, ledger_spare(d->memory))) : fold;
}

/* The filters, their products with the coefficients, and a panel of U. Uneven sizes take copies of U.
 * Without U, there are three blocks of sampled rows, and a panel of the basis. */
static double leave_one_out_bytes(const specification *s, const demand *d, const route_cost *fit_cost)
{
  const tikho_outline *o = &s->outline;
  if (fit_cost->iterations > 0 && !d->truncation)
    return 8 * 64 * (4 * fmin((double)o->m, 4096) / o->processes + fmin(fit_cost->iterations, 1000));
  const double rank = fmin((double)min64(o->m, o->n),
                           fit_cost->iterations > 0 ? fit_cost->iterations : INFINITY),
               points = fmin((double)d->points, 2048);
  const double copies =
      2 * (size_range_exceeds(&s->range, UNEVEN) + size_range_exceeds(&s->range, UNEVEN * UNEVEN));
  return 8 * rank *
         (3 * points + fmin(points * (double)o->targets, 576) + 192 + copies * (double)o->m / o->processes);
}

/* The larger of the solve and its check. Without a rule, every point is solved. */
static double bounds_bytes(const specification *s, const demand *d)
{
  const tikho_outline *o = &s->outline;
  const tikho_axis *alphas = &s->grid.alpha;
  const int64_t batch = footprint_batch(o, d->memory);
  const int64_t path = strcmp(s->options.rule, "none") ? 0 : min64(batch, o->targets * d->points);
  bounded_sizes sizes = {*o, max64(path, max64(o->targets, s->options.ensemble)),
                         .penalised = !alphas->count};
  for (int64_t i = 0; i < alphas->count; i++) sizes.penalised |= alphas->values[i] > 0;
  const double check = (double)min64(sizes.pairs, batch) * solution_bytes(o);
  const double
      descent = /* the unbounded and the last solutions, and the next with their residuals and moves */
      specification_chooses_within_bounds(s) ? 8 * (double)(o->targets * (o->m + 3 * o->n)) / o->processes
                                             : 0;
  return descent + fmax(bounded_bytes(sizes, d), check);
}

/* Solves on the stacked matrix, after an iteration: the samples of error bars, or a refinement of solutions
 * that plain LSQR cannot vouch for. */
static double stacked_solve_bytes(const specification *s, const demand *d)
{
  const tikho_outline *o = &s->outline;
  const bool uneven = size_range_exceeds(&s->range, PLAIN_SPAN) && !d->truncation;
  if (!d->uncertainty && !uneven) return 0;
  const int64_t count = d->uncertainty ? MAX_STACKED_WIDTH : o->targets + s->options.ensemble;
  return stacked_cost_of(o, d->memory, uneven, count).bytes;
}

/* The noise while it is drawn, or a batch of the members' solutions. */
static double ensemble_bytes(const tikho_outline *o, const demand *d, int64_t members)
{
  return fmax(8 * (double)(members * o->m) / o->processes,
              (double)min64(members, footprint_batch(o, d->memory)) * solution_bytes(o));
}

/* A^T A, and the factors of the posterior and the prior; the terms; and A^T B. */
static double dense_search_bytes(const tikho_outline *o)
{
  const double n = (double)o->n;
  return 8 * n * (3 * n + (double)o->targets + 4 * o->chosen_weights + 512) +
         12 * (double)o->penalty_nonzeros;
}

bool footprint_allows_dense_search(const tikho_outline *o, ledger memory)
{
  return dense_search_bytes(o) <= ledger_allowance(memory, FOR_COPIES);
}

/* A kernel for each group, and an inverse with its copy in tiles; B; and a slab of A's transpose. */
static double dual_search_bytes(const tikho_outline *o)
{
  const double m = (double)o->m, share = ceil((double)o->n / o->processes);
  const double slab = fmin(share * m, fmax(1 << 22, share * m / 5));
  return 8 * (m * ((double)(o->column_groups + 2) * m + 2 * (double)o->targets + 512) + slab);
}

bool footprint_allows_dual_search(const tikho_outline *o, ledger memory)
{
  return o->column_groups && o->m < o->n && dual_search_bytes(o) <= ledger_allowance(memory, FOR_COPIES);
}

double footprint_of_kept_compression(const specification *s)
{
  const tikho_outline *o = &s->outline;
  const double side = (double)min64(o->m, o->n), sides = (double)(o->targets + noise_columns(&s->options));
  const bool kept = (o->chosen_weights || o->weight_nodes) && !specification_has_own_alphas(s);
  return kept ? 8 * side * ((o->column_groups ? 2 : 1) * side + sides) / o->processes : 0;
}

/* The search for the weights has its own terms and B, and a batch of vectors for its solves. */
static double weights_bytes(const tikho_outline *o, ledger memory)
{
  const double map = 2 * 8 * 24 * 100 * (double)o->weight_nodes;
  if (!o->chosen_weights) return map;
  const double m = (double)o->m, n = (double)o->n, targets = (double)o->targets;
  const double width = fmax(8, fmin(64, targets * (o->chosen_weights + 1)));
  const double vectors = (2 * m + 3 * n) * targets + width * (m + 8 * n + (double)o->penalty_rows);
  return map + (8 * vectors + 12 * (double)o->penalty_nonzeros) / o->processes +
         (footprint_allows_dual_search(o, memory)    ? dual_search_bytes(o)
          : footprint_allows_dense_search(o, memory) ? dense_search_bytes(o)
                                                     : 0);
}

double footprint_of_drivers(const specification *s, const demand *d, const route_cost *fit_cost)
{
  const double scoring = d->quantities & SET(CV)        ? fold_bytes(s, d, fit_cost)
                         : d->quantities & SET(HOLDOUT) ? prediction_bytes(&s->outline, d)
                         : d->quantities & SET(LOO)     ? leave_one_out_bytes(s, d, fit_cost)
                                                        : 0;
  /* The data's own terms cover the check of one solution. */
  const int64_t checked = min64(s->outline.targets, footprint_batch(&s->outline, d->memory));
  const double solving =
      s->outline.bounds ? bounds_bytes(s, d) : (double)(checked - 1) * solution_bytes(&s->outline) / 2;
  const double stacked = fit_cost->iterations > 0 ? stacked_solve_bytes(s, d) - fit_cost->reusable : 0;
  /* The probes of the noise, their fits, and four blocks of their residuals. */
  const double estimating =
      estimates_noise_model(&s->options) ? 3 * (NOISE_PROBES + 1) * solution_bytes(&s->outline) : 0;
  /* A step of the loss l1 has its own fit, beside the state of the iteration. */
  const double vectors = (double)(16 * s->outline.m + 8 * s->outline.n) / s->outline.processes;
  const double step = has_absolute_loss(&s->options) ? fit_cost->bytes + 8 * vectors : 0;
  return step + fmax(fmax(fmax(scoring, estimating), fmax(solving, weights_bytes(&s->outline, d->memory))),
                     fmax(stacked, ensemble_bytes(&s->outline, d, s->options.ensemble)));
}
