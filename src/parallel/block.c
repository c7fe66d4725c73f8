#include "parallel/block.h"

#include "parallel/ranges.h"
#include "parallel/redistribute.h"

PetscErrorCode block_create(const layout *rows, int64_t width, block *out)
{
  *out = (block){.rows = layout_share(rows), .width = width};
  NEW(out->values, max64(1, rows->count * width));
  return OK;
}

PetscErrorCode block_duplicate(const block *from, block *out)
{
  return block_columns(from, 0, from->width, out);
}

void block_destroy(block *b)
{
  layout_destroy(&b->rows);
  free_scratch(&b->values);
  *b = (block){0};
}

void block_copy_columns(const block *from, int64_t from_first, int64_t count, block *to, int64_t to_first)
{
  for (int64_t i = 0; i < from->rows->count; i++)
    for (int64_t j = 0; j < count; j++) block_row(to, i)[to_first + j] = block_row(from, i)[from_first + j];
}

tikho_array block_as_array(const block *b)
{
  if (!b->rows) return (tikho_array){0};
  return (tikho_array){b->rows->size, b->width, b->rows->first, b->rows->count, b->values};
}

PetscErrorCode block_move(const block *from, const layout *rows, block *out)
{
  TRY(block_create(rows, from->width, out));
  return fetch_range(from->rows, from->values, (size_t)from->width * sizeof(double), rows->first, rows->count,
                     out->values);
}

PetscErrorCode block_transpose(const block *from, const layout *rows, block *out)
{
  TRY(block_create(rows, from->rows->size, out));
  return redistribute(rows->comm, view_transposed(view_of_block(from)), view_of_block(out));
}

PetscErrorCode block_gather(const block *b, int64_t first, int64_t count, double *rows)
{
  const layout *l = b->rows;
  const int64_t begin = max64(first, l->first), end = min64(first + count, l->first + l->count);
  for (int64_t i = 0; i < count * b->width; i++) rows[i] = 0;
  if (begin < end)
    memcpy(rows + (begin - first) * b->width, block_row(b, begin - l->first),
           (size_t)((end - begin) * b->width) * sizeof *rows);
  return sum_all(l->comm, count * b->width, rows);
}

PetscErrorCode block_columns(const block *b, int64_t first, int64_t count, block *out)
{
  TRY(block_create(b->rows, count, out));
  block_copy_columns(b, first, count, out, 0);
  return OK;
}

PetscErrorCode block_pick_columns(const block *b, int64_t count, const int64_t *columns, block *out)
{
  TRY(block_create(b->rows, count, out));
  for (int64_t i = 0; i < b->rows->count; i++)
    for (int64_t j = 0; j < count; j++) block_row(out, i)[j] = block_row(b, i)[columns[j]];
  return OK;
}

PetscErrorCode block_identity(const layout *rows, int64_t first, int64_t count, block *out)
{
  TRY(block_create(rows, count, out));
  for (int64_t i = max64(first, rows->first); i < min64(first + count, rows->first + rows->count); i++)
    block_row(out, i - rows->first)[i - first] = 1;
  return OK;
}

void block_replace(block *to, block *from)
{
  block_destroy(to);
  *to = *from;
  *from = (block){0};
}
