#include "routes/lsqr/golub_kahan.h"

/* A has a norm near 1, so below 1e-70 an entry is nothing, and the squares of its products would underflow.
 * Beside L, A may be that small as a whole. */
static double unless_negligible(const golub_kahan *g, double norm)
{
  return !g->L && norm <= 1e-70 ? 0 : norm;
}

static PetscErrorCode reserve(golub_kahan *g)
{
  if (g->steps < g->capacity) return OK;
  g->capacity = g->steps + g->steps / 2 + 16;
  return PetscRealloc((size_t)(g->capacity * g->width) * sizeof *g->entries, &g->entries);
}

PetscErrorCode golub_kahan_allocate(golub_kahan *g, int64_t width)
{
  g->width = width;
  g->steps = -1;
  NEW(g->columns, width);
  NEW(g->scratch, 4 * width);
  if (!g->U.values) TRY(block_create(g->A->rows, width, &g->U));
  if (g->L) TRY(block_create(g->L->rows, width, &g->U_L));
  block *on_columns[] = {&g->V, &g->Z, &g->T, &g->Z_L};
  for (int i = 0; i < (g->L ? 4 : 2); i++) TRY(block_create(g->A->columns, width, on_columns[i]));
  return OK;
}

PetscErrorCode golub_kahan_start(const matrix *A, const block *truth, block *start, golub_kahan *out)
{
  *out = (golub_kahan){.A = A, .truth = truth};
  block_replace(&out->U, start);
  TRY(golub_kahan_allocate(out, out->U.width));
  for (int64_t j = 0; j < out->width; j++) out->columns[j].starting = true;
  return golub_kahan_step(out);
}

/* T <- (Z + alpha Z_L) diag(scale) + T diag(keep), and V <- D^-1 T, in one sweep. The sums are T . V for
 * each column, and then T . T. Inlined with a constant width, they stay in registers. */
static inline __attribute__((always_inline)) void
combine_width(const golub_kahan *g, int width, const double *scale, const double *keep, double *sums)
{
  enum { MOST = MAX_STACKED_WIDTH };
  double alpha[MOST], a[MOST], b[MOST], jacobi[MOST], tv[MOST] = {0}, tt[MOST] = {0};
  for (int j = 0; j < width; j++) {
    alpha[j] = g->columns[j].alpha;
    a[j] = scale[j];
    b[j] = keep[j];
    jacobi[j] = g->columns[j].preconditioner != UNSCALED;
  }
  for (int64_t i = 0; i < g->V.rows->count; i++) {
    const double of_a = g->diagonals->values[2 * i], of_l = g->diagonals->values[2 * i + 1];
    const double *z = g->Z.values + i * width, *z_l = g->Z_L.values + i * width;
    double *t = g->T.values + i * width, *v = g->V.values + i * width;
#pragma omp simd
    for (int j = 0; j < width; j++) {
      const double next = a[j] * (z[j] + alpha[j] * z_l[j]) + b[j] * t[j];
      t[j] = next;
      v[j] = next / (1 - jacobi[j] + jacobi[j] * (of_a + alpha[j] * of_l));
      tv[j] += next * v[j];
      tt[j] += next * next;
    }
  }
  memcpy(sums, tv, (size_t)width * sizeof *sums);
  memcpy(sums + width, tt, (size_t)width * sizeof *sums);
}

VECTORISED static void combine_stacked(const golub_kahan *g, const double *a, const double *b, double *sums)
{
  if (g->width == 1) combine_width(g, 1, a, b, sums);
  if (g->width == 2) combine_width(g, 2, a, b, sums);
  if (g->width == 4) combine_width(g, 4, a, b, sums);
  if (g->width == 8) combine_width(g, 8, a, b, sums);
}

static void find_truth_products(const golub_kahan *g, double *products)
{
  const block *truth = g->truth;
  memset(products, 0, (size_t)g->width * sizeof *products);
  for (int64_t i = 0; truth && i < truth->rows->count; i++)
    for (int64_t j = 0; j < (truth->width == 1 ? g->width : truth->width); j++)
      products[j] += block_row(&g->V, i)[j] * block_row(truth, i)[truth->width == 1 ? 0 : j];
}

