#include "fit/grid.h"

#include "linalg/lapack.h"
#include "parallel/layout.h"

enum {
  MAX_POINTS = 10000000,
  PER_DECADE = 8,       /* when a point costs O(n) */
  PER_DECADE_SOLVED = 2 /* when it costs a solve */
};
static const double saturation = 1e4; /* this far outside the spectrum, filters no longer change */

static bool named(const tikho_axis *a)
{
  return a->automatic || a->count > 0;
}

unsigned grid_axes(const tikho_grid *w)
{
  const unsigned axes = (named(&w->alpha) ? ALPHA_AXIS : 0) |
                        (named(&w->rank) || named(&w->cutoff) ? RANK_AXIS : 0) |
                        (named(&w->steps) ? STEPS_AXIS : 0);
  return axes ? axes : ALPHA_AXIS;
}

bool grid_alpha_automatic(const tikho_grid *w)
{
  return grid_axes(w) & ALPHA_AXIS && (w->alpha.automatic || w->alpha.count == 0);
}

bool grid_automatic(const tikho_grid *w)
{
  return grid_alpha_automatic(w) || w->rank.automatic || w->steps.automatic;
}

int64_t grid_size(const tikho_grid *w, int64_t max_rank)
{
  const int64_t strengths = grid_alpha_automatic(w) || w->steps.automatic ? 20 * (int64_t)PER_DECADE
                                                                          : w->alpha.count + w->steps.count;
  return max64(1, strengths) * max64(1, w->rank.automatic ? max_rank : w->rank.count + w->cutoff.count);
}

static PetscErrorCode check_axis(const tikho_axis *a, const char *name, bool whole, double limit)
{
  if (a->count < 0 || a->count > MAX_POINTS || (a->count && (!a->values || a->automatic)))
    return refuse("%s needs up to %d values, or to be automatic", name, MAX_POINTS);
  for (int64_t i = 0; i < a->count; i++) {
    const double value = a->values[i];
    if (!isfinite(value)) return refuse("%s must be finite, not %g", name, value);
    if (value < 0) return refuse("%s must not be negative, but is %g", name, value);
    if (whole && value != floor(value)) return refuse("%s must be a whole number, not %g", name, value);
    if (value > limit) return refuse("%s is %.0f, but can be at most %.0f here", name, value, limit);
  }
  return OK;
}

PetscErrorCode grid_check(const tikho_grid *w, int64_t max_rank)
{
  TRY(check_axis(&w->alpha, "alpha", false, INFINITY));
  TRY(check_axis(&w->rank, "the truncation rank", true, (double)max_rank));
  TRY(check_axis(&w->cutoff, "the cutoff", false, INFINITY));
  TRY(check_axis(&w->steps, "the number of steps", true, 1e18));
  if (w->cutoff.automatic) return refuse("a cutoff cannot be automatic; make the rank automatic");
  if (named(&w->rank) && named(&w->cutoff)) return refuse("a rank and a cutoff both truncate; give one");
  if (named(&w->steps) && grid_axes(w) != STEPS_AXIS)
    return refuse("gradient steps cannot be combined with alpha, a rank or a cutoff");
  if (grid_size(w, max_rank) > MAX_POINTS)
    return refuse("the grid has %" PRId64 " points; the limit is %d", grid_size(w, max_rank), MAX_POINTS);
  return OK;
}

/* The values along one axis, in the user's order. */
typedef struct {
  int count;
  double *values;
} ticks;

static void ticks_destroy(ticks *s)
{
  free_scratch(&s->values);
}

static PetscErrorCode from_axis(const tikho_axis *a, double otherwise, ticks *s)
{
  s->count = (int)max64(1, a->count);
  NEW(s->values, s->count);
  for (int i = 0; i < s->count; i++) s->values[i] = a->count ? a->values[i] : otherwise;
  return OK;
}

/* Decades of sigma^2 from the largest to the smallest known. Without a model, all that doubles can
 * resolve, and as far as the smallest column. */
static double decades(const grid_basis *b)
{
  if (!b->model) return b->smallest > 0 ? fmin(100, 8 + 2 * fmax(2, log10(b->sigma_max / b->smallest))) : 12;
  return b->model->count ? fmin(100, 2 * fmax(0, log10(b->sigma_max / b->model->sigma[b->model->count - 1])))
                         : 0;
}

