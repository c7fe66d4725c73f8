/* What the rule decay has learnt about a target, beyond its alpha.
 *
 * Coefficient i of the data is sigma_i x_i plus noise of variance S^2 c_i, where c is the colour. A prior
 * variance g^2 for each x_i suits alpha if alpha g^2 = S^2 c at the edge of the filter. The residual then has
 * the expected square S^2 sum (1 - f_i) c_i.
 *
 * The rule expects the x_i to fall with sigma, and so takes a larger alpha than that if they do not. The
 * directions that the filter discards are then likely to be as large as those that it keeps. */
#include "drivers/drivers.h"

/* The log likelihood by which falling coefficients must beat level ones. Set by bench/error_bars.py. */
static const double evidence_of_decay = 1;

/* A fit without bands has its probes: the step of one across alpha is the edge of the filter. */
static PetscErrorCode colours_along_paths(const core *c, double alpha, int k, noise_colours *out)
{
  const matrix *A = c->problem->e.A;
  const tikho_point points[] = {{1.8 * alpha, TIKHO_UNSET, TIKHO_UNSET},
                                {alpha / 1.8, TIKHO_UNSET, TIKHO_UNSET}};
  *out = (noise_colours){0};
  for (int probe = 0; probe < PATH_PROBES; probe++) {
    SCRATCH_BLOCK(z, A->rows, 1);
    SCRATCH_BLOCK(X, A->columns, 2);
    EMPTY_BLOCK(Y);
    TRY(c->fit->methods->path(c->fit, -1 - probe, 2, points, &z, &X));
    TRY(matrix_product(A, PLAIN, &X, &Y));
    for (int64_t i = 0; i < Y.rows->count; i++) {
      double *pair = block_row(&Y, i);
      const double step = pair[1] - pair[0];
      pair[1] = z.values[i] - pair[0];
      pair[0] = step;
    }
    colouring both = {0};
    both.colour[0][k] = both.colour[1][k] = 1;
    TRY(colouring_measure_bands(&both, 0, &Y));
    out->edge += both.colour[0][k] / PATH_PROBES;
    out->residual += both.colour[1][k] / PATH_PROBES;
  }
  return broadcast_bytes(c->fit->comm, out, sizeof *out);
}

PetscErrorCode noise_colours_of(core *c, int64_t target, const tikho_choice *choice, noise_colours *out)
{
  fit *f = c->fit;
  *out = (noise_colours){1, 1};
  if (!(choice->noise_correlation > 0)) return OK;
  const tikho_point point = core_point(c, choice->point);
  const int k = correlation_index(choice->noise_correlation);
  if (!fit_offers(f, COLOURS)) return fit_offers(f, PATHS) ? colours_along_paths(c, point.alpha, k, out) : OK;
  const colouring *colours;
  spectrum s;
  TRY(f->methods->colours(f, &colours));
  TRY(f->methods->describe(f, target, 1, &s));
  double outside = (double)(f->freedom - f->unpenalised), left[2] = {0},
         edge[2] = {0}; /* sums, and weights */
  for (int64_t i = 0; i < trace_term_count(&s); i++) {
    const trace_term term = trace_term_at(&s, i);
    const filter share = filter_at(point, i, term.sigma, s.sigma[0]);
    const double colour = colouring_of_term(colours, &s, k, i);
    outside -= term.weight;
    left[0] += term.weight * share.left * colour;
    left[1] += term.weight * share.left;
    edge[0] += term.weight * share.left * share.kept * colour;
    edge[1] += term.weight * share.left * share.kept;
  }
  left[0] += fmax(0, outside) * colours->colour[colours->bands][k];
  left[1] += fmax(0, outside);
  if (left[1] > 0) out->residual = left[0] / left[1];
  if (edge[1] > 0) out->edge = edge[0] / edge[1];
  return broadcast_bytes(f->comm, out, sizeof *out);
}

/* The variance of the coefficients that the filter keeps, or 0 if a variance in proportion to sigma explains
 * them better than a level one. Dividing by dof - 2 gives the posterior mean, under Jeffreys's prior. */
static double level_variance(const spectrum *s, tikho_point point)
{
  double dof = 0, log_det = 0, level = 0, falling = 0;
  for (int64_t i = 0; i < trace_term_count(s); i++) {
    const trace_term term = trace_term_at(s, i);
    if (term.sigma == 0) continue;
    const double kept = term.weight * filter_at(point, i, term.sigma, s->sigma[0]).kept;
    dof += kept;
    log_det += kept * log(term.sigma);
  }
  for (int64_t i = 0; i < s->count; i++) {
    const double x = spectrum_coordinate(s, 0, point, i);
    level += x * x;
    falling += x * x / s->sigma[i];
  }
  const double evidence = -0.5 * (dof * log(falling / level) + log_det);
  return evidence < evidence_of_decay ? level / fmax(1, dof - 2) : 0;
}

PetscErrorCode error_model_of(core *c, int64_t target, const tikho_choice *choice, bool by_decay,
                              error_model *out)
{
  noise_colours colours;
  TRY(noise_colours_of(c, target, choice, &colours));
  *out = (error_model){fmax(0, choice->noise_correlation), .prior_factor = colours.edge};
  const tikho_point point = core_point(c, choice->point);
  const double noise = choice->noise_std / c->problem->data_scale;
  if (!by_decay || !fit_offers(c->fit, SPECTRUM) || !(noise > 0)) return OK;
  spectrum s;
  TRY(c->fit->methods->describe(c->fit, target, 1, &s));
  const double variance = level_variance(&s, point) / (noise * noise);
  out->prior_factor = fmax(out->prior_factor, point.alpha * variance);
  if (point.alpha == 0) out->unseen_variance = variance;
  return broadcast_bytes(c->fit->comm, out, sizeof *out);
}
