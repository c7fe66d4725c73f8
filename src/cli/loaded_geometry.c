#include "cli/loaded_geometry.h"

static int count_lengths(const double lengths[3])
{
  return (lengths[0] > 0) + (lengths[1] > 0) + (lengths[2] > 0);
}

/* A single length serves every axis. */
static void repeat_length(int axes, double lengths[3])
{
  if (count_lengths(lengths) != 1) return;
  for (int a = 1; a < axes; a++) lengths[a] = lengths[0];
}

static int64_t count_cells(const int64_t shape[3])
{
  return shape[0] * max64(1, shape[1]) * max64(1, shape[2]);
}

/* A mask that is a vector takes the shape of --shape, if there is one. */
static PetscErrorCode load_mask(const request *r, loaded_problem *in)
{
  tikho_problem *p = &in->problem;
  input_outline found;
  const input_options options = {.depth = in->files.depth == READ_VALUES ? READ_VALUES : READ_SIZES,
                                 .rows_checked = true};
  TRY(read_matrix(&in->files, r->mask, options, false, &in->mask, &found));
  p->mask = in->mask;
  if (found.shape[2]) return refuse("the mask %s has more than three axes", r->mask);
  const bool vector = !found.shape[0] && (found.m == 1 || found.n == 1);
  const int64_t cells = found.m * found.n, shape[3] = {vector ? cells : found.m,
                                                       vector           ? 0
                                                       : found.shape[0] ? found.shape[0]
                                                                        : found.n,
                                                       found.shape[1]};
  memcpy(p->shape, r->shape[0] ? r->shape : shape, sizeof p->shape);
  if (vector ? count_cells(p->shape) != cells : memcmp(p->shape, shape, sizeof shape) != 0)
    return refuse("--shape differs from the shape of the mask %s, which has %" PRId64 " cells; leave it out",
                  r->mask, cells);

  /* This geometry and the solver's each have at most a run for each unknown, or for each masked cell. */
  const int64_t n = in->data.outline.n;
  const footprint kept = {.split = sizeof(double) * (double)cells,
                          .each = 2 * sizeof(mask_run) * (double)max64(0, min64(n, cells - n))};
  TRY(loader_reserve(&in->files, r->mask, (footprint){2 * kept.split, kept.each}, kept));
  return p->mask ? matrix_to_block(p->mask, NULL, &in->mask_values) : OK;
}

PetscErrorCode load_geometry(const request *r, loaded_problem *in)
{
  tikho_problem *p = &in->problem;
  const int64_t n = in->data.outline.n;
  memcpy(p->shape, r->shape[0] || r->unpenalized ? r->shape : in->data.outline.shape, sizeof p->shape);
  if (r->mask) TRY(load_mask(r, in));
  const int64_t cells = count_cells(p->shape);
  if (!r->mask && !r->unpenalized && cells && n && cells != n)
    return refuse("--shape has %" PRId64 " cells, but A has %" PRId64 " columns", cells, n);
  memcpy(p->spacing, r->spacing, sizeof p->spacing);
  repeat_length(1 + (p->shape[1] > 0) + (p->shape[2] > 0), p->spacing);
  return in->files.depth == READ_VALUES ? geometry_create(p, n, &in->geometry) : OK;
}

PetscErrorCode make_checkerboard(const request *r, loaded_problem *in, block *out)
{
  const geometry *g = &in->geometry;
  double *sides = memcpy(in->squares, r->squares, sizeof in->squares);
  if (!count_lengths(sides)) geometry_default_squares(g, sides);
  repeat_length(g->axes, sides);
  if (count_lengths(sides) != g->axes)
    return refuse("--recover %s: expected one size, or one for each axis of the shape, which has %d",
                  r->recover, g->axes);
  for (int a = 0; a < g->axes; a++)
    if (sides[a] < g->spacing[a])
      return refuse("--recover %s: a square cannot be smaller than a cell, whose spacing is %g", r->recover,
                    g->spacing[a]);
  TRY(block_create(in->problem.A->columns, 1, out));
  geometry_checkerboard(g, sides, out);
  return OK;
}
