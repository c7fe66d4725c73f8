/* A parametric bootstrap (Efron, 1979). Solutions are linear in b, so columns of unit noise were solved with
 * the targets, and are scaled now that the noise level is known. Under bounds those sums are only starts. */
#include "drivers/drivers.h"
#include "problem/covariates.h"

/* out(:, j) = from(:, 0) + level from(:, first + j) */
static void perturb(const block *from, int64_t first, double level, block *out)
{
  for (int64_t i = 0; i < from->rows->count; i++)
    for (int64_t j = 0; j < out->width; j++)
      block_row(out, i)[j] = block_row(from, i)[0] + level * block_row(from, i)[first + j];
}

static void sample_deviations(const block *members, block *out)
{
  for (int64_t i = 0; i < members->rows->count; i++) {
    const double *x = block_row(members, i), count = (double)members->width;
    double mean = 0, square = 0;
    for (int64_t j = 0; j < members->width; j++) mean += x[j] / count;
    for (int64_t j = 0; j < members->width; j++) square += (x[j] - mean) * (x[j] - mean);
    out->values[i] = sqrt(square / (count - 1));
  }
}

PetscErrorCode ensemble_create(core *c, const tikho_choice *choice, block *members, block *deviation,
                               bool *converged)
{
  const problem *p = c->problem;
  const int64_t first = problem_first_noise_column(p), count = c->plan.spec.options.ensemble;
  const double level = choice->noise_std / p->data_scale;
  SCRATCH_SOLUTIONS(terms, c, count + 1); /* the first target's, and then those of the noise */
  for (int64_t j = 0; j <= count; j++) {
    terms.targets[j] = j ? first + j - 1 : 0;
    terms.points[j] = core_point(c, choice->point);
  }
  SCOPED(section_close) section kept = {0};
  TRY(core_expand(c, &terms, &kept));
  if (!is_bounded(c)) TRY(core_verify(c, &terms));

  SCRATCH_SOLUTIONS(refits, c, count);
  perturb(&terms.X, 1, level, &refits.X);
  for (int64_t j = 0; j < count; j++) {
    refits.targets[j] = j;
    refits.points[j] = terms.points[0];
    refits.converged[j] = terms.converged[j + 1];
  }
  if (is_bounded(c)) {
    SCRATCH_BLOCK(noisy, p->e.B.rows, count);
    perturb(&p->e.B, first, level, &noisy);
    refits.B = &noisy;
    refits.expanded = true;
    TRY(solve_within_bounds(c, &refits, NULL));
  }
  *converged = true;
  for (int64_t j = 0; j < count; j++) *converged &= refits.converged[j];
  SCRATCH(int64_t, first_target, count);
  TRY(problem_leave(p, first_target, true, &refits.X));
  covariates_add_noise(p, level, &refits.X);
  block_replace(members, &refits.X);
  TRY(block_create(members->rows, 1, deviation));
  sample_deviations(members, deviation);
  return OK;
}