/* Evenly spaced in log alpha through sigma_max^2, so that they scale with A. The last is least squares. */
static PetscErrorCode automatic_alphas(const grid_basis *b, ticks *s)
{
  const int density = b->model ? PER_DECADE : (b->fine ? 2 : 1) * PER_DECADE_SOLVED;
  const double top = b->sigma_max > 0 ? b->sigma_max * b->sigma_max / b->alpha_factor : 1;
  const int above = (int)lround(density * (b->model ? log10(saturation) : 1)) + (int)b->headroom,
            below = (int)lround(density * (decades(b) + log10(saturation)));
  NEW(s->values, above + below + 2);
  for (int i = above; i >= -below; i--) s->values[s->count++] = top * pow(10, (double)i / density);
  if (b->model && !b->positive) s->values[s->count++] = 0;
  return OK;
}

static PetscErrorCode automatic_steps(const grid_basis *b, ticks *s)
{
  const int last = (int)lround(PER_DECADE * fmin(18, decades(b) + 1.5));
  NEW(s->values, last + 1);
  for (int i = 0; i <= last; i++) {
    const double steps = round(pow(10, (double)i / PER_DECADE));
    if (!s->count || steps > s->values[s->count - 1]) s->values[s->count++] = steps;
  }
  return OK;
}

static PetscErrorCode make_ranks(const tikho_grid *w, const grid_basis *b, ticks *s)
{
  const int64_t known = b->model ? b->model->count : 0;
  if (w->rank.automatic) {
    NEW(s->values, known + 1);
    for (int64_t rank = 1; rank <= max64(1, known); rank++) s->values[s->count++] = (double)rank;
    return OK;
  }
  TRY(from_axis(w->cutoff.count ? &w->cutoff : &w->rank, TIKHO_UNSET, s));
  for (int64_t i = 0; i < w->cutoff.count; i++) {
    int64_t rank = 0;
    while (rank < known && b->model->sigma[rank] > w->cutoff.values[i] * b->sigma_factor) rank++;
    s->values[i] = (double)rank;
  }
  return OK;
}

static PetscErrorCode allocate(int64_t strengths, int64_t ranks, grid *g)
{
  *g = (grid){.strengths = strengths, .ranks = ranks, .count = strengths * ranks};
  NEW(g->points, g->count);
  NEW(g->shown, g->count);
  NEW(g->place, g->count);
  return OK;
}

PetscErrorCode grid_create(const tikho_grid *w, const grid_basis *b, grid *g)
{
  const bool stepped = grid_axes(w) == STEPS_AXIS;
  SCOPED(ticks_destroy) ticks strengths = {0};
  SCOPED(ticks_destroy) ticks ranks = {0};
  if (stepped)
    TRY(w->steps.automatic ? automatic_steps(b, &strengths) : from_axis(&w->steps, 0, &strengths));
  else
    TRY(grid_alpha_automatic(w) ? automatic_alphas(b, &strengths) : from_axis(&w->alpha, 0, &strengths));
  TRY(make_ranks(w, b, &ranks));
  SCRATCH(int, by_strength, strengths.count);
  SCRATCH(int, by_rank, ranks.count);
  order_descending(strengths.count, strengths.values, by_strength);
  order_descending(ranks.count, ranks.values, by_rank);

  TRY(allocate(strengths.count, ranks.count, g));
  for (int64_t i = 0; i < g->count; i++) {
    const int strength = by_strength[stepped ? g->strengths - 1 - i / g->ranks : i / g->ranks];
    const int rank = by_rank[g->ranks - 1 - i % g->ranks];
    const tikho_point point = {stepped ? 0 : strengths.values[strength], (int64_t)ranks.values[rank],
                               stepped ? (int64_t)strengths.values[strength] : TIKHO_UNSET};
    g->place[i] = strength * g->ranks + rank;
    g->shown[g->place[i]] = g->points[i] = point;
    g->points[i].alpha = scaled_alpha(point.alpha, b->alpha_factor);
  }
  return OK;
}

PetscErrorCode grid_share(MPI_Comm comm, grid *g)
{
  int64_t sizes[] = {g->strengths, g->ranks};
  TRY(broadcast_bytes(comm, sizes, sizeof sizes));
  if (sizes[0] != g->strengths || sizes[1] != g->ranks) {
    grid_destroy(g);
    TRY(allocate(sizes[0], sizes[1], g));
  }
  TRY(broadcast_bytes(comm, g->points, g->count * (int64_t)sizeof *g->points));
  TRY(broadcast_bytes(comm, g->shown, g->count * (int64_t)sizeof *g->shown));
  return broadcast_bytes(comm, g->place, g->count * (int64_t)sizeof *g->place);
}

void grid_destroy(grid *g)
{
  free_scratch(&g->points);
  free_scratch(&g->shown);
  free_scratch(&g->place);
  *g = (grid){0};
}
