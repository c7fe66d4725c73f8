/* Refitting without row i changes its residual to r_i / (1 - h_i), where h_i is its leverage (Allen, 1974).
 * With g = 1 - f,
 *
 *   r_i = outside_i + sum_j U_ij g_j beta_j,      1 - h_i = slack_i + sum_j U_ij^2 g_j,
 *
 * where outside and slack are what the whole basis leaves of b_i and of 1. Written so, nothing cancels as
 * alpha goes to 0. Both sums are matrix products, taken a panel of rows and a range of ranks at a time. */
#include "validate/errors.h"
#include "validate/filter_basis.h"
#include "validate/leverage.h"

enum {
  PANEL_ROWS = 192,
  COLUMNS = 576,           /* of a panel's product with one band; together they stay in cache */
  SMALL_PRODUCT = 1 << 18, /* entries: a short spectrum affords more columns */
  STRENGTHS = 2048,
  PANEL_SPACE = 1 << 21,
  MANY_TARGETS = 8,
};

/* Some of the targets, at some of the strengths. */
typedef struct {
  const problem *p;
  const grid *g;
  monitor *monitor;
  const leverages *rows;
  const block *B; /* from which the residuals start: the targets, or what the basis leaves of them */
  int64_t count;  /* filtered columns of U */
  int64_t first_column, targets, first_strength, strengths;
  double *coefficients; /* a row for each column of U: U^T b */
  const filter_basis *filters;
  double *weighted; /* count x (the widest band's vectors x targets): their products with beta */
  error_sums *sums; /* targets x the grid's points */
} slice;

static int64_t rank_at(const slice *s, int64_t r)
{
  const int64_t rank = r < s->g->ranks ? s->g->points[r].rank : TIKHO_UNSET;
  return r < 0 ? 0 : rank == TIKHO_UNSET ? s->count : min64(rank, s->count);
}

/* What lies beyond each truncation, for a panel: a slab of residuals, and of 1 - h, for each rank. The last
 * is what the whole basis leaves. */
VECTORISED static PetscErrorCode make_tails(const slice *s, int64_t first, int64_t rows, double *squares,
                                            double *residual, double *slack)
{
  const int64_t width = s->rows->U.width, targets = s->targets, last = s->g->ranks;
  const double *U = block_row(&s->rows->U, first);
  double *outside = residual + last * rows * targets;
#pragma omp simd
  for (int64_t k = 0; k < rows * width; k++) squares[k] = U[k] * U[k];
  for (int64_t i = 0; i < rows; i++)
    memcpy(outside + i * targets, block_row(s->B, first + i) + s->first_column,
           (size_t)targets * sizeof *outside);
  if (!s->rows->outside.values)
    TRY(gemm(PLAIN, PLAIN, rows, targets, width, -1, U, width, s->coefficients, targets, 1, outside,
             targets));
  for (int64_t i = 0; i < rows; i++) {
    slack[last * rows + i] = s->rows->slack.values[first + i];
    if (slack[last * rows + i] == 0) memset(outside + i * targets, 0, (size_t)targets * sizeof *outside);
  }
  for (int64_t r = last - 1; r >= 0; r--) {
    const int64_t from = rank_at(s, r), to = rank_at(s, r + 1);
    double *slab = memcpy(residual + r * rows * targets, residual + (r + 1) * rows * targets,
                          (size_t)(rows * targets) * sizeof *slab);
    if (to > from)
      TRY(gemm(PLAIN, PLAIN, rows, targets, to - from, 1, U + from, width, s->coefficients + from * targets,
               targets, 1, slab, targets));
    for (int64_t i = 0; i < rows; i++) {
      slack[r * rows + i] = slack[(r + 1) * rows + i];
      for (int64_t j = from; j < to; j++) slack[r * rows + i] += squares[i * width + j];
    }
  }
  return OK;
}

