#include "parallel/random.h"
#include "parallel/redistribute.h"
#include "support/reference.h"

/* Uneven ranges, with none on process 0 when it has company. */
static layout *lopsided(int64_t size)
{
  layout *even, *l;
  MUST(layout_even(WORLD, size, &even));
  const int64_t count =
      even->processes == 1 || even->process > 1 ? even->count : even->process * even->starts[2];
  MUST(layout_from_count(WORLD, count, &l));
  layout_destroy(&even);
  return l;
}

TEST(blocks_move_and_transpose_between_any_layouts)
{
  const int64_t shapes[][2] = {{1, 1}, {2, 7}, {67, 33}, {900, 700}};
  for (int s = 0; s < LENGTH(shapes); s++) {
    const int64_t m = shapes[s][0], n = shapes[s][1];
    const double *whole = gaussian(m * n, 1);
    layout *even, *rows = lopsided(m), *columns = lopsided(n);
    MUST(layout_even(WORLD, m, &even));
    block b = block_of(even, n, whole), moved, flipped;
    MUST(block_move(&b, rows, &moved));
    MUST(block_transpose(&moved, columns, &flipped));
    AT_MOST(relative_error(m * n, whole_block(&moved), whole), 0);
    AT_MOST(relative_error(m * n, whole_block(&flipped), transposed(m, n, whole)), 0);
    for (int64_t i = 0; i < rows->count; i++)
      assert_int_equal(layout_owner(rows, rows->first + i), rows->process);
    block_destroy(&b), block_destroy(&moved), block_destroy(&flipped);
    layout_destroy(&even), layout_destroy(&rows), layout_destroy(&columns);
  }
}

TEST(a_cyclic_view_follows_scalapack)
{
  const int64_t m = 23, n = 17, tile = 3;
  const double *whole = gaussian(m * n, 2);
  layout *rows = lopsided(m);
  const int grid_rows = rows->processes > 1 ? 2 : 1, grid_columns = rows->processes / grid_rows;
  block b = block_of(rows, n, whole);
  double *local = doubles(m * n);
  const view tiles = {{m, grid_rows, .period = grid_columns, .cycle = tile, .stride = 1},
                      {n, grid_columns, .period = 1, .cycle = tile, .stride = m},
                      local};
  MUST(redistribute(WORLD, view_of_block(&b), tiles));
  for (int64_t i = 0; i < m; i++)
    for (int64_t j = 0; j < n; j++) {
      if (i / tile % grid_rows * grid_columns + j / tile % grid_columns != rows->process) continue;
      const int64_t row = i / tile / grid_rows * tile + i % tile,
                    column = j / tile / grid_columns * tile + j % tile;
      NEAR(local[column * m + row], whole[i * n + j], 0);
    }
  block_scale(&b, 0);
  MUST(redistribute(WORLD, tiles, view_of_block(&b)));
  AT_MOST(relative_error(m * n, whole_block(&b), whole), 0);
  block_destroy(&b);
  layout_destroy(&rows);
}

TEST(a_refusal_on_one_process_reaches_all)
{
  int process, processes;
  MPI_Comm_rank(WORLD, &process);
  MPI_Comm_size(WORLD, &processes);
  REFUSED(agree(WORLD, process == processes - 1 ? refuse("row %d is bad", 7) : OK), "row 7 is bad");
  MUST(agree(WORLD, OK));
}

TEST(normal_draws_have_the_right_moments_and_no_lag)
{
  const int64_t count = 200000;
  const double *z = gaussian(count + 1, 3);
  double mean = 0, square = 0, fourth = 0, lag = 0;
  for (int64_t i = 0; i < count; i++)
    mean += z[i], square += z[i] * z[i], fourth += pow(z[i], 4), lag += z[i] * z[i + 1];
  NEAR(mean / count, 0, 0.01);
  NEAR(square / count, 1, 0.015);
  NEAR(fourth / count, 3, 0.1);
  NEAR(lag / count, 0, 0.01);
}

TESTS(CASE(blocks_move_and_transpose_between_any_layouts), CASE(a_cyclic_view_follows_scalapack),
      CASE(a_refusal_on_one_process_reaches_all), CASE(normal_draws_have_the_right_moments_and_no_lag))