PetscErrorCode golub_kahan_step(golub_kahan *g)
{
  const int64_t width = g->width;
  double *scale = g->scratch, *keep = scale + width, *sums = keep + width, *more_sums = sums + width;
  for (int64_t j = 0; j < width; j++) {
    const golub_kahan_column *c = &g->columns[j];
    keep[j] = c->starting ? -1 : quotient(c->latest.norm_v * c->latest.norm_v, c->u_scale);
  }
  TRY(matrix_step(g->A, &(fused_step){.keep = keep, .squares = sums}, &g->V, &g->U, &g->Z));
  if (g->L)
    TRY(matrix_step(g->L, &(fused_step){.keep = keep, .squares = more_sums}, &g->V, &g->U_L, &g->Z_L));
  TRY(sum_all(matrix_comm(g->A), g->L ? 2 * width : width, sums));

  for (int64_t j = 0; j < width; j++) {
    golub_kahan_column *c = &g->columns[j];
    const double v_scale = c->starting ? 1 : c->latest.norm_v;
    const double norm = sqrt(sums[j] + (g->L ? c->alpha * more_sums[j] : 0));
    c->latest.norm_u = c->starting ? norm : unless_negligible(g, quotient(norm, v_scale));
    c->u_scale = c->latest.norm_u * v_scale;
    scale[j] = quotient(1, c->u_scale);
    keep[j] = c->starting ? 0 : -quotient(c->latest.norm_u, v_scale);
    c->starting = false;
  }
  if (g->L) {
    combine_stacked(g, scale, keep, sums);
  } else {
    block_combine(scale, &g->Z, keep, &g->V, sums);
    find_truth_products(g, more_sums);
  }
  for (int64_t j = 0; j < width; j++)
    if (g->columns[j].preconditioner == BY_COSINES)
      TRY(g->divide(g->context, g->columns[j].alpha, &g->T, j, &g->V, &sums[j]));
  TRY(sum_all(matrix_comm(g->A), 2 * width, sums));

  g->steps++;
  if (!g->L) TRY(reserve(g));
  for (int64_t j = 0; j < width; j++) {
    golub_kahan_column *c = &g->columns[j];
    c->latest.norm_v = unless_negligible(g, sqrt(sums[j]));
    c->t_norm = sqrt(g->L ? more_sums[j] : sums[j]);
    if (g->L) continue;
    if (!isfinite(sums[j]))
      return refuse("a product with A gave NaN or Inf, in iteration %" PRId64, g->steps);
    c->latest.truth = quotient(more_sums[j], c->latest.norm_v);
    g->entries[g->steps * width + j] = c->latest;
  }
  return OK;
}

PetscErrorCode golub_kahan_checkpoint(golub_kahan *g, store *s)
{
  TRY(store_shared(s, "steps", &g->steps, sizeof g->steps));
  TRY(reserve(g));
  TRY(store_shared(s, "couplings", g->entries, (size_t)((g->steps + 1) * g->width) * sizeof *g->entries));
  for (int64_t j = 0; j < g->width; j++) {
    const bidiagonal l = golub_kahan_bidiagonal(g, j);
    g->columns[j].latest = entry_at(l, l.steps);
    g->columns[j].u_scale = entry_at(l, l.steps).norm_u * (l.steps ? entry_at(l, l.steps - 1).norm_v : 1);
  }
  TRY(store_block(s, "u", &g->U));
  return store_block(s, "v", &g->V);
}

void golub_kahan_destroy(golub_kahan *g)
{
  block *blocks[] = {&g->U, &g->V, &g->Z, &g->U_L, &g->T, &g->Z_L};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  free_scratch(&g->columns);
  free_scratch(&g->entries);
  free_scratch(&g->scratch);
  *g = (golub_kahan){0};
}
