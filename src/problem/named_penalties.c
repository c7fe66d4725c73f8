#include "problem/penalty.h"

static void write_identity(const geometry *g, int64_t j, row_writer *w)
{
  (void)g;
  row_writer_add(w, 0, 1, &j, (double[]){1});
}

/* The difference of this order along one axis, if its stencil fits. */
static void write_difference(int order, int axis, const geometry *g, int64_t j, row_writer *w)
{
  static const double stencils[][3] = {[1] = {-1, 1}, [2] = {1, -2, 1}};
  const double step = order == 1 ? g->spacing[axis] : g->spacing[axis] * g->spacing[axis];
  int64_t unknowns[3];
  double values[3];
  int length = 0;
  for (int64_t next = j; next != NO_UNKNOWN && length <= order; length++) {
    unknowns[length] = next;
    values[length] = stencils[order][length] / step;
    next = geometry_next(g, next, axis);
  }
  if (length > order) row_writer_add(w, 0, length, unknowns, values);
}

static void write_diff1(const geometry *g, int64_t j, row_writer *w)
{
  for (int axis = g->axes - 1; axis >= 0; axis--) write_difference(1, axis, g, j, w);
}

static void write_diff2(const geometry *g, int64_t j, row_writer *w)
{
  for (int axis = g->axes - 1; axis >= 0; axis--) write_difference(2, axis, g, j, w);
}

#define ALONG_ONE_AXIS(function, order, axis)                       \
  static void function(const geometry *g, int64_t j, row_writer *w) \
  {                                                                 \
    write_difference(order, axis, g, j, w);                         \
  }
ALONG_ONE_AXIS(write_diff1x, 1, 0)
ALONG_ONE_AXIS(write_diff1y, 1, 1)
ALONG_ONE_AXIS(write_diff1z, 1, 2)
ALONG_ONE_AXIS(write_diff2x, 2, 0)
ALONG_ONE_AXIS(write_diff2y, 2, 1)
ALONG_ONE_AXIS(write_diff2z, 2, 2)

static const named_penalty PENALTIES[] = {
    {{"identity", "the size of x (the default)"}, 1, .write_rows = write_identity},
    {{"diff1", "first differences along each axis of the shape"}, 2, .write_rows = write_diff1},
    {{"diff2", "second differences along each axis of the shape"}, 3, .write_rows = write_diff2},
    {{"diff1x", "first differences along the first axis alone"}, 2, write_diff1x, .only_axis = 1},
    {{"diff1y", "the same along the second"}, 2, write_diff1y, .only_axis = 2},
    {{"diff1z", "the same along the third"}, 2, write_diff1z, .only_axis = 3},
    {{"diff2x", "second differences along the first axis alone"}, 3, write_diff2x, .only_axis = 1},
    {{"diff2y", "the same along the second"}, 3, write_diff2y, .only_axis = 2},
    {{"diff2z", "the same along the third"}, 3, write_diff2z, .only_axis = 3},
    {{"tv", "total variation on the shape, which keeps edges sharp"}, 2, .norm = SUM_OF_GRADIENTS},
    {{"l1", "the sum of |x|, which sets unknowns to zero: the lasso"}, 1, .norm = SUM_OF_SIZES},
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

penalty_norm penalty_norm_of(const char *name)
{
  const named_penalty *named = penalty_named(name);
  return named ? named->norm : SUM_OF_SQUARES;
}

bool penalty_is_plain(const char *name)
{
  const named_penalty *named = penalty_named(name);
  return named && (named->write_rows == write_identity || named->norm == SUM_OF_SIZES);
}

const char *penalty_names(void)
{
  static _Thread_local char list[32 * LENGTH(PENALTIES)];
  for (int i = 0, at = 0; i < LENGTH(PENALTIES); i++)
    at += snprintf(list + at, sizeof list - (size_t)at, "%s%.29s", i ? ", " : "", PENALTIES[i].entry.name);
  return list;
}
