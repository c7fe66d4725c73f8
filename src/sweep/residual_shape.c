#include "sweep/residual_shape.h"

#include "validate/neighbours.h"

/* A mean or outliers with a smaller share of the sum of squares do little harm, however certain they are. */
static const double harmful_share = 0.05;

/* Makes the weighted residual less a mean, in the units of the equations, and gives its sum of squares. */
static PetscErrorCode weighted_residual(const sweep *w, double mean, block *r, double *squares)
{
  const problem *p = w->core->problem;
  TRY(block_create(w->residual.rows, 1, r));
  for (int64_t i = 0; i < r->rows->count; i++)
    r->values[i] =
        root_weight(p, i) * (block_row(&w->residual, i)[0] - whitened_one(p, i) * mean) / p->data_scale;
  return block_dots(r, r, squares);
}

static PetscErrorCode weighted_mean(const sweep *w, double *mean)
{
  const problem *p = w->core->problem;
  double sums[2] = {0};
  for (int64_t i = 0; i < w->residual.rows->count; i++) {
    const double weight = root_weight(p, i) * root_weight(p, i), one = whitened_one(p, i);
    sums[0] += weight * one * (block_row(&w->residual, i)[0] / p->data_scale);
    sums[1] += weight * one * one;
  }
  TRY(sum_all(w->residual.rows->comm, 2, sums));
  *mean = p->data_scale * sums[0] / sums[1];
  return OK;
}

/* Student's test of the mean. Errors with a correlation c between neighbours count as (1 - c) / (1 + c) times
 * as many independent ones. */
static PetscErrorCode find_mean(const sweep *w, double squares, double freedom, residual_shape *out)
{
  double mean, scatter;
  neighbour_sums sums;
  EMPTY_BLOCK(centred);
  TRY(weighted_mean(w, &mean));
  TRY(weighted_residual(w, mean, &centred, &scatter));
  TRY(neighbour_sums_of(&centred, &sums));
  const double c = fmax(0, neighbour_correlation(sums)), independent = freedom * (1 - c) / (1 + c);
  const double explained = squares - scatter, limit = 3.5 * (1 + 6 / independent);
  if (explained > harmful_share * squares && explained * independent > limit * limit * scatter)
    out->mean = mean;
  return OK;
}

/* The largest of m normal residuals exceeds sqrt(2 log(m / p)) deviations with a probability below p. The
 * threshold is wider where few residuals determine the deviation. Rows that are fitted exactly, such as rays
 * that miss the object, say nothing about it. */
static PetscErrorCode find_outliers(const block *r, double squares, double m, double freedom,
                                    residual_shape *out)
{
  COPIED_BLOCK(sizes, r);
  for (int64_t i = 0; i < r->rows->count; i++) sizes.values[i] = fabs(r->values[i]);
  double deviation, sums[2] = {0};
  TRY(robust_deviation(&sizes, &sizes, 1e-3, &deviation));
  out->threshold = sqrt(2 * log(m / 1e-3)) * (1 + 20 / freedom);
  for (const double *size = sizes.values; size < sizes.values + r->rows->count; size++) {
    if (*size <= out->threshold * deviation) continue;
    sums[0]++;
    sums[1] += *size * *size;
  }
  TRY(sum_all(r->rows->comm, 2, sums));
  if (sums[1] > harmful_share * squares) out->outliers = (int64_t)sums[0];
  return OK;
}

/* The point is a rule's clear choice, or hardly damps anything. */
static bool leaves_little_signal(const sweep *w, bool chose)
{
  const tikho_choice *c = &w->choices[0];
  return (chose && !c->at_edge && !(w->findings[0] & (UNSETTLED | UNSCORED))) ||
         c->dof > 0.9 * (double)w->result.n;
}

PetscErrorCode residual_shape_of(const sweep *w, bool chose, residual_shape *out)
{
  const problem *p = w->core->problem;
  /* The fit itself shapes what it leaves of white noise, the more so the more of the data it uses up. */
  const double m = (double)p->e.data, used = fmax(0, w->choices[0].dof / m), freedom = m * (1 - used);
  double squares;
  neighbour_sums sums;
  EMPTY_BLOCK(r);
  *out = (residual_shape){0};
  const bool sound = leaves_little_signal(w, chose);
  if (!chose && !sound) return OK;
  TRY(weighted_residual(w, 0, &r, &squares));
  if (squares <= 1e-14 * m) return OK; /* rounding error */

  /* The weight of a pinned row magnifies the rounding error of its residual. */
  const bool testable = sound && used < 0.5 && squares > 1e-10 * m && !has_heavy_rows(&p->e.scales);
  if (testable && !p->in->intercept) TRY(find_mean(w, squares, freedom, out));
  if (out->mean != 0) {
    block_destroy(&r);
    TRY(weighted_residual(w, out->mean, &r, &squares));
  }
  if (testable && !is_reweighted(w->options)) TRY(find_outliers(&r, squares, m, freedom, out));
  TRY(neighbour_sums_of(&r, &sums));
  const double correlation = neighbour_correlation(sums);
  if (chose && correlation > fmax(0.25, 4 / sqrt(m)) + used / 2) out->correlation = correlation;
  return OK;
}