/* One row's errors at one rank. A row that no other data can predict, with 1 - h = 0, adds nothing. */
VECTORISED static void add_row(const slice *s, double weight, const double *head, const double *tail,
                               const double *head_slack, double tail_slack, double *sum, double *square)
{
  const int64_t targets = s->targets;
  const double inverse_weight = 1 / weight;
  for (int64_t a = 0; a < s->strengths; a++) {
    const double slack = head_slack[a] + tail_slack, inverse = slack > 0 ? 1 / slack : 0;
    for (int64_t t = 0; t < targets; t++) {
      const double error = (head[a * targets + t] + tail[t]) * inverse, term = error * error;
      sum[a * targets + t] += term;
      square[a * targets + t] += term * term * inverse_weight;
    }
  }
}

/* Adds singular values [from, to) to the sums of a panel, which has a slab of targets for each vector of the
 * basis. */
static PetscErrorCode add_heads(const slice *s, const double *U, int64_t rows, int64_t from, int64_t to,
                                double *head)
{
  const filter_basis *b = s->filters;
  const int64_t stride = b->widest * s->targets;
  for (const filter_band *band = b->band; band < b->band + b->bands; band++) {
    const int64_t first = max64(from, band->first), inner = max64(0, min64(to, band->end) - first);
    const bool fresh = from == 0;
    if (inner || fresh)
      TRY(gemm(PLAIN, PLAIN, rows, band->size * s->targets, inner, 1, U + first, s->rows->U.width,
               s->weighted + first * stride, stride, !fresh, head + band->offset * s->targets,
               b->size * s->targets));
  }
  return OK;
}

/* Every process takes as many panels, which may be empty, so that all poll together. */
static PetscErrorCode add_panels(const slice *s)
{
  const block *U = &s->rows->U;
  const int64_t width = U->width, ranks = s->g->ranks, columns = s->strengths * s->targets;
  const int64_t local = U->rows->count, most = layout_largest_share(U->rows);
  const int64_t height = max64(1, min64(min64(ranks > 1 ? 64 : PANEL_ROWS, most),
                                        PANEL_SPACE / ((ranks + 1 + s->filters->size) * s->targets)));
  const filter_basis *filters = s->filters;
  const int64_t formed = filters->size * s->targets;
  const double *row_scale = s->p->root_weights.values;
  SCRATCH(double, squares, 1 + width * height);
  SCRATCH(double, tail, (ranks + 1) * height * s->targets);
  SCRATCH(double, tail_slack, (ranks + 1) * height);
  SCRATCH(double, head, 1 + formed * height);
  SCRATCH(double, mixed, columns);
  SCRATCH(double, head_slack, height * s->strengths);
  SCRATCH(double, sums, 2 * ranks * columns);
  for (int64_t panel = 0; panel < most; panel += height) {
    const int64_t first = min64(panel, local), rows = min64(height, local - first);
    TRY(monitor_poll(s->monitor, 0, NAN));
    TRY(make_tails(s, first, rows, squares, tail, tail_slack));
    for (int64_t r = 0; r < ranks; r++) {
      const int64_t from = rank_at(s, r - 1), inner = rank_at(s, r) - from;
      TRY(add_heads(s, block_row(U, first), rows, from, from + inner, head));
      TRY(gemm(PLAIN, PLAIN, rows, s->strengths, inner, 1, squares + from, width,
               filters->left + from * s->strengths, s->strengths, r > 0, head_slack, s->strengths));
      for (int64_t i = 0; i < rows; i++) {
        const double weight = row_scale ? row_scale[first + i] * row_scale[first + i] : 1;
        if (weight == 0) continue;
        if (filters->mixing)
          TRY(gemm(TRANSPOSED, PLAIN, s->strengths, s->targets, filters->size, 1, filters->mixing,
                   s->strengths, head + i * formed, s->targets, 0, mixed, s->targets));
        add_row(s, weight, filters->mixing ? mixed : head + i * formed, tail + (r * rows + i) * s->targets,
                head_slack + i * s->strengths, tail_slack[r * rows + i], sums + 2 * r * columns,
                sums + (2 * r + 1) * columns);
      }
    }
  }
  for (int64_t r = 0; r < ranks; r++)
    for (int64_t c = 0; c < columns; c++)
      s->sums[c % s->targets * s->g->count + (s->first_strength + c / s->targets) * ranks + r] =
          (error_sums){sums[2 * r * columns + c], sums[(2 * r + 1) * columns + c]};
  return OK;
}

