/* One more vector of white noise z is bidiagonalised by itself. With F = alpha (A A^T + alpha)^-1, the filter
 * (4 F (I - F))^p passes the singular values near sqrt(alpha), so it projects z on a band. At alpha = 0, F
 * projects it outside the spectrum. Each projection is a combination of the left Lanczos vectors. */
#include "routes/lsqr/colours.h"

#include "routes/colours.h"

enum {
  SHARPNESS = 16, /* p: the band has a deviation of 1 / (2 sqrt(p)) in log sigma */
  BAND_BATCH = 8,
  TARGET_BATCH = 8,
};

typedef struct {
  const equations *e;
  colour_budget budget;
  golub_kahan g;
  krylov_basis left; /* the latest vectors, */
  int64_t room;      /* up to this many */
} probe;

static void probe_destroy(probe *p)
{
  golub_kahan_destroy(&p->g);
  basis_drop(&p->left);
}

/* Runs the bidiagonalisation from its start. If Y is given, it takes its combinations of the vectors as they
 * pass: a second run repeats the arithmetic of the first, and so has the same vectors. */
static PetscErrorCode run(probe *p, const double *coefficients, block *Y)
{
  const int64_t length = p->budget.steps + 1;
  probe_destroy(p);
  EMPTY_BLOCK(z);
  TRY(colours_draw_noise(p->e, 1, &z));
  TRY(golub_kahan_start(p->e->A, NULL, &z, &p->g));
  for (int64_t done = 1; done <= length; done++) {
    if (done > 1) TRY(golub_kahan_step(&p->g));
    if (done % POLL_STEPS == 0) TRY(poll_fraction(p->budget.monitor, NAN));
    if (!Y && p->room < length) continue;
    TRY(basis_extend(&p->left, p->g.U.rows, 1));
    add_multiple(p->g.U.rows->count, quotient(1, p->g.columns[0].u_scale), p->g.U.values,
                 basis_last(&p->left)->values);
    if (!Y || (p->left.count < p->room && done < length)) continue;
    TRY(basis_add_combinations(&p->left, 0, coefficients + done - p->left.count, length, Y));
    basis_drop(&p->left);
  }
  return OK;
}

static PetscErrorCode combine(probe *p, const double *coefficients, block *Y)
{
  return p->left.count ? basis_add_combinations(&p->left, 0, coefficients, p->left.count, Y)
                       : run(p, coefficients, Y);
}

/* A row of coefficients for each band, and then one for the outside. */
static PetscErrorCode find_filters(bidiagonal l, double rounding, const colouring *c, double *coefficients)
{
  const int64_t length = l.steps + 1;
  SCRATCH(double, below, length);
  SCRATCH(double, work, length);
  for (int j = 0; j <= c->bands; j++) coefficients[j * length] = 1;
  for (int j = 0; j < c->bands; j++) {
    double *y = coefficients + j * length;
    for (int round = 0; round < SHARPNESS; round++) {
      damped_filter(l, c->centre[j] * c->centre[j], y, work);
      TRY(PetscArraycpy(below, y, length));
      damped_filter(l, c->centre[j] * c->centre[j], below, work);
      for (int64_t k = 0; k < length; k++) y[k] = 4 * (y[k] - below[k]);
    }
  }
  damped_filter(l, rounding * rounding, coefficients + c->bands * length, work);
  return OK;
}

PetscErrorCode lsqr_measure_colours(const equations *e, double rounding, colour_budget budget, colouring *c)
{
  const layout *rows = e->A->rows;
  const int64_t length = budget.steps + 1;
  const int64_t vectors =
      (int64_t)fmax(COLOUR_VECTORS, fmin(1e9, budget.bytes / 8 / (double)layout_largest_share(rows)));
  const int64_t batch = vectors >= length + BAND_BATCH ? BAND_BATCH : vectors - COLOUR_VECTORS / 2;
  SCOPED(probe_destroy) probe p = {e, budget, .room = vectors - batch};
  SCRATCH(double, coefficients, (c->bands + 1) * length);
  TRY(run(&p, NULL, NULL));
  TRY(find_filters(golub_kahan_bidiagonal(&p.g, 0), rounding, c, coefficients));
  for (int first = 0; first < c->bands; first += (int)batch) {
    SCRATCH_BLOCK(Y, rows, min64(batch, c->bands - first));
    TRY(combine(&p, coefficients + first * length, &Y));
    TRY(colouring_measure_bands(c, first, &Y));
  }
  SCRATCH_BLOCK(outside, rows, 1);
  TRY(combine(&p, coefficients + c->bands * length, &outside));
  return colouring_measure_outside(c, &outside);
}

PetscErrorCode lsqr_outside_lags(const equations *e, const expansion *s, int64_t first, int64_t count,
                                 double *lags)
{
  for (int64_t done = 0; done < count; done += TARGET_BATCH) {
    int64_t targets[TARGET_BATCH];
    tikho_point points[TARGET_BATCH];
    double known[TARGET_BATCH];
    bool converged[TARGET_BATCH];
    const selection wanted = {min64(TARGET_BATCH, count - done), targets, points};
    for (int64_t j = 0; j < wanted.count; j++) {
      targets[j] = first + done + j;
      points[j] = (tikho_point){0, TIKHO_UNSET, TIKHO_UNSET};
      const damped least_squares = damped_replay(golub_kahan_bidiagonal(s->g, targets[j]), 0, s->stop);
      known[j] = damped_residual(&least_squares);
    }
    SCRATCH_BLOCK(X, e->A->columns, wanted.count);
    EMPTY_BLOCK(fitted);
    TRY(expansion_expand(s, &wanted, &X, converged));
    TRY(matrix_product(e->A, PLAIN, &X, &fitted));
    TRY(colours_residual_lags(e, first + done, known, &fitted, lags + done));
  }
  return OK;
}
