#include "problem/penalty.h"

static void write_identity(const geometry *g, int64_t j, row_writer *w)
{
  (void)g;
  row_writer_add(w, 0, 1, &j, (double[]){1});
}

/* A row for each axis along which the stencil of a derivative fits, from the fastest axis. */
static void write_stencil(int order, const double *stencil, const geometry *g, int64_t j, row_writer *w)
{
  for (int a = g->axes - 1; a >= 0; a--) {
    const double step = order == 1 ? g->spacing[a] : g->spacing[a] * g->spacing[a];
    int64_t unknowns[3];
    double values[3];
    int length = 0;
    for (int64_t next = j; next != NO_UNKNOWN && length <= order; length++) {
      unknowns[length] = next;
      values[length] = stencil[length] / step;
      next = geometry_next(g, next, a);
    }
    if (length > order) row_writer_add(w, 0, length, unknowns, values);
  }
}

static void write_diff1(const geometry *g, int64_t j, row_writer *w)
{
  write_stencil(1, (double[]){-1, 1}, g, j, w);
}

static void write_diff2(const geometry *g, int64_t j, row_writer *w)
{
  write_stencil(2, (double[]){1, -2, 1}, g, j, w);
}

static const named_penalty PENALTIES[] = {
    {{"identity", "the size of x (the default)"}, 1, write_identity},
    {{"diff1", "first differences along each axis of the shape"}, 2, write_diff1},
    {{"diff2", "second differences along each axis of the shape"}, 3, write_diff2},
};

tikho_entry tikho_penalty_kind(int index)
{
  return index >= 0 && index < LENGTH(PENALTIES) ? PENALTIES[index].entry : (tikho_entry){0};
}

const named_penalty *penalty_named(const char *name)
{
  for (int i = 0; name && i < LENGTH(PENALTIES); i++)
    if (!strcmp(name, PENALTIES[i].entry.name)) return &PENALTIES[i];
  return NULL;
}

const char *penalty_names(void)
{
  static _Thread_local char list[32 * LENGTH(PENALTIES)];
  for (int i = 0, at = 0; i < LENGTH(PENALTIES); i++)
    at += snprintf(list + at, sizeof list - (size_t)at, "%s%.29s", i ? ", " : "", PENALTIES[i].entry.name);
  return list;
}
