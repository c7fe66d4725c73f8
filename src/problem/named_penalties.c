#include "problem/penalty.h"

static void write_identity(const int64_t shape[3], int64_t j, row_writer *w)
{
  (void)shape;
  row_writer_add(w, 0, 1, &j, (double[]){1});
}

/* A row for each axis along which the stencil fits, from the fastest axis. */
static void write_stencil(int length, const double *stencil, const int64_t shape[3], int64_t j, row_writer *w)
{
  for (int64_t a = 2, stride = 1; a >= 0; stride *= shape[a--])
    if (j / stride % shape[a] + length <= shape[a])
      row_writer_add(w, 0, length, (int64_t[]){j, j + stride, j + 2 * stride}, stencil);
}

static void write_diff1(const int64_t shape[3], int64_t j, row_writer *w)
{
  write_stencil(2, (double[]){-1, 1}, shape, j, w);
}

static void write_diff2(const int64_t shape[3], int64_t j, row_writer *w)
{
  write_stencil(3, (double[]){1, -2, 1}, shape, j, w);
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
