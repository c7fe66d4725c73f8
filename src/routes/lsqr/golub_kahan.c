#include "routes/lsqr/golub_kahan.h"

/* A has a norm near 1. Below this a coupling is nothing, and the squares of its products would underflow. */
static const double negligible = 1e-70;

static double quotient(double a, double b)
{
  return b > 0 ? a / b : 0;
}

static double unless_negligible(double norm)
{
  return norm > negligible ? norm : 0;
}

static PetscErrorCode reserve(golub_kahan *g, int64_t steps)
{
  if (steps < g->capacity) return OK;
  g->capacity = steps + steps / 2 + 16;
  return PetscRealloc((size_t)(g->capacity * g->lanes) * sizeof(coupling), &g->couplings);
}

static void add_truth_products(const golub_kahan *g, double *products)
{
  const block *truth = g->truth;
  const bool common = truth->width == 1;
  const int64_t lanes = common ? g->lanes : truth->width;
  for (int64_t i = 0; i < truth->rows->count; i++)
    for (int64_t j = 0; j < lanes; j++)
      products[j] += block_row(&g->V, i)[j] * block_row(truth, i)[common ? 0 : j];
}

/* The factor by which U exceeds the unit vector of the given step. */
static double scale_of_u(lane l, int64_t step)
{
  return lane_at(l, step).norm_u * (step ? lane_at(l, step - 1).norm_v : 1);
}

/* Given Z = A^T U and the newest norm_u, makes the newest v. */
static PetscErrorCode finish_step(golub_kahan *g)
{
  const int64_t lanes = g->lanes;
  coupling *now = g->couplings + g->steps * lanes;
  SCRATCH(double, a, lanes);
  SCRATCH(double, b, lanes);
  SCRATCH(double, sums, 2 * lanes);
  for (int64_t j = 0; j < lanes; j++) {
    a[j] = quotient(1, scale_of_u(golub_kahan_lane(g, j), g->steps));
    b[j] = g->steps ? -quotient(now[j].norm_u, now[j - lanes].norm_v) : 0;
  }
  block_combine(a, &g->Z, b, &g->V, sums);
  if (g->truth) add_truth_products(g, sums + lanes);
  TRY(sum_all(matrix_comm(g->A), 2 * lanes, sums));
  for (int64_t j = 0; j < lanes; j++) {
    if (!isfinite(sums[j]))
      return refuse("a product with A gave NaN or Inf, in iteration %" PRId64, g->steps);
    now[j].norm_v = unless_negligible(sqrt(sums[j]));
    now[j].truth = quotient(sums[lanes + j], now[j].norm_v);
  }
  return OK;
}

PetscErrorCode golub_kahan_start(const matrix *A, const block *truth, block *start, golub_kahan *out)
{
  *out = (golub_kahan){.A = A, .truth = truth, .lanes = start->width, .U = *start};
  *start = (block){0};
  TRY(reserve(out, 0));
  TRY(block_create(A->columns, out->lanes, &out->V));
  TRY(block_create(A->columns, out->lanes, &out->Z));
  SCRATCH(double, squares, out->lanes);
  TRY(block_dots(&out->U, &out->U, squares));
  for (int64_t j = 0; j < out->lanes; j++) out->couplings[j].norm_u = sqrt(squares[j]);
  TRY(matrix_multiply_transposed(A, &out->U, &out->Z));
  return finish_step(out);
}

PetscErrorCode golub_kahan_step(golub_kahan *g)
{
  TRY(reserve(g, g->steps + 1));
  coupling *now = g->couplings + g->steps * g->lanes, *next = now + g->lanes;
  SCRATCH(double, keep, g->lanes);
  SCRATCH(double, squares, g->lanes);
  for (int64_t j = 0; j < g->lanes; j++)
    keep[j] = quotient(now[j].norm_v * now[j].norm_v, scale_of_u(golub_kahan_lane(g, j), g->steps));
  TRY(matrix_step(g->A, &(fused_step){.keep = keep, .squares = squares}, &g->V, &g->U, &g->Z));
  TRY(sum_all(matrix_comm(g->A), g->lanes, squares));
  for (int64_t j = 0; j < g->lanes; j++)
    next[j].norm_u = unless_negligible(quotient(sqrt(squares[j]), now[j].norm_v));
  g->steps++;
  return finish_step(g);
}

PetscErrorCode golub_kahan_checkpoint(golub_kahan *g, store *s)
{
  TRY(store_shared(s, "steps", &g->steps, sizeof g->steps));
  TRY(reserve(g, g->steps));
  TRY(store_shared(s, "couplings", g->couplings, (size_t)((g->steps + 1) * g->lanes) * sizeof(coupling)));
  TRY(store_block(s, "u", &g->U));
  return store_block(s, "v", &g->V);
}

void golub_kahan_destroy(golub_kahan *g)
{
  free_scratch(&g->couplings);
  block_destroy(&g->U);
  block_destroy(&g->V);
  block_destroy(&g->Z);
  *g = (golub_kahan){0};
}

double golub_kahan_norm(const golub_kahan *g)
{
  double norm = 0;
  for (int64_t at = 0; at < g->steps * g->lanes; at++)
    norm = fmax(norm, hypot(g->couplings[at].norm_v, g->couplings[at + g->lanes].norm_u));
  return norm;
}