static PetscErrorCode score_targets(slice s, int64_t first_target, const spectrum *model)
{
  const block *B = &s.p->e.B, *U = &s.rows->U;
  const int64_t free_columns = U->width - s.count, size = s.filters->widest;
  SCRATCH(double, coefficients, (U->width + s.count * size) * s.targets + 1);
  s.coefficients = coefficients;
  s.weighted = coefficients + U->width * s.targets;
  for (int64_t j = 0; j < s.count; j++) {
    double *beta = coefficients + j * s.targets;
    for (int64_t t = 0; t < s.targets; t++) beta[t] = model->beta[t * s.count + j];
    for (int64_t k = 0; k < size; k++)
      add_multiple(s.targets, s.filters->vectors[j * s.strengths + k], beta,
                   s.weighted + (j * size + k) * s.targets);
  }
  double *unfiltered = coefficients + s.count * s.targets;
  TRY(gemm(TRANSPOSED, PLAIN, free_columns, s.targets, B->rows->count, 1, U->values + s.count, U->width,
           B->values + first_target, B->width, 0, unfiltered, s.targets));
  TRY(sum_all(B->rows->comm, free_columns * s.targets, unfiltered));
  return add_panels(&s);
}

static PetscErrorCode score_strengths(slice s, fit *f, const table *t)
{
  spectrum model;
  SCOPED(filter_basis_destroy) filter_basis filters = {0};
  TRY(f->methods->describe(f, t->first_target, 1, &model));
  TRY(filter_basis_create(&model, s.g, s.first_strength, s.strengths, t->targets >= MANY_TARGETS, &filters));
  s.count = model.count;
  s.filters = &filters;
  const int64_t batch = max64(1, max64(COLUMNS, SMALL_PRODUCT / (s.count + 32)) / max64(1, filters.widest));
  for (int64_t row = 0; row < t->targets; row += s.targets) {
    TRY(f->methods->describe(f, t->first_target + row, min64(t->targets - row, batch), &model));
    s.targets = model.targets;
    TRY(score_targets(s, t->first_target + row, &model));
    s.first_column += s.targets;
    s.sums += s.targets * s.g->count;
  }
  return OK;
}

static PetscErrorCode sum_exactly(const problem *p, fit *f, const grid *g, monitor *m, const table *t,
                                  error_sums *sums)
{
  SCOPED(leverages_destroy) leverages rows = {0};
  TRY(leverages_create(p, f, t, &rows));
  slice s = {p, g, m, &rows, rows.outside.values ? &rows.outside : &p->e.B, .sums = sums};
  s.first_column = rows.outside.values ? 0 : t->first_target;
  for (; s.first_strength < g->strengths; s.first_strength += s.strengths) {
    s.strengths = min64(STRENGTHS, g->strengths - s.first_strength);
    TRY(score_strengths(s, f, t));
  }
  return sum_all(f->comm, 2 * t->targets * g->count, (double *)sums);
}

PetscErrorCode leave_one_out(const problem *p, fit *f, const grid *g, monitor *m, table *t)
{
  SCRATCH(error_sums, sums, t->targets * g->count);
  if (fit_offers(f, FACTOR))
    f->methods->left_out(f, t, (double *)sums);
  else
    TRY(fit_offers(f, TRIPLETS) ? sum_exactly(p, f, g, m, t, sums) : sampled_leave_one_out(p, f, m, t, sums));
  const prediction_errors errors = {t->targets, g->count, sums, p->total_weight, (double)p->e.data};
  errors_report(&errors, t->first_target, LOO, LOO_SE, t);
  return OK;
}
