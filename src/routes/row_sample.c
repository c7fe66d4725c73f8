#include "routes/row_sample.h"

#include "parallel/random.h"

/* One row from each run of `stride`, at a random place, so that the sample follows no period of the data. */
static bool is_sampled(int64_t row, int64_t stride)
{
  return (uint64_t)(row % stride) == random_bits(random_stream(0, "sample"), row / stride) % (uint64_t)stride;
}

PetscErrorCode row_sample_create(const equations *e, row_sample *out)
{
  const layout *all = e->A->rows;
  const int64_t stride = (all->size + MOST_SAMPLED_ROWS - 1) / MOST_SAMPLED_ROWS;
  int64_t count = 0;
  NEW(out->rows, all->count / stride + 2);
  for (int64_t i = 0; i < all->count; i++)
    if (is_sampled(all->first + i, stride)) out->rows[count++] = i;
  TRY(layout_even(all->comm, 0, &out->nothing));
  return layout_from_count(all->comm, count, &out->layout);
}

void row_sample_destroy(row_sample *s)
{
  layout_destroy(&s->layout);
  layout_destroy(&s->nothing);
  free_scratch(&s->rows);
}

PetscErrorCode row_sample_take(const row_sample *s, const equations *e, const block *Y, block *out)
{
  EMPTY_BLOCK(unreflected);
  if (e->reflectors.values) {
    TRY(block_duplicate(Y, &unreflected));
    TRY(equations_leave_rows(e, &unreflected));
    Y = &unreflected;
  }
  TRY(block_create(s->layout, Y->width, out));
  for (int64_t k = 0; k < s->layout->count; k++)
    TRY(PetscArraycpy(block_row(out, k), block_row(Y, s->rows[k]), Y->width));
  return OK;
}
